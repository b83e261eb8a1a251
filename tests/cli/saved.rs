//! The folders that `gmonr run` saves.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::scenes::{Report, SCENE, with_scenes};
use crate::support::{Folder, assert_close, assert_has, gprof, have, in_project, named};

const GCC: &str = "gcc -pg -fopenmp";

#[test]
fn a_saved_run_stands_alone_and_is_never_overwritten() {
    let Some(folder) = with_scenes(GCC) else { return };
    let run = folder.record("-n 2 -o saved ./app libraries");
    assert_eq!(run.0["runs"], 2);
    folder.gmonr("run -o saved ./app").assert_fails(1, &["saved", "never overwritten"]);
    folder.shell("rm app *.so; cp -r saved moved; rm -r saved").bytes();
    let moved = Report(folder.json("top moved"));
    assert_eq!(moved.assert_calls("in_second", 6).seconds("inlined_in_library"), run.seconds("inlined_in_library"));
    assert_eq!(folder.json("diff moved moved")["noise"], "runs");
}

#[test]
fn gprof_reads_the_profile_in_a_saved_run() {
    let Some(folder) = with_scenes(GCC).filter(|_| have(&[&gprof()])) else { return };
    folder.record("-o saved ./app pool");
    let theirs = folder.shell(&format!("{} -b saved/program/app saved/run-1/gmon.out.*", gprof())).text();
    assert_has(&theirs, &[" 800000 ", "work"]);
    assert_eq!(folder.gmonr("saved").text(), theirs);
}

#[test]
fn split_dwarf_is_saved_even_if_two_files_share_a_name() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder
        .write("main.c", "void one(int), two(int);\nint main(void) { one(40); two(40); }")
        .shell(
            "for name in one two; do
                 mkdir $name; gcc -O2 -g -gsplit-dwarf -pg -DENTRY=$name -c programs/library.c -o $name/part.o
             done
             gcc -g -pg main.c one/part.o two/part.o -o split; $GMONR run -o saved ./split; rm -r one two split",
        )
        .bytes();
    let report = Report(folder.json("top saved"));
    assert_eq!(report.sum_or_zero("one", "self_seconds") + report.sum_or_zero("two", "self_seconds"), 0.0);
    assert_close(report.seconds("inlined_in_library"), report.seconds("one") + report.seconds("two"), 1e-9);
}

#[test]
fn a_copy_of_a_saved_run_notices_changed_sources_and_only_those() {
    let Some(folder) = with_scenes(GCC) else { return };
    let build = "cp programs/{library.c,spin.h} .; gcc -g -pg -DENTRY=spin library.c main.c -o own";
    folder.write("main.c", "void spin(int);\nint main(void) { spin(40); }").shell(build).bytes();
    folder.shell("$GMONR run -o saved ./own; touch -d tomorrow library.c").bytes();
    assert!(!folder.note_codes("annotate saved").contains(&"changed-source".into()));
    folder.shell("sed -i '1i\\\\' library.c; cp -r saved copied").bytes();
    assert!(folder.note_codes("annotate copied").contains(&"changed-source".into()));
}

#[test]
fn the_folders_of_several_ranks_are_summed() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.shell("for rank in 0 1; do PMI_RANK=$rank $GMONR run -o rank$rank ./app cheap costly; done").bytes();
    let report = Report(folder.json("top rank0 rank1"));
    assert_eq!(report.assert_calls("work", 2002).0["runs"], 1);
    let [first, second] = ["top rank0", "top rank1"].map(|top| Report(folder.json(top)).seconds("costly"));
    assert_close(report.seconds("costly"), first + second, 1e-9);
    assert_has(&folder.shell("zcat rank1/run-1/recording.jsonl.gz").text(), &[r#""rank":1"#]);
    folder.shell("$GMONR run -o other true; $GMONR top rank0 other").assert_fails(1, &["other", "another program"]);
}

#[test]
fn diff_compares_the_two_runtimes_with_a_note() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("-o old --runtime system ./app costly");
    folder.record("-o new ./app costly");
    assert!(folder.note_codes("diff old new").contains(&"different-runtimes".into()));
    assert!(!folder.note_codes("diff new new").contains(&"different-runtimes".into()));
}

#[test]
fn a_damaged_recording_is_a_clear_error() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("-o saved ./app libraries");
    let file = "saved/run-1/recording.jsonl.gz";
    let whole = folder.read(file);
    let lines = folder.shell(&format!("zcat {file}")).text();
    let with = |key: &str, value: Value| {
        let mut packed = GzEncoder::new(Vec::new(), Default::default());
        writeln!(packed, "{lines}{}", json!({ key: value })).and_then(|()| packed.finish()).unwrap()
    };
    for damaged in [
        whole[..whole.len() - 3].to_vec(),
        with("rate", json!(0)),
        with("stacks", json!([[99999, 0, 4096]])),
        with("samples", json!([[99, 0, 0, "running", null, 1, 1]])),
        with("samples", json!([[0, 0, 99, "running", null, 1, 1]])),
        with("samples", json!([[0, 0, 0, "running", null, u64::MAX, 1]])),
        with("samples", json!([[0, 0, 0, "running", null, -1, 1]])),
        with("samples", json!([[0, 0, 0, "running", [1, 255], 1, 1]])),
        with("metrics", json!([{ "name": "cpu" }])),
        with("calls", json!([[0, 99, 1, 0, 1, 1]])),
    ] {
        folder.write(file, damaged).gmonr("top saved").assert_fails(1, &[file, "damaged"]);
    }
    folder.write(file, with("added_by_a_later_release", json!([1]))).gmonr("top saved").bytes();
    let metric = json!([{ "name": "joules", "unit": "of_a_later_release" }]);
    assert_eq!(folder.write(file, with("metrics", metric)).json("top --metric joules saved")["total_value"], 0.0);
    folder
        .shell("cp first.so saved/modules/*/libshared.so; $GMONR top saved")
        .assert_fails(1, &["libshared.so", "changed"]);
}

#[test]
fn a_library_that_was_taken_out_keeps_its_time() {
    let Some(folder) = with_scenes(GCC) else { return };
    let run = folder.record("-o saved ./app libraries");
    let report = folder.report_of("rm saved/modules/*/libshared.so; $GMONR top --format json saved");
    report.assert_note("missing-module").assert_calls("in_first", 2);
    assert!(report.seconds("<libshared.so>") > run.seconds("in_library") - 1e-9, "{:#}", report.0);
}

/// The C library and the kernel's vDSO were taken out of it.
#[test]
fn the_stored_run_of_format_2_opens() {
    let folder = Folder::with("cycles");
    std::os::unix::fs::symlink(in_project("fixtures/stored/run-v2"), folder.path("saved")).unwrap();
    let report = Report(folder.json("top saved"));
    report.assert_calls("work", 1001).assert_calls("in_second", 3);
    folder.stacks("saved").assert_beneath("inlined_in_library", "libraries");
    assert_eq!(report.assert_seconds("main", 4.0 * SCENE).assert_note("missing-module").0["stacks"], "measured");
    Report(folder.json("top --waiting saved")).assert_seconds("main", 0.4);
    for command in ["", "inlines", "annotate", "diff saved", "export --format dot", "export --format html"] {
        assert_ne!(folder.gmonr(&format!("{command} saved")).text(), "", "{command}");
    }
}

#[test]
fn every_command_names_the_module() {
    let (folder, saved) = (Folder::with("cycles"), in_project("fixtures/stored/run-v2"));
    std::os::unix::fs::symlink(saved, folder.path("saved")).unwrap();
    for command in ["top", "top --tree", "inlines", "annotate", "diff saved"] {
        assert_has(&folder.json(&format!("{command} saved")).to_string(), &[r#""module":"first.so""#]);
    }
    for command in ["top saved", "top --tree saved"] {
        assert_has(&folder.gmonr(command).text(), &["library.c:10 in first.so"]);
    }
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

/// The system's libraries were taken out of it.
#[test]
fn the_stored_run_of_format_3_opens() {
    let folder = Folder::with("cycles");
    std::os::unix::fs::symlink(in_project("fixtures/stored/run-v3"), folder.path("saved")).unwrap();
    let report = Report(folder.json("top saved"));
    report.assert_calls("copy", 3).assert_seconds("copy", 0.8).assert_note("missing-module");
    folder.stacks("saved").assert_beneath("handle", "main");
    Report(folder.json("top --waiting --thread picker saved")).assert_seconds("picks", 0.4);
    assert_eq!(Report(folder.json("top --metric leaked saved")).sum("load", "self_value"), 1e6);
    assert_eq!(folder.json("top --metric page-faults saved")["metric"]["unit"], "count");
    assert_eq!(folder.json("top --timeline saved")["phases"][0]["name"], "load");
    for command in ["", "annotate", "diff saved", "export --format firefox", "export --format html"] {
        assert_ne!(folder.gmonr(&format!("{command} saved")).text(), "", "{command}");
    }
}

/// The system's libraries were taken out of them.
#[test]
fn the_stored_runs_of_format_4_open() {
    let folder = Folder::with("cycles");
    for name in ["run-v4", "run-v4-counted"] {
        std::os::unix::fs::symlink(in_project("fixtures/stored").join(name), folder.path(name)).unwrap();
        for command in ["", "annotate", &format!("diff {name}"), "export --format html"] {
            assert_ne!(folder.gmonr(&format!("{command} {name}")).text(), "", "{command} {name}");
        }
    }
    let own = |options: &str, function| Report(folder.json(&format!("top {options}"))).sum(function, "self_value");
    assert_eq!(own("--metric lost run-v4", "lose"), 5000.0);
    assert_eq!(own("--metric peak --from 0.1 --to 0.2 run-v4", "keep"), 3000.0);
    assert_eq!(own("--metric instructions run-v4-counted", "find"), 12747.0);
    let line = &folder.json("annotate --metric instructions -f find run-v4-counted")["functions"][0]["lines"][1];
    assert_eq!([&line["line"], &line["executions"], &line["calls"]], [22, 1475, 1475]);
}
