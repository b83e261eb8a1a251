//! What the gates found, and what they could not have found.

use super::words::DiffReport;
use crate::model::note::Note;
use crate::query::diff::{BlindSpot, Culprit, Finding, Gate, NEW, OLD, Pairing, Row};
use crate::report::figures;
use crate::support::text::counted;

const NAMED_CULPRITS: usize = 10;

impl<'d> DiffReport<'d> {
    /// A gate may be on another metric than the table.
    pub(super) fn about(&self, finding: &Finding<'d>) -> Self {
        Self { comparison: finding.comparison, ..*self }
    }

    /// One line for each of the first culprits of each gate.
    pub fn accusations(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in self.findings {
            let (report, option) = (self.about(finding), option_of(finding));
            let named = finding.culprits.iter().take(NAMED_CULPRITS);
            lines.extend(named.map(|culprit| format!("{option}: {}", report.accusation(culprit))));
            if finding.culprits.len() > NAMED_CULPRITS {
                let unnamed = finding.culprits.len() - NAMED_CULPRITS;
                lines.push(format!("{option}: and {unnamed} more, which --format json lists."));
            }
        }
        lines
    }

    /// One line for each gate that held without ruling out a rise of its size, unless another has tripped.
    pub fn undecided_gates(&self) -> Vec<String> {
        if self.findings.iter().any(|finding| !finding.culprits.is_empty()) {
            return Vec::new();
        }
        let line = |finding: &Finding<'d>| {
            let (row, report) = (finding.undecided?, self.about(finding));
            let figure =
                if std::ptr::eq(row, &finding.comparison.total) { report.quantity() } else { "wall time".into() };
            let runs = counted(finding.comparison.sides[NEW].runs(), "run");
            let doubt = match row.relative_interval() {
                _ if finding.comparison.metric().has_exact_self && !finding.comparison.has_repeats() => {
                    "it is unknown how far the threads' counts vary, which `gmonr diff --run --count` finds out".into()
                }
                Some([_, most]) => format!("{figure} may have risen by up to {}", figures::percent(most)),
                None => format!("the samples do not show whether {figure} rose"),
            };
            let (option, limit) = (option_of(finding), finding.limit);
            Some(format!("{option}: after {runs} of the new build, {doubt}, and the limit is {limit}%."))
        };
        self.findings.iter().filter_map(line).collect()
    }

    fn accusation(&self, culprit: &Culprit) -> String {
        let went = |values: [f64; 2]| {
            let [old, new] = values.map(|value| self.value_in_words(value));
            format!("went from {old} to {new}")
        };
        let method = self.comparison.method;
        let changed = |row: &Row| went(row.values(method)) + &self.change_in_brackets(row);
        let self_of = |row: &Row| format!("{} in {}", self.quantity(), self.name(row.ids));
        match *culprit {
            Culprit::Rise(row) if row.ids == [None; 2] => format!("{} {}.", self.name(row.ids), changed(row)),
            Culprit::Rise(row) if row.figures[OLD].is_none() => {
                format!("{}, which is new, {}{}.", self_of(row), changed(row), self.where_it_rose(row))
            }
            Culprit::Rise(row) => {
                format!("{} {}{}.{}", self_of(row), changed(row), self.where_it_rose(row), self.reasons_for(row, "It"))
            }
            Culprit::Suspect(row) => {
                format!("{} {}, the largest rise, but noise may explain it.", self_of(row), changed(row))
            }
            Culprit::Caller(row) => {
                format!("{} with its callees {}.", self_of(row), went(row.inclusive_values(method)))
            }
            Culprit::Wall(row) => format!("wall time {}.", changed(row)),
            Culprit::Waiting(row) => {
                let wall = self.comparison.wall.as_ref().map_or(0.0, |wall| wall.values(method)[OLD]);
                format!("waiting {}, in a run of {}.", went(row.values(method)), self.amount_in_words(wall))
            }
            Culprit::Wait(wait) => {
                let (name, kinds) = (self.name(wait.ids), figures::wait_kinds(&wait.kinds));
                format!("waiting in {name} {} ({kinds}).", went(wait.seconds))
            }
            Culprit::MoreCalls(row, [old, new]) => {
                let recurs = row.figures.iter().flatten().any(|it| it.recursive_calls > 0);
                let recursion = if recurs { ", those to itself included" } else { "" };
                let name = if row.ids == [None; 2] { "the total".into() } else { self.name(row.ids) };
                format!("{name} went from {old} to {new} calls{recursion}.{}", self.lossy_calls())
            }
            Culprit::Growth(row, caller) => {
                let growth = row.growth.map(|growth| self.growth_in_words(growth)).unwrap_or_default();
                let caller = caller.map(|ids| format!(" It is called from {}.", self.name(ids))).unwrap_or_default();
                format!("{} grows {growth}.{caller}", self.name(row.ids))
            }
            Culprit::Partial(side, reason) => {
                format!("the {} side's total is partial, because {reason}. No gate passes on it.", ["old", "new"][side])
            }
            Culprit::CutShort(side, failure) => {
                let side = ["old", "new"][side];
                format!(
                    "the {side} side was cut short: the program {failure}. No gate passes until it is recorded in full."
                )
            }
        }
    }

    pub fn notes_on_gates(&self) -> Vec<Note> {
        let note = |finding: &Finding<'d>| {
            let (message, hint) = self.about(finding).explain(finding, finding.blind_spot.as_ref()?);
            Some(Note::new("weak-gate", message, hint))
        };
        self.findings.iter().filter_map(note).collect()
    }

    fn explain(&self, finding: &Finding, blind_spot: &BlindSpot) -> (String, String) {
        let (option, limit) = (option_of(finding), finding.limit);
        let names = |rows: &[&Row]| self.first_and_others(rows.iter().map(|row| row.ids));
        let undetectable = match finding.gate {
            Gate::Growth => format!("{option} could not have tripped"),
            _ => format!("{option} could not have detected a rise of {limit}%"),
        };
        match blind_spot {
            BlindSpot::TooFewSamples => {
                (format!("{undetectable}: the runs have too few samples."), "Give the program more work.".into())
            }
            BlindSpot::TooMuchNoise(test) => {
                let least = figures::percent(test.least_rise().unwrap_or_default());
                let remedy = match self.comparison.method.pairing {
                    _ if self.comparison.allows_for_drift() => "On a steady machine, pass --drift 0.",
                    Pairing::InTurn => "--together needs fewer, if the two builds can run at once.",
                    Pairing::None | Pairing::Together => "Longer runs help too.",
                };
                (
                    format!("{undetectable} overall: the least that these runs can confirm is {least}."),
                    format!("{} {remedy}", self.runs_needed(test, limit)),
                )
            }
            BlindSpot::UnjudgedWallTime(seconds) => {
                let [old, new] = seconds.map(|seconds| self.amount_in_words(seconds));
                let cause = "These runs do not show whether the program or a busy machine caused that";
                (
                    format!("{option} left out the wall time, which went from {old} to {new}. {cause}."),
                    self.remedy_for_drift(),
                )
            }
            BlindSpot::NoCounts => (
                format!("{option} could not have tripped, as a side has no call counts."),
                "Compile and link both builds with -pg, or record them with --library-calls.".into(),
            ),
            BlindSpot::InlinedBefore(rows) => (
                format!(
                    "{option} left out the rise in calls to {}, which the old build may have inlined.",
                    names(rows)
                ),
                "Build both with -g -fno-inline to have every call counted.".into(),
            ),
            BlindSpot::PartlyCounted(rows) => (
                format!("{option} may have missed calls to {}: some go uncounted, as through a pointer.", names(rows)),
                "Call them by name, or build their library with -pg.".into(),
            ),
            BlindSpot::OneSizeOnly(rows) => (
                format!("{option} left out {}, which the smaller input never calls.", names(rows)),
                "Choose a smaller input that runs the same code.".into(),
            ),
            BlindSpot::UnsureGrowth(rows) => (
                format!(
                    "{} may grow faster than {option} {limit} allows, but the runs are too short to tell.",
                    names(rows)
                ),
                "Use larger inputs or a larger --scale, or build with -pg to have the calls counted.".into(),
            ),
        }
    }
}

fn option_of(finding: &Finding) -> String {
    match finding.gate {
        Gate::Slower => "--fail-if-slower".into(),
        Gate::More => format!("--fail-if-more {}={}", finding.comparison.metric().name, finding.limit),
        Gate::MoreCalls => "--fail-if-more-calls".into(),
        Gate::Growth => "--fail-if-growth-above".into(),
    }
}
