//! Each source's total agrees with one that it did not produce, or a labelled row holds the difference.

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::support::scenes::{Report, with_program};
use crate::support::{Folder, assert_close, have, number, rows, timed};

const IN_A_NAMESPACE: &str = "unshare --user --map-root-user --pid --fork";

fn built() -> Option<Folder> {
    with_program("gcc", "totals.c").filter(|_| have(&["perf_event_open"]))
}

#[test]
fn lost_samples_have_a_row_and_a_note_and_are_not_called_the_kernels() {
    timed(|| {
        let Some(folder) = built() else { return };
        let run = folder.record_as_a_user(r#"sh -c 'GMONR_PID=$$ exec "$@"' sh"#, "-F 4000 ./app outruns_and_moves");
        assert!(run.assert_note("lost-samples").sum("[unsampled time]", "self_seconds") > 0.25, "{:#}", run.0);
        assert!(run.sum_or_zero("[kernel]", "self_seconds") < 0.1, "{:#}", run.0);
        assert_close(number(&run.0["total_seconds"]), 0.5, 0.1);
    });
}

/// On a shared core the kernel hands counters from one thread to the next, and how it pairs them depends on the core.
#[test]
fn brief_threads_have_their_own_events_and_take_none_from_the_others() {
    let Some(folder) = built().filter(|_| have(&["taskset"])) else { return };
    let allowed = sched_getaffinity(None).unwrap();
    let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    let mut least_unsampled = f64::INFINITY;
    for prefix in cores.take(2).map(|core| format!("taskset -c {core}")).chain([String::new()]) {
        folder
            .report_of(&format!("{prefix} $GMONR run --format json --event page-faults ./app faults_in_brief_threads"));
        let threads = folder.json("top --metric page-faults --by thread --limit 0");
        let faults: Vec<_> = rows(&threads["rows"]).iter().map(|row| number(&row["self_value"])).collect();
        assert_eq!(faults.len(), 51, "{threads:#}");
        // A sample that falls within the runtime is left out, and it stands for 97 faults.
        assert_close(faults[0], 20_000.0, 500.0);
        assert!(faults[1..].iter().all(|&faults| faults < 450.0), "{faults:?}");
        assert_close(faults[1..].iter().sum(), 20_000.0, 1000.0);

        let top = Report(folder.json("top --metric page-faults"));
        // On a busy machine some samples are lost, and a thread that has lost most of its own gets the label.
        let unsampled = top.sum_or_zero("[unsampled events]", "self_value");
        let faults = ["in_main", "in_thread"].map(|function| top.sum(function, "inclusive_value"));
        assert!(faults[0].max(faults[1]) < 21_000.0, "{:#}", top.0);
        assert_close(faults[0] + faults[1] + unsampled, 40_200.0, 1000.0);
        assert_close(number(&top.0["total_value"]), 40_500.0, 2000.0);
        least_unsampled = least_unsampled.min(unsampled);
    }
    assert!(least_unsampled < 2000.0, "{least_unsampled}");
}

#[test]
fn a_short_wait_has_its_length() {
    timed(|| {
        let Some(folder) = with_program("gcc", "totals.c") else { return };
        let run = folder.record("-n 10 ./app naps_once");
        let (waited, ready) =
            (Report(folder.json("top --waiting")).sum("naps", "self_seconds"), run.clock("run_queue_seconds"));
        assert_close(waited / 10.0, 0.03, 0.004 + ready / 10.0);
    });
}

#[test]
fn a_process_in_another_pid_namespace_counts_once_and_its_locks_have_holders() {
    timed(|| {
        let Some(folder) = built().filter(|_| have(&["unshare"])) else { return };
        folder.record(&format!("{IN_A_NAMESPACE} ./app works_in_brief_threads")).assert_seconds("works", 0.28);
        let run = folder.record(&format!("{IN_A_NAMESPACE} ./app holds_a_lock"));
        assert!(!run.note_codes().contains(&"unseen-waiting"));
        assert!(Report(folder.json("top --metric blocking")).sum("holds", "self_seconds") > 0.2);
    });
}
