//! A comparison as JSON and CSV.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::lines::{place_of, text_of};
use super::words::DiffReport;
use crate::model::profile::WaitKind;
use crate::query::diff::{
    Basis, ChangeKind, Culprit, Factors, Finding, Gate, GrowthSource, Ids, LineRow, NEW, OLD, Pairing, Remark, Row,
    Verdict,
};
use crate::report::csv;
use crate::report::keys::{MetricKeys, columns_in_unit};
use crate::support::text::lossy;

const ROW_COLUMNS: &str = "name verdict old/self_seconds new/self_seconds change change_percent p_value old/percent new/percent \
                           old/inclusive_seconds new/inclusive_seconds old/calls new/calls remark file line \
                           change_low change_high inclusive_verdict";
const GROWTH_COLUMNS: &str = "growth growth_low growth_high growth_source";

/// What changed between two runs. Every figure is the mean of a side's runs.
#[derive(Serialize, JsonSchema)]
pub struct DiffDocument {
    /// What is compared. Its unit is that of `change` and of every key that ends in `_value`, and the keys in seconds
    /// are null where it is another.
    metric: MetricKeys,
    old_runs: usize,
    new_runs: usize,
    /// `sampling` with one run a side, and `runs` where the variation between runs is known.
    noise: &'static str,
    pairing: Pairing,
    /// What the total holds.
    basis: Basis,
    /// In percent.
    confidence: f64,
    /// In percent: how far the machine's speed was allowed to stray, either way. It is 0 where drift cannot matter.
    drift: f64,
    /// The factor of `--scale`.
    scale: Option<f64>,
    /// How many tests the confidence is corrected for.
    tests: usize,
    /// Whether shares were compared instead of values.
    normalized: bool,
    /// Whether threads may have lost call counts.
    calls_are_lossy: bool,
    /// The outcome in one sentence.
    summary: String,
    total: DiffRow,
    /// The wall time, less the cost of counting calls; null where it was not judged. With one thread it also leaves out
    /// the time spent ready with no core.
    wall: Option<DiffRow>,
    /// The part of it in which the whole program was blocked; null unless that was measured in repeated runs.
    waiting: Option<DiffRow>,
    /// The mean wall time of saved runs, as it was measured; null if they ran together.
    old_wall_seconds: Option<f64>,
    new_wall_seconds: Option<f64>,
    /// The time that the samples cover, which the rows add up to.
    old_profiled_seconds: Option<f64>,
    new_profiled_seconds: Option<f64>,
    /// About how many paired runs a side would confirm a change in the total of the size of `--fail-if-slower`, or else
    /// of 5%. Null if the total was not tested, or if it would take more than 1,000.
    runs_needed: Option<usize>,
    /// Significant changes first, and then by size. With `--scale`, by their cost at a hundred times the size.
    rows: Vec<DiffRow>,
    /// The caller-to-callee counts that changed.
    arcs: Vec<ArcRow>,
    /// What tripped a gate, and the functions that it traces to.
    culprits: Vec<CulpritRow>,
    /// Whether the gates held, though one of them could not rule out a rise of its size.
    undecided: bool,
}

#[derive(Serialize, JsonSchema)]
struct DiffRow {
    name: String,
    verdict: Verdict,
    /// On the inclusive time; null unless both sides have the function and measured stacks.
    inclusive_verdict: Option<Verdict>,
    old: Option<SideRow>,
    new: Option<SideRow>,
    /// In the self value, or with `--normalize` in percentage points.
    change: f64,
    /// Relative to the old value; null if that is zero.
    change_percent: Option<f64>,
    /// The least that `change` can be, at the stated confidence; null where there are too few samples to test.
    change_low: Option<f64>,
    /// The most that it can be.
    change_high: Option<f64>,
    /// Before correction; null where there are too few samples to test.
    p_value: Option<f64>,
    /// Whether only the allowance for drift keeps the change from being confirmed.
    may_be_drift: bool,
    /// Null unless the change is confirmed and counts explain it. All but the calls need `--count`.
    cause: Option<ChangeKind>,
    /// What a confirmed change divides into; null without counts.
    factors: Option<Factors>,
    /// Whether its machine code is the same apart from addresses. Null for a library's code, for inlined code whose
    /// surroundings differ, and beyond the first 20 confirmed changes and the 20 largest functions.
    same_code: Option<bool>,
    #[serde(flatten)]
    growth: Option<GrowthKeys>,
    #[serde(flatten)]
    of_line: Option<LineKeys>,
    inlining_changed: bool,
    remark: Option<Remark>,
    /// The executable or library that holds it; null for the total.
    module: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

/// Only with `--by line`, where a row is one line of the function, and `line` is the new side's if that has it.
#[derive(Serialize, JsonSchema)]
struct LineKeys {
    old_line: Option<u32>,
    text: Option<String>,
    /// Whether a side's source is missing or has changed, so that lines were matched by their place in the function.
    matched_by_position: bool,
}

/// Only with `--scale`.
#[derive(Default, Serialize, JsonSchema)]
struct GrowthKeys {
    /// The exponent: 1 is linear, and 2 is quadratic. Null if a side has no calls or no samples.
    growth: Option<f64>,
    /// The least that it can be, at the stated confidence; null if there is no limit.
    growth_low: Option<f64>,
    /// The most that it can be.
    growth_high: Option<f64>,
    growth_source: Option<GrowthSource>,
}

#[derive(Serialize, JsonSchema)]
struct SideRow {
    self_seconds: Option<f64>,
    self_value: f64,
    percent: f64,
    inclusive_seconds: Option<f64>,
    inclusive_value: f64,
    inclusive_is_estimate: bool,
    /// The least that `inclusive_seconds` can be, sampling error aside.
    inclusive_low_seconds: Option<f64>,
    /// The most that it can be.
    inclusive_high_seconds: Option<f64>,
    calls: Option<u64>,
    calls_are_partial: bool,
    /// Calls to itself, which `calls` leaves out.
    recursive_calls: u64,
    /// Where it waited: the kind that has most of its own time.
    #[serde(skip_serializing_if = "Option::is_none")]
    wait_kind: Option<WaitKind>,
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
    /// `slower`, `more`, `more-calls` or `growth`, or else `cut-short` or `partial` for a side that cannot be judged.
    gate: &'static str,
    /// The one that the gate is on.
    metric: String,
    /// A function, `total`, `wall` or `waiting`, or the side that was cut short.
    name: String,
}

impl<'d> DiffReport<'d> {
    fn seconds(&self, side: usize, value: f64) -> Option<f64> {
        self.comparison.sides[side].times.total.metric.is_time().then_some(value)
    }

    fn side_row(&self, side: usize, row: &Row) -> Option<SideRow> {
        let figures = row.figures[side]?;
        Some(SideRow {
            self_seconds: self.seconds(side, figures.value),
            self_value: figures.value,
            percent: figures.percent,
            inclusive_seconds: self.seconds(side, figures.inclusive_value),
            inclusive_value: figures.inclusive_value,
            inclusive_is_estimate: figures.inclusive.is_estimate(),
            inclusive_low_seconds: self.seconds(side, figures.inclusive_low_value),
            inclusive_high_seconds: self.seconds(side, figures.inclusive_high_value),
            calls: figures.calls.count(),
            calls_are_partial: figures.calls.is_partial(),
            recursive_calls: figures.recursive_calls,
            wait_kind: self.waits_on(side, row).and_then(|waits| Some(waits.shares().first()?.0)),
        })
    }

    fn growth_keys(row: &Row) -> GrowthKeys {
        let Some(growth) = row.growth else { return GrowthKeys::default() };
        let finite = |exponent: f64| exponent.is_finite().then_some(exponent);
        let [growth_low, growth_high] = growth.interval.map(finite);
        GrowthKeys { growth: finite(growth.exponent), growth_low, growth_high, growth_source: Some(growth.source) }
    }

    fn culprit_row(&self, finding: &Finding<'d>, culprit: &Culprit) -> CulpritRow {
        let gate = match (culprit, finding.gate) {
            (Culprit::CutShort(..), _) => "cut-short",
            (Culprit::Partial(..), _) => "partial",
            (_, Gate::Slower) => "slower",
            (_, Gate::More) => "more",
            (_, Gate::MoreCalls) => "more-calls",
            (_, Gate::Growth) => "growth",
        };
        let name = match *culprit {
            Culprit::Rise(row)
            | Culprit::Caller(row)
            | Culprit::Suspect(row)
            | Culprit::MoreCalls(row, _)
            | Culprit::Growth(row, _) => self.about(finding).full_name(row.ids),
            Culprit::Wait(wait) => self.about(finding).full_name(wait.ids),
            Culprit::Wall(_) => "wall".into(),
            Culprit::Waiting(_) => "waiting".into(),
            Culprit::CutShort(side, _) | Culprit::Partial(side, _) => ["old", "new"][side].into(),
        };
        CulpritRow { gate, metric: finding.comparison.metric().name.clone(), name }
    }

    fn full_name(&self, ids: Ids) -> String {
        self.comparison.function(ids).map_or("total".into(), |function| function.name.full())
    }

    /// As the new side has it, if it does.
    fn module_name(&self, ids: Ids) -> Option<String> {
        let (side, id) = [NEW, OLD].into_iter().find_map(|side| Some((side, ids[side]?)))?;
        let profile = self.comparison.sides[side].profile;
        Some(profile.module_name(profile.functions[id].module))
    }

    fn document_row(&self, row: &Row) -> DiffRow {
        let location = self.comparison.function(row.ids).and_then(|it| it.line.as_ref());
        let interval = row.interval();
        DiffRow {
            name: self.full_name(row.ids),
            verdict: row.verdict,
            inclusive_verdict: row.inclusive_verdict,
            old: self.side_row(OLD, row),
            new: self.side_row(NEW, row),
            change: row.change(self.comparison.method),
            change_percent: row.relative_change(self.comparison.method),
            change_low: interval.map(|[low, _]| low),
            change_high: interval.map(|[_, high]| high),
            p_value: row.test.as_ref().map(|test| test.p_value),
            may_be_drift: row.may_be_drift(),
            cause: row.kind,
            factors: row.factors,
            same_code: self.comparison.code.get(&row.ids).and_then(|code| code.is_same),
            growth: self.comparison.method.scale.map(|_| Self::growth_keys(row)),
            of_line: None,
            inlining_changed: row.inlining_changed(),
            remark: row.remark,
            module: self.module_name(row.ids),
            file: location.map(|at| lossy(&at.file)),
            line: location.map(|at| at.line),
        }
    }

    fn document_rows(&self, limit: usize) -> Vec<DiffRow> {
        if !self.is_by_line {
            return self.comparison.rows.iter().take(limit).map(|row| self.document_row(row)).collect();
        }
        let of_line = |line: &LineRow| DiffRow {
            line: place_of(line).map(|at| at.line),
            of_line: Some(LineKeys {
                old_line: line.line.places[OLD].as_ref().map(|at| at.line),
                text: text_of(line).cloned(),
                matched_by_position: line.line.is_by_position,
            }),
            ..self.document_row(&line.row)
        };
        self.comparison.lines.iter().take(limit).map(of_line).collect()
    }

    pub fn document(&self, limit: usize) -> DiffDocument {
        let (comparison, test) = (self.comparison, self.comparison.total.test.as_ref());
        let arcs = comparison.arcs.iter().take(limit).map(|arc| ArcRow {
            caller: self.full_name(arc.caller),
            callee: self.full_name(arc.callee),
            old_calls: arc.calls[OLD],
            new_calls: arc.calls[NEW],
        });
        let culprits =
            self.findings.iter().flat_map(|it| it.culprits.iter().map(|culprit| self.culprit_row(it, culprit)));
        DiffDocument {
            metric: MetricKeys::new(comparison.metric()),
            drift: if comparison.allows_for_drift() { 100.0 * comparison.method.drift } else { 0.0 },
            scale: comparison.method.scale,
            wall: comparison.wall.as_ref().map(|wall| DiffRow { name: "wall".into(), ..self.document_row(wall) }),
            waiting: comparison.waiting.as_ref().map(|it| DiffRow { name: "waiting".into(), ..self.document_row(it) }),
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
            old_profiled_seconds: self.seconds(OLD, comparison.sides[OLD].profiled_value()),
            new_profiled_seconds: self.seconds(NEW, comparison.sides[NEW].profiled_value()),
            runs_needed: test.and_then(|test| test.runs_to_confirm(self.change_of_interest())),
            rows: self.document_rows(limit),
            arcs: arcs.collect(),
            culprits: culprits.collect(),
            undecided: !self.undecided_gates().is_empty(),
        }
    }

    pub fn write_csv(&self, out: &mut impl Write, limit: usize, of_arcs: bool) -> io::Result<()> {
        let document = self.document(limit);
        let growth = if self.comparison.method.scale.is_some() { GROWTH_COLUMNS } else { "" };
        let has_waits = self.comparison.sides.iter().any(|side| !side.waits.is_empty());
        let waits = if has_waits { "old/wait_kind new/wait_kind" } else { "" };
        let lines = if self.is_by_line { "old_line text" } else { "" };
        let columns = columns_in_unit(
            &format!("{ROW_COLUMNS} {growth} cause same_code {waits} {lines}"),
            &self.comparison.sides[NEW].times.total,
        );
        match of_arcs {
            true => csv::write(out, "caller callee old_calls new_calls", document.arcs),
            false => csv::write(out, &columns, document.rows.into_iter().chain([document.total])),
        }
    }
}
