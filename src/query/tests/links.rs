use regex_lite::Regex;

use crate::model::builder::{Builder, id, name};
use crate::model::profile::Profile;
use crate::query::*;

fn limits(time: Inclusive) -> [f64; 3] {
    [time.low, time.samples, time.high]
}

fn link(profile: &Profile, caller: &str, callee: &str) -> Option<([f64; 3], u64)> {
    let (links, ends) =
        (Links::between_functions(&Times::of(profile.view())), [caller, callee].map(|it| id(profile, it)));
    links.flows.iter().find(|(link, _)| [link.caller, link.callee] == ends).map(|(_, it)| (limits(it.time), it.calls))
}

/// `load` and `save` share `copy`, and nothing tells how they divide its time.
fn diamond() -> Builder {
    let builder = Builder::without_stacks().calls("main:1", "load", 1).calls("main:2", "save", 1);
    let builder = builder.calls("load:10", "copy", 3).calls("save:20", "copy", 1);
    builder.samples("copy", 80.0).samples("load", 15.0).samples("save", 5.0)
}

#[test]
fn a_shared_callee_is_divided_by_calls_and_may_be_either_callers() {
    let profile = diamond().estimated();
    assert_eq!(link(&profile, "load", "copy"), Some(([0.0, 60.0, 80.0], 3)));
    assert_eq!(link(&profile, "main", "save"), Some(([5.0, 25.0, 85.0], 1)));
    let times = Times::of(profile.view());
    let [main, save] = ["main", "save"].map(|it| times.inclusive[id(&profile, it)]);
    assert_eq!([main, save].map(|it| (it.is_estimate(), it.is_wide(&times.total))), [(false, false), (true, true)]);
    assert_eq!((times.total.stacks, times.total.value(50.0)), (StackSource::Estimated, 0.5));
}

#[test]
fn time_that_fits_nowhere_else_went_to_the_one_callee() {
    let builder = Builder::without_stacks().calls("main:1", "outer", 1).calls("outer:2", "inner", 1);
    let builder = builder.calls("inner:3", "leaf", 1).calls("leaf:4", "inner", 1).calls("outer:5", "small", 1);
    let profile = builder.samples("outer", 3.0).samples("leaf", 90.0).samples("small", 7.0).estimated();
    assert_eq!(link(&profile, "outer", "inner"), Some(([90.0; 3], 1)));
    let times = Times::of(profile.view());
    let tree = CallTree::new(&times, &Links::between_functions(&times));
    let inner = tree.branches.iter().find(|branch| branch.function == id(&profile, "inner")).unwrap();
    assert_eq!(limits(inner.inclusive), [90.0; 3]);
}

#[test]
fn an_inlined_copy_has_its_own_samples_for_certain_and_more_only_if_it_calls() {
    let builder = diamond().samples("copy:30+pad", 10.0).samples("load:11+pad", 4.0).calls("load:12+wrap", "copy", 4);
    let profile = builder.samples("load:12+wrap", 2.0).estimated();
    assert_eq!(link(&profile, "copy", "pad"), Some(([10.0; 3], 0)));
    assert_eq!(link(&profile, "load", "wrap").map(|([low, _, high], _)| [low, high]), Some([2.0, 92.0]));
}

#[test]
fn a_region_and_the_rest_of_a_split_function_are_no_calls() {
    let builder = Builder::recorded().region("solve:5", "solve_omp").samples("solve_omp", 5.0);
    let builder = builder.calls("main:1+head", "head", 3).calls("walk", "walk", 4).calls("main", "never", 0);
    let profile = builder.0;
    let ends = [("solve", "solve"), ("head", "head"), ("main", "never"), ("main", "head"), ("walk", "walk")];
    let expected = [None, None, None, Some(([0.0; 3], 0)), Some(([0.0; 3], 4))];
    assert_eq!(ends.map(|(caller, callee)| link(&profile, caller, callee)), expected);
}

#[test]
fn callees_are_listed_by_call_site() {
    let profile =
        Builder::recorded().samples("main:1 work", 2.0).samples("main:2 work", 5.0).calls("main:3", "idle", 1).0;
    let found =
        Neighbours::of_matching(&Times::of(profile.view()), &Regex::new("main|idle").unwrap(), Direction::Callees);
    assert_eq!(found.iter().map(|it| name(&profile, it.function)).collect::<Vec<_>>(), ["main", "idle"]);
    let links = found[0].links.iter().map(|(id, link, _)| (name(&profile, *id), link.call_site.unwrap().line));
    assert_eq!(links.collect::<Vec<_>>(), [("work", 2), ("work", 1), ("idle", 3)]);
}

#[test]
fn measured_stacks_add_to_both_limits_of_an_estimate() {
    let profile = diamond().thread(2, 2).samples("main:2 save:20 copy", 10.0).estimated();
    let times = Times::of(profile.view());
    assert_eq!(limits(times.inclusive[id(&profile, "save")]), [15.0, 35.0, 95.0]);
    assert_eq!(link(&profile, "save", "copy"), Some(([10.0, 30.0, 90.0], 1)));
    assert_eq!(times.total.stacks, StackSource::Mixed);
}

#[test]
fn a_range_is_rounded_outwards_and_wide_beyond_a_tenth() {
    let profile = Builder::recorded().samples("main", 200.0).0;
    let total = Total::of(&profile.view());
    let between = |low, high| Inclusive { low, samples: low, high };
    assert_eq!([between(21.0, 41.0), between(20.0, 58.0)].map(|it| it.percent_range(&total)), [[10., 21.], [10., 29.]]);
    assert_eq!([between(21.0, 41.0), between(21.0, 42.0)].map(|it| it.is_wide(&total)), [false, true]);
    assert!(!Inclusive::between(1e6 - 1e-5, 1e6, 1e6 + 1e-5).is_estimate());
    assert_eq!(limits(Inclusive::between(1e6 - 0.01, 1e6, 1e6 + 0.01)), [1e6 - 0.01, 1e6, 1e6 + 0.01]);
    assert_eq!(Total::of(&Builder::recorded().0.view()).percent(0.0), 0.0);
}

#[test]
fn a_function_is_active_if_time_may_lie_beneath_it_but_not_for_unplaced_time_alone() {
    let builder = Builder::without_stacks().calls("main:1", "leaf", 1_000_000).calls("main:2+rare", "leaf", 1);
    let profile = builder.samples("leaf", 1.0).samples("callback", 50.0).code("main:3+unused").estimated();
    let times = Times::of(profile.view());
    let state = ["rare", "unused"].map(|it| (times.has_time(id(&profile, it)), times.is_active(id(&profile, it))));
    assert_eq!(state, [(false, true), (false, false)]);
}

#[test]
fn time_without_a_known_caller_may_lie_beneath_any_link_and_is_certain_for_none() {
    let builder = Builder::without_stacks().calls("main:1", "outer", 1).calls("outer:2", "inner", 1);
    let builder = builder.calls("inner:3", "leaf", 1).calls("leaf:4", "inner", 1).calls("outer:5", "small", 1);
    let builder = builder.samples("outer:6+pad", 3.0).samples("leaf", 90.0).samples("small", 7.0);
    let profile = builder.samples("callback", 10.0).estimated();
    assert_eq!(link(&profile, "outer", "inner"), Some(([80.0, 90.0, 100.0], 1)));
    assert_eq!(link(&profile, "outer", "pad"), Some(([3.0, 3.0, 13.0], 0)));
}

#[test]
fn one_of_two_inlined_copies_has_its_own_samples_for_certain() {
    let builder = diamond().calls("copy:30+pad", "fill", 1).calls("save:21+pad", "fill", 1).samples("fill", 6.0);
    let profile = builder.samples("copy:30+pad", 10.0).samples("save:21+pad", 4.0).estimated();
    assert_eq!(link(&profile, "copy", "pad").map(|([low, ..], _)| low), Some(10.0));
}

#[test]
fn the_ways_into_a_function_are_its_other_callers_and_being_a_root() {
    let profile = diamond().calls("copy:31", "copy", 9).estimated();
    let links = Links::between_functions(&Times::of(profile.view()));
    assert_eq!(["main", "load", "copy"].map(|it| links.ways_into[id(&profile, it)]), [1, 1, 2]);
}
