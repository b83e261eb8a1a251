//! Traces a change to the caller that caused it.

use rustc_hash::FxHashMap;

use super::{Comparison, NEW, OLD, Remark, Row, Verdict};
use crate::model::profile::{FunctionId, Role};
use crate::query::{SamplesBeneath, samples_beneath};

/// A caller answers for a change if this much of it lies beneath the caller.
const MOST_OF_A_CHANGE: f64 = 0.75;
/// A function with this share of the time beneath it, such as `main`, tells nothing about where a change is.
const WHOLE_PROGRAM_PERCENT: f64 = 90.0;

impl Row {
    /// Whether its inclusive time changed, and it is narrow enough for that to say more than the total does.
    pub fn locates_a_change(&self) -> bool {
        self.inclusive_changed() && self.least_inclusive_percent() < WHOLE_PROGRAM_PERCENT
    }

    fn least_inclusive_percent(&self) -> f64 {
        self.figures.iter().flatten().map(|it| it.inclusive_percent).fold(100.0, f64::min)
    }

    fn most_inclusive_percent(&self) -> f64 {
        self.figures.iter().flatten().map(|it| it.inclusive_percent).fold(0.0, f64::max)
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
        let candidates = confirmed().filter(is_candidate).filter(|row| !self.only_starts_the_program(row));
        candidates.min_by(|a, b| a.least_inclusive_percent().total_cmp(&b.least_inclusive_percent()))
    }

    /// `_start` and the C library's frames above `main`. They look narrow on a side that has next to no samples.
    pub fn only_starts_the_program(&self, row: &Row) -> bool {
        let is_entry = self.function(row.ids).is_some_and(|function| *function.symbol == *b"_start");
        let is_in_a_library = self.module_on(NEW, row.ids).is_some_and(|module| module.role == Role::Library);
        let has_own_time = row.values(self.method) != [0.0; 2];
        (is_entry || is_in_a_library) && !has_own_time && row.most_inclusive_percent() >= WHOLE_PROGRAM_PERCENT
    }

    /// A function that ends by jumping to its callee is not on that one's stack. So it can gain or lose all the time
    /// beneath it while no code takes longer, and such a change gets no verdict.
    pub(super) fn excuse_moved_time(&mut self) {
        let changed = || self.rows.iter().enumerate().filter(|(_, row)| row.inclusive_changed());
        let beneath = [OLD, NEW]
            .map(|side| samples_beneath(&self.sides[side].times.view, changed().filter_map(|(_, row)| row.ids[side])));
        let row_of: [FxHashMap<FunctionId, &Row>; 2] =
            [OLD, NEW].map(|side| self.rows.iter().filter_map(|row| Some((row.ids[side]?, row))).collect());
        let moved: Vec<_> = changed()
            .filter(|(_, row)| self.moved_share(row, &beneath, &row_of) > 1.0 - MOST_OF_A_CHANGE)
            .map(|(index, _)| index)
            .collect();
        for index in moved {
            let row = &mut self.rows[index];
            row.inclusive_verdict = Some(Verdict::Unclear);
            row.remark.get_or_insert(Remark::TimeMoved);
        }
    }

    /// The share of a caller's change that is in functions which are beneath it on one side only, and which did not
    /// themselves change by that much.
    fn moved_share(
        &self,
        caller: &Row,
        beneath: &[SamplesBeneath; 2],
        row_of: &[FxHashMap<FunctionId, &Row>; 2],
    ) -> f64 {
        let [Some(old), Some(new)] = caller.ids else { return 0.0 };
        let (callees, inclusive) = ([&beneath[OLD][&old], &beneath[NEW][&new]], caller.inclusive_values(self.method));
        let (more, less) = if inclusive[NEW] > inclusive[OLD] { (NEW, OLD) } else { (OLD, NEW) };
        let value_of_a_sample = inclusive[more] / callees[more].values().sum::<f64>();
        let mut moved = 0.0;
        for (id, samples) in callees[more] {
            let Some(callee) = row_of[more].get(id) else { continue };
            if callee.ids[less].is_none_or(|id| !callees[less].contains_key(&id)) {
                let own = callee.values(self.method);
                let own_change = (own[more] - own[less]).max(0.0);
                moved += (samples * value_of_a_sample - own_change).max(0.0);
            }
        }
        moved / (inclusive[more] - inclusive[less])
    }
}
