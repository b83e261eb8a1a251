//! A run's clocks, and the waits that held it up.

use crate::formats::saved::{Run, SavedRecording};
use crate::model::builder::{Builder, id, name};
use crate::model::capture::Polls;
use crate::model::metric::Metrics;
use crate::model::profile::WaitKind;
use crate::model::profile::WaitKind::*;
use crate::query::{Clock, *};

/// Two alike, so that every figure is a mean.
fn clock(wall_seconds: f64, profiled_seconds: f64, recording: SavedRecording) -> Clock {
    let run =
        Run { wall_seconds, user_seconds: 5.0, system_seconds: 3.0, recording: Some(recording), ..Run::default() };
    Clock::new(&[run.clone(), run], 2.0 * profiled_seconds)
}

fn polls(run_queue_seconds: f64, stalled_seconds: f64) -> SavedRecording {
    SavedRecording { polls: Polls { run_queue_seconds, stalled_seconds, ..Polls::default() }, ..Default::default() }
}

#[test]
fn the_wall_time_is_divided_among_its_causes() {
    let it = clock(20.0, 4.0, SavedRecording { counting_seconds: 1.5, other_seconds: 0.5, ..polls(5.0, 6.0) });
    assert_eq!([it.wall_seconds, it.user_seconds, it.system_seconds], [20.0, 5.0, 3.0]);
    assert_eq!([it.profiled_seconds, it.counting_seconds, it.unseen_cpu_seconds], [4.0, 1.5, 2.5]);
    assert_eq!([it.off_cpu_seconds, it.run_queue_seconds, it.waiting_seconds], [12.0, 5.0, 7.0]);
    assert_eq!((it.other_seconds, it.notable_waiting()), (0.5, Some(14.0)));
}

#[test]
fn parallel_work_makes_no_part_negative_and_hides_no_waiting() {
    let it = clock(6.0, 9.0, SavedRecording { other_seconds: 0.5, ..polls(0.0, 2.0) });
    assert_eq!([it.unseen_cpu_seconds, it.other_seconds, it.off_cpu_seconds, it.waiting_seconds], [0.0, 0.0, 0.0, 2.0]);
}

#[test]
fn waiting_is_notable_from_a_tenth_of_the_time_on_unless_it_is_tiny() {
    assert_eq!([0.49, 0.5].map(|stalled| clock(5.0, 8.0, polls(0.0, stalled)).notable_waiting()), [None, Some(1.0)]);
    assert_eq!([0.04, 0.05].map(|seconds| Clock::is_notable(seconds, 0.1)), [false, true]);
}

fn named(builder: Builder, stalled: f64) -> Vec<String> {
    let waits = longest_waits(&builder.0.view(), &builder.0.view().in_metric(Metrics::WAITING), stalled);
    waits.iter().map(|it| format!("{} {} in {}", name(&builder.0, it.function), it.samples, it.threads)).collect()
}

fn main_thread(waits: &[(&str, WaitKind, f64)]) -> Builder {
    waits.iter().fold(Builder::recorded(), |builder, &(stack, kind, weight)| builder.waits(stack, kind, weight))
}

#[test]
fn at_most_three_waits_are_named_and_none_below_a_tenth() {
    let many = [("a", Sleep, 22.0), ("b", Reading, 30.0), ("c", Sleep, 20.0), ("d", Sleep, 28.0)];
    assert_eq!(named(main_thread(&many), 100.0), ["b 30 in 1", "d 28 in 1", "a 22 in 1"]);
    let small = [("a", Sleep, 45.0), ("a", Sleep, 45.0), ("b", Sleep, 10.0), ("c", Sleep, 9.0)];
    assert_eq!(named(main_thread(&small), 100.0), ["a 90 in 1", "b 10 in 1"]);
}

#[test]
fn a_lock_or_a_launcher_is_named_only_while_most_of_the_waiting_is_unexplained() {
    for (lesser, kind) in [("join", Lock), ("join", Child), ("shell/join", Sleep)] {
        let beside = |reading| named(main_thread(&[(lesser, kind, 100.0), ("load", Reading, reading)]), 100.0);
        assert_eq!(beside(80.0), ["load 80 in 1"]);
        assert_eq!(beside(79.0), ["load 79 in 1", "join 100 in 1"]);
    }
}

#[test]
fn an_idle_pool_comes_after_the_threads_that_work() {
    let pool = |running| {
        let worker = |builder: Builder, tid| builder.thread(1, tid).waits("park", Lock, 300.0).samples("park", running);
        named([2, 3].into_iter().fold(main_thread(&[("join", Lock, 100.0)]), worker), 100.0)
    };
    assert_eq!(pool(3.0), ["join 100 in 1"]);
    assert_eq!(pool(4.0), ["park 600 in 2", "join 100 in 1"]);
}

#[test]
fn a_wait_that_both_busy_and_idle_threads_have_is_named_once() {
    let builder = main_thread(&[("nap", Sleep, 20.0)]).thread(1, 2).waits("nap", Sleep, 50.0);
    assert_eq!(named(builder, 100.0), ["nap 20 in 1"]);
}

#[test]
fn the_waiting_profile_has_the_kinds_and_only_the_calls_that_led_to_a_wait() {
    let builder = main_thread(&[("main load", Sleep, 0.5), ("main load", Reading, 0.75), ("main load", Reading, 0.75)]);
    let builder = builder.samples("main work", 9.0).calls("main", "load", 2).calls("main", "work", 3);
    let profile = builder.thread(1, 2).waits("main", Lock, 0.25).0;
    let (times, load) = (Times::of(profile.view().in_metric(Metrics::WAITING)), id(&profile, "load"));
    assert_eq!((times.total.samples, times.total.threads), (2.25, 2));
    assert_eq!([times.calls[load], times.calls[id(&profile, "work")]], [Calls::Exactly(2), Calls::Unknown]);
    for by in [By::Function, By::Symbol, By::Line] {
        let rows = Ranking { by, ..Ranking::default() }.rows(&times);
        assert_eq!(rows[0].waits.shares(), [(Reading, 0.75), (Sleep, 0.25)]);
    }
    let tree = CallTree::new(&times, &Links::between_functions(&times));
    assert_eq!(tree.branches[0].waits.shares(), [(Lock, 1.0)]);
}
