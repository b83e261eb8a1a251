//! A part of a profile as a profile of its own, so that every view of it is narrowed alike.

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;

use crate::model::profile::{Profile, Thread, ThreadId};

/// Keeps what the wanted threads did. Narrow before estimating.
pub fn only_threads(mut profile: Profile, is_wanted: impl Fn(ThreadId) -> bool) -> Profile {
    let all = std::mem::take(&mut profile.threads);
    let wanted = all.iter_enumerated().filter(|&(id, _)| is_wanted(id));
    let runs: Vec<_> = wanted.map(|(_, thread)| thread.run).sorted().dedup().collect();
    let mut new_ids: IndexVec<ThreadId, Option<ThreadId>> = IndexVec::new();
    for (id, thread) in all.into_iter_enumerated() {
        let run = runs.partition_point(|&run| run < thread.run);
        new_ids.push(is_wanted(id).then(|| profile.threads.push(Thread { run, ..thread })));
    }
    let renumber = |thread: &mut ThreadId| new_ids[*thread].map(|id| *thread = id).is_some();
    profile.samples.retain_mut(|sample| renumber(&mut sample.thread));
    profile.waits.retain_mut(|wait| renumber(&mut wait.thread));
    profile.calls.retain_mut(|call| renumber(&mut call.thread));
    profile
}

/// The profile with its waits in place of its samples. Only the code that led to a wait keeps its calls.
pub fn waiting(profile: Profile) -> Profile {
    let has_stacks: IndexVec<ThreadId, bool> = profile.threads.iter().map(|thread| thread.has_stacks).collect();
    let mut profile = only_threads(profile, |thread| has_stacks[thread]);
    profile.samples = std::mem::take(&mut profile.waits);
    (profile.is_of_waiting, profile.ranges) = (true, None);
    let mut has_waited = index_vec![false; profile.functions.len()];
    for (stack, _) in profile.stacks_in_use().into_iter_enumerated().filter(|&(_, is_used)| is_used) {
        has_waited[profile.owner_at(profile.stacks[stack].top)] = true;
    }
    let mut calls = std::mem::take(&mut profile.calls);
    calls.retain(|call| has_waited[profile.owner(call.to)]);
    Profile { calls, ..profile }
}
