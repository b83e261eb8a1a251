//! What is most worth a closer look after a run.

use itertools::Itertools;

use super::causes::Cause;
use super::{Clock, HeapAccount, LongWait, Participant, Timeline, Times, Unit};
use crate::model::metric::Metric;
use crate::model::profile::FunctionId;

/// With fewer, even the leading function's share is rough.
const ENOUGH_SAMPLES: f64 = 30.0;
/// A function with this share of the time is the place to start, whatever phases the run has.
const DOMINANT_SHARE: f64 = 0.6;
const HOT_SHARE: f64 = 0.2;
const BUSY_PROGRAM_SHARE: f64 = 0.03;
/// Of the run's wall time.
const LONG_PHASE_SHARE: f64 = 0.15;

#[derive(Debug, PartialEq)]
pub enum NextStep {
    /// The function that leads the heap's lost bytes, its allocations or its peak, with its share.
    Heap {
        metric: &'static str,
        function: FunctionId,
        share: f64,
    },
    /// With the share of the wall time in which the whole program waited.
    Waiting {
        share: f64,
        function: Option<FunctionId>,
    },
    ShortRun,
    /// A short run whose instructions were counted too.
    Counts,
    /// That of the largest cause.
    Cause,
    /// So many executables each have a notable part of the time.
    Programs(usize),
    HotFunction {
        function: FunctionId,
        share: f64,
    },
    /// So many long phases each have a hottest function of their own.
    Phases(usize),
    /// No function of the user's stands out.
    Flat,
}

impl NextStep {
    pub fn after(
        times: &Times,
        clock: Option<&Clock>,
        heap: Option<&HeapAccount>,
        waits: &[LongWait],
        causes: &[Cause],
    ) -> Self {
        if let Some(step) = heap.and_then(Self::in_the_heap) {
            return step;
        }
        if let Some(clock) = clock
            && clock.is_recorded
            && clock.notable_waiting().is_some()
            && clock.waiting_seconds > clock.wall_seconds / 2.0
        {
            let share = (clock.waiting_seconds / clock.wall_seconds).min(1.0);
            return Self::Waiting { share, function: waits.first().map(|wait| wait.function) };
        }
        // Firmware cannot be started again, and a note says how to get more of its samples.
        if clock.is_none_or(|it| it.halted_seconds.is_none())
            && times.view.metric.counts_samples
            && times.total.samples < ENOUGH_SAMPLES
        {
            return if times.view.has_counts() { Self::Counts } else { Self::ShortRun };
        }
        if !causes.is_empty() {
            return Self::Cause;
        }
        Self::in_the_ranking(times)
    }

    fn in_the_heap(heap: &HeapAccount) -> Option<Self> {
        let line = |name| heap.lines.iter().find(|line| line.total.metric.name == name);
        // Blocks that are freed again at once never show in the peak.
        let is_churn = line(Metric::ALLOCATED)?.total.samples > 10.0 * line(Metric::PEAK)?.total.samples;
        let lost = heap.lost().map_or(0.0, |line| line.total.samples);
        let metric = if lost > line(Metric::PEAK)?.total.samples / 2.0 {
            Metric::LOST
        } else if is_churn {
            Metric::ALLOCATIONS
        } else {
            Metric::PEAK
        };
        let (function, part) = line(metric)?.leader?;
        Some(Self::Heap { metric, function, share: part / line(metric)?.total.samples })
    }

    fn in_the_ranking(times: &Times) -> Self {
        let profile = times.profile;
        let is_users = |id: FunctionId| profile.is_users(id) && profile.functions[id].loss.is_none();
        let hottest = times.own.iter_enumerated().filter(|&(id, _)| is_users(id)).max_by(|a, b| a.1.total_cmp(b.1));
        let hottest = hottest.map(|(function, own)| (function, own / times.total.samples));
        if let Some((function, share @ DOMINANT_SHARE..)) = hottest {
            return Self::HotFunction { function, share };
        }
        if let programs @ 2.. = busy_programs(times) {
            return Self::Programs(programs);
        }
        match (long_phases(times), hottest) {
            (phases @ 2.., _) => Self::Phases(phases),
            (_, Some((function, share @ HOT_SHARE..))) => Self::HotFunction { function, share },
            _ => Self::Flat,
        }
    }
}

fn busy_programs(times: &Times) -> usize {
    let samples = times.view.samples_by_thread();
    let programs = Participant::all_in(times.profile, Unit::Program).into_iter();
    let sums = programs.map(|program| program.threads.iter().map(|&thread| samples[thread]).sum::<f64>());
    sums.filter(|&sum| sum >= BUSY_PROGRAM_SHARE * times.total.samples).count()
}

fn long_phases(times: &Times) -> usize {
    if !times.profile.has_clock() {
        return 0;
    }
    let duration = times.profile.duration();
    let phases = Timeline::new(&Times::of(times.view.in_wall_time()), 0.0..duration).phases.into_iter();
    let long = phases.filter(|phase| phase.period.end - phase.period.start >= LONG_PHASE_SHARE * duration);
    long.filter_map(|phase| phase.hottest).unique().count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::builder::{Builder, id};
    use crate::model::run::Run;

    fn step(builder: &Builder, cpu_seconds: f64, wall_seconds: f64) -> NextStep {
        let clock = Clock::new(&[Run { wall_seconds, user_seconds: cpu_seconds, ..Run::default() }], cpu_seconds);
        NextStep::after(&Times::of(builder.0.view()), Some(&clock), None, &[], &[])
    }

    /// A second in which `stack_at` gives the stack of each hundredth.
    fn second(stack_at: impl Fn(u32) -> String) -> Builder {
        (0..100).fold(Builder::recorded(), |it, at| it.samples(&stack_at(at), 1.0).at(f64::from(at) / 100.0))
    }

    #[test]
    fn waiting_comes_before_a_hot_function_and_a_short_run_names_none() {
        let hot = second(|_| "main solve".into());
        assert_eq!(step(&hot, 1.0, 1.0), NextStep::HotFunction { function: id(&hot.0, "solve"), share: 1.0 });
        assert_eq!(step(&hot, 1.0, 4.0), NextStep::Waiting { share: 0.75, function: None });
        assert_eq!(step(&Builder::recorded().samples("main solve", 5.0), 0.05, 0.05), NextStep::ShortRun);
    }

    #[test]
    fn several_programs_are_compared_unless_one_function_dominates() {
        let with_a_helper = |weight| {
            let builder = Builder::recorded().samples("main solve", 100.0).samples("helper/run", 0.0).thread(2, 2);
            builder.with_identity(|it| it.program = 1.into()).samples("helper/run", weight)
        };
        assert_eq!(step(&with_a_helper(100.0), 2.0, 2.0), NextStep::Programs(2));
        assert!(matches!(step(&with_a_helper(10.0), 1.1, 1.1), NextStep::HotFunction { .. }));
    }

    #[test]
    fn functions_in_turn_are_phases_and_mixed_ones_are_not() {
        assert_eq!(step(&second(|at| format!("main step{}", at / 50)), 1.0, 1.0), NextStep::Phases(2));
        assert_eq!(step(&second(|at| format!("main step{}", at % 10)), 1.0, 1.0), NextStep::Flat);
    }
}
