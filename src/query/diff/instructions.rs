//! The instructions that `--count` found in each function, without those that only pass the time.

use crate::model::profile::{FunctionId, Profile, Role};
use crate::model::view::View;

/// How long a thread spins depends on the machine, and not on the program.
pub(super) fn leave_out_spinning(view: &mut View) {
    let profile = view.profile;
    view.samples.to_mut().retain(|sample| !spins(profile, profile.owner_at(profile.stacks[sample.stack].top)));
}

fn spins(profile: &Profile, id: FunctionId) -> bool {
    let function = &profile.functions[id];
    let is_a_spin_lock = function.symbol.ends_with(b"pthread_spin_lock") || function.symbol.ends_with(b"sched_yield");
    is_a_spin_lock || function.loss.is_some() || profile.modules[function.module].role == Role::Parallel
}
