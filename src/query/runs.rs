//! Each run's figures apart, for telling a change from the variation between runs.

use rustc_hash::FxHashMap;

use super::Total;
use super::beneath::functions_on_stack;
use crate::model::profile::{Callers, FunctionId, Profile};
use crate::support::Samples;

/// For each run, the functions that have samples.
pub type SamplesByRun = Vec<FxHashMap<FunctionId, Samples>>;

pub fn own_samples_by_run(profile: &Profile) -> SamplesByRun {
    let mut runs = vec![FxHashMap::default(); Total::of(profile).runs];
    for sample in &profile.samples {
        let function = profile.sampled_frame(sample).function;
        *runs[profile.threads[sample.thread].run].entry(function).or_default() += sample.weight;
    }
    runs
}

/// Only measured stacks count, and a sample counts once for a function that recurs.
pub fn inclusive_samples_by_run(profile: &Profile) -> SamplesByRun {
    let mut runs = vec![FxHashMap::default(); Total::of(profile).runs];
    for sample in profile.samples.iter().filter(|sample| sample.callers == Callers::Measured) {
        let run = &mut runs[profile.threads[sample.thread].run];
        for function in functions_on_stack(profile, sample) {
            *run.entry(function).or_default() += sample.weight;
        }
    }
    runs
}
