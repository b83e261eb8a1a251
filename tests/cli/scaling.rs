//! Why an OpenMP program does not scale, with each library and each way of waiting.

use serde_json::Value;

use crate::support::scenes::{Report, with_program};
use crate::support::{Folder, assert_has, have, number, rows, timed};

/// The cross-compiler for AArch64 has no libomp.
const LIBRARIES: &[&str] = if cfg!(target_arch = "aarch64") {
    &["gcc -fopenmp", "gcc -fopenmp -static"]
} else {
    &["gcc -fopenmp", "gcc -fopenmp -static", "clang -fopenmp"]
};

fn each_run(scene: &str, check: impl Fn(&Folder, &Report, &Value)) {
    for &compile in LIBRARIES {
        let Some(folder) = with_program(compile, "scaling.c") else { continue };
        if compile.contains("-static") && !have(&["perf_event_open"]) {
            continue;
        }
        // LLVM's library yields as it spins, so on a busy machine its threads hardly get a core for that.
        let policies = [("passive", "asleep_seconds"), ("active", "spinning_seconds")];
        for (policy, key) in policies.into_iter().take(if compile.contains("clang") { 1 } else { 2 }) {
            timed(|| {
                let run = folder.report_of(&format!(
                    "KMP_LOCK_KIND=futex OMP_WAIT_POLICY={policy} $GMONR run --format json ./app {scene}"
                ));
                println!("{compile}, {policy}: {:#}", run.0["scaling"]);
                let largest = &run.0["scaling"]["losses"][0];
                assert!(scene == "contends" || (policy == "active" && cores() < 2) || number(&largest[key]) > 0.1);
                check(&folder, &run, largest);
            });
        }
    }
}

/// With fewer cores than threads, the libraries do not spin for long.
fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

#[test]
fn an_uneven_region_is_named_and_its_workers_wait_beneath_it() {
    each_run("uneven", |folder, run, largest| {
        assert_eq!((&largest["cause"], &largest["function"]["name"]), (&"barrier".into(), &"relax".into()));
        assert_has(&run.assert_note("imbalance").0["notes"].to_string(), &["in relax"]);
        assert!(number(&run.0["scaling"]["serial_percent"]) < 15.0);
        let wall = Report(folder.json("top --metric wall"));
        assert!(wall.sum("relax", "inclusive_seconds") > 0.75, "{:#}", wall.0);
        let tree = folder.json("top --tree --metric wall");
        let names: Vec<_> = rows(&tree["rows"]).iter().map(|row| row["name"].as_str().unwrap()).collect();
        assert!(
            !names.iter().any(|name| ["GOMP_", "gomp", "kmp", "libomp"].iter().any(|part| name.contains(part))),
            "{names:?}"
        );
        assert_eq!(names.iter().filter(|&&name| name == "relax").count(), 1, "{names:?}");
    });
}

#[test]
fn a_serial_part_is_not_taken_for_imbalance() {
    each_run("serial", |_, run, largest| {
        assert_eq!((&largest["cause"], &largest["function"]["name"]), (&"serial".into(), &"saves".into()));
        assert!(number(&run.0["scaling"]["serial_percent"]) > 50.0);
        assert!(!run.note_codes().contains(&"imbalance"));
    });
}

#[test]
fn a_critical_section_is_told_from_a_barrier() {
    each_run("contends", |_, run, _| {
        let critical = rows(&run.0["scaling"]["losses"]).iter().find(|loss| loss["cause"] == "critical").unwrap();
        assert_eq!(critical["function"]["name"], "contends");
    });
}

#[test]
fn a_task_belongs_to_the_function_that_it_is_written_in() {
    for &compile in LIBRARIES.iter().filter(|compile| !compile.contains("-static")) {
        let Some(folder) = with_program(compile, "scaling.c") else { continue };
        let run = folder.report_of("OMP_WAIT_POLICY=passive $GMONR run --format json ./app has_tasks");
        assert!(run.sum("has_tasks", "self_seconds") > 0.1, "{compile}: {:#}", run.0);
    }
}

#[test]
fn running_tasks_at_a_barrier_is_told_from_waiting_for_them() {
    timed(|| {
        for &compile in LIBRARIES.iter().filter(|compile| !compile.contains("-static")) {
            let Some(folder) = with_program(compile, "scaling.c") else { continue };
            let waiting = folder.report_of("KMP_USE_YIELD=0 $GMONR run --format json ./app has_a_long_task");
            assert_eq!(waiting.0["scaling"]["losses"][0]["cause"], "barrier", "{compile}");
            let alone = folder.record("./app has_tiny_tasks");
            assert_eq!(
                alone.assert_sampled("[OpenMP: scheduling]").sum_or_zero("[OpenMP: spinning at a barrier]", "percent"),
                0.0
            );
        }
    });
}

#[test]
fn serial_code_before_the_first_region_is_lost_time_too() {
    timed(|| {
        let Some(folder) = with_program("gcc -fopenmp", "scaling.c") else { return };
        let run = folder.record("./app starts_serial");
        let largest = &run.0["scaling"]["losses"][0];
        assert_eq!((&largest["cause"], &largest["function"]["name"]), (&"serial".into(), &"saves".into()));
        assert!(number(&largest["asleep_seconds"]) > 0.35, "{largest:#}");
    });
}
