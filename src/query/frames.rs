//! Times that need no callers, and so are always measured.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::Total;
use crate::profile::{FrameId, FunctionId, Profile};
use crate::support::Samples;

pub struct FrameTimes {
    pub own: IndexVec<FrameId, Samples>,
    /// With the code inlined into it.
    pub within: IndexVec<FrameId, Samples>,
}

impl FrameTimes {
    pub fn of(profile: &Profile) -> Self {
        let mut own = index_vec![0.0; profile.frames.len()];
        for sample in &profile.samples {
            own[profile.location_of(sample).frame] += sample.weight;
        }
        let mut within = own.clone();
        for (id, frame) in profile.frames.iter_enumerated().rev() {
            if let Some(parent) = frame.parent {
                within[parent] += within[id];
            }
        }
        Self { own, within }
    }
}

/// For each run, the functions that have samples of their own.
pub fn own_samples_by_run(profile: &Profile) -> Vec<FxHashMap<FunctionId, Samples>> {
    let mut runs = vec![FxHashMap::default(); Total::of(profile).runs];
    for sample in &profile.samples {
        let function = profile.frames[profile.location_of(sample).frame].function;
        *runs[profile.threads[sample.thread].run].entry(function).or_default() += sample.weight;
    }
    runs
}
