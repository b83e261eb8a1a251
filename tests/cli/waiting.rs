//! Where a recorded program waits, held against scenes of a known length.

use serde_json::Value;

use crate::support::scenes::Report;
use crate::support::{
    Folder, RECORDER, assert_close, assert_has, have, in_project, named, number, pprof, rows, sum, timed,
};

const WAIT: f64 = 0.5;
const ONE_CORE: &str = "taskset -c $(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')";

pub fn built(flags: &str) -> Option<Folder> {
    if !have(&[RECORDER, "gcc", flags.split(' ').next().unwrap()]) {
        return None;
    }
    let folder = Folder::with("cycles");
    folder.shell(&format!("{flags} -g programs/waits.c -pthread -o app")).bytes();
    Some(folder)
}

/// A wait lasts longer by the time that whoever ends it has no core.
#[track_caller]
fn assert_waits(seconds: &Value, run: &Report) {
    let expected = 0.85 * WAIT..1.15 * WAIT + run.clock("run_queue_seconds");
    assert!(expected.contains(&number(seconds)), "{seconds} is not in {expected:?}");
}

fn longest_waits(run: &Value) -> Vec<&str> {
    rows(&run["longest_waits"]).iter().map(|wait| wait["name"].as_str().unwrap()).collect()
}

#[test]
fn each_kind_has_its_function_its_callers_and_its_length() {
    timed(|| {
        for flags in ["gcc -O2 -pg", "gcc -O2", "gcc -O0 -fstack-clash-protection", "clang -O2 -fno-omit-frame-pointer"]
        {
            let Some(folder) = built(flags) else { return };
            let run = folder.record("-o saved ./app kinds");
            let top = folder.json("top --waiting saved");
            assert_eq!(top["waiting"], true);
            for (function, kind) in [
                ("sleeps", "sleep"),
                ("locks", "lock"),
                ("reads", "reading"),
                ("writes", "writing"),
                ("polls", "polling"),
                ("reaps", "child"),
            ] {
                assert_waits(&named(&top["rows"], function)["wait_seconds"][kind], &run);
                let callers = folder.gmonr("export --waiting --format folded saved").text();
                let stacks: Vec<_> = callers.lines().filter(|line| line.contains(&format!(";{function};"))).collect();
                let is_whole =
                    |line: &&str| line.contains(&format!(";calls_{function};{function};[")) && !line.contains("sort");
                assert!(!stacks.is_empty() && stacks.iter().all(is_whole), "{flags}: {function} in {callers}");
            }
        }
    });
}

#[test]
fn every_view_shows_it_and_time_on_the_cpu_stays_apart() {
    timed(|| {
        let Some(folder) = built("gcc -O2 -pg") else { return };
        folder.record("-o saved ./app joins");
        let slept = Report(folder.json("top --waiting saved")).seconds("sleeps");
        let line = String::from_utf8(folder.read("programs/waits.c")).unwrap();
        let line = 1 + line.lines().position(|line| line.contains("the line that sleeps")).unwrap();
        let by_line = folder.json("top --waiting --by line --filter sleeps saved");
        assert_eq!((&by_line["rows"][0]["line"], &by_line["rows"][0]["wait_kind"]), (&line.into(), &"sleep".into()));
        let tree = folder.json("top --waiting --tree saved");
        assert_close(number(&named(&tree["rows"], "sleeps")["inclusive_seconds"]), slept, 1e-6);
        assert_has(
            &folder.gmonr("top --waiting --callers ^sleeps saved").text(),
            &["of waiting in 2 threads", "calls_sleeps"],
        );
        assert_has(&folder.gmonr("annotate --waiting -f ^sleeps saved").text(), &["the line that sleeps"]);
        assert_has(&folder.gmonr("top --waiting --format csv saved").text(), &[",wait_kind\n", ",sleep\n"]);
        assert_has(&folder.gmonr("export --waiting --format folded saved").text(), &["main;joins;[lock] "]);
        let exported = pprof::stacks(&folder.gmonr("export --waiting --format pprof saved").bytes());
        let asleep = exported.iter().filter(|stack| stack.frames[0].0 == "sleeps").map(|stack| stack.nanoseconds);
        assert_close(asleep.sum::<i64>() as f64 / 1e9, slept, 1e-6);

        let running = folder.json("top --tree saved");
        assert!(number(&running["total_seconds"]) < 0.1);
        assert!(number(&named(&running["rows"], "joins")["inclusive_seconds"]) > 0.02, "{running:#}");
        assert!(rows(&running["rows"]).iter().all(|row| number(&row["inclusive_seconds"]) > 0.0), "{running:#}");
    });
}

#[test]
fn brief_waits_add_up_to_their_length() {
    timed(|| {
        let Some(folder) = built("gcc -O2 -pg") else { return };
        let run = folder.record("-o saved ./app dozes");
        // A sleep lasts at least what was asked for, and the clock's account knows by how much more.
        let slept = number(&named(&folder.json("top --waiting saved")["rows"], "dozes")["self_seconds"]);
        assert!(slept > 0.85 * WAIT, "{slept}");
        assert_close(slept, run.clock("waiting_seconds"), 0.15 * run.clock("waiting_seconds"));
    });
}

#[test]
fn the_account_names_the_cause_and_not_those_who_wait_for_it() {
    timed(|| {
        let Some(folder) = built("gcc -O2") else { return };
        for command in ["./app pool", "./app joins", "sh -c 'timeout 60 ./app joins; true'"] {
            let run = folder.report_of(&format!("$GMONR run --format json {command}"));
            assert_eq!(longest_waits(&run.0), ["sleeps"], "{command}");
            assert_waits(&run.0["longest_waits"][0]["seconds"], &run);
        }
        assert_has(
            &folder.gmonr("run --format table ./app pool").text(),
            &["waiting", "It waited most in sleeps (waits.c:"],
        );
    });
}

#[test]
fn waiting_for_a_core_is_not_sleep() {
    timed(|| {
        let Some(folder) = built("gcc -O2 -pg").filter(|_| have(&["taskset"])) else { return };
        let run = folder.report_of(&format!("$GMONR run --format json -o saved {ONE_CORE} ./app uneven"));
        // Three threads take turns for 0.3 s, so each stands in the queue for about 0.2 s.
        assert!(run.clock("run_queue_seconds") > 0.4, "{:#}", run.0["clock"]);
        assert!(run.clock("waiting_seconds") < 0.1 * run.clock("wall_seconds"), "{:#}", run.0["clock"]);
        let [cpu, wall] = ["cpu", "wall"].map(|metric| Report(folder.json(&format!("top --metric {metric} saved"))));
        let ready = wall.sum("shared_work", "inclusive_value") - cpu.sum("shared_work", "inclusive_value");
        assert!(ready > 0.35, "{:#}", wall.0);
    });
}

#[test]
fn wall_time_is_a_threads_whole_life_and_a_wait_lies_where_it_happened() {
    timed(|| {
        let Some(folder) = built("gcc -O2").filter(|_| have(&["taskset", "timeout"])) else { return };
        let rival = format!("{ONE_CORE} timeout 20 sh -c 'while :; do :; done' >/dev/null & trap 'kill $!' EXIT");
        let run =
            folder.report_of(&format!("{rival}; {ONE_CORE} $GMONR run --format json -o saved ./app phases 2>began"));
        assert!(run.clock("run_queue_seconds") > 0.2, "{:#}", run.0["clock"]);
        let life = Report(folder.json("top --metric wall saved")).sum("phases", "inclusive_value");
        assert_close(life, run.clock("wall_seconds"), 0.15 * run.clock("wall_seconds"));

        let began: f64 = folder.shell("head -n 1 began").text().trim().parse().unwrap();
        let asleep = |range: String| number(&folder.json(&format!("top --waiting {range} saved"))["total_seconds"]);
        assert!(asleep(format!("--to {}", began - 0.05)) < 0.03);
        assert_close(asleep(format!("--from {} --to {}", began + 0.2, began + 0.4)), 0.2, 0.04);
    });
}

#[test]
fn a_wait_that_goes_on_after_a_stop_keeps_its_kind() {
    timed(|| {
        let Some(folder) = built("gcc -O2") else { return };
        folder.record("-o saved ./app is_stopped");
        let top = folder.json("top --waiting saved");
        for (function, kind) in [("sleeps", "sleep"), ("polls", "polling"), ("locks_for_a_while", "lock")] {
            assert!(number(&named(&top["rows"], function)["wait_seconds"][kind]) > 0.6 * WAIT, "{top:#}");
        }
    });
}

#[test]
fn a_loop_in_step_with_the_tick_has_its_total_and_its_true_shares_within_the_error() {
    timed(|| {
        let Some(folder) = built("gcc -O2") else { return };
        folder.shell("gcc programs/without_perf.c -o without_perf").bytes();
        let run = folder.record_at_the_tick("--fold-system ./app frames");
        assert_close(number(&run.0["total_seconds"]), 0.46, 0.08);
        // The loop computes for less than a tick, so from any turn on, no tick may find it.
        let unsampled = run.sum_or_zero("[unsampled time]", "self_value");
        if unsampled > 0.12 {
            run.assert_note("lockstep");
            return;
        }
        let (function, truth) = [("physics", 0.165), ("render", 0.2925)]
            .into_iter()
            .max_by(|a, b| {
                (run.sum_or_zero(a.0, "self_value") / a.1).total_cmp(&(run.sum_or_zero(b.0, "self_value") / b.1))
            })
            .unwrap();
        assert_close(run.sum(function, "self_value"), truth, 3.0 * run.sum(function, "error_value"));
    });
}

#[test]
fn a_refused_look_leaves_the_rest_and_a_note() {
    timed(|| {
        let Some(folder) = built("gcc -O2 -pg").filter(|_| have(&["setpriv"])) else { return };
        let without_privilege = "[ $(id -u) != 0 ] || drop='setpriv --bounding-set -sys_ptrace'; $drop";
        let run = folder.report_of(&format!("{without_privilege} $GMONR run --format json -o saved ./app hides"));
        run.assert_note("unseen-waiting").assert_calls("sleeps", 1).assert_sampled("hides");
        assert_eq!(folder.note_codes("top --waiting saved"), ["unseen-waiting"]);
    });
}

#[test]
fn the_waits_of_brief_threads_are_seen_or_else_noted() {
    let Some(folder) = built("gcc -O2").filter(|_| have(&["perf_event_open"])) else { return };
    let source = "#include <pthread.h>\n#include <unistd.h>
        void *naps(void *unused) { usleep(4000); return unused; }
        int main(void) { for (pthread_t id, turn = 0; turn < 300; turn++) pthread_create(&id, 0, naps, 0), pthread_join(id, 0); }";
    folder.write("a.c", source).shell("gcc -O2 a.c -pthread -o app; $GMONR run ./app").bytes();
    let top = Report(folder.json("top --waiting"));
    assert!(top.note_codes().contains(&"unseen-waiting") || top.sum("naps", "self_seconds") > 0.6, "{:#}", top.0);
}

#[test]
fn a_gmon_out_has_no_waiting_and_no_threads() {
    let folder = Folder::with("cycles");
    for view in ["top --waiting", "top --by thread", "annotate --thread 1", "top --spread thread"] {
        folder.gmonr(&format!("{view} exe")).assert_fails(1, &["gmon.out", "gmonr run"]);
    }
}

#[test]
fn shares_add_up_though_a_wait_is_no_whole_number_of_samples() {
    let folder = Folder::with("cycles");
    std::os::unix::fs::symlink(in_project("fixtures/stored/run-v2"), folder.path("saved")).unwrap();
    let top = folder.json("top --waiting saved");
    assert_close(sum(&top["rows"], "percent"), 100.0, 1e-9);
    assert_close(sum(&top["rows"], "self_seconds"), number(&top["total_seconds"]), 1e-9);
}

#[test]
fn a_thread_that_has_ended_hides_no_waiting() {
    timed(|| {
        let Some(folder) = built("gcc -O2") else { return };
        let source = "#include <pthread.h>\n#include <unistd.h>\n#include \"programs/spin.h\"
            void *works(void *unused) { SPIN(300); return unused; }
            int main(void) { pthread_t id; pthread_create(&id, 0, works, 0); works(0); pthread_join(id, 0); usleep(500000); }";
        folder.write("a.c", source).shell("gcc -O2 a.c -pthread -o app").bytes();
        let run = folder.record("./app");
        assert_waits(&run.0["clock"]["waiting_seconds"], &run);
    });
}
