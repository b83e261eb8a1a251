//! What trips each gate, what does not, and what a gate admits that it could not see.

use super::*;
use crate::query::diff::Method;
use crate::query::diff::by_hand::{Build, METHOD, compare};

const NONE: [&str; 0] = [];
const SLOWER: Gates = Gates { slower: Some(10.0), more_calls: None, min_share: 2.0 };
const MORE_CALLS: Gates = Gates { slower: None, more_calls: Some(5.0), min_share: 2.0 };

fn findings_by(method: Method, gates: Gates, old: Build, new: Build) -> Vec<String> {
    compare(old, new, method, |comparison| {
        let Findings { culprits, blind_spots } = gates.check(comparison);
        let culprits = culprits.iter().map(|culprit| match culprit {
            Culprit::Slower(row) => comparison.name_of(row),
            Culprit::SlowerCaller(row) => format!("beneath {}", comparison.name_of(row)),
            Culprit::MoreCalls(row, [old, new]) => format!("{} {old} to {new}", comparison.name_of(row)),
        });
        let blind_spots = blind_spots.iter().map(|blind_spot| match blind_spot {
            BlindSpot::NothingComparable => "nothing comparable".into(),
            BlindSpot::TooFewSamples => "too few samples".into(),
            BlindSpot::TooMuchNoise(_) => "too much noise".into(),
            BlindSpot::NoCounts => "no counts".into(),
            BlindSpot::InlinedBefore(rows) => format!("{} was inlined", comparison.name_of(rows[0])),
        });
        culprits.chain(blind_spots).collect()
    })
}

fn findings(gates: Gates, old: Build, new: Build) -> Vec<String> {
    findings_by(METHOD, gates, old, new)
}

/// A thousand seconds in `rest`, so that the total's margin is small, and these samples in `name`.
fn with_time_in(name: &str, samples: f64) -> Build {
    let build = Build::recorded(&format!("main rest {name}"), 1);
    build.samples("main rest", 100_000.0).samples(&format!("main {name}"), samples)
}

/// Ten million calls to `often`, and these to `name`.
fn with_calls_to(name: &str, calls: u64) -> Build {
    let build = Build::recorded(&format!("main once often {name}"), 1);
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
    let taking = |seconds: &[f64]| Build::without_stacks("main", 3).samples("main", 20.0).cpu_seconds(seconds);
    assert_eq!(findings(SLOWER, taking(&[0.21, 0.2, 0.22]), taking(&[0.8, 0.82, 0.79])), ["total"]);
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
    let only = |name: &str, samples| Build::recorded(name, 1).samples(name, samples);
    assert_eq!(findings(SLOWER, only("parse", 50.0), only("parse_v2", 60.0)), ["too much noise"]);
}

#[test]
fn a_function_that_is_carved_out_of_its_caller_does_not_trip() {
    let old = || Build::recorded("main rest", 1).samples("main rest", 100_000.0).samples("main", 8000.0);
    assert_eq!(findings(SLOWER, old(), with_time_in("part", 4000.0).samples("main", 4100.0)), NONE);
    assert_eq!(findings(SLOWER, old(), with_time_in("part", 4000.0).samples("main", 7000.0)), ["part"]);
    let also_renamed = Build::recorded("main rest part load_v2", 1).samples("main rest", 100_000.0);
    let also_renamed = also_renamed.samples("main", 4100.0).samples("main part", 4000.0).samples("load_v2", 9000.0);
    let old = Build::recorded("main rest load", 1).samples("main rest", 100_000.0).samples("main", 8000.0);
    assert_eq!(findings(SLOWER, old.samples("load", 9000.0), also_renamed), NONE);
}

#[test]
fn the_caller_that_caused_it_is_named_too() {
    let build = |samples| {
        let build = Build::recorded("main load save copy", 1).samples("main load copy", 5000.0);
        build.samples("main save copy", samples)
    };
    assert_eq!(findings(SLOWER, build(5000.0), build(9000.0)), ["copy", "total", "beneath save"]);
}

#[test]
fn a_gate_that_could_not_have_seen_its_limit_says_so() {
    let only = |samples| Build::recorded("main", 1).samples("main", samples);
    assert_eq!(findings(SLOWER, only(3.0), only(3.0)), ["too few samples"]);
    assert_eq!(findings(SLOWER, only(500.0), only(500.0)), ["too much noise"]);
    assert_eq!(findings(SLOWER, only(2000.0), only(2000.0)), NONE);
    assert_eq!(findings(SLOWER, only(500.0), only(100.0)), NONE);
    assert_eq!(findings(Gates { slower: Some(0.0), ..SLOWER }, only(500.0), only(500.0)), NONE);
    let shares = Method { normalize: true, ..METHOD };
    assert_eq!(findings_by(shares, SLOWER, only(500.0), only(500.0)), ["too much noise"]);
}

#[test]
fn sides_that_cannot_be_compared_leave_the_gates_blind() {
    let old = Build::without_stacks("main", 1).samples("main", 100.0);
    let shares = Method { normalize: true, ..METHOD };
    assert_eq!(findings_by(shares, MORE_CALLS, old, with_time_in("parse", 9000.0)), ["nothing comparable"]);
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
    let new = with_calls_to("extra", 3_000_000).inlining("once", "main");
    assert_eq!(findings(MORE_CALLS, old, new), ["extra 0 to 3000000", "total 10000000 to 13000000"]);
}

#[test]
fn calls_that_were_inlined_before_do_not_trip_but_are_named() {
    let old = with_calls_to("step", 1).inlining("step", "main");
    assert_eq!(findings(MORE_CALLS, old, with_calls_to("step", 3_000_000)), ["step was inlined"]);
    let old = with_calls_to("other", 0).without_dwarf();
    assert_eq!(findings(MORE_CALLS, old, with_calls_to("step", 3_000_000)), ["step was inlined"]);
}

#[test]
fn a_build_without_dwarf_excuses_only_what_it_never_called() {
    let old = with_calls_to("other", 0).without_dwarf();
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
fn a_build_without_counts_leaves_the_calls_gate_blind() {
    let mut plain = with_time_in("parse", 10.0);
    plain.profile.modules[0].counts_calls = false;
    assert_eq!(findings(MORE_CALLS, plain, with_calls_to("parse", 5)), ["no counts"]);
    assert_eq!(findings(MORE_CALLS, with_time_in("parse", 10.0), with_time_in("parse", 10.0)), NONE);
}

#[test]
fn the_change_of_interest_is_the_gates_limit_or_else_five_percent() {
    let of_interest = |slower| Gates { slower, ..SLOWER }.change_of_interest();
    assert_eq!([Some(10.0), Some(0.0), None].map(of_interest), [10.0, 5.0, 5.0]);
}

#[test]
fn calls_from_a_library_count_only_if_both_sides_could_see_them() {
    let names = "main qsort order";
    let sorting = |calls| Build::recorded(names, 1).in_library("qsort").calls("qsort", "order", calls);
    assert_eq!(findings(MORE_CALLS, sorting(100), sorting(200)), ["order 100 to 200", "total 100 to 200"]);
    assert_eq!(findings(MORE_CALLS, Build::without_stacks(names, 1), sorting(200)), NONE);
}
