//! What the gates found.

use super::DiffReport;
use crate::diff::{Culprit, Row};
use crate::support::text::counted;

const NAMED_CULPRITS: usize = 10;

impl DiffReport<'_> {
    /// One line for each of the first culprits.
    pub fn accusations(&self) -> Vec<String> {
        let culprits = &self.culprits;
        let mut lines: Vec<_> = culprits.iter().take(NAMED_CULPRITS).map(|culprit| self.accusation(culprit)).collect();
        let unnamed = culprits.len() - lines.len();
        lines.extend((unnamed > 0).then(|| format!("and {unnamed} more, which --format json lists")));
        lines
    }

    fn accusation(&self, culprit: &Culprit) -> String {
        let method = self.comparison.method;
        let with_unit = |value| format!("{}{}", self.value(value), if method.normalize { "" } else { " s" });
        match culprit {
            Culprit::Slower(row) => {
                let ([old, new], change) = (row.values(method).map(with_unit), self.change_in_brackets(row));
                format!("--fail-if-slower: {} went from {old} to {new}{change}.", self.name(row.ids))
            }
            Culprit::MoreCalls(row, [old, new]) => {
                let (name, lossy) = (self.name(row.ids), self.lossy_calls());
                format!("--fail-if-more-calls: {name} went from {old} to {new} calls.{lossy}")
            }
        }
    }

    /// Takes at least one row.
    pub(super) fn first_and_others(&self, rows: &[&Row]) -> String {
        match rows.len() - 1 {
            0 => self.name(rows[0].ids),
            others => format!("{} and {}", self.name(rows[0].ids), counted(others, "other")),
        }
    }
}
