//! Why a function changed, as remarks beside it and as sentences.

use super::words::{DiffReport, signed_percent};
use crate::query::diff::{ChangeKind, Row};

/// The closing sentences explain so many functions.
const EXPLAINED: usize = 3;
/// A factor that is nearer to 1 than this is left out.
const NOTABLE_CHANGE: f64 = 0.005;

impl DiffReport<'_> {
    /// For the largest confirmed changes, or else for the total. Each has a blank before it.
    pub(super) fn reasons(&self) -> String {
        let confirmed = self.comparison.rows.iter().filter(|row| row.is_significant).take(EXPLAINED);
        let reasons: String = confirmed.map(|row| self.reasons_for(row, &self.name(row.ids))).collect();
        if reasons.is_empty() { self.reasons_for(&self.comparison.total, "The program") } else { reasons }
    }

    pub(super) fn reasons_for(&self, row: &Row, subject: &str) -> String {
        kind_in_words(row).map(|predicate| format!(" {subject} {predicate}.")).unwrap_or_default()
    }

    pub(super) fn remarks_on_reasons(&self, row: &Row) -> Vec<String> {
        let Some(factors) = row.factors.filter(|it| it.instructions.is_some()) else { return Vec::new() };
        let work = if factors.calls.is_some() { "instructions per call" } else { "instructions" };
        let is_of_speed = matches!(row.kind, Some(ChangeKind::SlowerWork | ChangeKind::FasterWork));
        let speed = factors.time_per_instruction.filter(|_| is_of_speed);
        let named = [("calls", factors.calls), (work, factors.instructions), ("time per instruction", speed)];
        let remark = |(name, factor): (&str, Option<f64>)| {
            let change = factor.map(|it| it - 1.0).filter(|change| change.abs() >= NOTABLE_CHANGE)?;
            Some(format!("{name} {}", signed_percent(100.0 * change)))
        };
        named.into_iter().filter_map(remark).collect()
    }
}

fn kind_in_words(row: &Row) -> Option<String> {
    let factors = row.factors?;
    let per_call = if factors.calls.is_some() { " per call" } else { "" };
    let (words, factor) = match row.kind? {
        ChangeKind::MoreCalls => ("is called more often".into(), factors.calls),
        ChangeKind::FewerCalls => ("is called less often".into(), factors.calls),
        ChangeKind::MoreWork => (format!("runs more instructions{per_call}"), factors.instructions),
        ChangeKind::LessWork => (format!("runs fewer instructions{per_call}"), factors.instructions),
        ChangeKind::SlowerWork => ("takes more time per instruction".into(), factors.time_per_instruction),
        ChangeKind::FasterWork => ("takes less time per instruction".into(), factors.time_per_instruction),
    };
    Some(format!("{words} ({})", signed_percent(100.0 * (factor? - 1.0))))
}
