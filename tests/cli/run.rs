//! `gmonr run`, and the folders that it saves.

use serde_json::Value;

use crate::support::{Folder, assert_close, assert_has, have, in_project, named, number};

/// A folder with `./app`, whose first argument picks a behaviour.
fn with_app() -> Option<Folder> {
    let folder = have(&["gcc"]).then(|| Folder::with("cycles"))?;
    folder.shell("gcc -O0 -g -pg programs/behaviours.c -o app").bytes();
    Some(folder)
}

fn run(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_slice(&folder.gmonr(&format!("run --format json {arguments}")).bytes()).unwrap()
}

#[test]
fn the_clock_accounts_for_sleep_and_libraries() {
    let Some(folder) = with_app() else { return };
    let clock = &run(&folder, "-- ./app unseen")["clock"];
    assert!(number(&clock["off_cpu_seconds"]) > 0.45 && number(&clock["unseen_cpu_seconds"]) > 0.2, "{clock:#}");
    let parts: f64 =
        ["profiled_seconds", "unseen_cpu_seconds", "off_cpu_seconds"].iter().map(|part| number(&clock[part])).sum();
    assert_close(parts, number(&clock["wall_seconds"]), 1e-6);
    assert_has(&folder.gmonr("run ./app unseen").text(), &["the program's own output", "-static", "Asleep"]);
}

#[test]
fn forked_children_are_left_out_and_launched_processes_are_summed() {
    let Some(folder) = with_app() else { return };
    for (arguments, calls, left_out) in [
        ("./app fork", 1, "3 profiles"),
        ("--exe app -- sh -c './app fork & ./app fork & ./app; wait'", 3, "6 profiles"),
    ] {
        let document = run(&folder, arguments);
        assert_eq!(named(&document["rows"], "before_fork")["calls"], calls);
        assert_has(&document["notes"].to_string(), &["forked-children", left_out]);
    }
}

#[test]
fn it_says_why_no_profile_appeared_and_saves_nothing() {
    let Some(folder) = with_app() else { return };
    let before = folder.shell("ls -A").text();
    for (command, phrases) in [
        ("./app _exit", &["_exit"][..]),
        ("./app kill", &["killed", "SIGTERM"]),
        ("./app fail", &["exit status: 7"]),
        ("sh -c ./app", &["not built with -pg", "--exe"]),
        ("./missing", &["no such program"]),
    ] {
        folder.gmonr(&format!("run -o saved -- {command}")).assert_fails(1, phrases);
        assert_eq!(folder.shell("ls -A").text(), before);
    }
}

#[test]
fn a_saved_run_outlives_a_rebuild_and_is_never_overwritten() {
    let Some(folder) = with_app() else { return };
    let existing = folder.read("gmon.out");
    assert_eq!(run(&folder, "-n 2 -o saved ./app")["runs"], 2);
    assert_eq!(folder.read("gmon.out"), existing);
    folder.gmonr("run -o saved ./app").assert_fails(1, &["saved", "never overwritten"]);
    folder.write("app", "rebuilt");
    assert_eq!(named(&folder.json("top saved")["rows"], "before_fork")["calls"], 2);
    assert_eq!(folder.json("diff saved saved")["noise"], "runs");
}

#[test]
fn an_interruption_leaves_no_folder_that_looks_complete() {
    let Some(folder) = with_app() else { return };
    let killed = folder.gmonr("run -o saved --exe app -- sh -c './app; kill -9 $PPID'");
    assert_eq!(killed.0.status.code(), None);
    assert_eq!(folder.shell("find . -name saved -o -name manifest.json").text(), "");
}

#[test]
fn stored_files_of_every_format_version_open() {
    let folder = Folder::with("work_tree_pg_g");
    std::os::unix::fs::symlink(in_project("fixtures/stored/run-v1"), folder.path("saved")).unwrap();
    assert_eq!(named(&folder.json("top saved")["rows"], "leaf_accumulate")["calls"], 44);
    for command in [
        "saved",
        "inlines saved",
        "annotate saved",
        "diff saved saved",
        "diff saved exe gmon.out",
        "export saved --format dot",
    ] {
        assert_ne!(folder.gmonr(command).text(), "", "{command}");
    }
    folder.write("sum", std::fs::read(in_project("fixtures/stored/gmon.sum")).unwrap());
    assert_eq!(named(&folder.json("top saved/program/exe sum")["rows"], "leaf_accumulate")["calls"], 44);

    folder
        .write("later/manifest.json", r#"{"format_version": 99}"#)
        .gmonr("top later")
        .assert_fails(1, &["version 99", "upgrade"]);
    folder.write("later/manifest.json", "{").gmonr("top later").assert_fails(1, &["manifest.json", "damaged"]);
}
