//! Gives a wait or an allocation to the user's function that asked for it, since `futex` or `malloc` would say little.

use rustc_hash::FxHashMap;

use crate::model::names;
use crate::model::profile::{Location, Profile, StackId, ThreadId};

pub(super) fn charge_to_callers(profile: &mut Profile) {
    let mut in_users_code = FxHashMap::default();
    for index in 0..profile.samples.len() {
        let sample = profile.samples[index];
        if profile.metrics[sample.metric].is_charged_to_caller {
            let stack = *in_users_code.entry(sample.stack).or_insert_with(|| up_to_users_code(profile, sample.stack));
            profile.samples[index].stack =
                stack.unwrap_or_else(|| up_to_the_likely_cause(profile, sample.thread, sample.stack));
        }
    }
}

/// The stack without the libraries and the inlined system code on top of it, if the user wrote any of it.
fn up_to_users_code(profile: &mut Profile, stack: StackId) -> Option<StackId> {
    let users_part = |stack: StackId| {
        let top = profile.stacks[stack].top;
        // The operator is the program's own if that replaces it, or links the standard library statically.
        let is_operator = names::is_new_or_delete(&profile.bodies[profile.frame_at(top).body].symbol);
        Some((profile.stacks[stack], profile.users_part(top).filter(|_| !is_operator)?))
    };
    let (entry, (frame, line)) = profile.shorter_stacks(stack).find_map(users_part)?;
    let location = Location { frame, line: line.cloned(), ..profile.locations[entry.top] };
    let top = if location == profile.locations[entry.top] { entry.top } else { profile.locations.push(location) };
    Some(profile.stacks.push(entry.caller, top))
}

/// The stack up to the thread's program. A library's own thread is better known by that library than by the system
/// call.
fn up_to_the_likely_cause(profile: &Profile, thread: ThreadId, stack: StackId) -> StackId {
    let module_of = |stack: StackId| profile.module_at(profile.stacks[stack].top);
    let program = profile.threads[thread].identity.as_ref().map(|identity| identity.program);
    let in_program = profile.shorter_stacks(stack).find(|&it| Some(module_of(it)) == program);
    let in_library = profile.shorter_stacks(stack).find(|&it| module_of(it) != module_of(stack));
    in_program.or(in_library).unwrap_or(stack)
}
