//! Ranges of time, phases, and the export that keeps the order of the samples.

use itertools::Itertools;
use serde_json::Value;

use crate::metrics::with_phases;
use crate::support::{Folder, assert_close, assert_has, have, in_project, named, number, rows, timed};

#[test]
fn a_range_of_time_narrows_every_view() {
    timed(|| {
        let Some(folder) = with_phases() else { return };
        let timeline = folder.json("top --timeline saved");
        let [from, to] = ["from_seconds", "to_seconds"].map(|key| number(&named(&timeline["phases"], "fetch")[key]));
        let (middle, whole) = (from.midpoint(to), folder.json("top saved"));
        let [before, after] = [format!("--to {middle}s saved"), format!("--from {}ms saved", 1000.0 * middle)];
        for (range, within, outside) in [(&before, "load", "solve"), (&after, "solve", "load")] {
            let row = named(&folder.json(&format!("top {range}"))["rows"], within).clone();
            assert_close(
                number(&row["inclusive_seconds"]),
                number(&named(&whole["rows"], within)["inclusive_seconds"]),
                1e-6,
            );
            assert_eq!(row["calls"], Value::Null);
            for command in ["top --tree", "top --callers hash", "export --format folded", "export --format dot"] {
                let text = folder.gmonr(&format!("{command} {range}")).text();
                assert!(text.contains(within) && !text.contains(outside), "{command} {range}:\n{text}");
            }
        }
        let waited = |range: &str| {
            number(&named(&folder.json(&format!("top --waiting {range}"))["rows"], "fetch")["self_value"])
        };
        assert!(waited(&before) > 0.03 && waited(&after) > 0.03);
        assert_close(waited(&before) + waited(&after), waited("saved"), 1e-6);
    });
}

#[test]
fn a_range_that_holds_nothing_is_an_error() {
    let Some(folder) = with_phases() else { return };
    folder.gmonr("top --from 2 --to 1 saved").assert_fails(2, &["--to", "later"]);
    folder.gmonr("top --from 1 --to 1 saved").assert_fails(2, &["no time"]);
    folder.gmonr("top --from soon saved").assert_fails(2, &["200ms"]);
    folder.gmonr("top --from 1000 saved").assert_fails(1, &["saved", "ended after"]);
}

#[test]
fn a_profile_without_a_clock_says_so() {
    let folder = Folder::with("cycles");
    for input in ["exe", &in_project("fixtures/stored/run-v2").display().to_string()] {
        for option in ["--to 1", "--timeline"] {
            folder.gmonr(&format!("top {option} {input}")).assert_fails(1, &["no clock", "gmonr run"]);
        }
    }
}

#[test]
fn the_timeline_tells_the_phases_in_order() {
    timed(|| {
        let Some(folder) = with_phases() else { return };
        let timeline = folder.json("top --timeline saved");
        let phases: Vec<_> = rows(&timeline["phases"]).iter().filter(|phase| phase["name"] != "[start-up]").collect();
        assert_eq!(phases.iter().map(|phase| &phase["name"]).collect::<Vec<_>>(), ["load", "fetch", "solve"]);
        assert_eq!((&phases[1]["wait_kind"], rows(&timeline["tracks"]).len()), (&"sleep".into(), 1));
        assert_has(&folder.gmonr("top --timeline saved").text(), &["computing", "sleeping", "Start-up"]);
        // On a busy machine the other phases take up nearly all of the track.
        let asleep =
            format!("top --timeline --from {} --to {} saved", phases[1]["from_seconds"], phases[1]["to_seconds"]);
        assert_has(&folder.gmonr(&asleep).text(), &["·····"]);
    });
}

#[test]
fn the_firefox_profiler_gets_times_waits_inlined_frames_and_lines() {
    timed(|| {
        let Some(folder) = with_phases() else { return };
        let text = folder.shell("$GMONR export saved -o profile.json.gz; zcat profile.json.gz").bytes();
        let thread = &serde_json::from_slice::<Value>(&text).unwrap()["threads"][0];
        let at = |column: &Value, row: &Value| column[row.as_u64().unwrap() as usize].clone();
        let (frames, functions) = (&thread["frameTable"], &thread["funcTable"]);
        let mut leaves = Vec::new();
        for stack in rows(&thread["samples"]["stack"]) {
            let frame = at(&thread["stackTable"]["frame"], stack);
            let name = at(&thread["stringArray"], &at(&functions["name"], &at(&frames["func"], &frame)));
            if name == "mix" {
                assert_eq!((at(&frames["inlineDepth"], &frame), at(&frames["line"], &frame)), (1.into(), 16.into()));
            }
            leaves.push(name);
        }
        leaves.retain(|name| name == "mix" || name == "[sleep]");
        // The sleep's start and end are known only to within the gap between two polls, where the two may take turns.
        let stretches = leaves.into_iter().dedup_with_count().filter(|(samples, _)| *samples >= 10);
        assert_eq!(stretches.map(|(_, name)| name).dedup().collect_vec(), ["mix", "[sleep]", "mix"]);
    });
}

#[test]
fn the_firefox_profilers_own_reader_opens_the_export() {
    const READER: &str = "node_modules/.bin/profiler-cli";
    let Some(folder) = with_phases().filter(|_| have(&["node", READER])) else { return };
    // The reader gives its own daemon only half a second to start.
    let script = format!(
        "read_it() {{ PROFILER_CLI_SESSION_DIR=$PWD/sessions '{}' \"$@\"; }}; trap 'read_it stop' EXIT
         $GMONR export saved -o profile.json.gz
         for try in {{1..30}}; do read_it load profile.json.gz && break; sleep 3; read_it stop || true; done
         read_it thread samples",
        in_project(READER).display()
    );
    assert_has(&folder.shell(&script).text(), &["app!mix", "app!solve", "[sleep]"]);
}
