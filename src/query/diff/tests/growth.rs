//! Exponents from two sizes of input, and the gate on them.

use super::support::*;

const FOURFOLD: Method = Method { scale: Some(4.0), ..DRIFTING };

/// `parse` is linear, with ten million calls and two seconds at the smaller size.
fn sizes(name: &str, calls: [Option<u64>; 2], samples: [f64; 2]) -> [Builder; 2] {
    [(OLD, 1), (NEW, 4)].map(|(side, size)| {
        let builder =
            recorded("main").calls("main", "parse", size * 10_000_000).samples("main parse", 200.0 * size as f64);
        let builder = builder.samples(&format!("main {name}"), samples[side]);
        calls[side].into_iter().fold(builder, |builder, calls| builder.calls("main", name, calls))
    })
}

fn growth(calls: [u64; 2], samples: [f64; 2]) -> (f64, GrowthSource, Option<Order>) {
    let [old, new] = sizes("step", calls.map(Some), samples);
    let growth = compare(old, new, FOURFOLD, |it| it.named("step").growth.unwrap());
    ((100.0 * growth.exponent).round() / 100.0, growth.source, growth.order())
}

fn findings(name: &str, calls: [Option<u64>; 2], samples: [f64; 2]) -> Vec<String> {
    let [old, new] = sizes(name, calls, samples);
    compare(old, new, FOURFOLD, |it| findings_of(it, (Gate::Growth, 1.5)))
}

#[test]
fn calls_give_the_exponent_and_its_order() {
    let of_calls = |calls| growth(calls, [0.0; 2]);
    assert_eq!(of_calls([1, 1]), (0.0, GrowthSource::Calls, Some(Order::Constant)));
    assert_eq!(of_calls([1000, 4000]), (1.0, GrowthSource::Calls, Some(Order::Linear)));
    assert_eq!(of_calls([9966, 47863]), (1.13, GrowthSource::Calls, Some(Order::NLogN)));
    assert_eq!(of_calls([499_500, 7_998_000]), (2.0, GrowthSource::Calls, Some(Order::Quadratic)));
}

#[test]
fn time_decides_where_it_clearly_outgrows_the_calls() {
    assert_eq!(growth([1000, 4000], [50.0, 800.0]), (2.0, GrowthSource::Metric, Some(Order::Quadratic)));
    assert_eq!(growth([1000, 4000], [50.0, 250.0]), (1.0, GrowthSource::Calls, Some(Order::Linear)));
    assert_eq!(growth([1, 1], [3.0, 12.0]), (1.0, GrowthSource::Metric, None));
}

#[test]
fn the_gate_passes_over_functions_too_small_to_matter() {
    assert_eq!(findings("step", [Some(10_000), Some(160_000)], [0.0; 2]), ["step from main"]);
    assert_eq!(findings("step", [Some(100), Some(1600)], [0.0; 2]), NONE);
    assert_eq!(findings("step", [Some(100), Some(1600)], [4.0, 60.0]), ["step from main"]);
}

#[test]
fn a_function_that_only_the_larger_input_calls_is_judged_by_all_calls() {
    assert_eq!(findings("step", [Some(0), Some(160_000)], [0.0; 2]), ["step has one size"]);
    assert_eq!(findings("step", [Some(0), Some(160_000_000)], [0.0; 2]), ["step 0 to 160000000"]);
}

#[test]
fn the_calls_of_a_recursion_that_is_inlined_into_itself_give_no_exponent() {
    let [old, new] = sizes("erase", [Some(1); 2], [0.0; 2]);
    let [old, new] = [(old, 10_000), (new, 160_000)].map(|(side, calls)| side.calls("erase+erase", "erase", calls));
    assert_eq!(compare(old, new, FOURFOLD, |it| findings_of(it, (Gate::Growth, 1.5))), NONE);
}

#[test]
fn time_trips_the_gate_only_if_its_whole_interval_is_above_the_limit() {
    assert_eq!(findings("libc/strlen", [None; 2], [100.0, 1600.0]), ["strlen from main"]);
    assert_eq!(findings("libc/strlen", [None; 2], [3.0, 48.0]), ["strlen may grow"]);
}

#[test]
fn a_function_with_no_samples_at_the_smaller_size_is_a_rival() {
    let has_rival = |samples: [f64; 2]| {
        let [old, new] = sizes("step", [None; 2], samples);
        compare(old, new, FOURFOLD, |it| it.rival_at_scale().is_some() || it.rows[0].ids == it.named("step").ids)
    };
    assert_eq!([[0.0, 90.0], [25.0, 100.0]].map(has_rival), [true, false]);
}

#[test]
fn a_small_quadratic_function_dominates_at_a_hundred_times_the_size() {
    let dominant = |calls: [u64; 2]| {
        let [old, new] = sizes("step", calls.map(Some), [5.0, 20.0]);
        compare(old, new, FOURFOLD, |it| it.name_of(it.dominant_at_scale().unwrap().0.ids))
    };
    assert_eq!([[1000, 16_000], [1000, 4000]].map(dominant), ["step", "parse"]);
}
