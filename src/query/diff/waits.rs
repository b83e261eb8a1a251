//! Traces a rise in wall time to the waits that grew.

use rustc_hash::FxHashMap;

use super::side::{Ids, NEW, OLD, Side};
use crate::model::profile::{FunctionId, WaitKind};

const NAMED: usize = 3;
/// A wait is named if it grew by this share of the rise in wall time.
const NOTABLE_SHARE: f64 = 0.2;
/// A wait that fills this share of both runs is an idle thread's, and grows with the run whatever the cause.
const IDLE_SHARE: f64 = 0.85;

pub struct LongerWait {
    pub ids: Ids,
    /// Old and new, in one run.
    pub seconds: [f64; 2],
    is_for_another_thread: bool,
}

/// A function's waiting in one run.
#[derive(Clone, Copy, Default)]
struct Waiting {
    seconds: f64,
    /// The part that is for a lock or a child process.
    for_others: f64,
}

/// The likeliest causes, largest first. A thread that waits for another one is named only if no other wait grew.
pub(super) fn longer_waits(sides: [&Side; 2], pairs: &[Ids], wall_seconds: [f64; 2]) -> Vec<LongerWait> {
    let waiting = sides.map(waiting_by_function);
    let mut waits = Vec::new();
    for &ids in pairs {
        let [old, new] =
            [OLD, NEW].map(|side| ids[side].and_then(|id| waiting[side].get(&id)).copied().unwrap_or_default());
        let rise = new.seconds - old.seconds;
        if rise >= NOTABLE_SHARE * (wall_seconds[NEW] - wall_seconds[OLD]) {
            let is_for_another_thread = new.for_others - old.for_others > rise / 2.0;
            waits.push(LongerWait { ids, seconds: [old.seconds, new.seconds], is_for_another_thread });
        }
    }
    let innocence = |wait: &LongerWait| {
        let is_idle = [OLD, NEW].iter().all(|&side| wait.seconds[side] >= IDLE_SHARE * wall_seconds[side]);
        (is_idle, wait.is_for_another_thread)
    };
    let least = waits.iter().map(innocence).min();
    waits.retain(|wait| Some(innocence(wait)) == least);
    let rise = |wait: &LongerWait| wait.seconds[NEW] - wait.seconds[OLD];
    waits.sort_by(|a, b| rise(b).total_cmp(&rise(a)));
    waits.truncate(NAMED);
    waits
}

fn waiting_by_function(side: &Side) -> FxHashMap<FunctionId, Waiting> {
    let mut functions = FxHashMap::<_, Waiting>::default();
    for sample in side.waiting().iter().flat_map(|view| view.samples.iter()) {
        let waiting = functions.entry(side.profile.sampled_frame(sample).function).or_default();
        waiting.seconds += side.mean(sample.weight);
        if matches!(sample.wait(), Some(WaitKind::Lock | WaitKind::Child)) {
            waiting.for_others += side.mean(sample.weight);
        }
    }
    functions
}
