//! Queries on profiles that are made up.

mod counts;
mod lines;
mod links;
mod participants;
mod rankings;
mod timeline;
mod waits;

use regex_lite::Regex;

use super::*;
use crate::load::fold::fold_system;
use crate::model::builder::Builder;
use crate::model::profile::{FunctionId, Name, Profile};

/// `main` calls `walk`, which recurses through `visit` and calls `leaf`. `main` also has `leaf` inlined.
fn recursive() -> Profile {
    let builder = Builder::recorded().samples("main walk visit walk leaf", 8.0);
    builder.samples("main walk walk", 2.0).samples("main+leaf", 1.0).0
}

#[test]
fn recursion_counts_no_sample_twice() {
    let profile = recursive();
    let times = Times::of(profile.view());
    assert_eq!((times.total.samples, times.total.stacks), (11.0, StackSource::Measured));
    assert_eq!(times.own.raw, [0.0, 2.0, 0.0, 9.0]);
    assert_eq!(times.inclusive.raw, [11.0, 10.0, 8.0, 9.0].map(Inclusive::exactly));
}

#[test]
fn a_link_has_its_time_even_beneath_its_callee() {
    let profile = recursive();
    let times = Times::of(profile.view());
    let callers = Neighbours::of_matching(&times, &Regex::new("walk").unwrap(), Direction::Callers);
    let found: Vec<_> = callers[0].links.iter().map(|(id, _, flow)| (id.index(), flow.time, flow.outermost)).collect();
    assert_eq!(found, [(0, Inclusive::exactly(10.0), 10.0), (2, Inclusive::exactly(8.0), 0.0)]);
}

#[test]
fn the_tree_folds_direct_recursion_and_is_cut_from_the_cold_end() {
    let profile = recursive();
    let times = Times::of(profile.view());
    let tree = CallTree::new(&times, &Links::between_functions(&times));
    let shown = |wanted: usize, least, limit| -> Vec<_> {
        let rows = tree.pruned(|id| id == wanted, least, limit).into_iter();
        rows.map(|(index, depth)| (depth, tree.branches[index].function.index(), tree.branches[index].own)).collect()
    };
    let all = [(0, 0, 0.0), (1, 1, 2.0), (2, 2, 0.0), (3, 1, 0.0), (4, 3, 8.0), (1, 3, 1.0)];
    assert_eq!(shown(0, 0.0, 9), all);
    assert_eq!([shown(0, 2.0, 9), shown(2, 0.0, 9)], [&all[..5]; 2]);
    assert_eq!(shown(0, 0.0, 2), all[..2]);
}

#[test]
fn folding_removes_system_frames_even_between_the_users_own() {
    let builder = Builder::recorded().samples("main+std_sort", 3.0).samples("main+std_sort+lambda", 4.0);
    let profile = fold_system(builder.0, None);
    let times = Times::of(profile.view());
    assert_eq!(times.own.raw, [3.0, 0.0, 4.0]);
    assert_eq!(times.inclusive.raw, [7.0, 0.0, 4.0].map(Inclusive::exactly));
}

#[test]
fn whole_samples_do_not_all_go_to_the_larger_fraction() {
    let profile = (0..100).fold(Builder::recorded(), |it, _| it.samples("main", 0.75).samples("main+small", 0.25)).0;
    let view = in_whole_samples(profile.view());
    assert!(view.samples.iter().all(|sample| sample.weight.fract() == 0.0));
    assert_eq!(Times::of(view).own.raw, [75.0, 25.0]);
}

#[test]
fn a_namesake_with_time_has_one_label_whoever_else_is_shown() {
    let mut profile = Builder::recorded().samples("warm", 1.0).samples("hot", 5.0).code("cold").0;
    profile.functions.iter_mut().for_each(|function| function.name = Name::Symbol(b"tally"[..].into()));
    let (times, ids) = (Times::of(profile.view()), [0, 1, 2].map(FunctionId::new));
    let all = Labels::new(&times, Spelling::Short, ids);
    assert_eq!(ids.map(|id| &all[id]), ["tally #2", "tally", "tally #3"]);
    assert_eq!(Labels::new(&times, Spelling::Short, [ids[0]])[ids[0]], "tally #2");
}

#[test]
fn a_stack_too_deep_to_list_is_marked_as_cut() {
    let profile = Builder::recorded().samples(&["deep"; 5000].join(" "), 1.0).samples("deep deep deep", 1.0).0;
    let listed: Vec<_> = stacks(&profile.view()).map(|stack| (stack.locations.len(), stack.is_cut)).collect();
    assert_eq!(listed, [(3, false), (1000, true)]);
}
