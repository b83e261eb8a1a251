//! A profile as a whole: the measure for all other figures.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::profile::Profile;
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

#[derive(Clone, Copy, Debug)]
pub struct Total {
    pub samples: Samples,
    /// Samples per second. Without it, all seconds are samples.
    pub rate: Option<u32>,
    pub runs: usize,
    pub profiles: usize,
    pub stacks: StackSource,
    /// If this is time spent waiting: how many threads it is summed over.
    pub waiting_threads: Option<usize>,
}

impl Total {
    pub fn of(profile: &Profile) -> Self {
        let measured = profile.threads.iter().filter(|thread| thread.has_stacks).count();
        let sum = profile.samples.iter().fold(0.0, |sum, sample| sum + sample.weight);
        Self {
            // The fractions of a shared bin add up to whole samples, but a wait has any length.
            samples: if profile.is_of_waiting { sum } else { sum.round() },
            rate: (profile.rate != 0).then_some(profile.rate),
            runs: profile.threads.iter().map(|thread| thread.run + 1).max().unwrap_or(1),
            profiles: profile.profiles,
            waiting_threads: profile.is_of_waiting.then(|| profile.samples.iter().unique_by(|it| it.thread).count()),
            stacks: match measured {
                _ if measured == profile.threads.len() => StackSource::Measured,
                0 => StackSource::Estimated,
                _ => StackSource::Mixed,
            },
        }
    }

    pub fn seconds(&self, samples: Samples) -> f64 {
        samples / f64::from(self.rate.unwrap_or(1))
    }

    pub fn percent(&self, samples: Samples) -> f64 {
        if self.samples > 0.0 { 100.0 * samples / self.samples } else { 0.0 }
    }
}
