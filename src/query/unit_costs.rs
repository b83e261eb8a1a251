//! A function's own time in more detail: its part in the kernel, and what a call and an instruction cost.

use index_vec::{IndexVec, index_vec};

use super::{Calls, Times, Total};
use crate::model::profile::{FunctionId, Sample};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::support::Samples;

/// A time that rests on fewer samples is too rough to divide.
const ENOUGH_SAMPLES: Samples = 25.0;
/// A count that rests on fewer samples is too rough to divide by.
const ENOUGH_CYCLE_SAMPLES: f64 = 30.0;

pub struct UnitCosts(IndexVec<FunctionId, Costs>);

/// Of one function. Each is `None` where it does not apply, or would be too rough.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    /// In a view of time: the instructions of its own code.
    pub instructions: Option<u64>,
    /// In the view's unit, with its callees.
    pub per_call: Option<f64>,
    /// For its own code, without the kernel.
    pub seconds_per_instruction: Option<f64>,
    /// In a view of instructions: one standard error of its inclusive count.
    pub inclusive_error: Option<f64>,
}

/// `None` if there are too few samples.
pub fn cost_of_one(total: &Total, samples: Samples, count: u64) -> Option<f64> {
    let is_sure = total.metric.has_exact_self || samples >= ENOUGH_SAMPLES;
    (is_sure && count > 0).then(|| total.value(samples) / count as f64)
}

impl UnitCosts {
    /// `None` if the view has no counted run.
    pub fn of(times: &Times) -> Option<Self> {
        let counted =
            times.profile.metrics.position(|metric| metric.has_exact_self).filter(|_| times.view.has_counts())?;
        let mut all: IndexVec<FunctionId, _> = index_vec![Costs::default(); times.own.len()];
        for (function, costs) in all.iter_mut_enumerated() {
            if let Calls::Exactly(calls) = times.calls[function] {
                costs.per_call = cost_of_one(&times.total, times.inclusive[function].samples, calls);
            }
        }
        if times.total.metric.has_exact_self {
            for (costs, variance) in all.iter_mut().zip(variances_of_callees(times)) {
                costs.inclusive_error = Some(variance.sqrt());
            }
            return Some(Self(all));
        }
        let mut instructions: IndexVec<FunctionId, u64> = index_vec![0; all.len()];
        let mut in_user_mode = times.own.clone();
        for sample in times.profile.samples.iter().filter(|sample| sample.metric == counted) {
            let sum = &mut instructions[times.profile.sampled_frame(sample).function];
            *sum = sum.saturating_add((sample.weight as u64).saturating_mul(times.view.repeats[sample.thread]));
        }
        for sample in times.view.samples.iter().filter(|sample| sample.activity != Activity::Running) {
            in_user_mode[times.profile.sampled_frame(sample).function] -= sample.weight;
        }
        for (function, costs) in all.iter_mut_enumerated() {
            costs.instructions = Some(instructions[function]);
            costs.seconds_per_instruction = cost_of_one(&times.total, in_user_mode[function], instructions[function]);
        }
        Some(Self(all))
    }

    pub fn of_function(&self, function: FunctionId) -> Costs {
        self.0[function]
    }
}

/// What a function and the code inlined into it ran is exact. Only its part of what its callees ran is sampled.
fn variances_of_callees(times: &Times) -> IndexVec<FunctionId, f64> {
    let (profile, steps) = (times.profile, &times.steps);
    let (mut beneath, mut in_callees) = (vec![0.0; steps.list.len()], vec![0.0; steps.list.len()]);
    for sample in times.view.samples.iter() {
        beneath[steps.tops[sample.stack]] += sample.variance;
    }
    for (index, step) in steps.list.iter().enumerate().rev() {
        if let Some(caller) = step.caller {
            beneath[caller] += beneath[index];
            in_callees[caller] +=
                if profile.frames[step.frame].parent.is_some() { in_callees[index] } else { beneath[index] };
        }
    }
    let mut variances: IndexVec<FunctionId, _> = index_vec![0.0; times.own.len()];
    let function_of = |step: usize| Some(profile.frames[steps.list[step].frame].function.index());
    for (step, function) in steps.outermost(variances.len(), function_of) {
        variances[function] += in_callees[step];
    }
    variances
}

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
        let sum = &mut sums[profile.sampled_frame(sample).function];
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
        let is_sure = cycles.weight > 0.0 && cycles.weight.powi(2) >= ENOUGH_CYCLE_SAMPLES * cycles.variance;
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
