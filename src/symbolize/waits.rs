//! Gives each wait to the user's function that asked for it, since `clock_nanosleep` or `futex` would tell nobody much.

use crate::capture::Wait;
use crate::profile::{Callers, Location, Profile, Sample, StackId};

/// `stack` is the wait's own, in the profile.
pub(super) fn add_wait(profile: &mut Profile, wait: &Wait, stack: StackId) {
    let program = profile.threads[wait.thread].identity.as_ref().map(|identity| identity.program);
    let mut shorter_stacks = std::iter::successors(Some(stack), |&stack| profile.stacks[stack].caller);
    let in_program = shorter_stacks.clone().find(|&it| Some(profile.module_at(profile.stacks[it].top)) == program);
    // A library's own thread is better known by that library than by the system call.
    let innermost = profile.module_at(profile.stacks[stack].top);
    let in_library = shorter_stacks.clone().find(|&it| profile.module_at(profile.stacks[it].top) != innermost);
    let in_users_code = shorter_stacks.find_map(|it| Some((it, profile.users_part(profile.stacks[it].top)?)));
    let stack = match in_users_code {
        None => in_program.or(in_library).unwrap_or(stack),
        Some((stack, (frame, line))) => {
            let (entry, line) = (profile.stacks[stack], line.cloned());
            let location = Location { frame, line, ..profile.locations[entry.top] };
            let is_same = location == profile.locations[entry.top];
            let top = if is_same { entry.top } else { profile.locations.push(location) };
            profile.stacks.push(entry.caller, top)
        }
    };
    let weight = wait.microseconds as f64 / 1e6 * f64::from(profile.rate);
    profile.waits.push(Sample {
        thread: wait.thread,
        stack,
        weight,
        callers: Callers::Measured,
        wait: Some(wait.kind),
    });
}
