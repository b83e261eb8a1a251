//! Charges one thread's waits for locks to what their holders were doing.
//!
//! A holder that is blocked, or that keeps the lock from one poll to the next, is in plain sight. One that takes the lock
//! for microseconds is not, since its latest sample may be from before it did. That time is kept until a sample is taken
//! with the lock held.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::locks::Holder;
use super::off_cpu::{Doing, Share, Stretches};
use crate::model::capture::Activity;
use crate::model::time::Period;
use crate::support::stacks::StackId;

/// A lock that has not been waited for in this long is forgotten.
const MEMORY_SECONDS: f64 = 1.0;
/// So much of a wait may come after the last sight of its holder, and still be charged to that.
const MAX_TAIL_SECONDS: f64 = 0.03;

#[derive(Default)]
pub struct Blame {
    /// By the futex's address.
    debts: IndexMap<u64, Debt, FxBuildHasher>,
    pub stretches: Stretches,
}

/// The waiting for one lock that has not been charged yet.
struct Debt {
    /// Since the holder was last looked for.
    fresh: f64,
    /// While the holder ran unseen.
    unseen: f64,
    period: Period,
    activity: Activity,
    /// The holder, and since when it has had the lock without a break.
    holder: Option<(Holder, f64)>,
    field: Option<u64>,
    /// What the holder is doing, if it is in sight.
    in_sight: Option<Doing>,
    last_charged: Option<Doing>,
}

/// What a thread is doing at this moment.
#[derive(Clone, Copy)]
pub enum HolderState {
    Blocked(Doing),
    /// With the stack and the time of its latest sample, if it has one.
    Running(Option<(StackId, f64)>),
}

impl Blame {
    /// `unknown` is the stack that stands for a holder that is not known.
    pub fn add(&mut self, Share { wait, seconds, period }: Share, unknown: StackId) {
        let activity = Activity::Waiting(wait.kind);
        let Some(futex) = wait.futex else { return self.stretches.add((unknown, activity), seconds, period) };
        let (holder, field, in_sight, last_charged) = Default::default();
        let new =
            Debt { fresh: 0.0, unseen: 0.0, period: period.clone(), activity, holder, field, in_sight, last_charged };
        let debt = self.debts.entry(futex.address).or_insert(new);
        if debt.fresh + debt.unseen <= 0.0 {
            debt.period.start = period.start;
        }
        (debt.fresh, debt.period.end) = (debt.fresh + seconds, period.end);
    }

    pub fn is_empty(&self) -> bool {
        self.debts.is_empty()
    }

    pub fn has_waited_for(&self, futex: u64) -> bool {
        self.debts.contains_key(&futex)
    }

    /// Notes who holds the lock that the thread waits for now. An unlock wakes a waiter, so if one `has_moved`, the hold
    /// may have been broken.
    pub fn see(&mut self, futex: u64, found: Option<(Holder, HolderState)>, has_moved: bool, now: f64) {
        let Some(debt) = self.debts.get_mut(&futex) else { return };
        let Some((holder, state)) = found else {
            debt.holder = None;
            debt.in_sight = debt.in_sight.filter(|_| !has_moved);
            return;
        };
        let is_unbroken = |&(earlier, _): &(Holder, f64)| earlier == holder && !has_moved;
        let (_, since) = *debt.holder.insert(debt.holder.filter(is_unbroken).unwrap_or((holder, now)));
        debt.field = holder.field();
        debt.in_sight = match state {
            HolderState::Blocked(doing) => Some(doing),
            HolderState::Running(Some((stack, time))) if time > since || holder.field().is_none() => {
                debt.fresh += std::mem::take(&mut debt.unseen);
                Some((stack, Activity::Running))
            }
            HolderState::Running(_) => None,
        };
    }

    /// `holding` has the process's latest samples that were taken with a lock held, each with that lock's futex.
    pub fn charge(&mut self, holding: &[(u64, StackId)], now: f64, unknown: StackId) {
        self.debts.retain(|&futex, debt| {
            let fresh = std::mem::take(&mut debt.fresh);
            match debt.in_sight {
                Some(doing) => debt.charge(doing, fresh, &mut self.stretches),
                None => debt.unseen += fresh,
            }
            let stacks: Vec<_> = holding.iter().filter(|it| it.0 == futex && debt.unseen > 0.0).collect();
            let share = debt.unseen / stacks.len() as f64;
            for &(_, stack) in stacks {
                debt.charge((stack, Activity::Running), share, &mut self.stretches);
                debt.unseen = 0.0;
            }
            let is_forgotten = now - debt.period.end > MEMORY_SECONDS;
            if is_forgotten || debt.unseen > MEMORY_SECONDS {
                let rest = std::mem::take(&mut debt.unseen);
                let doing = debt.last_charged.filter(|_| rest < MAX_TAIL_SECONDS);
                debt.charge(doing.unwrap_or((unknown, debt.activity)), rest, &mut self.stretches);
            }
            !is_forgotten
        });
    }

    /// Each lock whose holders should be sampled: its futex, and where it names its holder.
    pub fn locks(&self) -> impl Iterator<Item = (u64, u64)> {
        self.debts.iter().filter_map(|(&futex, debt)| Some((futex, debt.field?)))
    }
}

impl Debt {
    fn charge(&mut self, doing: Doing, seconds: f64, stretches: &mut Stretches) {
        if seconds != 0.0 {
            stretches.add(doing, seconds, self.period.clone());
            self.last_charged = Some(doing);
        }
    }
}
