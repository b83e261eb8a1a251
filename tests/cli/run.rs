//! How `gmonr run` starts, repeats and stops a command, and what it does where its runtime cannot go.

use crate::support::scenes::{LOADER, Report, SCENE, with_scenes};
use crate::support::{Folder, Ran, assert_close, assert_has, have, number, timed};

const GCC: &str = "gcc -pg -fopenmp";

#[test]
fn each_run_gets_the_redirected_input() {
    let Some(folder) = with_scenes(GCC) else { return };
    let run = "$GMONR run --format json -n 3 ./app";
    folder.write("input", [0; 100_000]);
    folder.report_of(&format!("{run} reads <input")).assert_calls("tiny", 300_000);
    folder.report_of(&format!("cat input | {run} reads")).assert_calls("tiny", 300_000);
    folder.report_of(&format!("mkfifo endless; {run} tiny <>endless")).assert_calls("tiny", 3);
}

#[test]
fn the_table_and_the_clock_both_sum_the_runs() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let text = folder.gmonr("run --format table -n 2 ./app costly").text();
        assert_eq!(text.matches("summed over 2 runs").count(), 2, "{text}");
        // Either may be in seconds or in milliseconds.
        let seconds = |phrase| {
            let figure = text.lines().find(|line| line.contains(phrase)).unwrap().split_whitespace().next().unwrap();
            figure.parse().map(|figure: f64| if figure > 10.0 { figure / 1000.0 } else { figure }).unwrap()
        };
        assert_close(seconds("in the profile"), seconds("seconds in"), 0.0051);
        assert_close(seconds("in the profile"), 2.0 * SCENE, 0.04);
        assert!(!text.contains('~') && !text.contains("estimate"), "{text}");
    });
}

#[test]
fn the_destination_is_checked_before_the_program_starts() {
    let Some(folder) = with_scenes(GCC) else { return };
    for destination in ["app", "app/saved", "programs", "empty/..", &"long".repeat(100)] {
        folder.shell("mkdir -p empty").bytes();
        folder.gmonr(&format!("run -o {destination} touch started")).assert_fails(1, &[destination]);
        assert!(!folder.path("started").exists(), "{destination}");
    }
    folder.record("-o empty/ ./app tiny");
}

#[test]
fn standard_output_is_the_programs_alone_unless_a_format_is_asked_for() {
    let Some(folder) = with_scenes(GCC) else { return };
    let command = "sh -c 'echo from the program; ./app costly'";
    let plain = folder.gmonr(&format!("run {command}"));
    assert_eq!(plain.text(), "from the program\n");
    assert_has(&plain.stderr(), &["Wall time", "costly"]);
    let asked_for = folder.gmonr(&format!("run --format table {command}"));
    assert!(asked_for.text().starts_with("Wall time") && !asked_for.text().contains("from the program"));
    assert_has(&asked_for.stderr(), &["from the program"]);
    assert_eq!(folder.shell(&format!("$GMONR run {command} 2>/dev/full")).text(), "from the program\n");
}

#[test]
fn the_program_inherits_ignored_signals_and_closed_streams() {
    let Some(folder) = with_scenes(GCC) else { return };
    let [alone, recorded] = ["", "$GMONR run --"].map(|prefix| {
        let ignored = format!("(trap '' PIPE; {prefix} sh -c 'kill -PIPE $$; echo alive')");
        folder.shell(&format!("{ignored}; {prefix} sh -c 'echo lost' >&- || echo $?")).text()
    });
    assert!(alone.starts_with("alive\n") && alone.lines().count() == 2, "{alone}");
    assert_eq!(recorded, alone);
}

#[test]
fn a_failed_run_passes_its_status_on_and_is_saved_with_a_mark() {
    let Some(folder) = with_scenes(GCC) else { return };
    let before = folder.listing();
    folder.gmonr("run -o saved ./missing").assert_fails(127, &["no such program"]);
    folder.gmonr("run -o saved --exe missing ./app").assert_fails(1, &["missing: no such file", "--exe"]);
    assert_eq!(folder.listing(), before);
    folder.gmonr("run -n 2 -o saved ./app cheap fails").assert_fails(7, &["exit status: 7"]);
    Report(folder.json("top saved")).assert_calls("work", 1000).assert_note("failed-run");
    folder.record("-n 2 -o allowed --allow-failure ./app cheap fails");
    Report(folder.json("top allowed")).assert_calls("work", 2000).assert_note("failed-run");
}

#[test]
fn the_status_is_passed_on_although_nobody_reads_a_long_report() {
    let Some(folder) = with_scenes(GCC) else { return };
    let ran = folder.shell("{ $GMONR run --format json sh -c 'exit 7' $(seq 20000) || echo exited $? >&2; } | true");
    assert_has(&ran.stderr(), &["exited 7"]);
}

#[test]
fn a_rebuild_between_runs_stops_them_and_keeps_those_of_the_first_build() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.shell("cp app first; cp libshared.so first.lib; echo >>first.lib; cp app second; echo >>second").bytes();
    for (name, command, rebuilt) in [
        ("program", "sh -c './app cheap; sleep 0.5; mv second app'", "app"),
        ("library", "sh -c './app cheap; sleep 0.5; cp first.lib libshared.so'", "libshared.so"),
        ("system", "--runtime system --exe app sh -c './app cheap; cp first app'", "app"),
    ] {
        let ran = folder.gmonr(&format!("run -n 3 -o {name} {command}"));
        ran.assert_fails(1, &[&format!("{rebuilt}: it was rebuilt after 1 run")]);
        Report(folder.json(&format!("top {name}"))).assert_calls("work", 1000);
    }
    folder.record("-n 3 sh -c './app cheap; cp first copy; mv copy app'").assert_calls("work", 3000);
}

#[test]
fn a_library_that_is_overwritten_the_moment_the_program_ends_is_a_rebuild_too() {
    let Some(folder) = with_scenes(GCC) else { return };
    let script = r#"for value in 1 2; do echo "int value(void) { return $value; }" | gcc -shared -fPIC -xc - -o $value.so; done
        cp 1.so libvalue.so; echo 'int value(void); int main(void) { return !value(); }' | gcc -xc - -L. -lvalue -Wl,-rpath,$PWD"#;
    folder.shell(script).bytes();
    for _ in 0..5 {
        let ran = folder.shell("cp 1.so libvalue.so; $GMONR run -n 3 sh -c './a.out; cat 2.so >libvalue.so'");
        ran.assert_fails(1, &["libvalue.so: it was rebuilt after 1 run"]);
    }
}

#[test]
fn the_staging_folder_is_private_and_the_destination_has_its_own_mode() {
    let Some(folder) = with_scenes(GCC) else { return };
    let script = "umask 022; mkdir -m 710 given; before=$(stat -c %i given)
        $GMONR run -o given -- sh -c 'stat -c %a given/.gmonr-*'; $GMONR run -o new -- sh -c 'stat -c %a .gmonr-*'
        stat -c %a given new; [ $(stat -c %i given) = $before ]; find . -name '.gmonr-*'";
    assert_eq!(folder.shell(script).text(), "700\n700\n710\n755\n");
}

#[test]
fn a_command_that_removes_the_staging_folder_keeps_its_recording() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("-o saved sh -c './app cheap; exec rm -r .gmonr-*'");
    Report(folder.json("top saved")).assert_calls("work", 1000);
}

#[test]
fn a_library_that_cannot_be_copied_is_named_and_the_run_is_kept() {
    let Some(folder) = with_scenes(GCC) else { return };
    let script = "truncate -s 80M libshared.so; ulimit -f 70000; $GMONR run --format json -o saved ./app libraries";
    let report = folder.report_of(script);
    assert_has(&report.assert_note("uncopied-files").0["notes"].to_string(), &["libshared.so"]);
    Report(folder.json("top saved")).assert_calls("in_library", 1);
    let after_an_upgrade = folder.report_of("cp first.so libshared.so; $GMONR top --format json saved");
    after_an_upgrade.assert_note("missing-module").assert_calls("in_second", 3);
}

#[test]
fn the_hint_works_for_a_folder_whose_name_looks_like_an_option() {
    let Some(folder) = with_scenes(GCC) else { return };
    let said = folder.gmonr("run --output=-x sleep 0.2").stderr();
    let hint = said.lines().last().unwrap().strip_prefix("  gmonr ").unwrap();
    assert!(hint.ends_with(" ./-x"), "{said}");
    folder.gmonr(hint).bytes();
}

#[test]
fn the_time_of_a_brief_program_is_its_own() {
    timed(|| {
        let Some(folder) = with_scenes(GCC) else { return };
        let report = folder.record("-n 30 true");
        assert!(report.clock("waiting_seconds") < 0.3 * report.clock("wall_seconds"), "{:#}", report.0["clock"]);
    });
}

#[test]
fn the_account_has_the_kernels_counters_of_all_processes() {
    let Some(folder) = with_scenes(GCC) else { return };
    let copy = "dd if=/dev/zero of=/dev/null bs=50000000 count=1 status=none";
    let command = format!("-n 2 sh -c '{copy}; {copy} & sleep 0.01'");
    let counters = &folder.record(&command).0["counters"];
    assert_close(number(&counters["read_bytes"]), 200.5e6, 0.5e6);
    assert_close(number(&counters["written_bytes"]), 200e6, 1e3);
    assert_close(number(&counters["peak_resident_bytes"]), 55e6, 5e6);
    assert_eq!(counters["peak_is_upper_bound"], false);
    assert!(number(&counters["page_faults"]) > 100.0 && number(&counters["context_switches"]) >= 4.0, "{counters:#}");
    assert_has(&folder.gmonr(&format!("run {command}")).stderr(), &["Peak memory 5", "page faults", "200 MB written"]);
}

fn stop(folder: &Folder, signal: i32, arguments: &str) -> Ran {
    let child = folder.start_serving(arguments);
    // SAFETY: it touches no memory.
    unsafe { libc::kill(child.id().cast_signed(), signal) };
    // The pipes close only once every process that has them has ended.
    Ran(child.wait_with_output().unwrap())
}

#[test]
fn a_signal_reaches_the_program_and_the_run_is_saved_with_a_mark() {
    let Some(folder) = with_scenes(GCC) else { return };
    for (command, status) in [
        ("./app cheap serves", 143),
        ("sh -c './app cheap serves; true'", 143),
        ("--allow-failure ./app cheap serves", 0),
        ("sh -c 'trap \"exit 0\" TERM; ./app cheap serves & wait'", 0),
        ("./app detaches cheap serves", 0),
    ] {
        let ran = stop(&folder, libc::SIGTERM, &format!("-n 3 -o saved {command}"));
        ran.assert_fails(status, &["stopped by SIGTERM"]);
        Report::of(&ran).assert_calls("work", 1000);
        let saved = folder.report_of("$GMONR top --format json saved; rm -r saved");
        saved.assert_calls("work", 1000).assert_note("failed-run");
    }
}

#[test]
fn a_batch_systems_warning_reaches_the_program_once_and_the_recording_goes_on() {
    let Some(folder) = with_scenes(GCC) else { return };
    let source = r#"#include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        static volatile int warnings;
        static void count(int signal) { warnings++; }
        int main(void) {
            signal(SIGUSR1, count);
            fclose(fopen("ready", "w"));
            for (int after = 0; after < 30; after += warnings > 0) usleep(10000);
            printf("%d", warnings);
        }"#;
    folder.write("a.c", source).shell("gcc a.c").bytes();
    for target in ["$!", "-$!"] {
        let script = format!(
            "rm -rf ready saved; set -m; $GMONR run -o saved ./a.out & until [ -e ready ]; do sleep 0.05; done
            kill -USR1 {target}; wait $!; test -e saved/manifest.json"
        );
        assert_eq!(folder.shell(&script).text(), "1");
    }
}

#[test]
fn earlier_runs_are_kept_when_a_later_one_leaves_no_profile() {
    let Some(folder) = with_scenes(GCC) else { return };
    let ran =
        folder.gmonr("run --format json --runtime system -n 3 -o saved --exe app sh -c 'mkdir once && ./app cheap'");
    ran.assert_fails(1, &["no profile appeared"]);
    Report::of(&ran).assert_calls("work", 1000);
    Report(folder.json("top saved")).assert_calls("work", 1000);
}

#[test]
fn killing_gmonr_leaves_no_folder_that_looks_complete() {
    let Some(folder) = with_scenes(GCC) else { return };
    let killed = folder.gmonr("run -o saved --exe app -- sh -c './app; kill -9 $PPID'");
    assert_eq!(killed.0.status.code(), None, "{}", killed.stderr());
    assert_eq!(folder.shell("find . -name saved -o -name manifest.json").text(), "");
}

#[test]
fn a_command_that_kills_its_parent_at_once_is_not_said_to_have_failed_to_start() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.shell("gcc -shared -fPIC programs/late_parent.c -ldl -o late_parent.so").bytes();
    let killed = folder.shell("LD_PRELOAD=$PWD/late_parent.so exec $GMONR run -o saved -- sh -c 'kill -9 $PPID'");
    assert_eq!(killed.0.status.code(), None, "{}", killed.stderr());
}

#[test]
fn a_helper_that_the_command_leaves_running_is_not_waited_for() {
    let Some(folder) = with_scenes(GCC) else { return };
    let report = folder.record("sh -c './app tiny; sleep 100 >/dev/null 2>&1 & echo $! >helper'");
    folder.shell("kill $(cat helper)").bytes();
    report.assert_calls("tiny", 1).assert_note("left-running");
}

#[test]
fn a_static_program_runs_under_its_own_runtime_even_behind_a_launcher() {
    let Some(folder) = with_scenes("gcc -pg -static") else { return };
    for command in ["./app cheap", "timeout 60 ./app cheap", "--exe app sh -c './app cheap'"] {
        let report = folder.record_at_the_tick(command);
        assert_eq!(report.assert_calls("work", 1000).assert_note("system-runtime").0["stacks"], "estimated");
    }
}

#[test]
fn a_process_with_a_cleared_environment_is_collected_and_overwrites_nothing() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder
        .write("gmon.out", "precious")
        .record_at_the_tick("env -i ./app cheap")
        .assert_calls("work", 1000)
        .assert_note("system-runtime");
    assert_eq!(folder.read("gmon.out"), b"precious");
    let mixed = folder.record_at_the_tick("sh -c './app cheap costly; GMONR_MEMORY= ./app cheap costly'");
    assert_eq!(mixed.assert_calls("work", 2002).assert_note("system-runtime").0["stacks"], "mixed");
}

#[test]
fn a_gmon_out_that_the_command_only_copied_stays_in_place() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.shell("mv gmon.out kept").bytes();
    folder.record("cp kept gmon.out").assert_note("stray-profile");
    assert_eq!(folder.read("gmon.out"), folder.read("kept"));
}

#[test]
fn a_program_that_neither_runtime_measures_is_named() {
    let Some(folder) = with_scenes("gcc") else { return };
    let scenes = "costly lingers costly lingers lingers";
    folder.record_at_the_tick(&format!("env -i ./app {scenes}")).assert_note("unrecorded-programs");
    for launcher in ["env", LOADER] {
        assert!(
            !folder
                .record_at_the_tick(&format!("{launcher} ./app {scenes}"))
                .note_codes()
                .contains(&"unrecorded-programs")
        );
    }
}

#[test]
fn waiting_under_the_systems_runtime_is_not_blamed_on_ptrace_permission() {
    let Some(folder) = with_scenes(GCC) else { return };
    let notes = folder.gmonr("run --runtime system ./app lingers").stderr();
    assert_has(&notes, &["unseen-waiting", "Only gmonr's own runtime"]);
}

#[test]
fn under_valgrind_the_program_keeps_its_own_runtime() {
    let Some(folder) = with_scenes(GCC).filter(|_| have(&["valgrind"])) else { return };
    // Valgrind can deliver a last SIGPROF after glibc has put back the default action, even without gmonr.
    let report = folder.report_of("trap '' PROF; $GMONR run --format json valgrind -q --tool=none ./app cheap");
    report.assert_calls("work", 1000).assert_note("system-runtime");
}

#[test]
fn profiles_with_equal_process_numbers_are_both_kept() {
    let Some(folder) = with_scenes(GCC) else { return };
    let as_another_host = "cp one.* $GMON_OUT_PREFIX.7; while [ -e $GMON_OUT_PREFIX.7 ]; do sleep 0.01; done";
    folder.shell("GMON_OUT_PREFIX=one ./app cheap").bytes();
    folder.record(&format!("--exe app sh -c '{as_another_host}; {as_another_host}'")).assert_calls("work", 2000);
}

#[test]
fn under_the_system_runtime_children_keep_their_own_work() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("--runtime system ./app spawns").assert_calls("tiny", 20);
    let report = folder.record("--runtime system ./app forks");
    report.assert_calls("costly", 1).assert_calls("job", 1).assert_note("forked-children");
}

/// A folder with `./app`, whose first argument picks a behaviour.
fn with_behaviours() -> Option<Folder> {
    let folder = have(&["gcc"]).then(|| Folder::with("cycles"))?;
    folder.shell("gcc -O0 -g -pg programs/behaviours.c -o app").bytes();
    Some(folder)
}

/// The program takes 0.4 s of CPU time in its own code and 0.3 s in the C library, and sleeps for 0.5 s.
#[test]
fn the_clock_agrees_with_the_times_that_the_program_is_known_to_take() {
    timed(|| {
        let Some(folder) = with_behaviours() else { return };
        let seen_by_default = if cfg!(has_runtime) { 0.7 } else { 0.4 };
        for (runtime, seen) in [("system", 0.4), ("gmonr", seen_by_default)] {
            let report = folder.record(&format!("--runtime {runtime} ./app unseen"));
            assert_close(report.clock("user_seconds") + report.clock("system_seconds"), 0.7, 0.08);
            assert_close(report.clock("profiled_seconds"), seen, 0.14);
            assert_close(report.clock("unseen_cpu_seconds"), 0.7 - seen, 0.14);
            // Waiting for a core adds to both, so only their difference is known.
            assert!(report.clock("off_cpu_seconds") > 0.4, "{:#}", report.0);
            assert_close(report.clock("wall_seconds") - report.clock("off_cpu_seconds"), 0.7, 0.14);
        }
        let text = folder.gmonr("run --runtime system ./app unseen").stderr();
        assert_has(&text, &["strace -T"]);
        // A remedy needs a tenth of the wall time, which a crowded machine stretches.
        let outside = text.lines().find(|line| line.contains("outside the executable")).unwrap();
        let share: f64 = outside.split([' ', '%']).filter(|word| !word.is_empty()).nth(1).unwrap().parse().unwrap();
        assert!(share <= 10.0 || outside.contains("-static"), "{text}");
    });
}

#[test]
fn under_the_system_runtime_it_says_why_no_profile_appeared() {
    let Some(folder) = with_behaviours() else { return };
    let before = folder.listing();
    for (command, status, phrases) in [
        ("./app _exit", 1, &["_exit"][..]),
        ("./app kill", 143, &["killed", "SIGTERM"]),
        ("true", 1, &["not built with -pg", "--exe"]),
    ] {
        folder.gmonr(&format!("run --runtime system -o saved -- {command}")).assert_fails(status, phrases);
        assert_eq!(folder.listing(), before);
    }
}
