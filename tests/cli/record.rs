//! What gmonr's runtime measures, on scenes whose true times and counts are known.

use crate::support::scenes::{LOADER, Report, SCENE, with_scenes};
use crate::support::{assert_close, assert_has, have, in_project, named, number, rows, sum, timed};

const GCC: &str = "gcc -pg -fopenmp";
/// The processor's other way to enter a function.
const OTHER_HOOK: &str = if cfg!(target_arch = "aarch64") {
    "gcc -pg -mbranch-protection=standard"
} else {
    "gcc -pg -mfentry -fno-pie -no-pie"
};
const MISSING: &str = "[missing frames]";

#[test]
fn stacks_name_the_costly_caller_however_the_program_was_built() {
    timed(|| {
        for compile in [GCC, OTHER_HOOK, "clang -pg", &OTHER_HOOK.replace("gcc", "clang"), "gcc"] {
            let Some(folder) = with_scenes(compile) else { continue };
            let report = folder.record("./app cheap costly");
            assert!(report.assert_seconds("costly", SCENE).sum_or_zero("cheap", "inclusive_seconds") < SCENE / 4.0);
            folder.stacks("").assert_beneath("costly", "main");
            assert_eq!(named(&report.0["rows"], "work")["calls"].as_u64(), compile.contains("-pg").then_some(1001));
            assert_eq!(report.0["stacks"], "measured");
        }
    });
}

#[test]
fn libraries_and_plug_ins_are_told_apart_with_their_inlined_code() {
    let Some(folder) = with_scenes(GCC) else { return };
    let report = folder.record("./app libraries");
    for (name, module, calls) in
        [("in_library", "libshared.so", 1), ("in_first", "first.so", 2), ("in_second", "second.so", 3)]
    {
        report.assert_calls(name, calls).assert_sampled(name);
        assert_eq!(named(&report.0["rows"], name)["module"], module);
    }
    report.assert_sampled("inlined_in_library");
    folder.stacks("").assert_beneath("inlined_in_library", "libraries");
}

#[test]
fn libraries_with_one_name_size_and_time_are_told_apart() {
    let Some(folder) = with_scenes(GCC) else { return };
    let main = "void in_one(int), in_two(int);\nint main(void) { in_one(0); in_two(0); in_two(0); }";
    let build = "for name in one two; do
            mkdir $name; gcc -pg -fPIC -shared -DENTRY=in_$name programs/library.c -o $name/part.so
        done
        touch -d @1 */part.so; gcc -pg main.c ./one/part.so ./two/part.so -o both";
    folder.write("main.c", main).shell(build).bytes();
    folder.record("./both").assert_calls("in_one", 1).assert_calls("in_two", 2);
}

#[test]
fn stacks_pass_through_libc_the_kernel_signal_handlers_and_realigned_frames() {
    let Some(folder) = with_scenes(GCC) else { return };
    let report = folder.record("./app calls_back in_kernel raises aligns");
    report.assert_calls("compare", 1).assert_calls("handler", 1).assert_sampled("in_kernel");
    report.assert_sampled("main");
    let stacks = folder.stacks("");
    stacks.assert_beneath("compare", "calls_back").assert_beneath("handler", "raises");
    stacks.assert_beneath("realigned", "aligns").assert_beneath("main", "_start");
}

#[test]
fn a_stack_is_whole_or_labelled_as_cut() {
    let Some(folder) = with_scenes(GCC) else { return };
    let report = folder.record("./app wide switches");
    folder.stacks("").assert_beneath("descend", "wide").assert_beneath("wide", "_start");
    assert!(report.assert_sampled("coroutine").sum_or_zero(MISSING, "inclusive_seconds") < SCENE / 4.0);
    folder.record("./app deep").assert_sampled("descend").assert_sampled(MISSING).assert_note("cut-stacks");
    assert!(
        Report(folder.json("top")).sum("deep", "inclusive_seconds")
            > 0.9 * Report(folder.json("top")).sum("descend", "inclusive_seconds")
    );
}

#[test]
fn a_deep_stack_keeps_its_first_callers_while_the_queue_fills() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record("./app crowds_the_queue");
        let rate = number(&report.assert_seconds("descend", 2.0 * SCENE).0["sample_rate"]);
        let [all, with_caller] = ["descend", "deep"].map(|name| report.sum(name, "inclusive_seconds") * rate);
        // An empty queue has room for about twenty of them.
        assert!(with_caller.round() >= all.round().min(18.0), "{with_caller} of {all} samples have their caller");
    });
}

#[test]
fn stripped_code_goes_by_its_own_bounds() {
    let Some(folder) = with_scenes("gcc") else { return };
    let address = folder.shell("nm app | sed -n 's/^0*\\(.*\\) T work$/\\1/p'; strip app libshared.so").text();
    let report = folder.record("./app costly libraries");
    report.assert_sampled(&format!("app+0x{}", address.trim())).assert_sampled("in_library");
    assert_has(&report.0["rows"].to_string(), &[r#""name":"libc.so.6+0x"#]);
}

#[test]
fn threads_are_counted_exactly_even_if_they_block_signals_or_live_briefly() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record("-o saved ./app pool brief_threads");
        report.assert_calls("tiny", 800_000).assert_seconds("work", 2.0 * SCENE);
        folder.stacks("saved").assert_beneath("work", "worker");
        report.assert_calls("brief", 1200).assert_calls("at_thread_end", 1200).assert_calls("standard_thread", 1);
        assert!(!report.note_codes().contains(&"threads"));
        let threads = folder.shell(r#"zcat saved/run-1/recording.jsonl.gz | grep '^{"threads"'"#).text();
        assert_eq!(threads.matches(r#""name":"pool""#).count(), 4);
        assert!(threads.lines().count() < 1100, "brief threads are not merged");
    });
}

#[test]
fn an_openmp_region_is_beneath_the_function_that_holds_it() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        folder.record("./app parallel").assert_seconds("parallel", 2.0 * SCENE).assert_seconds("main", 2.0 * SCENE);
    });
}

#[test]
fn counts_are_exact_while_tables_grow_under_a_signal_handler() {
    let Some(folder) = with_scenes(GCC) else { return };
    let ran = folder.gmonr("run --format json ./app many_calls");
    let alarms = ran.stderr().lines().find_map(|line| line.strip_prefix("alarms: ")?.parse().ok()).unwrap();
    Report::of(&ran).assert_calls("target10", 10_000).assert_calls("target39", 10_000).assert_calls("on_alarm", alarms);
}

#[test]
fn forked_and_spawned_children_add_only_their_own_work() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record("./app forks spawns");
        report.assert_calls("costly", 1).assert_calls("job", 3).assert_calls("tiny", 20);
        report.assert_seconds("costly", SCENE).assert_seconds("job", 1.5 * SCENE);
    });
}

#[test]
fn a_process_is_recorded_however_it_ends() {
    let Some(folder) = with_scenes(GCC) else { return };
    let before = folder.listing();
    for (ending, status) in [("execs", 0), ("leaves", 0), ("crashes", 139), ("is_killed", 137), ("fails", 7)] {
        let ran = folder.gmonr(&format!("run --format json ./app cheap {ending}"));
        assert_eq!(ran.0.status.code(), Some(status), "{}", ran.stderr());
        Report::of(&ran).assert_calls("work", 1000);
    }
    assert_eq!(folder.listing(), before);
}

#[test]
fn a_daemon_is_waited_for_and_leaves_gmon_out_alone() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let ran = folder.write("gmon.out", "precious").gmonr("run --format json ./app detaches lingers cheap");
        Report::of(&ran).assert_calls("work", 1000);
        assert_has(&ran.stderr(), &["waiting for app ("]);
        assert_eq!(folder.read("gmon.out"), b"precious");
    });
}

#[test]
fn the_program_is_not_disturbed() {
    for compile in [GCC, OTHER_HOOK, "gcc -pg -fsanitize=address"] {
        let Some(folder) = with_scenes(compile) else { continue };
        folder.record("./app undisturbed").assert_calls("computes", 1);
        if compile.contains("-fsanitize") {
            folder.report_of("$GMONR run --format json --heap ./app undisturbed").assert_note("unseen-heap");
        }
    }
}

#[test]
fn the_recording_outlasts_a_program_that_tidies_up_or_sets_the_profiling_timer() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder
        .record("./app tidies pool forks")
        .assert_calls("tiny", 800_000)
        .assert_calls("job", 3)
        .assert_sampled("costly");
    folder.record("./app sets_the_timer costly").assert_sampled("costly");
}

#[test]
fn the_runtime_loads_beside_any_c_library() {
    let Some(folder) = with_scenes(GCC).filter(|_| have(&["musl-gcc"])) else { return };
    folder.write("main.c", "int main(void) { return 0; }").shell("musl-gcc main.c -o with_musl").bytes();
    folder.record("sh -c 'readelf -V $LD_PRELOAD >versions && ./with_musl && ./app tiny'").assert_calls("tiny", 1);
    let versions = String::from_utf8(folder.read("versions")).unwrap();
    assert!(!versions.contains("GLIBC_2.3"), "{versions}");
}

#[test]
fn a_signal_stack_that_is_too_small_is_not_used() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("./app has_a_tiny_signal_stack costly").assert_sampled("costly");
}

#[test]
fn sampling_goes_on_after_glibc_has_started_a_thread_of_its_own() {
    let Some(folder) = with_scenes("gcc") else { return };
    folder.record("./app has_a_helper_thread wide costly").assert_sampled("costly");
}

#[test]
fn a_sandboxed_program_survives_and_has_stacks() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record("./app enters_a_sandbox wide pool switches spawns");
        report.assert_calls("tiny", 800_020).assert_seconds("wide", SCENE);
        // Each of the four threads can be out by a tick at either end.
        assert_close(report.sum("worker", "inclusive_seconds"), 2.0 * SCENE, 8.0 * 0.004);
    });
}

#[test]
fn a_signal_that_comes_with_the_sample_does_not_take_its_time() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record("./app profiles_itself costly");
        assert!(report.assert_seconds("costly", SCENE).sum_or_zero("on_tick", "self_seconds") < SCENE / 4.0);
    });
}

#[test]
fn moncontrol_pauses_counts_and_samples() {
    let Some(folder) = with_scenes(GCC) else { return };
    let report = folder.record("./app pauses");
    report.assert_calls("tiny", 1);
    assert_eq!(["calls", "inclusive_seconds"].map(|key| report.sum_or_zero("job", key)), [0.0; 2]);
}

#[test]
fn behind_a_launcher_the_programs_built_with_pg_are_reported() {
    let Some(folder) = with_scenes(GCC) else { return };
    let script = "sh -c 'cp app other; timeout 60 ./app cheap; ./other cheap costly; rm other'";
    let report = folder.record(&format!("-- {script}"));
    report.assert_calls("work", 2001).assert_sampled("costly");
    assert!(rows(&report.0["rows"]).iter().all(|row| row["module"] != "timeout"));
    folder.record(&format!("--exe app -- {script}")).assert_calls("work", 1000);
}

#[test]
fn a_program_that_is_started_through_the_loader_is_found() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.report_of(&format!("$GMONR run --format json {LOADER} ./app cheap")).assert_calls("work", 1000);
}

#[test]
fn the_parts_of_the_clock_add_up() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record("./app many_calls costly lingers");
        report.assert_sampled("costly").assert_calls("target10", 10_000);
        let parts = ["profiled_seconds", "counting_seconds", "unseen_cpu_seconds", "off_cpu_seconds"];
        assert_close(parts.iter().map(|part| report.clock(part)).sum(), report.clock("wall_seconds"), 1e-6);
        assert!(report.clock("off_cpu_seconds") > 0.3);
        assert_close(number(&report.0["total_seconds"]), report.clock("profiled_seconds"), 1e-6);
        assert!(rows(&report.0["rows"]).iter().all(|row| row["name"] != "mcount"));
    });
}

#[test]
fn the_program_runs_under_limits_and_gmonr_says_what_is_missing() {
    let Some(folder) = with_scenes(GCC) else { return };
    let within = |kilobytes: u32, scenes: &str| {
        folder.report_of(&format!("ulimit -f {kilobytes}; $GMONR run --format json ./app {scenes}"))
    };
    within(7000, "cheap pool").assert_calls("cheap", 1).assert_note("unrecorded-threads");
    within(100, "cheap").assert_calls("work", 1000).assert_note("system-runtime");
    folder
        .report_of("mkdir 'a b:c'; TMPDIR=$PWD/'a b:c' $GMONR run --format json ./app cheap")
        .assert_calls("cheap", 1);
}

#[test]
fn a_wild_write_into_the_shared_memory_is_reported() {
    let Some(folder) = with_scenes(GCC) else { return };
    // Without the soak's options, since the scene would take the heap's block for its thread's.
    folder.report_of("$GMONR run --format json ./app scribbles leaves").assert_note("damaged-recording");
}

#[test]
fn samples_that_the_collector_cannot_take_are_reported() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record_at_the_tick("./app outruns");
        let (sampled, lost) = (report.sum("work", "inclusive_seconds"), report.sum("[unsampled time]", "self_seconds"));
        report.assert_note("lost-samples");
        assert_close(sampled + lost, 20.0 * SCENE, 3.0 * SCENE);
    });
}

#[test]
fn samples_that_come_late_are_reported_unless_one_system_call_took_the_time() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        folder.record_at_the_tick("-o saved ./app misses_ticks").assert_note("late-samples");
        Report(folder.json("top saved")).assert_note("late-samples");
        let report = folder.record_at_the_tick("./app stays_in_kernel");
        folder.stacks("").assert_beneath("stays_in_kernel", "main");
        assert!(!report.note_codes().contains(&"late-samples"), "{:#}", report.0);
    });
}

#[test]
fn a_librarys_time_is_shown_at_the_line_that_called_it_or_folded_into_that_function() {
    let Some(folder) = with_scenes("gcc -pg") else { return };
    let example = in_project("docs/examples/words.c");
    folder.shell(&format!("gcc -O2 -g -pg '{}' -o words; seq 40000 > input", example.display())).bytes();
    let run = folder.record("-o saved ./words input");
    let annotated = folder.json("annotate saved");
    let find = &annotated["functions"][0];
    assert_eq!(find["name"], "find");
    let called = sum(&find["lines"], "called_seconds");
    assert_close(called, run.sum("find", "inclusive_seconds") - run.sum("find", "self_seconds"), 1e-6);

    let folded = Report(folder.json("top --fold-system saved"));
    assert_close(folded.sum("find", "self_seconds"), run.sum("find", "inclusive_seconds"), 1e-6);
    // A sample from before or after `main` has no function of the user's to go to, and keeps its stack.
    let stacks = folder.gmonr("export --format folded --fold-system saved").text();
    let with_main: Vec<_> = stacks.lines().filter(|stack| stack.split([';', ' ']).any(|name| name == "main")).collect();
    assert!(!with_main.is_empty() && with_main.iter().all(|stack| stack.starts_with("main")), "{stacks}");
}
