//! The instructions that `--count` found in each function, without those that only pass the time.

use rustc_hash::FxHashMap;

use crate::model::profile::{FunctionId, Profile, Role};
use crate::model::view::View;

/// The means of the counted runs.
pub(super) struct Instructions {
    pub own: FxHashMap<FunctionId, f64>,
    pub total: f64,
}

impl Instructions {
    /// Of the view's threads, if their profile has counts. A period has none.
    pub fn beside(view: &View) -> Option<Self> {
        let metric = view.profile.metrics.position(|metric| metric.has_exact_self)?;
        let mut counted = view.in_metric(metric);
        leave_out_spinning(&mut counted);
        let mut own = FxHashMap::default();
        for sample in counted.samples.iter() {
            *own.entry(view.profile.sampled_frame(sample).function).or_default() +=
                sample.weight / counted.runs.len() as f64;
        }
        (view.focus.period.is_none() && !own.is_empty()).then(|| Self { total: own.values().sum(), own })
    }
}

/// How long a thread spins depends on the machine, and not on the program.
pub(super) fn leave_out_spinning(view: &mut View) {
    let profile = view.profile;
    view.samples.to_mut().retain(|sample| !spins(profile, profile.sampled_owner(sample)));
}

fn spins(profile: &Profile, id: FunctionId) -> bool {
    let function = &profile.functions[id];
    let is_a_spin_lock = function.symbol.ends_with(b"pthread_spin_lock") || function.symbol.ends_with(b"sched_yield");
    is_a_spin_lock || function.loss.is_some() || profile.modules[function.module].role == Role::Parallel
}
