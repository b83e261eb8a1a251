//! The kernel's sampler, for an ordinary user, and where the kernel refuses it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::scenes::{Report, WITHOUT_PERF, with_program};
use crate::support::{Folder, assert_close, assert_has, have, number, timed};

fn built(compile: &str) -> Option<Folder> {
    with_program(compile, "kernel.c").filter(|_| have(&["perf_event_open"]))
}

#[test]
fn a_short_program_gets_many_samples_and_keeps_its_counts() {
    timed(|| {
        let Some(folder) = built("gcc -pg") else { return };
        let run = folder.record_as_a_user("", "-F 4000 ./app brief");
        assert!(number(&run.0["total_samples"]) > 170.0 && run.sum("most", "error_seconds") < 0.008, "{:#}", run.0);
        run.assert_seconds("most", 0.04).assert_calls("most", 1);
    });
}

#[test]
fn time_in_the_kernel_is_found_where_the_kernel_withholds_it() {
    timed(|| {
        let Some(folder) = built("gcc") else { return };
        for rate in ["", "-F 1000"] {
            let run = folder.record_as_a_user("", &format!("{rate} --fold-system ./app mixed"));
            run.assert_seconds("reads", 0.3).assert_seconds("computes", 0.3);
            assert!(run.sum("reads", "kernel_seconds") > 0.25 && run.sum_or_zero("computes", "kernel_seconds") < 0.05);
            assert_close(run.clock("waiting_seconds"), 0.2, 0.06);
        }
    });
}

#[test]
fn a_loop_in_step_with_the_tick_has_its_true_shares() {
    timed(|| {
        let Some(folder) = with_program("gcc", "waits.c").filter(|_| have(&["perf_event_open"])) else { return };
        let run = folder.record_as_a_user("", "-n 3 ./app frames");
        assert_close(run.sum("physics", "inclusive_percent"), 36.0, 11.0);
    });
}

#[test]
fn a_program_that_the_runtime_cannot_enter_has_measured_stacks_and_its_own_counts() {
    timed(|| {
        for (compile, launcher) in
            [("gcc -static -pg", ""), ("gcc -static", ""), ("gcc -pg", "env -i"), ("gcc", "env -i")]
        {
            let Some(folder) = built(compile) else { return };
            let run = folder.record_as_a_user("", &format!("-o saved {launcher} ./app mixed"));
            assert_eq!(run.assert_sampled("computes").0["stacks"], "measured", "{compile}");
            assert_close(number(&run.0["total_seconds"]), 0.6, 0.1);
            assert_eq!(run.sum_or_zero("computes", "calls"), f64::from(compile.contains("-pg")));
            folder.stacks("saved").assert_beneath("computes", "main");
            assert_close(Report(folder.json("top --waiting saved")).sum("naps", "inclusive_seconds"), 0.2, 0.06);
        }
    });
}

#[test]
fn a_thread_for_each_request_is_seen_without_the_runtime_or_else_noted() {
    timed(|| {
        let Some(folder) = built("gcc -static") else { return };
        let run = folder.record("./app requests");
        assert_close(run.sum("parses", "inclusive_percent"), 33.0, 17.0);
        assert!(!run.note_codes().contains(&"brief-threads"));
        folder.record("./app brief_requests").assert_note("brief-threads");
    });
}

#[test]
fn frame_pointers_lead_beyond_the_kernels_copy_of_the_stack() {
    let Some(folder) = built("gcc -static -fno-omit-frame-pointer") else { return };
    // The odd sample in the C library, which has no frame pointers, keeps its gap.
    let run = folder.record("./app buffers");
    for caller in ["buffers", "main"] {
        assert!(run.seconds(caller) > 0.9 * run.seconds("has_a_buffer"), "{:#}", run.0);
    }
}

#[test]
fn programs_of_musl_and_of_go_have_measured_stacks() {
    let Some(folder) = built("gcc").filter(|_| have(&["musl-gcc", "go"])) else { return };
    let go = "package main\nimport \"time\"\n//go:noinline\nfunc spin() (sum int) { for i := 0; i < 1e6; i++ { sum += i }; return }
        func main() { for start := time.Now(); time.Since(start) < 500*time.Millisecond; { spin() } }";
    folder.write("a.go", go).shell("go build -o go a.go; musl-gcc -O2 -g programs/kernel.c -o musl").bytes();
    // Go's signals run on a stack of their own, and the kernel's copy of that rightly ends in a gap.
    folder.report_of("GODEBUG=asyncpreemptoff=1 $GMONR run --format json ./go");
    folder.stacks("").assert_beneath("main.spin", "main.main");
    assert!(!folder.record("./musl mixed").assert_sampled("computes").note_codes().contains(&"cut-stacks"));
    folder.stacks("").assert_beneath("computes", "main");
}

#[test]
fn an_event_is_a_metric() {
    timed(|| {
        let Some(folder) = built("gcc") else { return };
        folder.record_as_a_user("", "--event page-faults --event minor-faults -o saved ./app faults");
        for metric in ["page-faults", "minor-faults"] {
            let top = Report(folder.json(&format!("top --metric {metric} saved")));
            assert_eq!(top.0["metric"]["unit"], "count");
            assert_close(top.sum("many", "inclusive_value"), 60_000.0, 6000.0);
            assert_close(top.sum("few", "inclusive_value"), 20_000.0, 5000.0);
        }
    });
}

#[test]
fn a_note_names_page_faults_as_the_cause() {
    let Some(folder) = with_program("gcc", "kernel.c") else { return };
    for prefix in ["", WITHOUT_PERF] {
        let saved = format!("saved{}", prefix.len());
        let run = folder.record_as_a_user(prefix, &format!("-o {saved} ./app keeps_faulting"));
        assert_has(&run.assert_note("page-faults").0["notes"].to_string(), &["in touch"]);
        let [folded, plain] = ["--fold-system", ""].map(|option| folder.json(&format!("top {option} {saved}")));
        assert_eq!(folded["notes"], plain["notes"]);
        assert!(!folder.record_as_a_user(prefix, "./app mixed").note_codes().contains(&"page-faults"));
    }
}

#[test]
fn notes_tell_of_the_faults_that_an_ordinary_user_cannot_see() {
    let Some(folder) = built("gcc -static") else { return };
    folder.record_as_a_user("", "./app keeps_faulting").assert_note("page-faults");
    assert!(!folder.record_as_a_user("", "./app mixed").note_codes().contains(&"page-faults"));
    folder.record_as_a_user("", "--event page-faults -o saved ./app faults_in_read");
    let top = Report(folder.json("top --metric page-faults saved"));
    let is_whole = number(&top.0["total_value"]) > 9000.0;
    assert_ne!(top.note_codes().contains(&"unseen-faults"), is_whole, "{:#}", top.0);
}

#[test]
fn a_running_process_is_recorded_with_all_its_threads_and_left_alone() {
    timed(|| {
        let Some(folder) = built("gcc") else { return };
        let mut server =
            folder.command("./app", "server").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let run = folder.record(&format!("--pid {} --duration 600ms", server.id()));
        assert_close(
            run.sum("serves", "inclusive_seconds") + run.clock("run_queue_seconds"),
            run.clock("wall_seconds"),
            0.15,
        );
        assert!(Report(folder.json("top --waiting")).sum("server", "self_seconds") > 0.5);

        let stopped = format!(
            "set -m; $GMONR run --format json --pid {} 2>said & until [ -s said ]; do sleep 0.1; done; sleep 0.5; kill -INT $!; wait $!",
            server.id()
        );
        assert!(folder.report_of(&stopped).sum("serves", "self_seconds") > 0.0);
        drop(server.stdin.take());
        assert!(server.wait().unwrap().success());
        folder.gmonr(&format!("run --pid {}", server.id())).assert_fails(1, &["there is no process"]);
    });
}

#[test]
fn idle_threads_that_outlive_the_recording_are_not_brief() {
    if !have(&["gcc", "perf_event_open"]) {
        return;
    }
    let source = r#"#include <pthread.h>
        #include <stdio.h>
        #include <unistd.h>
        void *rest(void *unused) { pause(); }
        int main(void) {
            for (int i = 0; i < 40; i++) pthread_create(&(pthread_t){0}, NULL, rest, NULL);
            fopen("ready", "w"), alarm(60);
            for (;;);
        }"#;
    let script = "gcc a.c -pthread -o app; ./app & trap \"kill $!\" EXIT; until test -e ready; do sleep 0.05; done
        $GMONR run --format json -F 100 --pid $! --duration 500ms";
    assert!(!Folder::with("cycles").write("a.c", source).report_of(script).note_codes().contains(&"brief-threads"));
}

#[test]
fn a_process_whose_first_thread_has_ended_is_recorded() {
    let Some(folder) = built("gcc") else { return };
    let script = "./app outlives_main & until grep -q zombie /proc/$!/status; do sleep 0.05; done
        $GMONR run --format json --pid $! --duration 500ms; kill $!";
    assert!(folder.report_of(script).sum("serves", "inclusive_percent") > 90.0);
}

#[test]
fn a_refusal_stops_an_option_before_the_program_starts_and_leaves_the_default_as_it_was() {
    let Some(folder) = with_program("gcc -pg -static", "kernel.c") else { return };
    for option in ["-F 1000", "--event page-faults"] {
        let ran = folder.shell(&format!("{WITHOUT_PERF} $GMONR run {option} touch started"));
        ran.assert_fails(
            1,
            &["perf_event_paranoid", "seccomp", &format!("leave out {}", option.split(' ').next().unwrap())],
        );
    }
    folder
        .shell(&format!("{WITHOUT_PERF} $GMONR run --pid $$"))
        .assert_fails(1, &["perf_event_open", "gmonr run -- PROGRAM"]);
    folder.gmonr("run --event cpu-clock touch started").assert_fails(2, &["-F"]);
    folder.gmonr("run --event r0 --runtime system touch started").assert_fails(2, &["--event"]);
    assert!(!folder.path("started").exists());
    let run = folder.record_at_the_tick("./app mixed");
    assert_eq!(run.assert_calls("computes", 1).assert_note("system-runtime").0["stacks"], "estimated");
}

#[test]
fn a_processors_event_is_sampled_or_refused_by_its_name() {
    let Some(folder) = built("gcc") else { return };
    let ran = folder.gmonr("run --format json --event cycles ./app brief");
    if ran.0.status.success() {
        assert!(Report(folder.json("top --metric cycles")).sum("main", "inclusive_value") > 1e6);
    } else {
        ran.assert_fails(1, &["cycles", "page-faults"]);
    }
}
