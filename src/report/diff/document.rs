//! A comparison as JSON and CSV.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::DiffReport;
use crate::model::profile::FunctionId;
use crate::query::diff::{Basis, Culprit, Figures, NEW, OLD, Pairing, Remark, Row, Verdict};
use crate::report::csv;
use crate::support::text::lossy;

const ROW_COLUMNS: &str = "name verdict old/self_seconds new/self_seconds change change_percent p_value old/percent new/percent \
                           old/inclusive_seconds new/inclusive_seconds old/calls new/calls remark file line \
                           change_low change_high inclusive_verdict";

/// What changed between two runs. Every figure is the mean of a side's runs.
#[derive(Serialize, JsonSchema)]
pub struct DiffDocument {
    old_runs: usize,
    new_runs: usize,
    /// `sampling` with one run a side, and `runs` where the variation between runs is known.
    noise: &'static str,
    pairing: Pairing,
    /// What the total holds.
    basis: Basis,
    /// In percent.
    confidence: f64,
    /// How many tests the confidence is corrected for.
    tests: usize,
    /// Whether shares were compared instead of seconds.
    normalized: bool,
    /// Whether threads may have lost call counts.
    calls_are_lossy: bool,
    /// The outcome in one sentence.
    summary: String,
    total: DiffRow,
    /// The mean wall time of saved runs; null if they ran together.
    old_wall_seconds: Option<f64>,
    new_wall_seconds: Option<f64>,
    /// The time that the samples cover, which the rows add up to.
    old_profiled_seconds: f64,
    new_profiled_seconds: f64,
    /// About how many runs a side would confirm a change in the total of the size of `--fail-if-slower`, or else of 5%.
    /// Null if the total was not tested, or if it would take more than 1,000.
    runs_needed: Option<usize>,
    /// Significant changes first, and then by size.
    rows: Vec<DiffRow>,
    /// The caller-to-callee counts that changed.
    arcs: Vec<ArcRow>,
    /// What tripped a gate, and the caller that a slowdown traces to.
    culprits: Vec<CulpritRow>,
}

#[derive(Serialize, JsonSchema)]
struct DiffRow {
    name: String,
    verdict: Verdict,
    /// On the inclusive time; null unless both sides have the function and measured stacks.
    inclusive_verdict: Option<Verdict>,
    old: Option<SideRow>,
    new: Option<SideRow>,
    /// In seconds of self time, or with `--normalize` in percentage points.
    change: f64,
    /// Relative to the old value; null if that is zero.
    change_percent: Option<f64>,
    /// The least that `change` can be, at the stated confidence; null where there are too few samples to test.
    change_low: Option<f64>,
    /// The most that it can be.
    change_high: Option<f64>,
    /// Before correction; null where there are too few samples to test.
    p_value: Option<f64>,
    inlining_changed: bool,
    remark: Option<Remark>,
    /// The executable or library that holds it; null for the total.
    module: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct SideRow {
    self_seconds: f64,
    percent: f64,
    inclusive_seconds: f64,
    inclusive_is_estimate: bool,
    /// The least that `inclusive_seconds` can be, sampling error aside.
    inclusive_low_seconds: f64,
    /// The most that it can be.
    inclusive_high_seconds: f64,
    calls: Option<u64>,
    calls_are_partial: bool,
    /// Calls to itself, which `calls` leaves out.
    recursive_calls: u64,
}

#[derive(Serialize, JsonSchema)]
struct ArcRow {
    caller: String,
    callee: String,
    old_calls: u64,
    new_calls: u64,
}

#[derive(Serialize, JsonSchema)]
struct CulpritRow {
    /// `slower` or `more-calls`.
    gate: &'static str,
    name: String,
}

impl From<Figures> for SideRow {
    fn from(figures: Figures) -> Self {
        Self {
            self_seconds: figures.seconds,
            percent: figures.percent,
            inclusive_seconds: figures.inclusive_seconds,
            inclusive_is_estimate: figures.inclusive.is_estimate(),
            inclusive_low_seconds: figures.inclusive_low_seconds,
            inclusive_high_seconds: figures.inclusive_high_seconds,
            calls: figures.calls.count(),
            calls_are_partial: figures.calls.is_partial(),
            recursive_calls: figures.recursive_calls,
        }
    }
}

impl DiffReport<'_> {
    fn full_name(&self, ids: [Option<FunctionId>; 2]) -> String {
        self.comparison.function(ids).map_or("total".into(), |function| function.name.full())
    }

    /// As the new side has it, if it does.
    fn module_name(&self, ids: [Option<FunctionId>; 2]) -> Option<String> {
        let (side, id) = [NEW, OLD].into_iter().find_map(|side| Some((side, ids[side]?)))?;
        let profile = self.comparison.sides[side].profile;
        Some(profile.module_name(profile.functions[id].module))
    }

    fn document_row(&self, row: &Row) -> DiffRow {
        let ([old, new], location) =
            (row.values(self.comparison.method), self.comparison.function(row.ids).and_then(|it| it.line.as_ref()));
        let interval = row.interval(self.comparison.method);
        DiffRow {
            name: self.full_name(row.ids),
            verdict: row.verdict,
            inclusive_verdict: row.inclusive_verdict,
            old: row.figures[OLD].map(Into::into),
            new: row.figures[NEW].map(Into::into),
            change: new - old,
            change_percent: row.relative_change(self.comparison.method),
            change_low: interval.map(|[low, _]| low),
            change_high: interval.map(|[_, high]| high),
            p_value: row.test.as_ref().map(|test| test.p_value),
            inlining_changed: row.inlining_changed(),
            remark: row.remark,
            module: self.module_name(row.ids),
            file: location.map(|at| lossy(&at.file)),
            line: location.map(|at| at.line),
        }
    }

    pub fn document(&self, limit: usize) -> DiffDocument {
        let comparison = self.comparison;
        let arcs = comparison.arcs.iter().take(limit).map(|arc| ArcRow {
            caller: self.full_name(arc.caller),
            callee: self.full_name(arc.callee),
            old_calls: arc.calls[OLD],
            new_calls: arc.calls[NEW],
        });
        let culprits = self.findings.culprits.iter().map(|culprit| match culprit {
            Culprit::Slower(row) | Culprit::SlowerCaller(row) => {
                CulpritRow { gate: "slower", name: self.full_name(row.ids) }
            }
            Culprit::MoreCalls(row, _) => CulpritRow { gate: "more-calls", name: self.full_name(row.ids) },
        });
        DiffDocument {
            old_runs: comparison.sides[OLD].runs(),
            new_runs: comparison.sides[NEW].runs(),
            noise: if comparison.has_repeats() { "runs" } else { "sampling" },
            pairing: comparison.method.pairing,
            basis: comparison.basis,
            confidence: 100.0 * comparison.method.confidence,
            tests: comparison.tests,
            normalized: comparison.method.normalize,
            calls_are_lossy: comparison.calls_are_lossy(),
            summary: self.outcome(),
            total: self.document_row(&comparison.total),
            old_wall_seconds: comparison.sides[OLD].wall_seconds(),
            new_wall_seconds: comparison.sides[NEW].wall_seconds(),
            old_profiled_seconds: comparison.sides[OLD].profiled_seconds(),
            new_profiled_seconds: comparison.sides[NEW].profiled_seconds(),
            runs_needed: comparison
                .total
                .test
                .as_ref()
                .and_then(|test| test.runs_to_confirm(self.gates.change_of_interest())),
            rows: comparison.rows.iter().take(limit).map(|row| self.document_row(row)).collect(),
            arcs: arcs.collect(),
            culprits: culprits.collect(),
        }
    }

    pub fn write_csv(&self, out: &mut impl Write, limit: usize, of_arcs: bool) -> io::Result<()> {
        let document = self.document(limit);
        match of_arcs {
            true => csv::write(out, "caller callee old_calls new_calls", document.arcs),
            false => csv::write(out, ROW_COLUMNS, document.rows.into_iter().chain([document.total])),
        }
    }
}
