//! A recorded program behaves as it would alone, and its code gets its true names.

use crate::support::named;
use crate::support::scenes::{Report, WITHOUT_PERF, with_program};

const SECONDS: f64 = 0.1;

/// Plays a scene alone, and then as an ordinary user with each source of samples.
fn each_report(compile: &str, scene: &str, check: impl Fn(&Report)) {
    for prefix in ["", WITHOUT_PERF] {
        let Some(folder) = with_program(&format!("{compile} -Wl,-z,now"), "harm.c") else { return };
        check(&folder.record_as_a_user(prefix, &format!("./app {scene}")));
        folder.shell(&format!("rm -f $(cat map); ./app {scene}; rm -f $(cat map)")).bytes();
    }
}

#[test]
fn a_handler_on_the_signal_stack_has_as_much_room_as_on_its_threads_own() {
    each_report("gcc", "large_handler", |report| _ = report.assert_seconds("large_handler", SECONDS));
}

#[test]
fn no_signal_lands_on_a_small_stack_after_a_thread_was_cancelled() {
    each_report("gcc", "cancels", |report| assert!(report.sum("counts", "self_seconds") > SECONDS / 4.0));
}

#[test]
fn a_plug_in_that_is_first_seen_in_a_sandbox_costs_no_system_call() {
    each_report("gcc -pg", "sandbox", |report| {
        _ = report.assert_seconds("in_first", SECONDS).assert_calls("in_first", 1)
    });
}

#[test]
fn a_program_that_locks_its_memory_locks_none_of_the_runtimes() {
    each_report("gcc", "locks_memory", |report| _ = report.assert_seconds("works", SECONDS));
}

#[test]
fn a_plug_in_keeps_its_names_whatever_becomes_of_its_path() {
    for scene in ["moves", "replaces", "loads_from_memory", "has_a_long_path"] {
        each_report("gcc -pg", scene, |report| {
            report
                .assert_seconds("in_first", SECONDS)
                .assert_seconds("inlined_in_library", SECONDS)
                .assert_calls("in_first", 1);
        });
    }
}

#[test]
fn plug_ins_that_are_loaded_in_turn_thousands_of_times_keep_their_own_counts() {
    each_report("gcc -pg", "reloads", |report| {
        _ = report.assert_calls("in_first", 1600).assert_calls("in_second", 800)
    });
}

#[test]
fn generated_code_has_the_name_that_its_compiler_wrote_down() {
    each_report("gcc", "generates", |report| {
        _ = report.assert_seconds("compiled query", SECONDS).assert_seconds("generates", SECONDS)
    });
}

#[test]
fn a_thread_that_glibc_starts_is_sampled() {
    each_report("gcc", "is_notified", |report| _ = report.assert_seconds("on_timer", SECONDS));
}

#[test]
fn a_nested_function_has_its_true_caller() {
    let compile = if cfg!(target_arch = "x86_64") { "gcc -pg -mfentry -fno-pie -no-pie" } else { "gcc -pg" };
    let Some(folder) = with_program(compile, "harm.c") else { return };
    folder.record("./app nests").assert_calls("inner", 50);
    assert_eq!(named(&folder.json("top --callers ^inner")["functions"][0]["rows"], "nests")["calls"], 50);
}

#[test]
fn the_launchers_own_rank_wins_over_an_inherited_one() {
    let Some(folder) = with_program("gcc -pg", "harm.c") else { return };
    folder.record("sh -c 'export PMIX_RANK=0; PMI_ID=3 ./app is_notified; MV2_COMM_WORLD_RANK=5 ./app is_notified'");
    let processes = folder.gmonr("top --by process").text();
    assert!(processes.contains("rank 3") && processes.contains("rank 5"), "{processes}");
}
