//! Accounts for a run's wall time, of which the profile sees only a part.

use schemars::JsonSchema;
use serde::Serialize;

use super::Total;
use crate::load::Analysis;
use crate::model::run::{Counters, Run, SavedRecording};

/// A part is worth looking into from this share of the time on, if it is also more than the clocks' own error.
const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_SECONDS: f64 = 0.05;

/// Means over the runs. The profiled, counting, unseen and off-CPU seconds add up to the wall time, or to the CPU time
/// if that is longer.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Clock {
    #[serde(skip)]
    pub runs: usize,
    /// Whether gmonr's runtime took the samples.
    #[serde(skip)]
    pub is_recorded: bool,
    /// Whether several threads of one run have samples, and so may have taken the cores from each other.
    #[serde(skip)]
    pub has_several_threads: bool,
    /// The part of the unseen time that other programs were seen to take.
    #[serde(skip)]
    pub other_seconds: f64,
    pub wall_seconds: f64,
    pub user_seconds: f64,
    pub system_seconds: f64,
    /// What the samples cover.
    pub profiled_seconds: f64,
    /// Spent in gmonr's runtime, counting calls and blocks or waiting to hand them over. Under the system's runtime this
    /// is 0, and the time is unseen.
    pub counting_seconds: f64,
    /// User and system time that the samples do not cover.
    pub unseen_cpu_seconds: f64,
    /// Wall time beyond all CPU time. Parallel work can hide some.
    pub off_cpu_seconds: f64,
    /// Time that threads were ready to run and had no core, summed over them. Under the system's runtime this is 0.
    pub run_queue_seconds: f64,
    /// Wall time in which the whole program was blocked. With one thread, this and `run_queue_seconds` are the two
    /// parts of `off_cpu_seconds`.
    pub waiting_seconds: f64,
    /// Only for firmware: the time for which it was halted to take samples, which is all of `off_cpu_seconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halted_seconds: Option<f64>,
}

impl Clock {
    /// Of the whole runs, if they were saved in one folder and their samples are of time.
    pub fn of(analysis: &Analysis) -> Option<Self> {
        let ([saved], total) = (&analysis.saved[..], Total::of(&analysis.profile.view())) else { return None };
        total.rate.and_then(|_| Self::of_samples(&saved.manifest.runs, &total))
    }

    /// `None` unless the samples are of time.
    pub fn of_samples(runs: &[Run], total: &Total) -> Option<Self> {
        let has_several_threads = total.threads > total.runs;
        Some(Self { has_several_threads, ..Self::new(runs, total.seconds(total.samples)?) })
    }

    /// Counting distorts the clocks, so counted runs are left out. There must be another.
    pub fn new(runs: &[Run], profiled_seconds: f64) -> Self {
        let runs: Vec<_> = runs.iter().filter(|run| !run.is_counted).collect();
        let mean = |of: fn(&Run) -> f64| runs.iter().copied().map(of).sum::<f64>() / runs.len() as f64;
        let (wall_seconds, user_seconds, system_seconds) =
            (mean(|run| run.wall_seconds), mean(|run| run.user_seconds), mean(|run| run.system_seconds));
        let profiled_seconds = profiled_seconds / runs.len() as f64;
        let recorded = |of: fn(&SavedRecording) -> f64| {
            runs.iter().flat_map(|run| &run.recording).map(of).fold(0.0, |sum, it| sum + it) / runs.len() as f64
        };
        let counting_seconds = recorded(|it| it.counting_seconds);
        // Samples can exceed the clocks, which miss children that nobody waited for.
        let sampled_seconds = profiled_seconds + counting_seconds;
        let cpu_seconds = sampled_seconds.max(user_seconds + system_seconds);
        let unseen_cpu_seconds = cpu_seconds - sampled_seconds;
        let held_up_seconds = mean(Run::held_up_seconds).min((wall_seconds - cpu_seconds).max(0.0));
        let off_cpu_seconds = (wall_seconds - cpu_seconds - held_up_seconds).max(0.0);
        let run_queue_seconds = recorded(|it| it.polls.run_queue_seconds);
        let halted_seconds = runs.iter().map(|run| Some(run.halted_seconds? / runs.len() as f64)).sum::<Option<f64>>();
        // Parallel work hides waiting from the first figure, and brief waits escape the second.
        let waiting_seconds = (off_cpu_seconds - run_queue_seconds).max(recorded(|it| it.polls.stalled_seconds));
        Self {
            runs: runs.len(),
            is_recorded: runs.iter().all(|run| run.unrecorded_profiles().next().is_none()),
            has_several_threads: false,
            other_seconds: recorded(|it| it.other_seconds).min(unseen_cpu_seconds),
            wall_seconds,
            user_seconds,
            system_seconds,
            profiled_seconds,
            counting_seconds: counting_seconds + held_up_seconds,
            unseen_cpu_seconds,
            off_cpu_seconds,
            run_queue_seconds,
            waiting_seconds: if halted_seconds.is_some() { 0.0 } else { waiting_seconds },
            halted_seconds,
        }
    }

    /// The waiting of all runs together, if there is enough of it to look into.
    pub fn notable_waiting(&self) -> Option<f64> {
        let is_notable = Self::is_notable(self.waiting_seconds, self.wall_seconds);
        is_notable.then_some(self.waiting_seconds * self.runs as f64)
    }

    pub fn is_notable(seconds: f64, whole: f64) -> bool {
        seconds >= NOTABLE_SECONDS.max(NOTABLE_SHARE * whole)
    }
}

pub fn counters_of<'r>(runs: impl IntoIterator<Item = &'r Run>) -> Counters {
    let mut sum = Counters::default();
    runs.into_iter().filter(|run| !run.is_counted).flat_map(|run| &run.counters).for_each(|counters| sum.add(counters));
    sum
}

pub fn instructions_per_cycle(counters: &Counters) -> Option<f64> {
    let count = |event| counters.processor.as_ref()?.get(event).copied().filter(|&count| count > 0);
    Some(count("instructions")? as f64 / count("cycles")? as f64)
}
