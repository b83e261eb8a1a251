//! A recorded program behaves as it would alone, and its code gets its true names.

use crate::support::scenes::{Report, WITHOUT_PERF, with_program, with_scenes};
use crate::support::{named, timed};

const SECONDS: f64 = 0.1;

/// Plays a scene alone, and then as an ordinary user with each source of samples.
fn each_report(compile: &str, scene: &str, check: impl Fn(&Report)) {
    for prefix in ["", WITHOUT_PERF] {
        timed(|| {
            let Some(folder) = with_program(&format!("{compile} -Wl,-z,now"), "harm.c") else { return };
            check(&folder.record_as_a_user(prefix, &format!("./app {scene}")));
            folder.shell(&format!("rm -f $(cat map); ./app {scene}; rm -f $(cat map)")).bytes();
        });
    }
}

#[test]
fn a_handler_on_the_signal_stack_has_as_much_room_as_on_its_threads_own() {
    each_report("gcc", "large_handler", |report| _ = report.assert_seconds("large_handler", SECONDS));
}

#[test]
fn no_signal_lands_on_a_small_stack_after_a_thread_was_cancelled() {
    each_report("gcc", "cancels", |report| _ = report.assert_seconds("counts", SECONDS));
}

#[test]
fn a_new_call_is_counted_within_a_small_stack() {
    let Some(folder) = with_program("gcc -pg -Wl,-z,now", "harm.c") else { return };
    for options in ["--library-calls", "--library-calls --heap"] {
        let report = folder.record(&format!("{options} ./app has_a_small_stack"));
        report.assert_calls("asks_for_its_parent", 2).assert_calls("getppid", 2);
    }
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
        _ = report.assert_seconds("query.<init>(int) a.js", SECONDS).assert_seconds("generates", SECONDS)
    });
    let Some(folder) = with_program("gcc", "harm.c") else { return };
    let table = folder.shell("$GMONR run --format table ./app generates; rm $(cat map)").text();
    assert!(table.contains("query.<init>(int) a.js"), "{table}");
}

#[test]
fn a_thread_that_glibc_starts_is_sampled() {
    each_report("gcc", "is_notified", |report| _ = report.assert_seconds("on_timer", SECONDS));
}

#[test]
fn a_timer_fires_whichever_version_of_its_functions_was_linked() {
    each_report("gcc", "sets_timers", |_| ());
    each_report("gcc -DOLDEST_TIMERS", "sets_timers", |_| ());
}

#[test]
fn the_runtime_neither_leaves_nor_clears_an_error_of_the_loader() {
    each_report("gcc", "keeps_its_dlerror", |_| ());
}

#[test]
fn a_program_may_change_its_thread_pointer() {
    let scene = "has_another_thread_pointer";
    each_report("gcc", scene, |report| _ = report.assert_seconds(scene, SECONDS));
}

#[test]
fn a_loop_over_a_plug_in_neither_sleeps_nor_piles_up_mappings() {
    each_report("gcc", "reloads_without_a_trace", |_| ());
}

#[test]
fn unloaded_plug_ins_leave_room_in_a_limited_address_space() {
    let Some(folder) = with_program("gcc", "harm.c") else { return };
    let script = "echo 'char large[100 << 20]; void in_first(void) {}' | gcc -shared -fPIC -xc - -o first.so
        $GMONR run bash -c 'ulimit -v 1000000; exec ./app reloads_without_a_trace'";
    folder.shell(script).bytes();
}

#[test]
fn later_libraries_that_replace_wrapped_functions_still_get_their_calls() {
    let Some(folder) = with_scenes("gcc") else { return };
    let library = "#include <pthread.h>
        int prctl(void) { return 41; }
        int sigaltstack(void) { return 42; }
        int mlockall(void) { return 43; }
        int thrd_create(pthread_t *id, void *run(void *), void *value) { return !pthread_create(id, 0, run, value); }";
    let program = "int prctl(), sigaltstack(), mlockall(), thrd_create(), pthread_join();
        static void *run(void *value) { return value; }
        int main(void) {
            long id, value = 0;
            if (thrd_create(&id, run, 7L) != 1 || pthread_join(id, &value) || value != 7) return 1;
            return prctl(0) != 41 || sigaltstack(0L, 0L) != 42 || mlockall(1) != 43;
        }";
    // The older kind of hash table is searched too.
    let script = "gcc -shared -fPIC -Wl,--hash-style=sysv own.c -o own.so; gcc -std=gnu17 a.c ./own.so -o app; ./app";
    folder.write("own.c", library).write("a.c", program).shell(script).bytes();
    folder.record("./app");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 processor")]
fn a_program_without_a_c_library_is_left_to_the_kernels_sampler() {
    let Some(folder) = with_scenes("gcc").filter(|_| crate::support::have(&["perf_event_open"])) else { return };
    let source = r#"static void call(long number, long first, long second) {
            register long fourth __asm__("r10") = 8;
            __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(0), "r"(fourth) : "rcx", "r11", "memory");
        }
        __attribute__((noinline)) void work(void) { for (volatile long turn = 0; turn < 200000000; turn++); }
        void _start(void) {
            static long zeros[8];
            call(158, 0x1002, (long)zeros); /* Its own thread pointer. */
            for (int signal = 1; signal < 64; signal++) call(13, signal, (long)zeros); /* Default actions. */
            work(), call(231, 0, 0);
        }"#;
    folder.write("a.c", source).shell("gcc -O2 -nostdlib -fno-stack-protector -pie -fPIE a.c -o app; ./app").bytes();
    assert!(folder.record("./app").sum("work", "percent") > 80.0);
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

#[test]
fn a_command_that_cannot_be_run_has_the_shells_status_and_its_true_cause() {
    let Some(folder) = with_scenes("gcc") else { return };
    let script = r"touch plain; mkdir folder; ln -s nowhere link; printf '#!/bin/sh\r\ntrue\r\n' >dos; echo '#!/no/shell -e' >script
        echo 'int main(void) { return 0; }' >a.c; gcc -c a.c -o object; gcc a.c -Wl,--dynamic-linker=/no/loader -o foreign
        echo 'exit 7' >bare; chmod +x dos script object bare";
    folder.shell(script).bytes();
    for (command, status, cause) in [
        ("./absent", 127, "check the path"),
        ("./link", 127, "target is gone"),
        ("absent", 127, "check its name"),
        ("app", 127, "write ./app"),
        ("./plain", 126, "not executable"),
        ("./folder", 126, "it is a folder"),
        ("./object", 126, "not a program for this machine"),
        ("./dos", 127, "carriage return"),
        ("./script", 127, "interpreter /no/shell is missing"),
        ("./foreign", 127, "interpreter /no/loader is missing"),
        ("./bare", 7, ""),
    ] {
        folder.gmonr(&format!("run {command}")).assert_fails(status, &[cause]);
    }
}

#[test]
fn a_signal_arrives_once_whoever_it_was_sent_to() {
    let Some(folder) = with_program("gcc", "harm.c") else { return };
    let start = "env --default-signal $GMONR run ./app awaits_a_signal & until [ -e ready ]; do sleep 0.01; done";
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1] {
        for (variable, send) in [("", "kill -$n $!"), ("", "kill -$n -- -$!"), ("TO_ITS_GROUP=$n", ":")] {
            let script = format!("set -m; rm -f ready; n={signal}; {variable} {start}; {send}; wait $!");
            folder.shell(&script).assert_fails(11, &[]);
        }
    }
}
