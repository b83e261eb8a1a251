//! Metrics that the comparison knows only as data.

use super::support::*;
use crate::model::metric::{Metric, MetricUnit, Metrics};

const MORE: (Gate, f64) = (Gate::More, 5.0);

/// Each sample stands for `dispersion` widgets, or else they were all counted.
fn making(widgets: [f64; 2], dispersion: f64, has_exact_total: bool) -> Saved {
    let metric = Metric { has_exact_total, ..Metric::new("widgets", MetricUnit::Count, "widgets") };
    let builder = recorded("main load save").measures(metric.clone(), "main load", widgets[0]);
    let mut builder = builder.measures(metric, "main save", widgets[1]);
    builder.0.samples.iter_mut().for_each(|sample| sample.variance *= dispersion);
    builder.into()
}

fn findings(old: [f64; 2], new: [f64; 2], dispersion: f64, is_exact: bool) -> Vec<String> {
    let saved = [old, new].map(|widgets| making(widgets, dispersion, is_exact));
    compare_in(Some("widgets"), saved, DRIFTING, |it| findings_of(it, MORE)).unwrap()
}

#[test]
fn an_exact_total_trips_from_the_limit_on_with_one_run_and_names_the_function() {
    assert_eq!(findings([10.0, 10.0], [10.0, 11.0], 0.0, true), ["total", "save"]);
    assert_eq!(findings([100.0, 100.0], [100.0, 109.0], 0.0, true), NONE);
    assert_eq!(findings([0.0, 0.0], [1.0, 0.0], 0.0, true), ["total", "load", "beneath main"]);
    assert_eq!(findings([0.0, 0.0], [0.0, 0.0], 0.0, true), NONE);
}

#[test]
fn sampling_shakes_only_the_name() {
    assert_eq!(findings([1e5, 1e5], [1e5, 1.2e5], 1e4, true), ["total", "perhaps save"]);
    assert_eq!(findings([1e5, 1e5], [1e5, 1.2e5], 10.0, true), ["total", "save"]);
    assert_eq!(findings([1e5, 1e5], [0.5e5, 1.5e5], 10.0, true), NONE);
}

#[test]
fn a_sampled_count_is_judged_like_time() {
    assert_eq!(findings([1e5, 1e5], [1e5, 1.2e5], 1e4, false), ["too much noise"]);
    assert_eq!(findings([1e5, 1e5], [1e5, 3e5], 100.0, false), ["save", "total"]);
}

#[test]
fn sides_that_measure_different_things_are_refused() {
    let mut cycles = recorded("main");
    cycles.0.metrics = Metrics::only(Metric::new("cycles", MetricUnit::Count, "cycles"));
    let error = compare_in(None, [recorded("main").into(), cycles.into()], METHOD, |_| ()).unwrap_err();
    assert_eq!(error.cause, "the old side measures cpu, and the new side cycles");
}

#[test]
fn repeats_that_vary_a_little_do_not_hide_a_rise_in_an_exact_total() {
    let twice = |[first, second]: [f64; 2]| {
        let Saved(builder, _) = making([first, 0.0], 0.0, true);
        let metric = builder.0.metrics.last().unwrap().clone();
        builder.next_run().measures(metric, "main load", second).into()
    };
    let findings =
        |runs: [[f64; 2]; 2]| compare_in(Some("widgets"), runs.map(twice), METHOD, |it| findings_of(it, MORE));
    assert_eq!(findings([[100.0, 104.0], [110.0, 114.0]]).unwrap(), ["total", "perhaps load"]);
    assert_eq!(findings([[100.0, 108.0], [106.0, 114.0]]).unwrap(), ["too much noise"]);
}
