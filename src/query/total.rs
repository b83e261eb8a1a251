//! A view as a whole: the measure for all other figures.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::metric::Metric;
use crate::model::profile::{Sample, ThreadId};
use crate::model::time::Period;
use crate::model::view::View;
use crate::support::Samples;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StackSource {
    /// Recorded with each sample.
    Measured,
    /// Worked out from call counts.
    Estimated,
    /// Some of each.
    Mixed,
}

#[derive(Clone, Debug)]
pub struct Total<'p> {
    pub metric: &'p Metric,
    pub samples: Samples,
    /// Samples per second. Without it, all seconds are samples.
    pub rate: Option<u32>,
    pub runs: usize,
    pub profiles: usize,
    /// How many threads have samples.
    pub threads: usize,
    /// Whether one of those stands for several brief threads.
    pub has_merged_threads: bool,
    pub period: Option<Period>,
    pub stacks: StackSource,
    /// Whether any sample is of a wait.
    pub has_waits: bool,
}

impl<'p> Total<'p> {
    pub fn of(view: &View<'p>) -> Self {
        let profile = view.profile;
        let has_stacks = |thread: ThreadId| profile.threads[thread].has_stacks;
        let is_merged = |thread: ThreadId| profile.threads[thread].identity.as_ref().is_some_and(|it| it.tid.is_none());
        let by_thread = view.samples_by_thread();
        let sampled = || by_thread.indices().filter(|&thread| by_thread[thread] > 0.0);
        let sum = view.samples.iter().fold(0.0, |sum, sample| sum + sample.weight);
        Self {
            metric: view.metric,
            // The fractions of a shared bin add up to whole samples, but a wait has any length.
            samples: if (sum - sum.round()).abs() < 1e-9 * sum { sum.round() } else { sum },
            rate: (profile.rate != 0).then_some(profile.rate),
            runs: view.runs.len().max(1),
            profiles: profile.profiles,
            threads: sampled().count(),
            has_merged_threads: sampled().any(is_merged),
            period: view.focus.period.clone().map(|period| period.start..period.end.min(profile.duration())),
            stacks: match view.threads().any(has_stacks) {
                // Only the first metric can have samples without stacks.
                true if view.threads().all(has_stacks) || !view.metric.covers(&profile.metrics[0]) => {
                    StackSource::Measured
                }
                true => StackSource::Mixed,
                false => StackSource::Estimated,
            },
            has_waits: view.samples.iter().any(|sample| sample.wait().is_some()),
        }
    }

    /// In the metric's unit.
    pub fn value(&self, samples: Samples) -> f64 {
        if self.metric.is_time() { samples / f64::from(self.rate.unwrap_or(1)) } else { samples }
    }

    /// `None` unless the metric is a time.
    pub fn seconds(&self, samples: Samples) -> Option<f64> {
        self.metric.is_time().then(|| self.value(samples))
    }

    pub fn percent(&self, samples: Samples) -> f64 {
        if self.samples > 0.0 { 100.0 * samples / self.samples } else { 0.0 }
    }
}

pub(super) fn samples_where(view: &View, is_meant: impl Fn(&Sample) -> bool) -> Samples {
    view.samples.iter().filter(|sample| is_meant(sample)).map(|sample| sample.weight).sum()
}
