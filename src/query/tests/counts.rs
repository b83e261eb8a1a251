//! Counted runs beside timed ones.

use crate::model::builder::{Builder, id};
use crate::model::metric::Metric;
use crate::model::profile::Profile;
use crate::query::{Calls, Times};

/// The second of three runs is counted.
fn mixed() -> Profile {
    let timed = |builder: Builder| builder.samples("main:1 work:5", 10.0).calls("main:1", "work", 999);
    let counted = timed(Builder::recorded()).next_run().measures(Metric::instructions(), "main:1 work:5", 600.0);
    timed(counted.calls("main:1", "work", 30).next_run()).0
}

#[test]
fn a_view_has_the_runs_that_measured_its_metric() {
    let profile = mixed();
    let instructions = profile.view().in_metric(profile.metrics.named("instructions").unwrap());
    assert_eq!((profile.view().runs, instructions.runs), (vec![0, 2], vec![1]));
}

#[test]
fn each_timed_run_has_the_calls_of_the_counted_one() {
    let profile = mixed();
    let instructions = profile.view().in_metric(profile.metrics.named("instructions").unwrap());
    let calls = [profile.view(), instructions].map(|view| Times::of(view).calls[id(&profile, "work")]);
    assert_eq!(calls, [Calls::Exactly(60), Calls::Exactly(30)]);
}
