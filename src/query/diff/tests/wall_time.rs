//! Wall time gets a verdict of its own, which a busy machine does not sway.

use super::support::*;
use crate::model::metric::Metric;
use crate::model::profile::WaitKind;
use crate::model::run::Run;
use crate::model::sample::Activity;
use crate::model::view::{Focus, View};

const SLOWER: (Gate, f64) = (Gate::Slower, 10.0);

/// Ten seconds of work, and a sleep in `retry`.
fn sleeping(asleep: f64, ready: f64) -> Saved {
    let builder = recorded("main retry").samples("main", 1000.0).waits("main retry", WaitKind::Sleep, 100.0 * asleep);
    Saved(builder, vec![run(10.0, asleep, ready)])
}

/// Four threads on four cores.
fn parallel(cpu: f64, wall_seconds: f64, ready: f64) -> Saved {
    let run = Run { wall_seconds, cores: Some(4), ..run(cpu, 0.0, ready) };
    Saved(recorded("main").samples("main", 100.0 * cpu), vec![run])
}

fn verdicts(comparison: &Comparison) -> [Verdict; 2] {
    [comparison.total.verdict, comparison.wall.as_ref().unwrap().verdict]
}

#[test]
fn a_longer_sleep_trips_the_gate_and_is_named() {
    compare(sleeping(1.0, 0.0), sleeping(11.0, 0.0), DRIFTING, |comparison| {
        assert_eq!(verdicts(comparison), [Verdict::Unclear, Verdict::Slower]);
        assert_eq!(findings_of(comparison, SLOWER), ["wall", "waiting in retry"]);
        assert_eq!(comparison.longer_waits[0].seconds, [1.0, 11.0]);
    });
}

#[test]
fn added_waiting_trips_by_itself_where_the_work_varies_too_much() {
    let runs = |cpu: [f64; 6], asleep: f64| {
        let builder = recorded("main retry").samples("main", 5.0).waits("main retry", WaitKind::Sleep, 100.0 * asleep);
        Saved(builder.repeated(6), cpu.map(|cpu| run(cpu, asleep, 0.0)).into())
    };
    let (work, paired) = ([0.6, 0.9, 0.7, 1.0, 0.8, 0.8], Method { pairing: Pairing::InTurn, ..DRIFTING });
    let other_work = [0.9, 0.6, 0.8, 0.7, 1.0, 0.8];
    let findings = |new| compare(runs(work, 0.0), new, paired, |it| findings_of(it, SLOWER));
    assert_eq!(findings(runs(other_work, 0.1)), ["waiting", "waiting in retry"]);
    assert_eq!(findings(runs(other_work, 0.06)), ["too much noise"]);
    assert_eq!(findings(runs(work.map(|cpu| cpu - 0.1), 0.1)), NONE);
}

#[test]
fn threads_that_only_wait_for_the_sleeper_are_not_named() {
    let with_others = |asleep: f64| {
        let (Saved(builder, runs), life) = (sleeping(asleep, 0.0), 100.0 * (10.0 + asleep));
        let builder = builder.thread(1, 2).waits("join", WaitKind::Lock, life).thread(1, 3).waits(
            "listen",
            WaitKind::Polling,
            life,
        );
        Saved(builder.thread(1, 4).waits("consume", WaitKind::Lock, 100.0 * asleep), runs)
    };
    assert_eq!(
        compare(with_others(1.0), with_others(11.0), METHOD, |it| findings_of(it, SLOWER)),
        ["wall", "waiting in retry"]
    );
}

#[test]
fn time_without_a_core_neither_makes_a_verdict_nor_hides_one() {
    assert_eq!(compare(sleeping(1.0, 0.0), sleeping(1.0, 30.0), METHOD, verdicts), [Verdict::Unclear; 2]);
    assert_eq!(compare(sleeping(1.0, 30.0), sleeping(11.0, 0.0), METHOD, verdicts)[1], Verdict::Slower);
    let of_wall = |it: &Comparison| it.wall.as_ref().map(|wall| (wall.verdict, wall.remark)).unwrap();
    let on_a_busy_machine = compare(parallel(40.0, 10.0, 0.0), parallel(40.0, 30.0, 80.0), METHOD, of_wall);
    assert_eq!(on_a_busy_machine, (Verdict::Unclear, Some(Remark::WaitedForACore)));
    let least = |it: &Comparison| it.wall.as_ref().unwrap().relative_interval().unwrap()[0];
    assert_eq!(compare(parallel(40.0, 10.0, 0.0), parallel(40.0, 30.0, 80.0), METHOD, least), 0.0);
}

#[test]
fn more_cpu_time_may_take_less_wall_time() {
    compare(parallel(30.0, 30.0, 0.0), parallel(40.0, 10.0, 0.0), METHOD, |comparison| {
        assert_eq!(verdicts(comparison), [Verdict::Slower, Verdict::Faster]);
        assert_eq!(findings_of(comparison, SLOWER), ["main", "total"]);
    });
}

#[test]
fn unpaired_wall_time_is_left_out_if_nothing_measured_the_machines_part() {
    let unrecorded = |asleep| {
        let run = Run { recording: None, ..run(10.0, asleep, 0.0) };
        Saved(without_stacks("main").samples("main", 1000.0), vec![run])
    };
    let findings = |method| compare(unrecorded(0.0), unrecorded(10.0), method, |it| findings_of(it, SLOWER));
    assert_eq!([DRIFTING, METHOD].map(findings), [["wall time left out"], ["wall"]]);
}

#[test]
fn the_wall_metric_leaves_out_the_time_without_a_core() {
    let ready_for = |samples| {
        let mut builder = recorded("main").samples("main", 1000.0).measures(Metric::wall(), "main", samples);
        builder.0.samples.last_mut().unwrap().activity = Activity::Ready;
        builder.into()
    };
    let totals = compare_in(Some(Metric::WALL), [0.0, 5000.0].map(ready_for), METHOD, |it| it.total.values(METHOD));
    assert_eq!(totals.unwrap(), [10.0; 2]);
}

#[test]
fn a_period_that_a_busy_machine_left_less_of_is_no_change() {
    let profiles = [(1000.0, 0.0), (250.0, 750.0)].map(|(running, ready)| {
        let mut builder =
            recorded("main").samples("main", running).at(1.0).measures(Metric::wall(), "main", ready).at(1.0);
        builder.0.samples[1].activity = Activity::Ready;
        builder.0
    });
    let verdict = |period| {
        let focus = Focus { period, ..Focus::default() };
        let sides = profiles.each_ref().map(|profile| Side::new(View::new(profile, &focus), Vec::new()));
        Comparison::new(sides.each_ref(), DRIFTING).unwrap().total.verdict
    };
    assert_eq!([None, Some(0.0..2.0)].map(verdict), [Verdict::Faster, Verdict::Unclear]);
}
