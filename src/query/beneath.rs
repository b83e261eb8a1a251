//! Where the time beneath a function was spent, and how much of it in each library function that it called.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::load::fold::{fold_system, is_foldable};
use crate::model::profile::{FunctionId, Profile, Sample};
use crate::model::view::View;
use crate::support::Samples;

/// From this share on, a ranking of self times says more about the libraries than about the program.
const NOTABLE_SHARE: f64 = 0.15;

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

#[derive(Default)]
pub struct SystemCode {
    samples: Samples,
    by_user: FxHashMap<FunctionId, IndexMap<FunctionId, Samples>>,
}

impl SystemCode {
    /// The view must not be folded.
    pub fn of(view: &View) -> Self {
        let (profile, mut found) = (view.profile, Self::default());
        let mut known: FxHashMap<FunctionId, bool> = FxHashMap::default();
        let mut is_system =
            |id: FunctionId| *known.entry(id).or_insert_with(|| is_foldable(profile, &profile.functions[id]));
        for sample in view.samples.iter() {
            let mut called = None;
            for function in profile.functions_on(sample) {
                if is_system(function) {
                    called = Some(function);
                    continue;
                }
                if let Some(called) = called {
                    found.samples += sample.weight;
                    *found.by_user.entry(function).or_default().entry(called).or_default() += sample.weight;
                }
                break;
            }
        }
        found
    }

    /// The view's profile with system code given to its callers, if there is much of it and the stacks were measured.
    pub fn charged(&self, view: &View) -> Option<Profile> {
        let total: Samples = view.samples.iter().map(|sample| sample.weight).sum();
        let is_measured = view.profile.threads.iter().all(|thread| thread.has_stacks);
        (is_measured && self.samples > NOTABLE_SHARE * total).then(|| fold_system(view.profile.clone(), None))
    }

    /// Each with the samples in and beneath it.
    pub fn called_by(&self, user: FunctionId) -> impl Iterator<Item = (FunctionId, Samples)> {
        self.by_user.get(&user).into_iter().flatten().map(|(&called, &samples)| (called, samples))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::builder::{Builder, id, name};

    #[test]
    fn the_outermost_system_frame_names_the_time_and_a_callback_keeps_its_own() {
        let profile = (Builder::recorded().samples("main save libc/fprintf libc/printf_fp", 6.0))
            .samples("main save+std_find+std_less", 3.0)
            .samples("main save libc/qsort compare", 5.0)
            .samples("libc/start", 1.0)
            .0;
        let found = SystemCode::of(&profile.view());
        let called: Vec<_> = found.called_by(id(&profile, "save")).map(|(it, all)| (name(&profile, it), all)).collect();
        assert_eq!((called, found.samples), (vec![("fprintf", 6.0), ("std_find", 3.0)], 9.0));
    }
}
