//! `gmonr run --count`.

mod callgrind;
mod random_code;

use serde_json::Value;

use crate::support::scenes::{Report, with_program, with_scenes};
use crate::support::{Folder, X86_64, assert_close, assert_has, gprof, have, named, number, rows};

/// The instructions of `turns(1000)`.
const TURNS: f64 = 2001.0;

fn built(flags: &str) -> Option<Folder> {
    let folder = with_scenes("gcc").filter(|_| have(&[X86_64]))?;
    folder.shell(&format!("gcc -O2 -g -rdynamic {flags} programs/counted.c -pthread -ldl -lm -o app")).bytes();
    Some(folder)
}

/// The scene must pass by itself too.
fn counted(folder: &Folder, scene: &str) -> Report {
    folder.shell(&format!("./app {scene}")).bytes();
    folder.record_as_a_user("", &format!("--count ./app {scene}"))
}

#[test]
fn threads_and_children_are_counted_even_if_they_are_killed() {
    let Some(folder) = built("") else { return };
    let report = counted(&folder, "family");
    assert_eq!(report.assert_calls("turns", 3040).sum("turns", "self_value"), 3040.0 * TURNS);
    assert!(report.sum("turns", "error_value") == 0.0 && !report.note_codes().contains(&"uncounted-instructions"));
    assert_has(&folder.gmonr("run --count --format table ./app family").text(), &["in at least "]);
}

#[test]
fn a_child_that_is_killed_while_it_waits_for_gmonr_has_lost_no_instructions() {
    let Some(folder) = built("") else { return };
    let report = counted(&folder, "cancels_children");
    assert!(!report.note_codes().contains(&"uncounted-instructions"), "{:#}", report.0["notes"]);
}

#[test]
fn calls_are_counted_through_pointers_jumps_and_stubs_however_the_program_was_linked() {
    for flags in ["", "-pg", "-Wl,-z,now", "-fno-pie -no-pie", "-fno-plt", "-fcf-protection -Wl,-z,ibtplt"] {
        let Some(folder) = built(flags) else { return };
        let report = folder.record("--count ./app calls");
        for (name, calls) in [("often", 10_000), ("turns", 10_008), ("compares", 1), ("getppid", 1)] {
            report.assert_calls(name, calls);
        }
        for (callee, caller, calls) in [("turns", "jumps", 7), ("malloc", "allocates", 1)] {
            let callers = folder.json(&format!("top --callers ^{callee}$"));
            assert_eq!(named(&callers["functions"][0]["rows"], caller)["calls"], calls, "{flags}");
        }
    }
}

#[test]
fn a_count_is_divided_among_its_callers_alike_in_equal_runs() {
    let Some(folder) = built("") else { return };
    let [first, second] = [(); 2].map(|()| folder.record("--count ./app calls"));
    assert_close(first.sum("seldom", "inclusive_value"), 6e6, 1e5);
    assert_close(first.sum("often", "inclusive_value"), 2.05e6, 1e5);
    assert_eq!(first.sum("often", "inclusive_value"), second.sum("often", "inclusive_value"));
}

#[test]
fn an_instruction_that_faults_counts_only_once_it_has_run() {
    let Some(folder) = built("") else { return };
    assert_eq!(counted(&folder, "faults").sum("loads", "self_value"), 11.0);
}

#[test]
fn handlers_and_coroutines_see_the_program_as_it_is() {
    let Some(folder) = built("-Wl,-z,now") else { return };
    assert_eq!(counted(&folder, "handles").sum("turns", "self_value"), TURNS);
    assert_eq!(counted(&folder, "switches").sum("turns", "self_value"), 5.0 * TURNS);
}

#[test]
fn flags_outlive_a_function_that_was_translated_before_any_caller_needed_them() {
    let Some(folder) = built("") else { return };
    counted(&folder, "keeps_flags").assert_calls("does_nothing", 10);
}

#[test]
fn an_exception_passes() {
    let Some(folder) = with_program("g++", "heap.cpp").filter(|_| have(&[X86_64])) else { return };
    // The `operator new` that throws nothing catches the second one itself.
    counted(&folder, "throws").assert_calls("__cxa_begin_catch", 2);
}

#[test]
fn code_that_changes_runs_as_it_is_now() {
    let Some(folder) = built("") else { return };
    let report = counted(&folder, "changes_code");
    let generated = rows(&report.0["rows"]).iter().filter(|row| row["module"] == "[unknown code]");
    assert_eq!(generated.map(|row| number(&row["self_value"])).sum::<f64>(), 12.0);
    counted(&folder, "reloads").assert_calls("in_first", 4).assert_calls("in_second", 2);
}

#[test]
fn the_scenes_that_a_recording_must_not_harm_pass_too() {
    let scenes = [
        ("harm.c", "large_handler cancels sandbox replaces loads_from_memory is_notified nests sets_timers"),
        ("harm.c", "keeps_its_dlerror has_another_thread_pointer locks_memory"),
        ("recorded.c", "raises switches execs detaches has_a_tiny_signal_stack enters_a_sandbox"),
    ];
    for (source, scenes) in scenes {
        let folder = if source == "harm.c" { with_program("gcc -Wl,-z,now", source) } else { with_scenes("gcc") };
        let Some(folder) = folder.filter(|_| have(&[X86_64])) else { return };
        for scene in scenes.split(' ') {
            assert!(number(&folder.record(&format!("--count ./app {scene}")).0["total_value"]) > 0.0, "{scene}");
        }
    }
}

#[test]
fn what_cannot_be_counted_runs_on_and_is_named() {
    let Some(folder) = built("") else { return };
    for scene in ["enters_a_sandbox", "takes_gs", "steps"] {
        assert_eq!(counted(&folder, scene).assert_note("uncounted-instructions").sum("turns", "self_value"), TURNS);
    }
    let report = folder.record("--count sh -c 'env -i ./app calls; ./app switches'");
    assert_has(&report.0["notes"].to_string(), &["uncounted-instructions", "./app"]);
    assert!(!report.note_codes().contains(&"partial-heap"));
}

#[test]
fn a_static_program_is_named_even_if_it_goes_on_to_run_a_counted_one() {
    let Some(folder) = built("") else { return };
    folder.write("a.c", "#include <unistd.h>\nint main(int count, char **words) { execv(words[1], words + 1); }");
    folder.shell("gcc -static a.c -o launcher; printf '#!/bin/sh\nexec \"$@\"' >script; chmod +x script").bytes();
    let report = folder.record("--count env ./launcher ./app works_alone");
    assert_has(&report.assert_calls("turns", 10).0["notes"].to_string(), &["uncounted-instructions", "./launcher"]);
    folder.shell("mkdir static; cp launcher static/app").bytes();
    folder.record("--count env -C static ./app ../app works_alone").assert_note("uncounted-instructions");
    let report = folder.record("--count env ./script /lib64/ld-linux-x86-64.so.2 ./app works_alone");
    assert!(!report.assert_calls("turns", 10).note_codes().contains(&"uncounted-instructions"));
}

#[test]
fn what_cannot_be_counted_at_all_is_refused_before_it_runs() {
    let Some(folder) = with_scenes("gcc").filter(|_| have(&[X86_64])) else { return };
    folder.write("a.c", "#include <stdio.h>\nint main(void) { return !fopen(\"ran\", \"w\"); }");
    folder.shell("gcc -static a.c -o app; $GMONR run --count ./app").assert_fails(1, &["linked statically", "--count"]);
    assert!(!folder.path("ran").exists());
    for option in ["--heap", "--library-calls", "--event cycles", "--live", "--runtime system"] {
        folder.gmonr(&format!("run --count {option} true")).assert_fails(2, &["--count"]);
    }
}

#[test]
fn a_program_outlives_a_gmonr_that_is_killed() {
    let Some(folder) = built("") else { return };
    let script = "mkfifo started ended; $GMONR run --count sh -c 'echo >started; read word <started; ./app calls && echo whole >ended' &
        read word <started; kill -KILL $!; echo >started; timeout 60 cat ended";
    assert_eq!(folder.shell(script).text(), "whole\n");
}

fn line_with<'v>(annotation: &'v Value, text: &str) -> &'v Value {
    let lines = rows(&annotation["functions"][0]["lines"]);
    lines.iter().find(|line| line["text"].as_str().is_some_and(|it| it.contains(text))).unwrap()
}

#[test]
fn lines_and_loops_have_their_counts_at_any_level_of_optimisation() {
    for level in ["-O0", "-O1", "-O2"] {
        let Some(folder) = built(level) else { return };
        folder.record("--count ./app sweeps");
        assert_eq!(line_with(&folder.json("annotate --function sweeps"), "signals = column")["executions"], 12_500);
        let assembly = folder.json("annotate --asm --function sweeps");
        let inner = &assembly["functions"][0]["loops"][0];
        assert_eq!([&inner["entries"], &inner["iterations"]], [50, 50_000], "{level}");
    }
}

#[test]
fn gprof_shows_the_count_of_each_line() {
    let Some(folder) = built("-O0").filter(|_| have(&[&gprof()])) else { return };
    folder.record("--count -o saved ./app sweeps");
    folder.shell("cp saved/run-1/gmon.out.* gmon.out").bytes();
    folder.assert_same_as_gprof("-l -A -x app");
    let listing = folder.gmonr("-l -A -x app").text();
    let margin = |text: &str| listing.lines().find(|line| line.contains(text)).unwrap().split_whitespace().next();
    assert_eq!([margin("signals = column"), margin("puts(\"never\")")], [Some("12500"), Some("#####")]);
}

#[test]
fn later_runs_are_timed_and_joined_with_the_counts() {
    let Some(folder) = built("-pg") else { return };
    let alone = folder.record("--count ./app calls");
    assert_eq!((&alone.0["metric"]["name"], &alone.0["clock"]), (&"instructions".into(), &Value::Null));
    let joined = folder.record("--count -n 3 -o saved ./app calls");
    assert_eq!((&joined.0["metric"]["name"], &joined.0["runs"]), (&"cpu".into(), &2.into()));
    let instructions = alone.sum("turns", "self_value");
    assert_eq!(joined.assert_calls("often", 20_000).sum("turns", "instructions"), 2.0 * instructions);
    assert_eq!(Report(folder.json("top --metric instructions")).sum("turns", "self_value"), instructions);
    let flat_profile = folder.gmonr("-p saved").text();
    assert_has(flat_profile.lines().find(|line| line.ends_with(" often")).unwrap(), &[" 20000 "]);
}

#[test]
fn runs_that_are_too_short_to_time_lead_to_the_counts() {
    let Some(folder) = built("") else { return };
    let report = folder.gmonr("run --count -n 2 --format table -o saved true").text();
    assert!(report.ends_with("  gmonr top --metric instructions saved\n"), "{report}");
}

#[test]
fn a_call_through_any_linkers_stub_reaches_its_function() {
    let Some(folder) = built("").filter(|_| have(&["mold", "ld.lld"])) else { return };
    folder.write("a.c", "#include <unistd.h>\nint main(void) { for (int i = 0; i < 3000; i++) getppid(); }");
    for linker in ["bfd", "gold", "lld", "mold"] {
        folder.shell(&format!("gcc -O2 -pg -fuse-ld={linker} -Wl,-z,lazy a.c -o app")).bytes();
        folder.record("--count ./app").assert_calls("getppid", 3000);
    }
}
