//! Counted instructions: their gate, and what they say of a change in time.

use super::support::*;
use crate::model::metric::Metric;

const MORE: (Gate, f64) = (Gate::More, 1.0);

/// Each run has these millions of instructions in these stacks.
fn counted<const N: usize>(stacks: [&str; N], runs: &[[f64; N]]) -> Builder {
    let mut build = recorded("main scan rest");
    for (run, millions) in runs.iter().enumerate() {
        build = if run > 0 { build.next_run() } else { build };
        for (stack, millions) in stacks.iter().zip(millions) {
            build = build.measures(Metric::instructions(), stack, 1e6 * millions);
        }
    }
    build
}

fn two(runs: &[[f64; 2]]) -> Builder {
    counted(["scan", "rest"], runs)
}

fn outcome(old: Builder, new: Builder) -> (Vec<String>, Need) {
    let read = |it: &Comparison| (findings_of(it, MORE), Finding::need_of(&[MORE.0.check(it, MORE.1, 2.0)]));
    compare_in(Some("instructions"), [old.into(), new.into()], DRIFTING, read).unwrap()
}

#[test]
fn one_run_passes_the_gate_but_a_rise_is_counted_again() {
    assert_eq!(outcome(two(&[[100.0, 0.5]]), two(&[[100.9, 0.5]])), (vec![], Need::Nothing));
    let rise = |runs| outcome(two(&vec![[100.0, 0.5]; runs]), two(&vec![[102.0, 0.5]; runs]));
    let culprits = vec!["scan".to_string(), "total".into()];
    assert_eq!([rise(1), rise(3)], [(culprits.clone(), Need::CountedPairs(3)), (culprits, Need::Nothing)]);
}

#[test]
fn one_function_trips_it_unless_the_work_only_moved_there() {
    assert_eq!(outcome(two(&[[10.0, 90.0]]), two(&[[10.2, 90.0]])).0, ["scan"]);
    assert_eq!(outcome(two(&[[10.0, 90.0]]), two(&[[15.0, 85.1]])).0, NONE);
    assert_eq!(outcome(two(&[[1.0, 99.0]]), two(&[[1.2, 99.0]])).0, NONE);
}

#[test]
fn counts_that_vary_neither_trip_it_nor_hide_a_steady_function() {
    let old = || two(&[[50.0, 40.0], [50.0, 60.0], [50.0, 45.0]]);
    assert_eq!(outcome(old(), two(&[[50.0, 62.0], [50.0, 41.0], [50.0, 55.0]])), (vec![], Need::CountedPairs(10)));
    assert_eq!(outcome(old(), two(&[[52.0, 39.0], [52.0, 41.0], [52.0, 55.0]])).0, ["scan", "total"]);
}

#[test]
fn spinning_and_a_longer_path_are_no_change() {
    let build = |spun, loaded| counted(["scan", "scan mpi/poll", "libc/strlen"], &[[100.0, spun, loaded]]);
    assert_eq!(outcome(build(1.0, 0.001), build(500.0, 0.002)), (vec![], Need::Nothing));
    let saved = [build(1.0, 0.001).into(), build(500.0, 0.002).into()];
    let has_a_verdict = |it: &Comparison| it.rows.iter().chain([&it.total]).any(|row| row.is_significant);
    assert!(!compare_in(Some("instructions"), saved, METHOD, has_a_verdict).unwrap());
}

#[test]
fn one_run_of_several_threads_is_not_taken_for_exact() {
    let build =
        |millions: f64| two(&[[100.0, 1.0]]).thread(1, 2).measures(Metric::instructions(), "scan", 1e6 * millions);
    assert_eq!(outcome(build(100.0), build(110.0)), (vec![], Need::CountedPairs(3)));
    assert_eq!(outcome(build(100.0), build(200.0)).0, ["scan", "total"]);
}

/// A counted run of `scan`, and then a timed one.
fn kind_of_change(old: [f64; 3], new: [f64; 3]) -> Option<ChangeKind> {
    let build = |[calls, millions, samples]: [f64; 3]| {
        counted(["main scan"], &[[millions]])
            .calls("main", "scan", calls as u64)
            .next_run()
            .samples("main scan", samples)
    };
    compare(build(old), build(new), METHOD, |it| it.named("scan").kind)
}

#[test]
fn a_change_has_the_kind_of_its_largest_factor() {
    use ChangeKind::*;
    let old = [100.0, 10.0, 1000.0];
    let changes = [[300.0, 33.0, 3500.0], [110.0, 30.0, 3500.0], [110.0, 12.0, 3500.0]];
    assert_eq!(changes.map(|new| kind_of_change(old, new).unwrap()), [MoreCalls, MoreWork, SlowerWork]);
    assert_eq!(changes.map(|new| kind_of_change(new, old).unwrap()), [FewerCalls, LessWork, FasterWork]);
    assert_eq!(kind_of_change(old, [100.0, 10.0, 1010.0]), None);
    // The time per instruction has the larger part, but noise may explain that.
    assert_eq!(kind_of_change(old, [100.0, 10.6, 1140.0]), Some(MoreWork));
}

#[test]
fn calls_alone_give_a_kind_only_if_they_explain_most_of_the_change() {
    let build = |calls, samples| recorded("main scan").calls("main", "scan", calls).samples("main scan", samples);
    let kind = |calls| compare(build(100, 1000.0), build(calls, 3000.0), METHOD, |it| it.named("scan").kind);
    assert_eq!([kind(280), kind(120)], [Some(ChangeKind::MoreCalls), None]);
}
