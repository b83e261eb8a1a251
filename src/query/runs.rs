//! Each run's figures apart, for telling a change from the variation between runs.

use rustc_hash::FxHashMap;

use super::Total;
use crate::profile::{FunctionId, Profile};
use crate::support::Samples;

/// For each run, the functions that have samples.
pub type SamplesByRun = Vec<FxHashMap<FunctionId, Samples>>;

pub fn own_samples_by_run(profile: &Profile) -> SamplesByRun {
    let mut runs = vec![FxHashMap::default(); Total::of(profile).runs];
    for sample in &profile.samples {
        let function = profile.frames[profile.location_of(sample).frame].function;
        *runs[profile.threads[sample.thread].run].entry(function).or_default() += sample.weight;
    }
    runs
}
