//! Traces a change to the caller that caused it.

use super::{Comparison, Row, Verdict};

/// A caller answers for a change if this much of it lies beneath the caller.
const MOST_OF_A_CHANGE: f64 = 0.75;
/// A function with this share of the time beneath it, such as `main`, tells nothing about where a change is.
const WHOLE_PROGRAM_PERCENT: f64 = 90.0;

impl Row {
    /// Whether its inclusive time changed, and it is narrow enough for that to say more than the total does.
    pub(super) fn locates_a_change(&self) -> bool {
        self.inclusive_changed() && self.least_inclusive_percent() < WHOLE_PROGRAM_PERCENT
    }

    fn least_inclusive_percent(&self) -> f64 {
        self.figures.iter().flatten().map(|it| it.inclusive_percent).fold(100.0, f64::min)
    }
}

impl Comparison<'_> {
    /// The caller that a change traces to: the narrowest one that has most of the largest confirmed change beneath it.
    pub fn responsible_caller(&self, verdict: Verdict) -> Option<&Row> {
        let change = |row: &Row| {
            let [old, new] = row.inclusive_values(self.method);
            (new - old).abs()
        };
        let confirmed = || self.rows.iter().filter(|row| row.inclusive_verdict == Some(verdict));
        let largest = confirmed().map(change).fold(0.0, f64::max);
        let is_candidate = |row: &&Row| {
            let [old, new] = row.values(self.method);
            let is_in_own_code = (new - old).abs() > change(row) / 2.0;
            !is_in_own_code && change(row) >= MOST_OF_A_CHANGE * largest && row.locates_a_change()
        };
        confirmed()
            .filter(is_candidate)
            .min_by(|a, b| a.least_inclusive_percent().total_cmp(&b.least_inclusive_percent()))
    }
}
