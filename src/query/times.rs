//! Each function's self and inclusive samples in a view, and its calls.

use index_vec::{IndexVec, index_vec};

use super::steps::{Steps, Weight};
use super::{Calls, Total};
use crate::model::profile::{BodyId, FunctionId, Profile, Range};
use crate::model::view::View;
use crate::support::Samples;

/// Sums that differ by less than this share differ only in how they were rounded.
const ROUNDING: f64 = 1e-9;
/// A range that spans more than this share of the total makes the estimate a guess.
const WIDE: f64 = 0.1;

/// The time during which something was anywhere on the stack. No sample counts twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Inclusive {
    /// Measured, or else estimated from call counts.
    pub samples: Samples,
    pub low: Samples,
    pub high: Samples,
}

impl Inclusive {
    pub fn exactly(samples: Samples) -> Self {
        Self { samples, low: samples, high: samples }
    }

    pub(super) fn between(low: Samples, samples: Samples, high: Samples) -> Self {
        let slack = ROUNDING * samples.max(1.0);
        Self {
            samples,
            low: if low < samples - slack { low } else { samples },
            high: if high > samples + slack { high } else { samples },
        }
    }

    pub(super) fn at_least(self, low: Samples) -> Self {
        Self::between(self.low.max(low), self.samples, self.high)
    }

    fn new(weight: Weight, range: Option<Range>) -> Self {
        match range {
            Some(Range { low, high }) => Self::between(weight.measured + low, weight.all, weight.measured + high),
            None => Self::exactly(weight.all),
        }
    }

    pub fn is_estimate(&self) -> bool {
        self.low < self.high
    }

    /// The range in whole percent of the total, rounded outwards.
    pub fn percent_range(&self, total: &Total) -> [f64; 2] {
        [(total.percent(self.low) + ROUNDING).floor(), (total.percent(self.high) - ROUNDING).ceil()]
    }

    pub fn is_wide(&self, total: &Total) -> bool {
        self.high - self.low > WIDE * total.samples
    }
}

/// What most views start from.
pub struct Times<'p> {
    pub profile: &'p Profile,
    pub view: View<'p>,
    pub total: Total<'p>,
    pub own: IndexVec<FunctionId, Samples>,
    pub inclusive: IndexVec<FunctionId, Inclusive>,
    pub calls: IndexVec<FunctionId, Calls>,
    /// The part of each inclusive time whose whole stack is known.
    certain: IndexVec<FunctionId, Samples>,
    is_start_up: IndexVec<FunctionId, bool>,
    pub(super) steps: Steps<'p>,
}

impl<'p> Times<'p> {
    pub fn of(view: View<'p>) -> Self {
        let profile = view.profile;
        let (steps, functions) = (Steps::of(&view), profile.functions.len());
        let mut own = index_vec![0.0; functions];
        for step in &steps.list {
            own[profile.frames[step.frame].function] += step.own;
        }
        let weights = steps.inclusive_by(functions, |frame| profile.frames[frame].function);
        let range = |id| profile.ranges.as_ref().map(|ranges| view.narrowed(ranges.functions[id]));
        Self {
            profile,
            total: Total::of(&view),
            own,
            inclusive: weights.iter_enumerated().map(|(id, &weight)| Inclusive::new(weight, range(id))).collect(),
            calls: Calls::of_functions(&view),
            certain: weights.iter().map(|weight| weight.certain).collect(),
            is_start_up: steps.start_up_code(profile),
            steps,
            view,
        }
    }

    /// Whether it is on some stack.
    pub fn has_time(&self, function: FunctionId) -> bool {
        self.inclusive[function].samples > 0.0
    }

    /// Whether it is `_start` or one of the C library's frames above `main`, and has no time of its own to show.
    pub fn only_starts_the_program(&self, function: FunctionId) -> bool {
        self.is_start_up[function] && self.own[function] == 0.0
    }

    /// Whether it was called, or leads to code that has samples.
    pub fn is_active(&self, function: FunctionId) -> bool {
        let may_have_time = self.inclusive[function].high > self.unplaced() * (1.0 + ROUNDING);
        self.has_time(function) || may_have_time || self.calls[function] != Calls::Unknown
    }

    pub(super) fn unplaced(&self) -> Samples {
        let Some(ranges) = &self.profile.ranges else { return 0.0 };
        self.view.narrowed(Range { low: 0.0, high: ranges.unplaced }).high
    }

    pub(super) fn of_bodies(&self) -> IndexVec<BodyId, Inclusive> {
        let Self { profile, steps, .. } = self;
        let weights = steps.inclusive_by(profile.bodies.len(), |frame| profile.frames[frame].body);
        let range = |id| profile.ranges.as_ref().map(|ranges| self.view.narrowed(ranges.bodies[id]));
        weights.iter_enumerated().map(|(id, &weight)| Inclusive::new(weight, range(id))).collect()
    }

    /// The part of a function's time that came one way, which is at most `limit`.
    pub(super) fn part_of(&self, function: FunctionId, part: Weight, is_only_way: bool, limit: Samples) -> Inclusive {
        let whole = self.inclusive[function];
        let low = if is_only_way { whole.low } else { part.certain };
        let could_have_come_any_way = whole.high - self.certain[function];
        Inclusive::between(low, part.all, limit.min(part.certain + could_have_come_any_way))
    }
}
