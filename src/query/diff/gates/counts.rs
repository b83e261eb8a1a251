//! The gate on counted instructions. One run a side decides it, but true counts can vary too, as with racing threads or
//! random hash seeds. So it asks for further counts before it trips.

use super::culprit::Culprit;
use super::rise::is_within;
use crate::query::diff::comparison::Comparison;
use crate::query::diff::row::{Row, Verdict};
use crate::query::diff::side::{NEW, OLD};

/// So many runs a side that agree show that the counts are steady.
const RUNS_IF_STEADY: usize = 3;
const RUNS_IF_VARYING: usize = 10;
/// Counts are steady if their range is at most this share of the gate's limit.
const STEADY_SHARE_OF_LIMIT: f64 = 0.1;
/// In percent: what one run of racing threads must rise by beyond the limit, where it cannot be repeated.
const ALLOWANCE_FOR_RACES: f64 = 25.0;

pub(super) struct CountGate<'c> {
    pub comparison: &'c Comparison<'c>,
    /// Both are in percent.
    pub limit: f64,
    pub min_share: f64,
}

impl<'c> CountGate<'c> {
    pub fn culprits(&self) -> Vec<Culprit<'c>> {
        let mut culprits: Vec<_> = self.risen().into_iter().map(Culprit::Rise).collect();
        if !culprits.is_empty() {
            culprits.extend(self.comparison.responsible_caller(Verdict::Slower).map(Culprit::Caller));
        }
        culprits
    }

    /// The total if it rose by the limit, and the functions that did or that explain that.
    fn risen(&self) -> Vec<&'c Row> {
        let Comparison { total, rows, method, .. } = self.comparison;
        let limit = self.limit + if self.rests_on_one_race() { ALLOWANCE_FOR_RACES } else { 0.0 };
        let rose = |row: &Row| row.is_significant && row.change(*method) > 0.0;
        let is_beyond = |rise: f64, row: &Row| rise > 0.0 && 100.0 * rise >= limit * row.values(*method)[OLD];

        // A function that varies, as a spin lock does, must not hide the steady ones.
        let net: f64 = rows.iter().filter(|row| row.is_significant).map(|row| row.change(*method)).sum();
        let total_rose = (rose(total) && is_beyond(total.change(*method), total))
            || (!total.is_significant && self.varies() && is_beyond(net, total));
        let is_culprit = |row: &&Row| {
            let rise = row.change(*method);
            let is_large = row.figures[NEW].is_some_and(|new| new.percent >= self.min_share);
            // Otherwise the work only moved here from other functions.
            let is_added = net >= rise / 2.0;
            rose(row) && ((is_beyond(rise, row) && is_large && is_added) || (total_rose && rise >= net / 4.0))
        };
        let mut risen: Vec<_> = rows.iter().filter(is_culprit).collect();
        if total_rose && risen.is_empty() {
            risen.extend(rows.iter().find(|row| rose(row)));
        }
        risen.extend(Some(total).filter(|_| total_rose));
        risen
    }

    /// Whether counts that vary, or that may, leave room for a rise of the limit.
    pub fn is_undecided(&self) -> bool {
        let is_ruled_out = is_within(&self.comparison.total, self.limit);
        self.rests_on_one_race() || (self.varies() && !is_ruled_out && self.limit > 0.0)
    }

    /// How many counted runs a side it needs in all, if these are too few.
    pub fn runs_needed(&self) -> Option<usize> {
        let is_open = !self.risen().is_empty() || self.is_undecided();
        let needed = if self.varies() { RUNS_IF_VARYING } else { RUNS_IF_STEADY };
        (is_open && self.comparison.sides[NEW].runs() < needed).then_some(needed)
    }

    fn rests_on_one_race(&self) -> bool {
        !self.comparison.has_repeats() && self.comparison.sides.iter().any(|side| side.may_race())
    }

    /// In the total, or in a function that could trip the gate.
    fn varies(&self) -> bool {
        let Comparison { total, rows, .. } = self.comparison;
        let notable = rows.iter().filter(|row| row.most_percent() >= self.min_share).chain([total]);
        let mut tests = notable.filter_map(|row| row.test.as_ref());
        tests.any(|test| 100.0 * test.contrast.relative_range() > STEADY_SHARE_OF_LIMIT * self.limit)
    }
}
