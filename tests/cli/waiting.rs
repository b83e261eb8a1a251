//! Where a recorded program waits, held against scenes of a known length.

use serde_json::Value;

use crate::support::{Folder, assert_close, assert_has, have, in_project, named, number, pprof, rows, sum};

const WAIT: f64 = 0.5;

pub fn built(flags: &str) -> Option<Folder> {
    if !cfg!(has_runtime) || !have(&["gcc", flags.split(' ').next().unwrap()]) {
        return None;
    }
    let folder = Folder::with("cycles");
    folder.shell(&format!("{flags} -g programs/waits.c -pthread -o app")).bytes();
    Some(folder)
}

#[track_caller]
fn assert_waits(seconds: &Value) {
    assert_close(number(seconds), WAIT, 0.15 * WAIT);
}

fn longest_waits(run: &Value) -> Vec<&str> {
    rows(&run["longest_waits"]).iter().map(|wait| wait["name"].as_str().unwrap()).collect()
}

#[test]
fn each_kind_has_its_function_its_callers_and_its_length() {
    for flags in ["gcc -O2 -pg", "gcc -O2", "gcc -O0 -fstack-clash-protection", "clang -O2 -fno-omit-frame-pointer"] {
        let Some(folder) = built(flags) else { return };
        folder.record("-o saved ./app kinds");
        let top = folder.json("top --waiting saved");
        assert_eq!(top["waiting"], true);
        for (function, kind) in [
            ("sleeps", "sleep"),
            ("locks", "lock"),
            ("reads", "reading"),
            ("writes", "writing"),
            ("polls", "polling"),
            ("reaps", "child"),
        ] {
            assert_waits(&named(&top["rows"], function)["wait_seconds"][kind]);
            let callers = folder.gmonr("export --waiting --format folded saved").text();
            let stacks: Vec<_> = callers.lines().filter(|line| line.contains(&format!(";{function};"))).collect();
            let is_whole =
                |line: &&str| line.contains(&format!(";calls_{function};{function};[")) && !line.contains("sort");
            assert!(stacks.iter().all(is_whole), "{flags}: {stacks:#?}");
        }
    }
}

#[test]
fn every_view_shows_it_and_time_on_the_cpu_stays_apart() {
    let Some(folder) = built("gcc -O2 -pg") else { return };
    folder.record("-o saved ./app joins");
    let line = String::from_utf8(folder.read("programs/waits.c")).unwrap();
    let line = 1 + line.lines().position(|line| line.contains("the line that sleeps")).unwrap();
    let by_line = folder.json("top --waiting --by line --filter sleeps saved");
    assert_eq!((&by_line["rows"][0]["line"], &by_line["rows"][0]["wait_kind"]), (&line.into(), &"sleep".into()));
    assert_waits(&named(&folder.json("top --waiting --tree saved")["rows"], "calls_sleeps")["inclusive_seconds"]);
    assert_has(
        &folder.gmonr("top --waiting --callers ^sleeps saved").text(),
        &["of waiting in 2 threads", "calls_sleeps"],
    );
    assert_has(&folder.gmonr("annotate --waiting -f ^sleeps saved").text(), &["the line that sleeps"]);
    assert_has(&folder.gmonr("top --waiting --format csv saved").text(), &[",wait_kind\n", ",sleep\n"]);
    assert_has(&folder.gmonr("export --waiting --format folded saved").text(), &["main;joins;[lock] "]);
    let exported = pprof::stacks(&folder.gmonr("export --waiting --format pprof saved").bytes());
    let asleep = exported.iter().filter(|stack| stack.frames[0].0 == "sleeps").map(|stack| stack.nanoseconds);
    assert_waits(&(asleep.sum::<i64>() as f64 / 1e9).into());

    let running = folder.json("top --tree saved");
    assert!(number(&running["total_seconds"]) < 0.1);
    assert!(rows(&running["rows"]).iter().all(|row| number(&row["inclusive_seconds"]) > 0.0), "{running:#}");
}

#[test]
fn brief_waits_add_up_to_their_length() {
    let Some(folder) = built("gcc -O2 -pg") else { return };
    let run = folder.record("-o saved ./app dozes");
    // A sleep lasts at least what was asked for, and the clock's account knows by how much more.
    let slept = number(&named(&folder.json("top --waiting saved")["rows"], "dozes")["self_seconds"]);
    assert!(slept > 0.85 * WAIT, "{slept}");
    assert_close(slept, run.clock("waiting_seconds"), 0.15 * run.clock("waiting_seconds"));
}

#[test]
fn the_account_names_the_cause_and_not_those_who_wait_for_it() {
    let Some(folder) = built("gcc -O2") else { return };
    for command in ["./app pool", "./app joins", "sh -c 'timeout 60 ./app joins; true'"] {
        let run = folder.report_of(&format!("$GMONR run --format json {command}"));
        assert_eq!(longest_waits(&run.0), ["sleeps"], "{command}");
        assert_waits(&run.0["longest_waits"][0]["seconds"]);
    }
    assert_has(&folder.gmonr("run ./app pool").text(), &["waiting", "It waited most in sleeps (waits.c:"]);
}

#[test]
fn waiting_for_a_core_is_not_sleep() {
    let Some(folder) = built("gcc -O2 -pg").filter(|_| have(&["taskset"])) else { return };
    let one_core = "taskset -c $(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')";
    let run = folder.report_of(&format!("$GMONR run --format json {one_core} ./app uneven"));
    // Three threads take turns for 0.3 s, so each stands in the queue for about 0.2 s.
    assert!(run.clock("run_queue_seconds") > 0.4, "{:#}", run.0["clock"]);
    assert!(run.clock("waiting_seconds") < 0.1 * run.clock("wall_seconds"), "{:#}", run.0["clock"]);
}

#[test]
fn a_refused_look_leaves_the_rest_and_a_note() {
    let Some(folder) = built("gcc -O2 -pg").filter(|_| have(&["setpriv"])) else { return };
    let without_privilege = "[ $(id -u) != 0 ] || drop='setpriv --bounding-set -sys_ptrace'; $drop";
    let run = folder.report_of(&format!("{without_privilege} $GMONR run --format json -o saved ./app hides"));
    run.assert_note("unseen-waiting").assert_calls("sleeps", 1).assert_seconds("hides", 0.06);
    assert_eq!(folder.note_codes("top --waiting saved"), ["unseen-waiting"]);
}

#[test]
fn a_gmon_out_has_no_waiting_and_no_threads() {
    let folder = Folder::with("cycles");
    for view in ["top --waiting", "top --by thread", "annotate --thread 1", "top --spread thread"] {
        folder.gmonr(&format!("{view} exe")).assert_fails(1, &["gmon.out", "gmonr run"]);
    }
}

#[test]
fn shares_add_up_though_a_wait_is_no_whole_number_of_samples() {
    let folder = Folder::with("cycles");
    std::os::unix::fs::symlink(in_project("fixtures/stored/run-v2"), folder.path("saved")).unwrap();
    let top = folder.json("top --waiting saved");
    assert_close(sum(&top["rows"], "percent"), 100.0, 1e-9);
    assert_close(sum(&top["rows"], "self_seconds"), number(&top["total_seconds"]), 1e-9);
}
