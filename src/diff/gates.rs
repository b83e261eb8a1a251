//! The limits that fail a CI job.

use super::{Comparison, Row, Verdict};

/// In percent.
const USUAL_CHANGE_OF_INTEREST: f64 = 5.0;

/// All in percent.
#[derive(Clone, Copy)]
pub struct Gates {
    pub slower: Option<f64>,
    pub more_calls: Option<f64>,
    /// The share of the new total that a function needs to trip `slower`.
    pub min_share: f64,
}

pub enum Culprit<'c> {
    Slower(&'c Row),
    MoreCalls(&'c Row, [u64; 2]),
}

impl Gates {
    /// The size of change, in percent, that the user would want to have settled.
    pub fn change_of_interest(&self) -> f64 {
        self.slower.filter(|&limit| limit > 0.0).unwrap_or(USUAL_CHANGE_OF_INTEREST)
    }

    pub fn culprits<'c>(&self, comparison: &'c Comparison) -> Vec<Culprit<'c>> {
        let rows = || comparison.rows.iter().chain([&comparison.total]);
        let is_slower = |row: &&Row| {
            let rise = row.relative_change(comparison.method).unwrap_or(f64::INFINITY);
            let matters = row.figures[1].is_some_and(|new| new.percent >= self.min_share);
            row.verdict == Verdict::Slower && matters && self.slower.is_some_and(|limit| rise >= limit)
        };
        // Inlining removes counts without removing work.
        let any_inlining_changed = comparison.rows.iter().any(|row| row.remark.is_some());
        let more_calls = rows().filter_map(|row| {
            let calls = [row.figures[0]?.calls.count()?, row.figures[1]?.calls.count()?];
            let may_have_moved = row.ids == [None; 2] || calls[0] == 0;
            let is_comparable = if may_have_moved { !any_inlining_changed } else { !row.inlining_changed() };
            let rise = 100.0 * calls[1].saturating_sub(calls[0]) as f64;
            (is_comparable && rise > 0.0 && rise >= self.more_calls? * calls[0] as f64)
                .then_some(Culprit::MoreCalls(row, calls))
        });
        rows().filter(is_slower).map(Culprit::Slower).chain(more_calls).collect()
    }
}
