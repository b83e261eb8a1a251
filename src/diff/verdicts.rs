//! Which changes count as more than noise.

use super::statistics::{Prior, Series, holm, p_value};
use super::{Comparison, Method, Remark, Row, Side, Verdict};

/// With fewer samples on both sides together, no split could be significant, so a function costs no correction.
const TESTABLE_SAMPLES: f64 = 8.0;

/// The part of the risk that the total is tested at. It is small, as a busy machine moves the total most of all.
const TOTALS_SHARE_OF_RISK: f64 = 0.25;

impl Row {
    fn confirm_up_to(&mut self, threshold: f64, method: Method) {
        self.is_significant = self.p_value.is_some_and(|p| p <= threshold);
        if self.is_significant && self.verdict == Verdict::Unclear {
            let [old, new] = self.values(method);
            self.verdict = if new > old { Verdict::Slower } else { Verdict::Faster };
        }
    }
}

impl Comparison<'_> {
    /// The total goes first. Once it has changed, the functions inherit its risk and lend each other their variance.
    pub(super) fn judge(&mut self) {
        let method = self.method;
        let exposures = self.sides.map(|side| side.exposures(method.normalize));
        let testable = |[old, new]: [Vec<f64>; 2]| {
            (old.iter().chain(&new).sum::<f64>() >= TESTABLE_SAMPLES).then(|| {
                [Series { samples: old, exposures: &exposures[0] }, Series { samples: new, exposures: &exposures[1] }]
            })
        };
        let risk = 1.0 - method.confidence;

        let totals = testable(self.sides.map(Side::totals)).filter(|_| !method.normalize);
        let totals_risk = if totals.is_some() { TOTALS_SHARE_OF_RISK * risk } else { 0.0 };
        self.total.p_value = totals.and_then(|totals| p_value(&totals, Prior::default()));
        self.total.confirm_up_to(totals_risk, method);

        let samples_of = |row: &Row| [0, 1].map(|side| self.sides[side].samples(row.ids[side]));
        let functions: Vec<_> = self.rows.iter().map(samples_of).map(testable).collect();
        let (prior, risk) = match self.total.is_significant {
            true => (Prior::of(&functions.iter().flatten().collect::<Vec<_>>()), risk),
            false => (Prior::default(), risk - totals_risk),
        };
        for (row, function) in self.rows.iter_mut().zip(functions) {
            row.p_value = function.and_then(|function| p_value(&function, prior));
        }
        let p_values: Vec<_> = self.rows.iter().filter_map(|row| row.p_value).collect();
        self.tests = p_values.len() + usize::from(self.total.p_value.is_some());
        if let Some(threshold) = holm(p_values, risk) {
            self.rows.iter_mut().for_each(|row| row.confirm_up_to(threshold, method));
        }
    }

    /// Where a side has no DWARF, the time of a function that it inlined shows up as its caller's.
    pub(super) fn excuse_unseen_inlining(&mut self) {
        for (side, remark, verdict) in
            [(0, Remark::InlinedOrRemoved, Verdict::Slower), (1, Remark::InlinedOrAdded, Verdict::Faster)]
        {
            let unseen: Vec<_> = self.rows.iter().filter(|row| row.remark == Some(remark)).collect();
            let slack: f64 = unseen.iter().map(|row| row.values(self.method)[side]).sum();
            let callers = self.sides[side].callers_of(unseen.iter().filter_map(|row| row.ids[side]).collect());
            for row in self
                .rows
                .iter_mut()
                .filter(|row| row.verdict == verdict && row.ids[side].is_some_and(|id| callers.contains(&id)))
            {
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
