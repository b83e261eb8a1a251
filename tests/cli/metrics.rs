//! Every view and export shows the metric that is asked for.

use serde_json::{Value, json};

use crate::support::{Folder, RECORDER, assert_close, assert_has, have, in_project, named, number, rows, sum};

/// With `fixtures/programs/phases.c` recorded as `saved`.
pub fn with_phases() -> Option<Folder> {
    have(&[RECORDER, "gcc"]).then(|| {
        let folder = Folder::with("cycles");
        folder.shell("gcc -O2 -g -pg programs/phases.c -o app; $GMONR run -o saved ./app").bytes();
        folder
    })
}

#[test]
fn wall_time_holds_cpu_time_and_waiting() {
    let Some(folder) = with_phases() else { return };
    let [cpu, waiting, wall] =
        ["cpu", "waiting", "wall"].map(|name| folder.json(&format!("top --metric {name} saved")));
    assert_eq!(wall["metric"], json!({ "name": "wall", "unit": "seconds" }));
    assert_eq!(waiting, folder.json("top --waiting saved"));
    for (part, function) in [(&cpu, "load"), (&waiting, "fetch")] {
        let [part, whole] = [part, &wall].map(|top| number(&named(&top["rows"], function)["inclusive_value"]));
        assert!(part > 0.0 && whole > part - 1e-6, "{function}: {part} of {whole}");
    }
    assert!(number(&wall["total_value"]) >= number(&cpu["total_value"]) + number(&waiting["total_value"]) - 1e-6);
    for command in ["top --tree", "top --callers hash", "top --by thread", "annotate", "inlines"] {
        assert_eq!(folder.json(&format!("{command} --metric wall saved"))["total_value"], wall["total_value"]);
    }
}

#[test]
fn a_functions_lines_add_up_to_its_inclusive_time() {
    let Some(folder) = with_phases() else { return };
    let (top, listing) = (folder.json("top --metric wall saved"), folder.json("annotate --metric wall -f . saved"));
    for name in ["main", "load", "hash", "mix"] {
        let lines = &named(&listing["functions"], name)["lines"];
        let on_lines: f64 = ["self_value", "inlined_value", "called_value"].map(|key| sum(lines, key)).iter().sum();
        assert_close(on_lines, number(&named(&top["rows"], name)["inclusive_value"]), 1e-6);
    }
}

#[test]
fn the_frames_above_main_are_left_out() {
    let Some(folder) = with_phases() else { return };
    let tree = folder.json("top --tree saved");
    assert_eq!(named(&tree["rows"], "main")["depth"], 0);
    let is_only_a_caller = |row: &Value| row["name"] == "_start" && row["self_samples"] == 0.0;
    assert!(!rows(&folder.json("top saved")["rows"]).iter().any(is_only_a_caller));
    assert!(number(&named(&folder.json("top --filter _start saved")["rows"], "_start")["inclusive_percent"]) > 90.0);
}

#[test]
fn a_missing_metric_is_an_error_that_lists_those_at_hand() {
    let folder = Folder::with("cycles");
    folder.gmonr("top --metric wall exe").assert_fails(1, &["gmon.out", "only cpu", "gmonr run"]);
    let saved = in_project("fixtures/stored/run-v2").display().to_string();
    folder.gmonr(&format!("annotate --metric peak {saved}")).assert_fails(1, &["cpu, waiting, wall", "--heap"]);
    folder.gmonr(&format!("inlines --metric nonsense {saved}")).assert_fails(1, &["nonsense", "cpu, waiting, wall"]);
}

#[test]
fn pprof_and_callgrind_carry_every_metric() {
    let Some(folder) = with_phases().filter(|_| have(&["go", "callgrind_annotate"])) else { return };
    folder.shell("$GMONR export saved -o all.pprof; $GMONR export saved -o all.callgrind").bytes();
    let hottest = |metric| folder.json(&format!("top --metric {metric} saved"))["rows"][0]["name"].clone();
    let [cpu, waiting] = ["cpu", "waiting"].map(|metric| hottest(metric).as_str().unwrap().to_owned());
    assert_ne!(cpu, waiting);
    for (metric, hottest) in [("cpu", &cpu), ("waiting", &waiting)] {
        let text = folder.shell(&format!("go tool pprof -top -sample_index={metric} all.pprof")).text();
        assert_has(text.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap(), &[hottest]);
    }
    let text = folder.shell("callgrind_annotate --auto=no --show=waiting --sort=waiting all.callgrind").text();
    assert_has(text.lines().skip_while(|line| !line.contains("file:function")).nth(2).unwrap(), &[&waiting]);
}

#[test]
fn a_name_that_ends_in_gz_keeps_its_format() {
    let folder = Folder::with("cycles");
    assert_has(&folder.shell("$GMONR export exe -o x.html.gz; zcat x.html.gz").text(), &["<html"]);
    assert_has(&folder.shell("$GMONR export exe -o x.folded.gz; zcat x.folded.gz").text(), &["main;"]);
}
