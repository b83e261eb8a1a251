//! Each run's figures apart, for telling a change from the variation between runs.

use rustc_hash::FxHashMap;

use super::beneath::functions_on_stack;
use crate::model::profile::{Callers, FunctionId};
use crate::model::view::View;
use crate::support::Samples;

/// For each run, the functions that have samples.
pub type SamplesByRun = Vec<FxHashMap<FunctionId, Samples>>;

pub fn own_samples_by_run(view: &View) -> SamplesByRun {
    let mut runs = vec![FxHashMap::default(); view.runs.len().max(1)];
    for sample in view.samples.iter() {
        let function = view.profile.sampled_frame(sample).function;
        *runs[view.run_of(sample.thread)].entry(function).or_default() += sample.weight;
    }
    runs
}

/// Only measured stacks count, and a sample counts once for a function that recurs.
pub fn inclusive_samples_by_run(view: &View) -> SamplesByRun {
    let mut runs = vec![FxHashMap::default(); view.runs.len().max(1)];
    for sample in view.samples.iter().filter(|sample| sample.callers == Callers::Measured) {
        let run = &mut runs[view.run_of(sample.thread)];
        for function in functions_on_stack(view.profile, sample) {
            *run.entry(function).or_default() += sample.weight;
        }
    }
    runs
}
