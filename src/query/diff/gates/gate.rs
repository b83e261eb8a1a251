//! Chooses the check for a gate, and sums up what it found.

use super::calls::check_calls;
use super::counts::CountGate;
use super::culprit::{BlindSpot, Culprit};
use super::growth::check_growth;
use super::rise::{check_exact_total, check_rise, is_within, unjudged_wall_time, weakness};
use crate::formats::saved::Manifest;
use crate::query::diff::comparison::Comparison;
use crate::query::diff::row::Row;
use crate::query::diff::sequential::Need;
use crate::query::diff::side::{NEW, OLD};
use crate::support::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    /// On the time that is compared, and on the wall time.
    Slower,
    /// On any one metric.
    More,
    MoreCalls,
    Growth,
}

/// What one gate found. It tripped if it has culprits.
pub struct Finding<'c> {
    pub gate: Gate,
    /// An exponent for growth, and otherwise in percent.
    pub limit: f64,
    pub comparison: &'c Comparison<'c>,
    pub culprits: Vec<Culprit<'c>>,
    /// Only if it held.
    pub blind_spot: Option<BlindSpot<'c>>,
    /// If it held: a total that may have risen by the limit all the same.
    pub undecided: Option<&'c Row>,
    need: Need,
}

impl Gate {
    /// Calls that only one side counts would pass for a rise or hide one.
    pub fn require_alike(self, manifests: [Option<&Manifest>; 2]) -> Result<()> {
        if self != Self::MoreCalls {
            return Ok(());
        }
        let has = |is_so: fn(&Manifest) -> bool| manifests.map(|manifest| manifest.is_some_and(is_so));
        let options = [
            ("--count", "every call", has(|it| it.runs.iter().any(|run| run.is_counted))),
            ("--library-calls", "the calls into libraries", has(|it| it.counts_library_calls)),
        ];
        let Some((option, calls, sides)) = options.into_iter().find(|(.., [old, new])| old != new) else {
            return Ok(());
        };
        let side = if sides[OLD] { "old" } else { "new" };
        let cause = format!("only the {side} side counts {calls}, so its calls cannot be held against the other's");
        Err(Error::new(cause, format!("record both with {option}, or neither")))
    }

    /// `min_share` is the percentage of the new total that makes a function matter.
    pub fn check<'c>(self, comparison: &'c Comparison, limit: f64, min_share: f64) -> Finding<'c> {
        let partial =
            |side: usize| Some(Culprit::Partial(side, comparison.sides[side].times.total.metric.partial.as_ref()?));
        let partial_sides: Vec<_> = [OLD, NEW].into_iter().filter_map(partial).collect();
        let counts = CountGate { comparison, limit, min_share };
        let (culprits, blind_spot) = match self {
            Self::More if !partial_sides.is_empty() => (partial_sides, None),
            Self::Slower => check_rise(comparison, comparison.wall.as_ref(), limit, min_share),
            Self::More if comparison.metric().has_exact_self => (counts.culprits(), None),
            Self::More if comparison.metric().has_exact_total => check_exact_total(comparison, limit),
            Self::More => check_rise(comparison, None, limit, min_share),
            Self::MoreCalls => check_calls(comparison, limit, min_share),
            Self::Growth => check_growth(comparison, limit, min_share),
        };
        let blind_spot =
            if self == Self::Slower { unjudged_wall_time(comparison, limit).or(blind_spot) } else { blind_spot };
        let has_held = culprits.is_empty();
        let (undecided, need) = if self == Self::More && comparison.metric().has_exact_self {
            let need = counts.runs_needed().map_or(Need::Nothing, Need::CountedPairs);
            (counts.is_undecided().then_some(&comparison.total), need)
        } else {
            let undecided = self.undecided(comparison, limit);
            (undecided, if undecided.is_some() { Need::TimedPairs } else { Need::Nothing })
        };
        let (blind_spot, undecided) = (blind_spot.filter(|_| has_held), undecided.filter(|_| has_held));
        Finding { gate: self, limit, comparison, culprits, blind_spot, undecided, need }
    }

    fn undecided<'c>(self, comparison: &'c Comparison, limit: f64) -> Option<&'c Row> {
        let wall = match self {
            Self::Slower => comparison.wall.as_ref(),
            Self::More if !comparison.metric().has_exact_total => None,
            _ => return None,
        };
        if comparison.method.normalize {
            return weakness(comparison, None, limit).map(|_| &comparison.total);
        }
        let may_have_risen = |row: &&Row| row.values(comparison.method)[NEW] > 0.0 && !is_within(row, limit);
        [&comparison.total].into_iter().chain(wall).find(may_have_risen).filter(|_| limit > 0.0)
    }
}

impl<'c> Finding<'c> {
    /// Of all the gates together. One that has tripped settles the job, once its counts are known to be steady.
    pub fn need_of(findings: &[Self]) -> Need {
        let needs = || findings.iter().map(|finding| finding.need);
        if let Some(counts) = needs().find(|need| matches!(need, Need::CountedPairs(_))) {
            return counts;
        }
        let have_held = findings.iter().all(|finding| finding.culprits.is_empty());
        needs().find(|&need| have_held && need == Need::TimedPairs).unwrap_or(Need::Nothing)
    }

    /// A run that failed or was stopped did less work, and would pass any gate.
    pub fn trip_if_cut_short(&mut self, manifests: [Option<&'c Manifest>; 2]) {
        for side in [OLD, NEW] {
            let failure = manifests[side].and_then(|it| it.runs.iter().find_map(|run| run.failure.as_deref()));
            if let Some(failure) = failure {
                self.culprits.push(Culprit::CutShort(side, failure));
                (self.blind_spot, self.undecided) = (None, None);
            }
        }
    }
}
