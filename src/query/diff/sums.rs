//! Each run's figures apart, for telling a change from the variation between runs.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::profile::{Callers, FunctionId, Sample, StackId};
use crate::model::view::View;
use crate::query::beneath::functions_on_stack;
use crate::support::Samples;

/// One figure in each run.
#[derive(Clone)]
pub(super) struct Sums {
    pub by_run: Vec<Samples>,
    /// What sampling gives to all the runs together.
    pub variance: f64,
}

/// Those of the functions that have samples.
#[derive(Default)]
pub(super) struct FunctionSums {
    pub own: FxHashMap<FunctionId, Sums>,
    /// Only measured stacks count, and a sample counts once for a function that recurs.
    pub inclusive: FxHashMap<FunctionId, Sums>,
}

impl Sums {
    pub fn zero(runs: usize) -> Self {
        Self { by_run: vec![0.0; runs], variance: 0.0 }
    }

    /// What a clock or a counter read.
    pub fn unsampled(by_run: Vec<f64>) -> Self {
        Self { by_run, variance: 0.0 }
    }

    pub fn total(&self) -> Samples {
        self.by_run.iter().sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.by_run.iter_mut().zip(&other.by_run).for_each(|(sum, samples)| *sum += samples);
        self.variance += other.variance;
    }
}

impl FunctionSums {
    pub fn of(view: &View) -> Self {
        let (profile, runs) = (view.profile, view.runs.len().max(1));
        let mut by_stack: IndexMap<(StackId, bool), (&Sample, Sums, f64), FxBuildHasher> = IndexMap::default();
        for sample in view.samples.iter() {
            let key = (sample.stack, sample.callers == Callers::Measured);
            let (_, sums, own_variance) = by_stack.entry(key).or_insert_with(|| (sample, Sums::zero(runs), 0.0));
            sums.by_run[view.run_of(sample.thread)] += sample.weight;
            sums.variance += sample.variance;
            *own_variance += sample.own_variance(view.metric);
        }
        let mut all = Self::default();
        for ((_, is_measured), (sample, sums, own_variance)) in by_stack {
            let innermost = profile.sampled_frame(sample).function;
            let own = all.own.entry(innermost).or_insert_with(|| Sums::zero(runs));
            own.add(&Sums { variance: own_variance, ..sums.clone() });
            if is_measured {
                for function in functions_on_stack(profile, sample) {
                    all.inclusive.entry(function).or_insert_with(|| Sums::zero(runs)).add(&sums);
                }
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::builder::{Builder, id};
    use crate::query::beneath::samples_beneath;

    #[test]
    fn runs_and_callees_have_their_samples_apart() {
        let first = Builder::recorded().samples("main walk walk", 2.0).samples("main walk", 3.0).samples("main", 1.0);
        let profile = first.next_run().samples("main walk", 7.0).0;
        let ([main, walk], sums) = (["main", "walk"].map(|it| id(&profile, it)), FunctionSums::of(&profile.view()));
        assert_eq!((&sums.own[&walk].by_run, &sums.inclusive[&main].by_run), (&vec![5.0, 7.0], &vec![6.0, 7.0]));
        let beneath = samples_beneath(&profile.view(), [main].into_iter());
        assert_eq!((beneath.len(), beneath[&main][&main], beneath[&main][&walk]), (1, 1.0, 12.0));
    }

    #[test]
    fn only_measured_stacks_have_inclusive_sums() {
        let profile = Builder::without_stacks().samples("main walk", 3.0).thread(2, 2).samples("main walk", 10.0).0;
        assert_eq!(FunctionSums::of(&profile.view()).inclusive[&id(&profile, "main")].by_run, [10.0]);
    }
}
