//! Reading `perf.data` and folded stacks.

use serde_json::Value;

use crate::support::{Folder, assert_close, assert_has, have, named, number, rows, timed};

const FOLDED: &str = "main;parse;read line 30\nmain;pkg.(*T).solve 50\nmain;pkg.(*T).solve 20\n";
const PERF: &str = "perf --buildid-dir $PWD/cache record -q -F 997 -o perf.data";

fn percent(report: &Value, name: &str, key: &str) -> f64 {
    number(&named(&report["rows"], name)[key])
}

fn with_perf(flags: &str) -> Option<Folder> {
    have(&["gcc", "perf"]).then(|| {
        let folder = Folder::with("cycles");
        folder.shell(&format!("gcc -O2 -g {flags} programs/sampled.c -pthread -o app")).bytes();
        folder
    })
}

#[test]
fn folded_stacks_give_the_same_table_however_they_were_saved() {
    let folder = Folder::with("cycles");
    let clean = folder.write("clean", FOLDED).json("top clean");
    assert_eq!(clean["metric"]["name"], "samples");
    assert_eq!([percent(&clean, "read line", "percent"), percent(&clean, "main", "inclusive_percent")], [30.0, 100.0]);
    assert_eq!(rows(&clean["rows"]).len(), 4);

    let utf16 = format!("\u{feff}{}", FOLDED.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 9] = [
        FOLDED.replace('\n', "\r\n\r\n").into(),
        format!("\u{feff}# from a tool\n\n{}", FOLDED.trim_end()).into(),
        FOLDED.replace("read line 30", "read line_[k]\t30.0  ").into(),
        format!("{FOLDED}main 0\n").into(),
        format!("#comment 2024\nTotal samples: 100\n{FOLDED}").into(),
        FOLDED.replace("main", "\u{feff}main").into(),
        FOLDED.replace("parse", "parse_[0]").replace("solve 20", "solve_[1] 20").into(),
        FOLDED.replace('\n', "\r").into(),
        utf16,
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(
            folder.write("variant/clean", variant).json("top variant/clean")["rows"],
            clean["rows"],
            "variant {index}"
        );
    }
    let table = folder.gmonr("top clean").text();
    for script in ["gzip -k clean; $GMONR top clean.gz", "$GMONR top - <clean", "$GMONR top <(cat clean)"] {
        assert_eq!(folder.shell(script).text(), table, "{script}");
    }
}

#[test]
fn every_command_takes_folded_stacks() {
    let folder = Folder::with("cycles");
    folder.write("old", FOLDED).write("new", FOLDED.replace("30", "300"));
    assert_eq!(folder.gmonr("export --format folded old").text(), "main;parse;read line 30\nmain;pkg.(*T).solve 70\n");
    for command in ["top --tree", "top --callers parse", "export --format svg", "export --format dot"] {
        assert_has(&folder.gmonr(&format!("{command} old")).text(), &["parse"]);
    }
    for command in ["annotate", "inlines", "export --format html", "export --format pprof"] {
        assert!(!folder.gmonr(&format!("{command} old")).bytes().is_empty(), "{command}");
    }
    assert_eq!(named(&folder.json("diff old new")["rows"], "read line")["verdict"], "slower");
    assert_eq!(number(&folder.json("top old new")["total_samples"]), 470.0);
}

#[test]
fn a_semicolon_within_brackets_is_part_of_a_name() {
    let names = ["#1", "read([B)V", "<[u8; 2]>::len", "add(Ljava/util/List;)V", "operator<", "operator>", "[unknown]"];
    let report = Folder::with("cycles").write("stacks", names.join(";") + " 40\n").json("top stacks");
    assert_eq!(rows(&report["rows"]).len(), names.len());
    assert_eq!(names.map(|name| percent(&report, name, "inclusive_percent")), [100.0; 7]);
}

#[test]
fn only_names_from_cpp_or_rust_are_shortened() {
    let folder = Folder::with("cycles");
    let table =
        folder.write("stacks", "<module> (a.py:3);Map.<init>;std::vector<int>::at 40\n").gmonr("top stacks").text();
    assert_has(&table, &["<module> (a.py:3)", "Map.<init>", "std::vector::at"]);
}

#[test]
fn a_name_cannot_reverse_the_direction_of_its_line() {
    let folder = Folder::with("cycles");
    folder.write("stacks", "main;a\u{202e}b\u{2067}c 40\n");
    for command in ["top", "top --tree", "top --format markdown", "top --format csv", "export --format svg"] {
        let text = folder.gmonr(&format!("{command} stacks")).text();
        assert!(text.contains("202e") && !text.contains(['\u{202e}', '\u{2067}']), "{text}");
    }
}

#[test]
fn counts_keep_their_fractions_in_every_view() {
    const SECONDS: &str = "main;parse 0.12\nmain;solve 0.31\n";
    let folder = Folder::with("cycles");
    assert_has(&folder.write("seconds", SECONDS).gmonr("top seconds").text(), &["0.12", "0.31", "0.43"]);
    assert_has(&folder.gmonr("diff seconds seconds").text(), &["0.43"]);
    assert_eq!(folder.gmonr("export --format folded seconds").text(), SECONDS);
    assert_has(&folder.gmonr("export --format svg seconds").text(), &["solve (31 units of 0.01"]);
    assert_has(&folder.gmonr("export --format callgrind seconds").text(), &["summary: 43\n"]);
}

#[test]
fn the_firefox_export_keeps_any_count_in_a_small_file() {
    for count in [0.25, 1e7, 1e16] {
        let folder = Folder::with("cycles");
        let text =
            folder.write("two", format!("a;b {count}\na;c {count}\n")).gmonr("export --format firefox two").text();
        let weights = &serde_json::from_str::<Value>(&text).unwrap()["threads"][0]["samples"]["weight"];
        assert_eq!(rows(weights).iter().map(number).sum::<f64>(), 2.0 * count);
        assert!(text.len() < 1 << 20);
    }
}

#[test]
fn folded_stacks_get_no_advice_on_building() {
    let folder = Folder::with("cycles");
    folder.write("old", "main 90\nmain;parse 10\n").write("new", "main 100\n");
    for command in ["top old", "annotate old", "inlines old", "diff old new"] {
        let ran = folder.gmonr(command);
        assert!(!(ran.text() + &ran.stderr()).contains(" -g"), "{command}");
    }
}

#[test]
fn what_only_looks_like_folded_stacks_is_refused_with_the_cause() {
    let folder = Folder::with("cycles");
    folder
        .write("both", "main;parse 10 30\nmain 1 2\n")
        .gmonr("top both")
        .assert_fails(1, &["two counts", "gmonr diff"]);
    folder.write("none", "# nothing ran\n").gmonr("top none").assert_fails(1, &["no stacks"]);
    folder.shell(": | $GMONR top -").assert_fails(1, &["no stacks"]);
    folder.write("empty", "").gmonr("top empty").assert_fails(1, &["is empty", "write it again"]);
    folder
        .write("calls", "version: 1\nevents: Ir\nfn=main\n16 20\n")
        .gmonr("top calls")
        .assert_fails(1, &["Callgrind"]);
}

#[test]
fn a_bad_line_of_folded_stacks_is_named() {
    let folder = Folder::with("cycles");
    for bad in ["main;parse", "main;parse -3", "main;parse NaN", "main;parse 1e999"] {
        folder.write("bad", format!("main 1\n\n{bad}\n")).gmonr("top bad").assert_fails(1, &["bad", "line 3", "count"]);
    }
    folder.shell("echo hello | $GMONR top -").assert_fails(1, &["neither a perf.data nor folded stacks"]);
    folder.write("good", FOLDED).gmonr("top good exe").assert_fails(1, &["exe", "neither"]);
}

#[test]
fn perf_data_has_whole_stacks_in_each_of_its_forms() {
    timed(|| {
        let Some(folder) = with_perf("-fno-omit-frame-pointer") else { return };
        for options in ["-g", "--call-graph dwarf", "-g -z", "-g -o - >perf.data"] {
            folder.shell(&format!("{PERF} -e cpu-clock {options} ./app shares family")).bytes();
            let report = folder.json("top perf.data");
            for (name, share) in [("most", 37.5), ("rest", 12.5), ("helper", 25.0), ("in_child", 25.0), ("main", 75.0)]
            {
                assert_close(percent(&report, name, "inclusive_percent"), share, 8.0);
            }
            assert_close(number(&report["total_seconds"]), 0.64, 0.15);
        }
        assert_has(&folder.gmonr("annotate -f work perf.data").text(), &["SPIN(ms)"]);
        assert_eq!(rows(&folder.json("top --by process perf.data")["rows"]).len(), 2);
        let table = folder.gmonr("top perf.data").text();
        assert_eq!(folder.shell("gzip <perf.data | $GMONR top -").text(), table);
        assert_has(&folder.gmonr("diff perf.data perf.data").text(), &["total"]);
    });
}

#[test]
fn shares_are_those_of_perf_report() {
    let Some(folder) = with_perf("-fno-inline") else { return };
    folder.shell(&format!("{PERF} -e cpu-clock ./app brief shares reads")).bytes();
    let theirs =
        folder.shell("perf report -i perf.data -q --stdio --no-children -F overhead,symbol --percent-limit 1").text();
    let ours = folder.json("top perf.data");
    let mut compared = 0;
    for line in theirs.lines() {
        if let [share, "[.]", name] = line.split_whitespace().collect::<Vec<_>>()[..]
            && ["work", "longer", "shorter"].contains(&name)
        {
            assert_close(percent(&ours, name, "percent"), share.trim_end_matches('%').parse().unwrap(), 0.5);
            compared += 1;
        }
    }
    assert!(compared >= 2, "{theirs}");
}

#[test]
fn each_event_of_a_perf_data_is_a_metric() {
    let Some(folder) = with_perf("") else { return };
    let events = "-e cpu-clock -e page-faults/period=50/ --call-graph dwarf,2048";
    folder.shell(&format!("{PERF} {events} ./app many_faults few_faults")).bytes();
    assert_eq!(folder.json("top perf.data")["metric"]["name"], "cpu");
    let faults = folder.json("top --metric page-faults perf.data");
    assert_close(percent(&faults, "many_faults", "inclusive_percent"), 75.0, 10.0);
}

#[test]
fn events_stay_apart_and_one_without_samples_is_not_shown_first() {
    let Some(folder) = with_perf("") else { return };
    let events =
        "-e emulation-faults -e page-faults/period=50/u -e software/config=2,period=50/ -e page-faults/period=50/uh";
    folder.shell(&format!("{PERF} {events} ./app many_faults")).bytes();
    let counted = folder.shell("perf script -F event | grep -c 'period=50/u:'").text();
    assert_eq!(number(&folder.json("top perf.data")["total_value"]), 50.0 * counted.trim().parse::<f64>().unwrap());
}

#[test]
fn the_samples_that_perf_lost_are_a_row_of_the_total() {
    let Some(folder) = with_perf("") else { return };
    // The shell stops perf, its parent, so that the one page of the buffer must overflow.
    let command = "sh -c 'kill -STOP $PPID; ./app many_faults; kill -CONT $PPID; sleep 0.2; ./app few_faults'";
    folder.shell(&format!("{PERF} -m 1 -e page-faults/period=5/ {command}")).bytes();
    let report = folder.json("top perf.data");
    assert!(percent(&report, "[lost samples]", "percent") > 50.0, "{report:#}");
    folder.shell(&format!("{PERF} -e page-faults/period=5/ {command}")).bytes();
    let whole = number(&folder.json("top perf.data")["total_value"]);
    assert_close(number(&report["total_value"]), whole, 0.1 * whole);
}

#[test]
fn two_clocks_count_each_moment_once() {
    let Some(folder) = with_perf("") else { return };
    for second in ["cpu-clock:k", "task-clock"] {
        let script = format!(
            "{PERF} -e cpu-clock:u -e {second} ./app many_faults 2>/dev/null; perf script -F event,ip 2>/dev/null |
            awk '/cpu-clock:u/ || $2 ~ /^ffff/' | wc -l"
        );
        let samples: f64 = folder.shell(&script).text().trim().parse().unwrap();
        assert_close(number(&folder.json("top perf.data")["total_samples"]), samples, 2.0);
    }
}

/// Software events under the processor's names stand in for counters that virtual machines lack.
#[test]
fn instructions_per_cycle_are_shown_for_each_function() {
    let Some(folder) = with_perf("") else { return };
    let events = "-e page-faults/name=cycles,period=50/ -e minor-faults/name=instructions,period=20/";
    folder.shell(&format!("{PERF} {events} ./app many_faults")).bytes();
    assert_close(percent(&folder.json("top perf.data"), "touch", "instructions_per_cycle"), 1.0, 0.05);
    assert_has(&folder.gmonr("top perf.data").text(), &["  IPC  ", "IPC is instructions per cycle"]);
}

#[test]
fn a_caller_that_the_frame_pointers_skip_is_shown_as_a_gap() {
    let Some(folder) = with_perf("-fno-omit-frame-pointer") else { return };
    let leaf = "void leaf(void) { for (volatile int turn = 0; turn < 100000000; turn++); }";
    let main = "void leaf(void);\nvoid middle(void) { leaf(); }\nint main(void) { middle(); return 0; }";
    folder.write("leaf.c", leaf).write("main.c", main);
    folder.shell(&format!("gcc -O2 -c leaf.c; gcc main.c leaf.o -o skips; {PERF} -e cpu-clock -g ./skips")).bytes();
    let stacks = folder.gmonr("export --format folded perf.data").text();
    assert!(stacks.contains("leaf ") && !stacks.contains("main;leaf"), "{stacks}");
}

#[test]
fn code_is_named_only_from_the_build_that_ran() {
    let Some(folder) = with_perf("") else { return };
    folder
        .shell(&format!("{PERF} -e cpu-clock ./app shares; mv app moved; gcc programs/sampled.c -pthread -o app"))
        .bytes();
    let top = |cache: &str, paths: &str| -> Value {
        let script = format!("PERF_BUILDID_DIR={cache} $GMONR top --format json {paths}");
        serde_json::from_slice(&folder.shell(&script).bytes()).unwrap()
    };
    let nameless = top("nowhere", "perf.data");
    assert!(percent(&nameless, "<app>", "percent") > 80.0);
    assert_eq!(nameless["notes"][0]["code"], "missing-module");
    for named in [top("cache", "perf.data"), top("nowhere", "moved perf.data")] {
        assert!(percent(&named, "work", "percent") > 80.0);
    }
}

#[test]
fn a_damaged_or_foreign_perf_data_is_refused_with_the_cause() {
    let Some(folder) = with_perf("") else { return };
    folder.shell(&format!("{PERF} -e cpu-clock -g ./app brief")).bytes();
    let whole = folder.read("perf.data");
    let with = |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
    let data_at = u64::from_le_bytes(whole[40..48].try_into().unwrap()) as usize;
    for (bytes, cause) in [
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (whole[..20].to_vec(), "cut short"),
        (with(48, &[0; 8]), "did not finish"),
        (with(0, b"2ELIFREP"), "big-endian"),
        (with(0, b"PERFFILE"), "older than"),
        (with(72, &[0; 32]), "another tool"),
        (with(data_at, &[0; 8]), "damaged"),
    ] {
        folder.write("bad.data", bytes).gmonr("top bad.data").assert_fails(1, &["bad.data", cause]);
    }
    for at in (8..whole.len() - 8).step_by(whole.len() / 60) {
        let ran = folder.write("bad.data", with(at, &[0xff; 8])).gmonr("top bad.data");
        assert!(matches!(ran.0.status.code(), Some(0 | 1)), "with damage at {at}: {}", ran.stderr());
    }
}
