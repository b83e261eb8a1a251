//! What was waited for, and which waits held the program up.

use std::collections::BTreeMap;

use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::model::profile::{FunctionId, Sample, ThreadId, WaitKind};
use crate::model::view::View;
use crate::support::Samples;

const NAMED: usize = 3;
/// A wait is named from this share of the program's waiting on.
const NOTABLE_SHARE: f64 = 0.1;
/// A thread that runs for less than this share of the time that it waits is idle.
const IDLE_SHARE: f64 = 0.01;

/// The waiting among some samples, by kind.
#[derive(Clone, Debug, Default)]
pub struct WaitKinds {
    pub kinds: BTreeMap<WaitKind, Samples>,
    /// With the samples that are no waits.
    all: Samples,
}

/// The waiting of one kind in one function.
pub struct LongWait {
    pub function: FunctionId,
    pub kind: WaitKind,
    pub samples: Samples,
    pub threads: usize,
}

/// How likely a wait is to be why the program stood still, from the likeliest on.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Suspicion {
    ForTheOutside,
    IdleForTheOutside,
    /// Whoever holds the lock may be waiting too, and is then the better one to name.
    ForALock,
    ForAChild,
    /// As a pool's threads do.
    IdleForALock,
}

impl WaitKinds {
    pub fn add(&mut self, sample: &Sample) {
        self.all += sample.weight;
        if let Some(kind) = sample.wait() {
            *self.kinds.entry(kind).or_default() += sample.weight;
        }
    }

    /// Each kind with its share, the largest first.
    pub fn shares(&self) -> Vec<(WaitKind, f64)> {
        let mut shares: Vec<_> =
            self.kinds.iter().map(|(&kind, samples)| (kind, samples / self.all.max(f64::MIN_POSITIVE))).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}

/// Of the functions that have waits among their own samples.
pub fn waits_by_function(view: &View) -> FxHashMap<FunctionId, WaitKinds> {
    let mut functions = FxHashMap::<_, WaitKinds>::default();
    for sample in view.samples.iter() {
        functions.entry(view.profile.sampled_frame(sample).function).or_default().add(sample);
    }
    functions.retain(|_, waits| !waits.kinds.is_empty());
    functions
}

/// The few waits that best explain `stalled`, the time in which the whole program waited. The user's code comes before
/// launchers and libraries, and less likely suspects are named only while most of that time is unexplained.
pub fn longest_waits(running: &View, waiting: &View, stalled: Samples) -> Vec<LongWait> {
    let mut suspects = suspects(running, waiting);
    suspects.retain(|_, wait| wait.samples >= NOTABLE_SHARE * stalled);
    suspects.sort_by(|a, of_a, b, of_b| a.0.cmp(&b.0).then(of_b.samples.total_cmp(&of_a.samples)));
    let (mut named, mut last_standing) = (Vec::<LongWait>::new(), None);
    for ((standing, ..), wait) in suspects {
        let explained: Samples = named.iter().map(|wait| wait.samples).sum();
        if named.len() == NAMED || (explained >= 0.8 * stalled && last_standing != Some(standing)) {
            break;
        }
        if named.iter().all(|other| (other.function, other.kind) != (wait.function, wait.kind)) {
            named.push(wait);
        }
        last_standing = Some(standing);
    }
    named
}

/// Whether a wait is outside the user's code, and how suspicious it is there.
type Standing = (bool, Suspicion);

fn suspects(running: &View, waiting: &View) -> IndexMap<(Standing, FunctionId, WaitKind), LongWait> {
    let (profile, is_idle) = (waiting.profile, idle_threads(running, waiting));
    let mut by_thread: IndexMap<_, Samples> = IndexMap::new();
    for wait in waiting.samples.iter() {
        let location = profile.stacks[wait.stack].top;
        let key =
            (wait.thread, profile.frame_at(location).function, wait.wait(), profile.users_part(location).is_none());
        *by_thread.entry(key).or_default() += wait.weight;
    }
    let mut suspects = IndexMap::new();
    for ((thread, function, kind, is_not_the_users), samples) in by_thread {
        let kind = kind.unwrap_or(WaitKind::Other);
        let suspicion = match (kind, is_idle[thread]) {
            (WaitKind::Child, _) => Suspicion::ForAChild,
            (_, false) if kind.is_for_a_thread() => Suspicion::ForALock,
            (_, true) if kind.is_for_a_thread() => Suspicion::IdleForALock,
            (_, false) => Suspicion::ForTheOutside,
            (_, true) => Suspicion::IdleForTheOutside,
        };
        let entry = suspects.entry(((is_not_the_users, suspicion), function, kind));
        let wait = entry.or_insert(LongWait { function, kind, samples: 0.0, threads: 0 });
        wait.samples += samples;
        wait.threads += 1;
    }
    suspects
}

/// A process's first thread is never idle.
fn idle_threads(running: &View, waiting: &View) -> IndexVec<ThreadId, bool> {
    let (profile, running, waiting) = (running.profile, running.samples_by_thread(), waiting.samples_by_thread());
    let is_first = |id: ThreadId| profile.threads[id].identity.as_ref().is_some_and(|it| it.tid == it.pid);
    // Any thread can get one sample as it starts.
    profile.threads.indices().map(|id| !is_first(id) && running[id] - 1.0 < IDLE_SHARE * waiting[id]).collect()
}
