use std::collections::BTreeMap;

use super::*;
use crate::model::builder::{Builder, id, name};
use crate::model::profile::WaitKind;

fn stack_of(profile: &Profile, sample: &Sample) -> String {
    let entries: Vec<_> = profile.stacks.entries(sample.stack).collect();
    let names: Vec<_> = entries.into_iter().rev().map(|at| name(profile, profile.frame_at(at).function)).collect();
    names.join(" ")
}

/// Each distinct stack with its samples, in alphabetical order.
fn stacks(builder: Builder) -> Vec<String> {
    let profile = builder.estimated();
    let mut sums = BTreeMap::<String, f64>::new();
    for sample in &profile.samples {
        *sums.entry(stack_of(&profile, sample)).or_default() += sample.weight;
    }
    sums.into_iter().map(|(stack, samples)| format!("{stack} {samples}")).collect()
}

fn range(profile: &Profile, function: &str) -> (f64, f64) {
    limits(profile.ranges.as_ref().unwrap().functions[id(profile, function)])
}

/// In the order in which the functions were first named.
fn all_ranges(builder: Builder) -> Vec<(f64, f64)> {
    builder.estimated().ranges.unwrap().functions.into_iter().map(limits).collect()
}

fn with_calls(calls: &[(&str, &str, u64)]) -> Builder {
    calls.iter().fold(Builder::without_stacks(), |builder, &(from, to, count)| builder.calls(from, to, count))
}

fn diamond() -> Builder {
    with_calls(&[("main:1", "load", 1), ("main:2", "save", 1), ("load:1", "copy", 30), ("save:1", "copy", 10)])
}

#[test]
fn samples_are_divided_among_callers_by_their_calls() {
    assert_eq!(stacks(diamond().samples("copy", 80.0)), ["main load copy 60", "main save copy 20"]);
    assert_eq!(stacks(diamond().samples("copy", 4e5)), ["main load copy 300000", "main save copy 100000"]);
    let three = diamond().calls("main:3", "copy", 60).samples("copy", 10.0);
    assert_eq!(stacks(three), ["main copy 6", "main load copy 3", "main save copy 1"]);
}

#[test]
fn samples_walk_whole_and_share_one_entry_for_each_way() {
    let weights = |samples| {
        let profile = diamond().samples("copy", samples).estimated();
        profile.samples.iter().map(|sample| sample.weight).collect::<Vec<_>>()
    };
    assert_eq!(weights(1.0), [1.0]);
    assert_eq!(weights(5.0), [1.0, 4.0]);
    let beneath_two_forks = diamond().calls("main:3", "pad", 30).calls("copy", "pad", 10).samples("pad", 4.0);
    assert_eq!(beneath_two_forks.estimated().samples.len(), 2);
}

#[test]
fn single_samples_do_not_all_go_to_the_busiest_caller() {
    let builder = (1..=40).fold(diamond(), |builder, line| builder.samples(&format!("copy:{line}"), 1.0));
    let profile = builder.estimated();
    let of_save = Times::of(profile.view()).inclusive[id(&profile, "save")].samples;
    assert!((of_save - 10.0).abs() <= 1.0, "{of_save}");
}

#[test]
fn the_parts_of_a_bin_take_the_same_callers() {
    let builder = diamond().samples("copy:5", 6.0).samples("copy:1+pad:5", 2.0);
    let expected = ["main load copy 4.5", "main load pad 1.5", "main save copy 1.5", "main save pad 0.5"];
    assert_eq!(stacks(builder), expected);
}

#[test]
fn a_walk_leaves_a_cycle_along_its_busiest_calls() {
    let cycle = [("main", "enter", 1), ("enter:1", "often", 90), ("enter:2", "seldom", 1), ("often", "seldom", 3)];
    let builder = with_calls(&cycle).calls("seldom:1", "often", 50).calls("seldom:2", "enter", 50);
    let expected = ["main enter often 8", "main enter often seldom 6", "main enter seldom 2"];
    assert_eq!(stacks(builder.samples("often", 8.0).samples("seldom", 8.0)), expected);
}

#[test]
fn a_long_walk_ends_along_the_busiest_callers() {
    let mut builder = diamond().calls("main:3", "copy", 35).calls("copy", "link0", 1);
    for link in 0..250 {
        builder = builder.calls(&format!("link{link}"), &format!("link{}", link + 1), 1);
    }
    let ways = |at| stacks(Builder(builder.0.clone()).samples(at, 6.0));
    assert_eq!(ways("link150").len(), 3);
    assert!(matches!(&ways("link250")[..], [only] if only.starts_with("main copy link0 ")));
}

#[test]
fn callers_are_deduced_only_where_one_chain_leads_from_the_start() {
    let callers = |builder: Builder, at| builder.samples(at, 1.0).estimated().samples[0].callers;
    assert_eq!(callers(diamond(), "load"), Callers::Deduced);
    assert_eq!(callers(diamond().calls("load:2", "load", 9), "load"), Callers::Deduced);
    assert_eq!(callers(diamond().calls("load:2+again:3", "load", 9), "load"), Callers::Guessed);
    assert_eq!(callers(diamond(), "copy"), Callers::Guessed);
    assert_eq!(callers(diamond().calls("copy", "pad", 1), "pad"), Callers::Guessed);
    assert_eq!(callers(diamond(), "callback"), Callers::Guessed);
}

#[test]
fn the_program_starts_in_main_or_in_the_code_that_calls_it() {
    let unplaced = |calls: &[_], at| with_calls(calls).samples(at, 5.0).estimated().ranges.unwrap().unplaced;
    assert_eq!(unplaced(&[("_start", "begin", 1), ("begin", "main", 1)], "main"), 0.0);
    assert_eq!(unplaced(&[("main", "again", 1), ("again", "main", 1)], "again"), 0.0);
    assert_eq!(unplaced(&[("ping", "pong", 1), ("pong", "ping", 1)], "pong"), 5.0);
    let through_main = with_calls(&[("main", "again", 1), ("again", "main", 1)]).samples("again", 5.0);
    assert_eq!(range(&through_main.estimated(), "main"), (5.0, 5.0));
}

#[test]
fn a_region_hangs_under_each_copy_of_its_holder_as_often_as_that_ran() {
    let builder = with_calls(&[("main:1", "load", 3), ("main:2", "save", 1)]).calls("libgomp/start", "solve_omp", 99);
    let builder = builder.region("load:1+solve:5", "solve_omp").region("save:1+solve:5", "solve_omp");
    let profile = builder.region("idle:1+solve:5", "solve_omp").samples("solve_omp", 400.0).estimated();
    assert_eq!([range(&profile, "main"), range(&profile, "idle")], [(400.0, 400.0), (0.0, 0.0)]);
    let times = Times::of(profile.view());
    assert_eq!(["load", "save"].map(|name| times.inclusive[id(&profile, name)].samples), [300.0, 100.0]);
}

#[test]
fn measured_stacks_and_waits_stay_as_they_are() {
    let recorded = || diamond().samples("copy", 4.0).thread(2, 2).calls("main:9", "copy", 999);
    let expected = ["main copy 7", "main load copy 3", "main save copy 1"];
    assert_eq!(stacks(recorded().samples("main:9 copy", 7.0)), expected);
    assert_eq!(range(&recorded().samples("main:9 copy", 7.0).estimated(), "copy"), (4.0, 4.0));
    let profile = recorded().waits("main save nap", WaitKind::Sleep, 2.0).estimated();
    assert_eq!(stack_of(&profile, &profile.samples[0]), "main save nap");
}

#[test]
fn time_passes_through_a_cycle_to_the_function_that_guards_it() {
    let cycle = with_calls(&[("main", "exec", 5), ("exec", "step", 5), ("step", "exec", 5), ("step", "leaf", 5)]);
    let builder = cycle.calls("main", "idle", 5).samples("leaf", 80.0).samples("exec", 15.0).samples("idle", 5.0);
    assert_eq!(all_ranges(builder), [(100.0, 100.0), (95.0, 95.0), (80.0, 95.0), (80.0, 80.0), (5.0, 5.0)]);
}

#[test]
fn two_copies_dominate_together_and_an_unknown_caller_widens_every_range() {
    let copies = with_calls(&[("main:1+wrapper", "leaf", 1), ("main:2+wrapper", "leaf", 1)]);
    let builder = copies.samples("leaf", 10.0).samples("callback", 3.0);
    assert_eq!(all_ranges(builder), [(10., 13.), (10., 13.), (10., 13.), (3., 3.)]);
}

#[test]
fn a_call_of_uncertain_place_may_be_any_of_its_frames() {
    let mut builder = with_calls(&[("main", "leaf", 1)]).samples("leaf", 10.0);
    let copy = builder.location("main+inlined");
    builder.0.possible_calls.push((builder.0.locations[copy].frame, BodyId::new(1)));
    let profile = builder.estimated();
    assert_eq!((range(&profile, "inlined"), profile.samples[0].callers), ((0.0, 10.0), Callers::Guessed));
}

#[test]
fn ranges_stay_exact_for_hundreds_of_sampled_functions() {
    let mut builder = with_calls(&[("main:1", "even", 1), ("main:2", "odd", 1)]);
    for number in 0..300 {
        let leaf = format!("leaf{number}");
        builder = builder.calls(["even", "odd"][number % 2], &leaf, 1).samples(&leaf, 1.0 + number as f64);
    }
    let profile = builder.estimated();
    assert_eq!([range(&profile, "even"), range(&profile, "odd")], [(22_500.0, 22_500.0), (22_650.0, 22_650.0)]);
    assert_eq!(limits(profile.ranges.unwrap().bodies[1]), (22_500.0, 22_500.0));
}
