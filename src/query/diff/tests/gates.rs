//! What trips each gate, what does not, and what a gate admits that it could not see.

use super::support::*;

const SLOWER: (Gate, f64) = (Gate::Slower, 10.0);
const MORE_CALLS: (Gate, f64) = (Gate::MoreCalls, 5.0);

fn findings_by(method: Method, gate: (Gate, f64), old: impl Into<Saved>, new: impl Into<Saved>) -> Vec<String> {
    compare(old, new, method, |comparison| findings_of(comparison, gate))
}

fn findings(gate: (Gate, f64), old: impl Into<Saved>, new: impl Into<Saved>) -> Vec<String> {
    findings_by(METHOD, gate, old, new)
}

/// A thousand seconds in `rest`, so that the total's margin is small, and these samples in `name`.
fn with_time_in(name: &str, samples: f64) -> Builder {
    let build = recorded(&format!("main rest {name}"));
    build.samples("main rest", 100_000.0).samples(&format!("main {name}"), samples)
}

/// Ten million calls to `often`, and these to `name`.
fn with_calls_to(name: &str, calls: u64) -> Builder {
    let build = recorded(&format!("main once often {name}"));
    build.calls("main", "often", 10_000_000).calls("main", name, calls)
}

#[test]
fn a_function_trips_from_the_limit_and_the_least_share_on() {
    let grow = |old, new| findings(SLOWER, with_time_in("parse", old), with_time_in("parse", new));
    assert_eq!(grow(50_000.0, 55_000.0), ["parse"]);
    assert_eq!(grow(50_000.0, 54_900.0), NONE);
    assert_eq!(grow(0.0, 2100.0), ["parse"]);
    assert_eq!(grow(0.0, 2000.0), NONE);
    assert_eq!(grow(50_000.0, 70_000.0), ["parse", "total"]);
}

#[test]
fn time_that_only_the_clocks_see_trips() {
    let runs = |seconds: &[f64]| taking(without_stacks("main").samples("main", 20.0).repeated(3), seconds);
    assert_eq!(findings(SLOWER, runs(&[0.21, 0.2, 0.22]), runs(&[0.8, 0.82, 0.79])), ["total", "wall"]);
}

#[test]
fn a_new_name_trips_only_if_it_takes_longer() {
    let rename = |old, new| findings(SLOWER, with_time_in("parse", old), with_time_in("parse_v2", new));
    assert_eq!(rename(1000.0, 4000.0), ["parse_v2"]);
    assert_eq!(rename(50_000.0, 54_000.0), NONE);
    assert_eq!(rename(4000.0, 3000.0), NONE);
}

#[test]
fn a_rise_within_the_noise_under_a_new_name_does_not_trip() {
    let only = |name: &str, samples| recorded(name).samples(name, samples);
    assert_eq!(findings(SLOWER, only("parse", 50.0), only("parse_v2", 60.0)), ["too much noise"]);
}

#[test]
fn a_function_that_is_carved_out_of_its_caller_does_not_trip() {
    let old = || recorded("main rest").samples("main rest", 100_000.0).samples("main", 8000.0);
    assert_eq!(findings(SLOWER, old(), with_time_in("part", 4000.0).samples("main", 4100.0)), NONE);
    assert_eq!(findings(SLOWER, old(), with_time_in("part", 4000.0).samples("main", 7000.0)), ["part"]);
    let also_renamed = recorded("main rest part load_v2").samples("main rest", 100_000.0);
    let also_renamed = also_renamed.samples("main", 4100.0).samples("main part", 4000.0).samples("load_v2", 9000.0);
    let old = recorded("main rest load").samples("main rest", 100_000.0).samples("main", 8000.0);
    assert_eq!(findings(SLOWER, old.samples("load", 9000.0), also_renamed), NONE);
}

#[test]
fn a_function_that_takes_over_its_helpers_code_does_not_trip() {
    let old = |stack| with_time_in("parse", 1000.0).code("helper").samples(stack, 7000.0);
    assert_eq!(findings(SLOWER, old("main parse helper"), with_time_in("parse", 8000.0)), NONE);
    assert_eq!(findings(SLOWER, old("main parse helper"), with_time_in("parse", 12_000.0)), ["parse"]);
    assert_eq!(findings(SLOWER, old("main helper"), with_time_in("parse", 8000.0)), ["parse"]);
}

#[test]
fn the_caller_that_caused_it_is_named_too() {
    let build = |samples| {
        let build = recorded("main load save copy").samples("main load copy", 5000.0);
        build.samples("main save copy", samples)
    };
    assert_eq!(findings(SLOWER, build(5000.0), build(9000.0)), ["copy", "total", "beneath save"]);
}

#[test]
fn a_gate_that_could_not_have_seen_its_limit_says_so() {
    let only = |samples| recorded("main").samples("main", samples);
    assert_eq!(findings(SLOWER, only(3.0), only(3.0)), ["too few samples"]);
    assert_eq!(findings(SLOWER, only(500.0), only(500.0)), ["too much noise"]);
    assert_eq!(findings(SLOWER, only(2000.0), only(2000.0)), NONE);
    assert_eq!(findings(SLOWER, only(500.0), only(100.0)), NONE);
    assert_eq!(findings((Gate::Slower, 0.0), only(500.0), only(500.0)), NONE);
    let shares = Method { normalize: true, ..METHOD };
    assert_eq!(findings_by(shares, SLOWER, only(500.0), only(500.0)), ["too much noise"]);
}

#[test]
fn a_gate_needs_more_pairs_until_it_trips_or_rules_its_limit_out() {
    let only = |samples| recorded("main").samples("main", samples);
    let need =
        |old, new| compare(only(old), only(new), METHOD, |it| Finding::need_of(&[Gate::Slower.check(it, 10.0, 2.0)]));
    assert_eq!([need(500.0, 500.0), need(3.0, 3.0), need(20_000.0, 21_800.0)], [Need::TimedPairs; 3]);
    assert_eq!([need(500.0, 440.0), need(500.0, 700.0), need(20_000.0, 21_000.0)], [Need::Nothing; 3]);
}

#[test]
fn calls_trip_from_the_limit_on() {
    let grow = |old, new| findings(MORE_CALLS, with_calls_to("step", old), with_calls_to("step", new));
    assert_eq!(grow(1_000_000, 1_050_000), ["step 1000000 to 1050000"]);
    assert_eq!(grow(1_000_000, 1_049_999), NONE);
    assert_eq!(grow(0, 3_000_000), ["step 0 to 3000000", "total 10000000 to 13000000"]);
}

#[test]
fn few_more_calls_trip_only_if_they_take_time() {
    let build = |calls, samples| with_calls_to("step", calls).samples("main step", samples).samples("main", 1000.0);
    assert_eq!(findings(MORE_CALLS, build(1, 0.0), build(2, 0.0)), NONE);
    assert_eq!(findings(MORE_CALLS, build(1, 5.0), build(2, 10.0)), NONE);
    assert_eq!(findings(MORE_CALLS, build(1, 50.0), build(2, 100.0)), ["step 1 to 2"]);
    assert_eq!(findings(MORE_CALLS, build(1, 0.0), build(20_000, 0.0)), ["step 1 to 20000"]);
}

#[test]
fn unrelated_inlining_hides_no_calls() {
    let old = with_calls_to("extra", 0).calls("main", "once", 5_000_000);
    let new = with_calls_to("extra", 3_000_000).code("main+once");
    assert_eq!(findings(MORE_CALLS, old, new), ["extra 0 to 3000000", "total 10000000 to 13000000"]);
}

#[test]
fn calls_that_were_inlined_before_do_not_trip_but_are_named() {
    let old = with_calls_to("step", 1).code("main+step");
    assert_eq!(findings(MORE_CALLS, old, with_calls_to("step", 3_000_000)), ["step was inlined"]);
    let old = with_calls_to("other", 0).with_program(|it| it.has_debug_info = false);
    assert_eq!(findings(MORE_CALLS, old, with_calls_to("step", 3_000_000)), ["step was inlined"]);
}

#[test]
fn a_build_without_dwarf_excuses_only_what_it_never_called() {
    let old = with_calls_to("other", 0).with_program(|it| it.has_debug_info = false);
    let new = with_calls_to("step", 1).calls("main", "often", 1_000_000);
    assert_eq!(findings(MORE_CALLS, old, new), ["often 10000000 to 11000000", "total 10000000 to 11000000"]);
}

#[test]
fn recursion_counts() {
    let build = |calls| with_calls_to("walk", 1).calls("walk", "walk", calls);
    assert_eq!(findings(MORE_CALLS, build(99), build(99_999)), ["walk 100 to 100000"]);
}

#[test]
fn a_new_name_trips_only_if_it_has_more_calls() {
    let rename = |old, new| findings(MORE_CALLS, with_calls_to("step", old), with_calls_to("step_v2", new));
    assert_eq!(rename(100_000, 100_000), NONE);
    assert_eq!(rename(100_000, 200_000), ["step_v2 0 to 200000"]);
}

#[test]
fn a_new_name_in_a_build_without_dwarf_adds_only_its_rise_to_the_total() {
    let rename = |calls| {
        let new = with_calls_to("step_v2", calls).with_program(|it| it.has_debug_info = false);
        findings(MORE_CALLS, with_calls_to("step", 5_000_000), new)
    };
    assert_eq!(rename(5_000_000), NONE);
    assert_eq!(rename(9_000_000), ["step_v2 0 to 9000000", "total 15000000 to 19000000"]);
}

#[test]
fn a_build_without_counts_leaves_the_calls_gate_blind() {
    let mut plain = with_time_in("parse", 10.0);
    plain.0.modules[0].counts_calls = false;
    assert_eq!(findings(MORE_CALLS, plain, with_calls_to("parse", 5)), ["no counts"]);
    assert_eq!(findings(MORE_CALLS, with_time_in("parse", 10.0), with_time_in("parse", 10.0)), NONE);
}

#[test]
fn calls_from_a_library_count_only_if_both_sides_could_see_them() {
    let names = "main order";
    let sorting = |calls| recorded(names).calls("libc/qsort", "order", calls);
    assert_eq!(findings(MORE_CALLS, sorting(100), sorting(200)), ["order 100 to 200", "total 100 to 200"]);
    assert_eq!(findings(MORE_CALLS, without_stacks(names), sorting(200)), NONE);
}
