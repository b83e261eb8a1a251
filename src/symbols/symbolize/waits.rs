//! Gives each wait to the user's function that asked for it, since `clock_nanosleep` or `futex` would tell nobody much.

use crate::model::capture::Wait;
use crate::model::profile::{Callers, Location, Profile, Sample, StackId};

/// `stack` is the wait's own, in the profile.
pub(super) fn add_wait(profile: &mut Profile, wait: &Wait, stack: StackId) {
    let stack = up_to_users_code(profile, stack).unwrap_or_else(|| up_to_the_likely_cause(profile, wait, stack));
    let weight = wait.microseconds as f64 / 1e6 * f64::from(profile.rate);
    profile.waits.push(Sample {
        thread: wait.thread,
        stack,
        weight,
        callers: Callers::Measured,
        wait: Some(wait.kind),
    });
}

/// The stack without the libraries and the inlined system code on top of it, if the user wrote any of it.
fn up_to_users_code(profile: &mut Profile, stack: StackId) -> Option<StackId> {
    let users_part = |stack: StackId| Some((profile.stacks[stack], profile.users_part(profile.stacks[stack].top)?));
    let (entry, (frame, line)) = profile.shorter_stacks(stack).find_map(users_part)?;
    let location = Location { frame, line: line.cloned(), ..profile.locations[entry.top] };
    let top = if location == profile.locations[entry.top] { entry.top } else { profile.locations.push(location) };
    Some(profile.stacks.push(entry.caller, top))
}

/// The stack up to the thread's program. A library's own thread is better known by that library than by the system
/// call.
fn up_to_the_likely_cause(profile: &Profile, wait: &Wait, stack: StackId) -> StackId {
    let module_of = |stack: StackId| profile.module_at(profile.stacks[stack].top);
    let program = profile.threads[wait.thread].identity.as_ref().map(|identity| identity.program);
    let in_program = profile.shorter_stacks(stack).find(|&it| Some(module_of(it)) == program);
    let in_library = profile.shorter_stacks(stack).find(|&it| module_of(it) != module_of(stack));
    in_program.or(in_library).unwrap_or(stack)
}
