//! What the gates found, and what they could not have found.

use super::DiffReport;
use crate::load::notes::Note;
use crate::query::diff::{BlindSpot, Culprit, OLD, Pairing, Row};
use crate::report::figures;
use crate::support::text::counted;

const NAMED_CULPRITS: usize = 10;

impl DiffReport<'_> {
    /// One line for each of the first culprits.
    pub fn accusations(&self) -> Vec<String> {
        let culprits = &self.findings.culprits;
        let mut lines: Vec<_> = culprits.iter().take(NAMED_CULPRITS).map(|culprit| self.accusation(culprit)).collect();
        let unnamed = culprits.len() - lines.len();
        lines.extend((unnamed > 0).then(|| format!("and {unnamed} more, which --format json lists")));
        lines
    }

    fn accusation(&self, culprit: &Culprit) -> String {
        let method = self.comparison.method;
        let with_unit = |value| format!("{}{}", self.value(value), if method.normalize { "" } else { " s" });
        match culprit {
            Culprit::Slower(row) if row.figures[OLD].is_none() => {
                let [_, new] = row.values(method).map(with_unit);
                format!("--fail-if-slower: {} is new, and takes {new}.", self.name(row.ids))
            }
            Culprit::Slower(row) => {
                let ([old, new], change) = (row.values(method).map(with_unit), self.change_in_brackets(row));
                format!("--fail-if-slower: {} went from {old} to {new}{change}.", self.name(row.ids))
            }
            Culprit::SlowerCaller(row) => {
                let [old, new] = row.inclusive_values(method).map(with_unit);
                format!("--fail-if-slower: {} with its callees went from {old} to {new}.", self.name(row.ids))
            }
            Culprit::MoreCalls(row, [old, new]) => {
                let recurs = row.figures.iter().flatten().any(|it| it.recursive_calls > 0);
                let recursion = if recurs { ", those to itself included" } else { "" };
                let (name, lossy) = (self.name(row.ids), self.lossy_calls());
                format!("--fail-if-more-calls: {name} went from {old} to {new} calls{recursion}.{lossy}")
            }
        }
    }

    pub fn notes_on_gates(&self) -> Vec<Note> {
        let note = |blind_spot| {
            let (message, hint) = self.explain(blind_spot);
            Note::new("weak-gate", message, hint)
        };
        self.findings.blind_spots.iter().map(note).collect()
    }

    fn explain(&self, blind_spot: &BlindSpot) -> (String, String) {
        let limit = self.gates.change_of_interest();
        let undetectable = format!("--fail-if-slower {limit} could not have detected a rise of {limit}%");
        match blind_spot {
            BlindSpot::NothingComparable => (
                "No gate could have tripped, as nothing was judged.".into(),
                "Record both sides alike, as `gmonr diff --run OLD NEW` does.".into(),
            ),
            BlindSpot::TooFewSamples => {
                (format!("{undetectable}: the runs have too few samples."), "Give the program more work.".into())
            }
            BlindSpot::TooMuchNoise(test) => {
                let least = figures::percent(test.relative_margin().unwrap_or_default());
                let remedy = match self.comparison.method.pairing {
                    Pairing::None => "`gmonr diff --run OLD NEW` cancels the machine's drift.",
                    Pairing::InTurn => "--together needs fewer, if the two builds can run at once.",
                    Pairing::Together => "Longer runs help too.",
                };
                (
                    format!("{undetectable}: the least that these runs can confirm is {least}."),
                    format!("{} {remedy}", self.runs_needed(test)),
                )
            }
            BlindSpot::NoCounts => (
                "--fail-if-more-calls could not have tripped, as a side has no call counts.".into(),
                "Compile and link both builds with -pg.".into(),
            ),
            BlindSpot::InlinedBefore(rows) => (
                format!(
                    "--fail-if-more-calls left out the rise in calls to {}, which the old build may have inlined.",
                    self.first_and_others(rows)
                ),
                "Build both with -g -fno-inline to have every call counted.".into(),
            ),
        }
    }

    /// Takes at least one row.
    pub(super) fn first_and_others(&self, rows: &[&Row]) -> String {
        match rows.len() - 1 {
            0 => self.name(rows[0].ids),
            1 => self.labels(rows.iter().map(|row| row.ids)).join(" and "),
            others => format!("{} and {}", self.name(rows[0].ids), counted(others, "other")),
        }
    }
}
