//! `gmonr diff --run` runs both builds, and judges them as pairs.

use serde_json::json;

use crate::support::scenes::with_scenes;
use crate::support::{Folder, RECORDER, X86_64, assert_close, assert_has, have, named, number, timed};

/// A folder in which `old` and `new` are scripts that do these things, and then play a scene.
fn with_scripts(old: &str, new: &str) -> Option<Folder> {
    let folder = with_scenes("gcc -pg -fopenmp")?;
    for (side, commands) in [("old", old), ("new", new)] {
        folder.write("script", format!("#!/bin/sh -e\nside={side}\n{commands}\nexec ./app tiny\n"));
        folder.shell(&format!("install script {side}")).bytes();
    }
    Some(folder)
}

fn log(folder: &Folder) -> Vec<String> {
    String::from_utf8(folder.read("log")).unwrap().lines().map(Into::into).collect()
}

#[test]
fn the_builds_take_turns_after_a_warm_up_with_the_same_arguments_and_input() {
    let script = "echo $side \"$1\" $2 $(cat) >> log; echo chatter; echo warning >&2";
    let Some(folder) = with_scripts(script, script) else { return };
    let ran = folder.shell("echo input | $GMONR diff --run -n 3 old new -- 'a  b' -n");
    let order = ["old", "new", "old", "new", "new", "old", "old", "new"];
    assert_eq!(log(&folder), order.map(|side| format!("{side} a  b -n input")));
    assert_has(&ran.stderr(), &["warming up", "pair 3 of 3"]);
    assert_eq!(["chatter", "warning"].map(|word| ran.stderr().matches(word).count()), [2, 2]);
    assert_has(&ran.text(), &["3 pairs run in turn", "wall time"]);
    assert!(!ran.text().contains("chatter"));
}

#[test]
fn together_they_run_at_once_on_one_core_and_threads_get_a_note() {
    // Neither end of a named pipe opens until the other does.
    let meeting = |end: &str| {
        let core = "grep Cpus_allowed_list /proc/self/status >> log";
        format!("if [ -e warm-$side ]; then {core}; timeout 60 sh -c ': {end} meeting'; fi; touch warm-$side")
    };
    let Some(folder) = with_scripts(&meeting("<"), &meeting(">")) else { return };
    folder.shell("mkfifo meeting").bytes();
    let document = folder.json("diff --run --together -n 2 -o saved old new");
    let cores = log(&folder);
    assert_eq!(cores, [cores[0].as_str(); 4]);
    assert!(!cores[0].contains([',', '-']), "{cores:?}");
    assert_eq!(json!([document["pairing"], document["old_wall_seconds"]]), json!(["together", null]));
    assert!(folder.note_codes("diff saved").contains(&"threads-on-one-core".into()));
    folder.gmonr("top saved").assert_fails(1, &["two sides", "saved/old or saved/new"]);
}

#[test]
fn saved_sides_stay_paired_with_each_other_only() {
    let Some(folder) = with_scripts("", "") else { return };
    let live = folder.json("diff --run -n 2 -o first old new");
    assert_eq!(json!([live["pairing"], live["basis"], live["new_runs"]]), json!(["in_turn", "clocks", 2]));
    for paths in ["first", "first/old first/new"] {
        let again = folder.json(&format!("diff {paths}"));
        assert_eq!(again["pairing"], live["pairing"]);
        assert_eq!(again["summary"], live["summary"]);
    }
    folder.json("diff --run -n 2 -o second old new");
    assert_eq!(folder.json("diff first/old second/new")["pairing"], "none");
    assert_eq!(folder.json("top first/new")["runs"], 2);
}

#[test]
fn a_failing_build_is_named_and_half_a_pair_is_not_saved() {
    let Some(folder) = with_scripts("", "[ ! -e used ] || exec ./app fails; touch used") else { return };
    let run = "diff --run -o saved old new";
    folder.gmonr(run).assert_fails(1, &["./new", "the new build failed (exit status: 7) in pair 1", "repeatedly"]);
    folder.gmonr(run).assert_fails(1, &["the new build failed", "in the warm-up"]);
    folder.shell(&format!("rm used; $GMONR {run} --together")).assert_fails(1, &["in pair 1", "leave out --together"]);
    assert_eq!(folder.shell("ls -A saved").text(), "");
}

#[test]
fn the_pairs_before_a_failure_are_kept_and_its_output_is_shown() {
    let script = "echo >>log; echo start $(wc -l <log); [ $(wc -l <log) -lt 4 ] || exec ./app fails";
    let Some(folder) = with_scripts("", script) else { return };
    let ran = folder.gmonr("diff --run old new");
    ran.assert_fails(1, &["saved 2 pairs", "in pair 3", "start 1", "start 4"]);
    assert!(!ran.stderr().contains("start 3"));
    let again = folder.json("diff");
    assert_eq!(json!([again["pairing"], again["old_runs"], again["new_runs"]]), json!(["in_turn", 2, 2]));
}

#[test]
fn without_n_a_gate_goes_on_until_it_decides_and_says_if_it_cannot() {
    let Some(folder) = with_scenes("gcc -pg -fopenmp") else { return };
    folder.write("brief.c", "int main(void) { return 0; }").shell("gcc brief.c -o brief").bytes();
    // No clock resolves a millionth of such a run.
    let gate = "--fail-if-slower 0.0001 --confidence 99.999";
    let ran = folder.gmonr(&format!("diff --run -o saved {gate} brief brief"));
    assert_has(&ran.text(), &["80 pairs run in turn", "up to 4 looks"]);
    assert_has(ran.stderr().lines().last().unwrap(), &["gmonr: undecided: --fail-if-slower: after 80 runs"]);
    assert_eq!(folder.gmonr(&format!("diff {gate} saved")).text(), ran.text());

    let fixed = folder.json(&format!("diff --run -n 2 {gate} brief brief"));
    assert_eq!(json!([fixed["new_runs"], fixed["undecided"]]), json!([2, true]));
    let decided = folder.json("diff --run --fail-if-more cpu=100000 brief brief");
    assert_eq!(decided["undecided"], false);
    assert!(number(&decided["new_runs"]) < 80.0);
}

#[test]
fn a_mistake_is_refused_before_anything_runs() {
    let Some(folder) = with_scripts("touch started", "") else { return };
    folder.write("saved/new/precious", "");
    folder.gmonr("diff --run -o saved old new").assert_fails(1, &["saved/new", "never overwritten"]);
    folder.gmonr("diff --run old ./missing").assert_fails(1, &["./missing", "no such program"]);
    folder.gmonr("diff --run old new input").assert_fails(2, &["two executables", "after --"]);
    folder.gmonr("diff old new").assert_fails(1, &["gmonr diff --run old new"]);
    for option in ["--together", "-n 3", "-o elsewhere", "--runtime system"] {
        folder.gmonr(&format!("diff {option} old new")).assert_fails(2, &["--run"]);
    }
    assert!(!folder.path("started").exists());
}

#[test]
fn without_run_the_words_after_the_dashes_are_paths() {
    let folder = Folder::with("cycles");
    let expected = folder.gmonr("diff exe gmon.out gmon.out").text();
    assert_eq!(folder.gmonr("diff -- exe gmon.out gmon.out").text(), expected);
    assert_eq!(folder.gmonr("diff exe -- gmon.out gmon.out").text(), expected);
}

#[test]
fn a_regression_in_a_library_trips_the_gate_and_is_traced_to_its_caller() {
    timed(|| {
        let Some(folder) = with_scenes("gcc -pg -fopenmp") else { return };
        let source = r#"
            #include <string.h>
            #include "programs/spin.h"
            char text[1 << 20];
            APART void load(void) { SPIN(60); }
            APART void save(void) { FOR_CPU_MS(MS) memset(text, 1, sizeof text); }
            int main(void) { load(); save(); return 0; }"#;
        folder
            .write("app.c", source)
            .shell("gcc -g -pg -DMS=20 app.c -o old; gcc -g -pg -DMS=200 app.c -o new")
            .bytes();
        let ran = folder.gmonr("diff --run --together -n 6 -o saved --fail-if-slower 50 old new");
        ran.assert_fails(3, &["CPU time went from", "save with its callees went from"]);
        assert!(!ran.stderr().contains("threads-on-one-core"));

        let document = folder.json("diff saved");
        assert_eq!(named(&document["rows"], "save")["inclusive_verdict"], "slower");
        assert_has(document["summary"].as_str().unwrap(), &["Slower overall", "save is slower with its callees"]);
        assert_eq!(named(&folder.json("diff --run -n 1 old new")["rows"], "load")["same_code"], true);
        assert_close(number(&document["total"]["change"]), 0.18, 0.05);
        let table = folder.gmonr("diff --limit 0 saved").text();
        assert!(table.contains(" main") && !table.contains("__libc_start_call_main"), "{table}");
    });
}

#[test]
fn a_function_of_a_library_without_pg_is_never_said_to_have_no_calls() {
    let Some(folder) = with_scenes("gcc -pg -fopenmp") else { return };
    let library = r#"
        #include "programs/spin.h"
        void visit(void (*back)(void), int busy) { back(); if (busy) SPIN(60); }"#;
    let program = "void visit(void (*)(void), int); void back(void) {}
        int main(int count, char **words) { visit(back, count > 1); return 0; }";
    folder.write("plain.c", library).write("user.c", program);
    folder.shell("gcc -fPIC -shared plain.c -o plain.so; gcc -g -pg user.c ./plain.so -o user").bytes();
    folder.record("-o old ./user");
    folder.record("-o new ./user busy");
    let document = folder.json("diff old new");
    let old = &named(&document["rows"], "visit")["old"];
    assert!(old.is_object() && old["calls"].is_null(), "{old}");
}

/// A folder in which `old` and `new` are built from this source with `NEW` as 0 and as 1.
fn with_counted_builds(source: &str) -> Option<Folder> {
    if !have(&[RECORDER, X86_64, "gcc"]) {
        return None;
    }
    let folder = Folder::with("cycles");
    folder.write("app.c", format!("#include <unistd.h>\n#include \"programs/spin.h\"\n{source}"));
    folder.shell("gcc -O1 -g -DNEW=0 app.c -o old; gcc -O1 -g -DNEW=1 app.c -o new; cp old same_but_longer").bytes();
    Some(folder)
}

#[test]
fn one_counted_pair_passes_the_gate_and_a_rise_is_counted_again_and_named_with_its_line() {
    let source = "APART void scan(void) {
            for (volatile int i = 0; i < (NEW ? 1020 : 1000); i++);
        }
        APART void rest(void) { for (volatile int i = 0; i < 9000; i++); }
        int main(void) { for (int i = 0; i < 200; i++) scan(), rest(); return 0; }";
    let Some(folder) = with_counted_builds(source) else { return };
    let gate = "diff --run --count -n 1 --fail-if-more instructions=1";
    let same = folder.json(&format!("{gate} old same_but_longer"));
    assert_eq!(json!([same["new_runs"], same["undecided"], same["total"]["verdict"]]), json!([1, false, "unclear"]));
    let ran = folder.gmonr(&format!("{gate} -o saved old new"));
    ran.assert_fails(3, &["instructions in scan went from", "at app.c:4 (+", "more instructions per call (+2.0%)"]);
    assert_eq!(folder.json("diff saved")["new_runs"], 3);
    folder.gmonr("diff --fail-if-slower 5 saved").assert_fails(2, &["needs times"]);
}

#[test]
fn counts_that_vary_from_run_to_run_do_not_trip_the_gate() {
    // The builds share a tally, and every other run does twice the work. At first that is the new build's run.
    let source = r#"#include <fcntl.h>
        int main(void) {
            int tally = open("tally", O_CREAT | O_WRONLY | O_APPEND, 0600);
            long turns = write(tally, "", 1) * 100000 * (2 - lseek(tally, 0, SEEK_CUR) % 2);
            for (volatile long i = 0; i < turns; i++);
            return 0;
        }"#;
    let Some(folder) = with_counted_builds(source) else { return };
    let document = folder.json("diff --run --count -n 1 --fail-if-more instructions=1 old new");
    assert_eq!(json!([document["new_runs"], document["undecided"]]), json!([10, true]));
}

#[test]
fn one_pair_is_counted_and_the_others_are_timed_and_a_change_has_its_kind() {
    // The old build must be long enough for samples on a fast machine too, or the change has no ratio.
    let source = "APART void step(void) { for (volatile int i = 0; i < 50000; i++); }
        int main(void) { for (int i = 0; i < (NEW ? 12000 : 1000); i++) step(); return 0; }";
    let Some(folder) = with_counted_builds(source) else { return };
    let document = folder.json("diff --run --count -n 7 --confidence 50 old new");
    assert_eq!(
        json!([document["new_runs"], document["basis"], document["metric"]["name"]]),
        json!([6, "clocks", "cpu"])
    );
    let step = named(&document["rows"], "step");
    assert_eq!(
        json!([step["cause"], step["factors"]["calls"], step["new"]["calls"]]),
        json!(["more-calls", 12.0, 12000])
    );
}
