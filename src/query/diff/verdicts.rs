//! Which changes count as more than noise.

use super::risk::{Test, test_all};
use super::statistics::{Contrast, Series};
use super::{Basis, Comparison, NEW, OLD, Pairing, Remark, Row, Verdict};
use crate::query::StackSource;
use crate::support::Samples;

fn verdict_of(test: &Test) -> Verdict {
    let [old, new] = test.contrast.means();
    match test.is_significant() {
        true if new > old => Verdict::Slower,
        true => Verdict::Faster,
        false => Verdict::Unclear,
    }
}

impl Row {
    fn accept(&mut self, test: Option<Test>) {
        let Some(test) = test else { return };
        self.is_significant = test.is_significant();
        if self.is_significant {
            self.verdict = match self.figures {
                [None, _] => Verdict::New,
                [_, None] => Verdict::Gone,
                _ => verdict_of(&test),
            };
        }
        self.test = Some(test);
    }
}

impl Comparison<'_> {
    pub(super) fn contrast(&self, samples_of_side: impl Fn(usize) -> Vec<Samples>) -> Contrast {
        let series = |side: usize| Series {
            samples: samples_of_side(side),
            exposures: self.sides[side].exposures(self.method.normalize),
        };
        Contrast { sides: [OLD, NEW].map(series), is_paired: self.method.pairing != Pairing::None, is_clocked: false }
    }

    pub(super) fn judge(&mut self) {
        let own = self.rows.iter().map(|row| self.own_contrast(row)).collect();
        let inclusive = self.rows.iter().map(|row| self.inclusive_contrast(row)).collect();
        let tests = test_all([vec![self.total_contrast()], own, inclusive], 1.0 - self.method.confidence);
        self.tests = tests.iter().flatten().flatten().count();

        let [mut total, own, inclusive] = tests;
        self.total.accept(total.remove(0));
        let has_measured_stacks = self.has_measured_stacks();
        for ((row, own), inclusive) in self.rows.iter_mut().zip(own).zip(inclusive) {
            row.accept(own);
            if has_measured_stacks && row.is_on_both_sides() {
                row.inclusive_verdict = Some(inclusive.as_ref().map_or(row.verdict, verdict_of));
            }
        }
    }

    fn has_measured_stacks(&self) -> bool {
        self.sides.iter().all(|side| side.times.total.stacks == StackSource::Measured)
    }

    fn total_contrast(&self) -> Option<Contrast> {
        if self.method.normalize || self.basis == Basis::Nothing {
            return None;
        }
        let contrast = self.contrast(|side| self.sides[side].totals(self.basis));
        Some(Contrast { is_clocked: self.basis == Basis::Clocks, ..contrast })
    }

    fn own_contrast(&self, row: &Row) -> Option<Contrast> {
        self.covers(row).then(|| self.contrast(|side| self.sides[side].own_samples(row.ids[side])))
    }

    /// Where a function's callees have no samples, the test of its self time serves for both.
    fn inclusive_contrast(&self, row: &Row) -> Option<Contrast> {
        let has_callees = row.figures.iter().flatten().any(|it| it.inclusive_seconds > it.seconds);
        (self.has_measured_stacks() && row.is_on_both_sides() && has_callees)
            .then(|| self.contrast(|side| self.sides[side].inclusive_samples(row.ids[side])))
    }

    /// Where a side has no DWARF, the time of a function that it inlined shows up as its caller's.
    pub(super) fn excuse_unseen_inlining(&mut self) {
        for (side, remark, verdict) in
            [(OLD, Remark::InlinedOrRemoved, Verdict::Slower), (NEW, Remark::InlinedOrAdded, Verdict::Faster)]
        {
            let unseen: Vec<_> = self.rows.iter().filter(|row| row.remark == Some(remark)).collect();
            let slack: f64 = unseen.iter().map(|row| row.values(self.method)[side]).sum();
            let callers = self.sides[side].callers_of(unseen.iter().filter_map(|row| row.ids[side]).collect());
            let is_caller = |row: &Row| row.ids[side].is_some_and(|id| callers.contains(&id));
            for row in self.rows.iter_mut().filter(|row| row.verdict == verdict && is_caller(row)) {
                let [old, new] = row.values(self.method);
                // The margin is for the noise in both figures. A real change beyond it still shows in the total.
                if (new - old).abs() <= 1.5 * slack {
                    (row.verdict, row.remark, row.is_significant) =
                        (Verdict::Unclear, Some(Remark::MayHoldInlinedCode), false);
                }
            }
        }
    }
}
