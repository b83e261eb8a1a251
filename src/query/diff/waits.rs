//! Traces a rise in wall time to the waits that grew.

use super::side::{Ids, NEW, OLD, Side};
use crate::model::profile::WaitKind;
use crate::query::waits::{WaitKinds, waits_by_function};

const NAMED: usize = 3;
/// A wait is named if it grew by this share of the rise that is to be explained.
const NOTABLE_SHARE: f64 = 0.2;
/// A wait that fills this share of both runs is an idle thread's, and grows with the run whatever the cause.
const IDLE_SHARE: f64 = 0.85;

pub struct LongerWait {
    pub ids: Ids,
    /// Old and new, in one run.
    pub seconds: [f64; 2],
    /// On the new side.
    pub kinds: WaitKinds,
    is_for_another_thread: bool,
}

/// The likeliest causes, largest first. A thread that waits for another one is named only if no other wait grew.
pub(super) fn longer_waits(
    sides: [&Side; 2],
    pairs: &[Ids],
    wall_seconds: [f64; 2],
    whole_rise: f64,
) -> Vec<LongerWait> {
    let waiting = sides.map(|side| side.waiting().map(|view| waits_by_function(&view)).unwrap_or_default());
    let mut waits = Vec::new();
    for &ids in pairs {
        let kinds = [OLD, NEW].map(|side| ids[side].and_then(|id| waiting[side].get(&id)));
        let seconds_where = |is_meant: fn(WaitKind) -> bool| {
            [OLD, NEW].map(|side| {
                let of_kinds = kinds[side].iter().flat_map(|it| &it.kinds).filter(|(kind, _)| is_meant(**kind));
                sides[side].mean(of_kinds.fold(0.0, |sum, (_, samples)| sum + samples))
            })
        };
        let (seconds, for_others) =
            (seconds_where(|_| true), seconds_where(|kind| matches!(kind, WaitKind::Lock | WaitKind::Child)));
        let rise = seconds[NEW] - seconds[OLD];
        if let Some(kinds) = kinds[NEW].filter(|_| rise >= NOTABLE_SHARE * whole_rise) {
            let is_for_another_thread = for_others[NEW] - for_others[OLD] > rise / 2.0;
            waits.push(LongerWait { ids, seconds, kinds: kinds.clone(), is_for_another_thread });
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
