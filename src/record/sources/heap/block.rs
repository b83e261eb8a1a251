//! A sampled block, and how many others it stands for.

use crate::model::capture::{Sample, ThreadId};
use crate::model::metric::MetricId;
use crate::model::time::Slice;
use crate::record::layout::heap_event;
use crate::support::stacks::StackId;

/// A block that is more likely than this to be sampled stands only for itself.
const CERTAIN: f64 = 0.995;

#[derive(Clone, Copy)]
pub struct SampledBlock {
    pub thread: ThreadId,
    pub stack: StackId,
    pub seconds: f64,
    pub bytes: u64,
    /// That it would be sampled.
    pub chance: f64,
}

/// `distance` is the mean distance between samples when the block was allocated.
pub fn chance_of_a_sample(bytes: u64, distance: u64) -> f64 {
    let chance = 1.0 - (-(heap_event::cost(bytes, distance) as f64) / distance as f64).exp();
    if chance < CERTAIN { chance } else { 1.0 }
}

impl SampledBlock {
    pub fn is_estimate(self) -> bool {
        self.chance < 1.0
    }

    pub fn weight_and_variance(self, amount: u64) -> (f64, f64) {
        let weight = amount as f64 / self.chance;
        (weight, weight * weight * (1.0 - self.chance))
    }

    pub fn sample(self, metric: MetricId, amount: u64) -> Sample {
        let (weight, variance) = self.weight_and_variance(amount);
        Sample {
            slice: Some(Slice::at(self.seconds)),
            variance,
            ..Sample::new(self.thread, self.stack, metric, weight)
        }
    }
}
