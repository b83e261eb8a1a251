//! A function's own time in more detail: the part that was in the kernel, and its instructions per cycle.

use index_vec::{IndexVec, index_vec};

use crate::model::profile::{FunctionId, Sample};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::support::Samples;

/// A count that rests on fewer samples is too rough to divide by.
const ENOUGH_SAMPLES: f64 = 30.0;

pub struct Breakdown {
    /// `None` if the view is not of time, or does not tell.
    in_kernel: Option<IndexVec<FunctionId, Sum>>,
    instructions_and_cycles: Option<[IndexVec<FunctionId, Sum>; 2]>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    weight: Samples,
    variance: f64,
}

fn own_sums(view: &View, is_meant: impl Fn(&Sample) -> bool) -> IndexVec<FunctionId, Sum> {
    let profile = view.profile;
    let mut sums = index_vec![Sum::default(); profile.functions.len()];
    for sample in view.samples.iter().filter(|sample| is_meant(sample)) {
        let sum = &mut sums[profile.frame_at(profile.stacks[sample.stack].top).function];
        *sum = Sum { weight: sum.weight + sample.weight, variance: sum.variance + sample.variance };
    }
    sums
}

impl Breakdown {
    pub fn of(view: &View) -> Self {
        let is_in_kernel = |sample: &Sample| sample.activity == Activity::InKernel;
        let tells_of_the_kernel = view.metric.is_time() && view.samples.iter().any(is_in_kernel);
        let metrics = view.profile.metrics.named("instructions").zip(view.profile.metrics.named("cycles"));
        let sums_in = |metric| own_sums(&view.in_metric(metric), |_| true);
        Self {
            in_kernel: tells_of_the_kernel.then(|| own_sums(view, is_in_kernel)),
            instructions_and_cycles: metrics.map(|(instructions, cycles)| [instructions, cycles].map(sums_in)),
        }
    }

    pub fn in_kernel(&self, function: FunctionId) -> Option<Samples> {
        Some(self.in_kernel.as_ref()?[function].weight)
    }

    pub fn instructions_per_cycle(&self, function: FunctionId) -> Option<f64> {
        let [instructions, cycles] = self.instructions_and_cycles.as_ref()?.each_ref().map(|sums| sums[function]);
        let is_sure = cycles.weight > 0.0 && cycles.weight.powi(2) >= ENOUGH_SAMPLES * cycles.variance;
        is_sure.then(|| instructions.weight / cycles.weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::builder::{Builder, id};
    use crate::model::metric::{Metric, MetricUnit};

    #[test]
    fn instructions_are_divided_by_the_functions_own_cycles_if_there_are_enough() {
        let [instructions, cycles] = ["instructions", "cycles"].map(|name| Metric::new(name, MetricUnit::Count, name));
        let mut builder = Builder::recorded();
        for (stack, done, spent) in [("main", 300.0, 100.0), ("main chase", 50.0, 200.0), ("main rare", 9.0, 9.0)] {
            builder = builder.measures(instructions.clone(), stack, done).measures(cycles.clone(), stack, spent);
        }
        let breakdown = Breakdown::of(&builder.0.view());
        let found = ["main", "chase", "rare"].map(|name| breakdown.instructions_per_cycle(id(&builder.0, name)));
        assert_eq!(found, [Some(3.0), Some(0.25), None]);
    }
}
