//! Stacks through code that gives an unwinder little to go by. A caller is right, or its absence is shown.

use crate::support::{Folder, RECORDER, have, timed};

const GAP: &str = "[missing frames]";

fn built(flags: &str) -> Option<Folder> {
    if !have(&[RECORDER, "gcc"]) {
        return None;
    }
    let folder = Folder::with("cycles");
    folder.shell(&format!("gcc -O2 {flags} programs/unwinding.c -o app")).bytes();
    Some(folder)
}

/// Each stack that has `function`, from `main` up to that function, without repeats.
#[track_caller]
fn ways_to(folder: &Folder, function: &str, metric: &str) -> Vec<String> {
    let folded = folder.gmonr(&format!("export --format folded --metric {metric} saved")).text();
    let mut ways = Vec::new();
    for line in folded.lines() {
        let frames: Vec<_> = line.rsplit_once(' ').unwrap().0.split(';').collect();
        if let Some(last) = frames.iter().position(|&frame| frame == function) {
            let first = frames.iter().position(|&frame| frame == "main").unwrap_or(0);
            ways.push(frames[first..=last].join(";"));
        }
    }
    ways.sort();
    ways.dedup();
    assert!(!ways.is_empty(), "no {function} in {folded}");
    ways
}

fn recorded(flags: &str, scene: &str) -> Option<Folder> {
    let folder = built(flags)?;
    folder.record(&format!("-o saved ./app {scene}"));
    Some(folder)
}

#[test]
fn assembly_without_tables_keeps_its_callers() {
    for flags in ["-g -pg", "-g"] {
        let Some(folder) = recorded(flags, "assembly") else { return };
        for function in ["pushes", "aligns"] {
            assert_eq!(ways_to(&folder, function, "cpu"), [format!("main;assembly;calls_{function};{function}")]);
        }
        assert_eq!(ways_to(&folder, "counts", "cpu"), ["main;assembly;calls_calls_back;calls_back;counts"]);
    }
}

#[test]
fn a_register_that_is_saved_below_the_stack_pointer_is_found() {
    let Some(folder) = recorded("-g", "assembly") else { return };
    assert_eq!(ways_to(&folder, "digest", "cpu"), ["main;assembly;calls_digest;digest"]);
}

#[test]
fn a_caller_that_cannot_be_found_leaves_a_gap() {
    let Some(folder) = recorded("-g -fno-omit-frame-pointer", "obscure") else { return };
    for (function, caller) in [("leaves_by_pointer", "calls_leaves_by_pointer"), ("[unknown code]", "calls_generated")]
    {
        for way in ways_to(&folder, function, "cpu") {
            assert!([GAP, caller].iter().any(|it| way == format!("main;obscure;{it};{function}")), "{way}");
        }
    }
}

#[test]
fn code_without_eh_frame_is_unwound_by_debug_frame_wherever_that_is() {
    let no_tables = "-g -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables";
    let split = "objcopy --only-keep-debug app app.debug && objcopy --strip-debug --add-gnu-debuglink=app.debug app";
    for afterwards in ["true", "objcopy --compress-debug-sections app", split] {
        let Some(folder) = built(no_tables).filter(|_| have(&["objcopy"])) else { return };
        folder.shell(afterwards).bytes();
        folder.record("-o saved ./app never_returns");
        assert_eq!(ways_to(&folder, "finishes", "cpu"), ["main;never_returns;finishes"], "{afterwards}");
    }
}

#[test]
fn a_wait_beneath_an_array_of_variable_length_gets_no_stale_callers() {
    timed(|| {
        let sleeper = "sleeps_beneath_an_array";
        for flags in ["-g -pg", "-g"] {
            let Some(folder) = recorded(flags, "calls_twice") else { return };
            // On AArch64, nothing overwrites the first call's frames, so the second cannot be told from it.
            let second = if cfg!(target_arch = "x86_64") { "calls_twice;near_the_top" } else { GAP };
            let mut expected = ["calls_twice;far_down", second].map(|callers| format!("main;{callers};{sleeper}"));
            expected.sort();
            assert_eq!(ways_to(&folder, sleeper, "waiting"), expected);

            let Some(folder) = recorded(flags, "dispatches") else { return };
            let last = if cfg!(target_arch = "x86_64") { sleeper } else { "dispatches" };
            for way in ways_to(&folder, last, "waiting") {
                assert_eq!(way.replace(&format!("{GAP};"), "").replace(&format!(";{sleeper}"), ""), "main;dispatches");
            }
        }
    });
}
