//! Where the time beneath a function was spent.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::profile::{FunctionId, Profile, Sample};
use crate::model::view::View;
use crate::support::Samples;

/// For each caller, the functions whose own code was sampled while it was on the stack, itself included.
pub type SamplesBeneath = FxHashMap<FunctionId, FxHashMap<FunctionId, Samples>>;

pub fn samples_beneath(view: &View, callers: impl Iterator<Item = FunctionId>) -> SamplesBeneath {
    let profile = view.profile;
    let mut beneath: SamplesBeneath = callers.map(|caller| (caller, FxHashMap::default())).collect();
    if beneath.is_empty() {
        return beneath;
    }
    for sample in view.samples.iter() {
        let innermost = profile.sampled_frame(sample).function;
        for caller in functions_on_stack(profile, sample) {
            if let Some(callees) = beneath.get_mut(&caller) {
                *callees.entry(innermost).or_default() += sample.weight;
            }
        }
    }
    beneath
}

/// Each once, even if it recurs.
pub(super) fn functions_on_stack(profile: &Profile, sample: &Sample) -> FxHashSet<FunctionId> {
    profile.functions_on(sample).collect()
}
