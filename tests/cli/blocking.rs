//! Waits for locks are charged to what the holder was doing. Each scene reports how long its threads really waited.

use crate::support::scenes::Report;
use crate::support::{Folder, RECORDER, assert_has, have, number, timed};

const UNKNOWN: &str = "[unknown holder]";

fn built() -> Option<Folder> {
    if !have(&[RECORDER, "g++"]) {
        return None;
    }
    let folder = Folder::with("cycles");
    folder.shell("g++ -std=c++17 -O2 -g programs/locks.cpp -pthread -o app").bytes();
    Some(folder)
}

fn blocking_in(folder: &Folder, scene: &str) -> Report {
    folder.shell(&format!("rm -rf waited {scene}")).bytes();
    folder.record(&format!("-o {scene} ./app {scene}"));
    Report(folder.json(&format!("top --metric blocking {scene}")))
}

/// A thread that has been woken may stand in the queue for a core, which its own clock counts and the profile does not.
fn assert_charged_to(folder: &Folder, scene: &str, cause: &str) {
    timed(|| {
        let report = blocking_in(folder, scene);
        let waited = folder.shell("cat waited").text();
        let waited: f64 = waited.lines().map(|line| line.parse::<f64>().unwrap()).sum();
        let (charged, total) = (report.sum(cause, "self_value"), number(&report.0["total_seconds"]));
        assert!(charged > 0.75 * waited && total < 1.15 * waited, "{scene}: {waited} s were waited in {:#}", report.0);
        assert!(charged > 0.85 * total, "{scene}: {:#}", report.0);
    });
}

#[test]
fn a_holder_is_charged_whether_it_sleeps_or_runs() {
    let Some(folder) = built() else { return };
    assert_charged_to(&folder, "asleep", "sleeps_holding");
    assert_charged_to(&folder, "running", "computes_holding");
    assert_has(&folder.gmonr("top --metric blocking --tree asleep").text(), &["of blocking", "main", "sleeps_holding"]);
}

#[test]
fn each_kind_of_lock_names_its_holder() {
    let Some(folder) = built() else { return };
    for scene in ["recursive", "robust", "readers"] {
        assert_charged_to(&folder, scene, "sleeps_holding");
    }
    assert_charged_to(&folder, "writers", "computes_holding");
}

#[test]
fn a_join_is_charged_to_the_thread_that_is_waited_for() {
    let Some(folder) = built() else { return };
    assert_charged_to(&folder, "joins_a_sleeper", "sleeps_holding");
    assert_charged_to(&folder, "joins_a_worker", "computes_holding");
}

#[test]
fn a_condition_has_no_holder_and_none_is_guessed() {
    let Some(folder) = built() else { return };
    assert_charged_to(&folder, "condition", UNKNOWN);
}

#[test]
fn a_brief_holder_is_charged_only_for_what_it_does_with_the_lock() {
    timed(|| {
        let Some(folder) = built() else { return };
        let report = blocking_in(&folder, "brief");
        let [inside, outside] = ["inside", "outside"].map(|name| report.sum_or_zero(name, "self_value"));
        assert!(inside > 0.5 * number(&report.0["total_seconds"]) && outside < 0.1 * inside, "{:#}", report.0);
    });
}
