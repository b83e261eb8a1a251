//! The names, figures and words that every form of a comparison's report shares.

use crate::model::metric::MetricUnit;
use crate::query::diff::{Comparison, Finding, Gate, Ids, NEW, OLD, Row, Verdict};
use crate::query::{Calls, Labels, WaitKinds};
use crate::report::figures;
use crate::report::table::TableStyle;
use crate::support::text::counted;

/// In percent.
const USUAL_CHANGE_OF_INTEREST: f64 = 5.0;
/// Below this total, hundredths of a second are too coarse.
const BRIEF_SECONDS: f64 = 0.1;
/// So they are for a margin below this.
const FINE_SECONDS: f64 = 0.015;

#[derive(Clone, Copy)]
pub struct DiffReport<'d> {
    pub comparison: &'d Comparison<'d>,
    /// One for each gate.
    pub findings: &'d [Finding<'d>],
    pub style: TableStyle,
    /// The command that would compare the two builds in pairs.
    pub paired_command: &'d str,
    /// Whether `--process` was given. A view of `gmon.out` files does not show that, as the others were never read.
    pub has_chosen_processes: bool,
    /// Whether the rows are source lines.
    pub is_by_line: bool,
}

impl DiffReport<'_> {
    /// Each function as the new side calls it, or else the old.
    pub fn labels(&self, functions: impl Iterator<Item = Ids> + Clone) -> Vec<String> {
        let of_side = |side: usize| {
            let wanted = functions.clone().filter(|ids| side == NEW || ids[NEW].is_none()).filter_map(|ids| ids[side]);
            Labels::new(&self.comparison.sides[side].times, self.style.spelling, wanted)
        };
        let [old, new] = [OLD, NEW].map(of_side);
        let label = |ids: Ids| match ids {
            [_, Some(id)] => new[id].clone(),
            [Some(id), None] => old[id].clone(),
            [None, None] => format!("total {}", self.quantity()),
        };
        functions.map(label).collect()
    }

    pub(super) fn name(&self, ids: Ids) -> String {
        self.labels([ids].into_iter()).concat()
    }

    /// Takes at least one function.
    pub(super) fn first_and_others(&self, functions: impl ExactSizeIterator<Item = Ids> + Clone) -> String {
        match functions.len() {
            ..=2 => self.labels(functions).join(" and "),
            all => format!("{} and {}", self.labels(functions.take(1)).concat(), counted(all - 1, "other")),
        }
    }

    /// What is compared, such as "CPU time", "allocations" or "bytes leaked".
    pub(super) fn quantity(&self) -> String {
        let metric = self.comparison.metric();
        let meaning = metric.meaning.strip_prefix("of ").unwrap_or(&metric.meaning);
        if metric.unit == MetricUnit::Bytes { format!("bytes {}", metric.meaning) } else { meaning.into() }
    }

    pub(super) fn is_in_milliseconds(&self) -> bool {
        let Comparison { total, wall, sides, method, finest_margin, .. } = self.comparison;
        let totals = [total].into_iter().chain(wall).flat_map(|row| row.figures.iter().flatten());
        let largest = totals.map(|it| it.value).fold(0.0, f64::max);
        let has_fine_margin = !method.normalize && finest_margin.is_some_and(|margin| margin < FINE_SECONDS);
        (has_fine_margin || (largest > 0.0 && largest < BRIEF_SECONDS)) && sides[NEW].times.total.rate.is_some()
    }

    /// What follows an amount in a sentence. Counts have none, and sizes have their own.
    pub fn unit(&self) -> &'static str {
        match self.comparison.metric().unit {
            MetricUnit::Seconds if self.is_in_milliseconds() => " ms",
            MetricUnit::Seconds if self.comparison.sides[NEW].times.total.rate.is_none() => " samples",
            MetricUnit::Seconds => " s",
            MetricUnit::Count | MetricUnit::Bytes => "",
        }
    }

    /// An amount of the metric, as a table's cell.
    pub(super) fn amount(&self, value: f64) -> String {
        figures::in_unit(value, self.comparison.metric(), self.is_in_milliseconds())
    }

    pub(super) fn amount_in_words(&self, value: f64) -> String {
        if self.comparison.metric().is_time() && self.comparison.sides[NEW].times.total.rate.is_some() {
            return figures::time_in_words(value, self.is_in_milliseconds());
        }
        self.amount(value) + self.unit()
    }

    /// An amount, or a share if those are compared.
    pub(super) fn value(&self, value: f64) -> String {
        if self.comparison.method.normalize { figures::percent(value) } else { self.amount(value) }
    }

    pub(super) fn rounds_to_zero(&self, value: f64) -> bool {
        self.value(value.abs()) == self.value(0.0)
    }

    pub(super) fn value_in_words(&self, value: f64) -> String {
        if self.comparison.method.normalize { figures::percent(value) } else { self.amount_in_words(value) }
    }

    pub(super) fn value_cells(&self, row: &Row) -> [String; 2] {
        let values = row.values(self.comparison.method);
        [OLD, NEW].map(|side| row.figures[side].map_or("-".into(), |_| self.value(values[side])))
    }

    pub(super) fn waits_on(&self, side: usize, row: &Row) -> Option<&WaitKinds> {
        self.comparison.sides[side].waits.get(&row.ids[side]?)
    }

    fn calls_on(&self, side: usize, row: &Row) -> String {
        match (row.figures[side], row.ids[side]) {
            (None, _) => "-".into(),
            (Some(it), None) => figures::calls(it.calls),
            (Some(it), Some(id)) => figures::calls_of(&self.comparison.sides[side].profile.functions[id], it.calls),
        }
    }

    /// Counts that differ are both shown, even where they round alike.
    pub(super) fn calls_cell(&self, row: &Row) -> String {
        if !self.comparison.sides.iter().any(|side| side.has_counts()) {
            return String::new();
        }
        let counts = row.figures.map(|side| side.map_or(Calls::Unknown, |it| it.calls));
        let [old, new] = [OLD, NEW].map(|side| self.calls_on(side, row));
        if counts[OLD] == counts[NEW] && old == new { old } else { format!("{old} → {new}") }
    }

    /// A rise from nothing has no percentage.
    pub(super) fn change_in_brackets(&self, row: &Row) -> String {
        let change = row.relative_change(self.comparison.method);
        change.map_or(String::new(), |change| format!(" ({})", signed_percent(change)))
    }

    pub(super) fn word_for(&self, verdict: Verdict) -> &'static str {
        match (verdict, self.comparison.metric().is_time()) {
            (Verdict::Slower, true) => "slower",
            (Verdict::Faster, true) => "faster",
            (Verdict::Slower, false) => "more",
            (Verdict::Faster, false) => "less",
            (Verdict::Unclear, _) => "unclear",
            (Verdict::New, _) => "new",
            (Verdict::Gone, _) => "gone",
        }
    }

    /// Whether it was counted, and is equal on both sides.
    pub(super) fn is_the_same(&self, row: &Row) -> bool {
        self.comparison.metric().has_exact_total
            && row.verdict == Verdict::Unclear
            && (row.change(self.comparison.method) == 0.0
                || (row.ids == [None; 2] && self.comparison.is_negligible(row)))
    }

    /// The size of change, in percent, that the user would want to have settled.
    pub(super) fn change_of_interest(&self) -> f64 {
        let of_time = self.findings.iter().find(|finding| finding.gate == Gate::Slower && finding.limit > 0.0);
        of_time.map_or(USUAL_CHANGE_OF_INTEREST, |finding| finding.limit)
    }

    pub(super) fn lossy_calls(&self) -> &'static str {
        if self.comparison.calls_are_lossy() { " Threads lose counts, so a change in calls may be noise." } else { "" }
    }
}

/// A small change gets a decimal, as `--together` can confirm one.
pub(super) fn signed_percent(percent: f64) -> String {
    let percent = if percent.abs() < 0.05 { 0.0 } else { percent };
    format!("{percent:+.0$}%", usize::from(percent != 0.0 && percent.abs() < 9.95))
}
