//! A comparison as tables and sentences.

mod document;
mod gates;
mod sentences;

use std::io::{self, Write};

pub use document::DiffDocument;

use super::figures;
use super::table::{Column, Table, TableStyle, Tone};
use crate::model::profile::FunctionId;
use crate::query::diff::{Comparison, Findings, Gates, NEW, OLD, Remark, Row, Verdict};
use crate::query::{Calls, Labels};
use crate::support::text::counted;

pub struct DiffReport<'d> {
    pub comparison: &'d Comparison<'d>,
    pub gates: Gates,
    pub findings: Findings<'d>,
    pub style: TableStyle,
}

impl DiffReport<'_> {
    /// Each function as the new side calls it, or else the old.
    pub(super) fn labels(&self, functions: impl Iterator<Item = [Option<FunctionId>; 2]> + Clone) -> Vec<String> {
        let of_side = |side: usize| {
            let wanted = functions.clone().filter(|ids| side == NEW || ids[NEW].is_none()).filter_map(|ids| ids[side]);
            Labels::new(&self.comparison.sides[side].times, self.style.spelling, wanted)
        };
        let [old, new] = [OLD, NEW].map(of_side);
        let label = |ids: [Option<FunctionId>; 2]| match ids {
            [_, Some(id)] => new[id].clone(),
            [Some(id), None] => old[id].clone(),
            [None, None] => "total".into(),
        };
        functions.map(label).collect()
    }

    fn name(&self, ids: [Option<FunctionId>; 2]) -> String {
        self.labels([ids].into_iter()).concat()
    }

    fn value(&self, value: f64) -> String {
        if self.comparison.method.normalize { figures::percent(value) } else { figures::seconds(value) }
    }

    pub fn write_table(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let comparison = self.comparison;
        let numbers = ["Old", "New", "Change", "±", "%"].map(|title| (title, Column::Number));
        let others = [
            ("Verdict", Column::Word),
            ("Inclusive", Column::Spare),
            ("Calls", Column::Number),
            ("Function", Column::Name),
            ("Remark", Column::Aside),
        ];
        let mut table = Table::new(&[&numbers[..], &others].concat());
        let rows: Vec<_> = comparison.rows.iter().filter(|row| !comparison.only_starts_the_program(row)).collect();
        let (shown, hidden) = rows.split_at(limit.min(rows.len()));
        for (row, name) in shown
            .iter()
            .copied()
            .zip(self.labels(shown.iter().map(|row| row.ids)))
            .chain([(&comparison.total, "total".into())])
        {
            let tone = match row.verdict {
                Verdict::Slower => Tone::Bad,
                Verdict::Faster => Tone::Good,
                _ => Tone::Plain,
            };
            table.add(self.cells(row, name), tone);
        }
        self.style.write_text(out, &self.introduction())?;
        writeln!(out)?;
        table.write(out, &self.style)?;
        writeln!(out)?;
        if !hidden.is_empty() {
            let significant = hidden.iter().filter(|row| row.is_significant || row.locates_a_change()).count();
            let text = format!(
                "{} left out, {significant} of them with a significant change: --limit 0 shows all.",
                counted(hidden.len(), "function")
            );
            self.style.write_text(out, &text)?;
            writeln!(out)?;
        }
        self.style.write_text(out, &self.outcome())
    }

    pub(super) fn cells(&self, row: &Row, name: String) -> [String; 10] {
        let values = row.values(self.comparison.method);
        let [old, new] = [OLD, NEW].map(|side| row.figures[side].map_or("-".into(), |_| self.value(values[side])));
        let change = values[NEW] - values[OLD];

        [
            old,
            new,
            format!("{}{}", if change < 0.0 { "-" } else { "+" }, self.value(change.abs())),
            row.test.as_ref().map_or(String::new(), |test| self.value(test.margin())),
            row.relative_change(self.comparison.method).map_or(String::new(), signed_percent),
            word_for(row.verdict).into(),
            [OLD, NEW].map(|side| self.inclusive_on(side, row)).join(" → "),
            self.calls_cell(row),
            name,
            self.remarks(row),
        ]
    }

    fn inclusive_on(&self, side: usize, row: &Row) -> String {
        let (Some(it), side) = (row.figures[side], self.comparison.sides[side]) else { return "-".into() };
        figures::inclusive_amount(it.inclusive, &side.times.total, side.runs())
    }

    fn calls_on(&self, side: usize, row: &Row) -> String {
        match (row.figures[side], row.ids[side]) {
            (None, _) => "-".into(),
            (Some(it), None) => figures::calls(it.calls),
            (Some(it), Some(id)) => figures::calls_of(&self.comparison.sides[side].profile.functions[id], it.calls),
        }
    }

    /// Counts that differ are both shown, even where they round alike.
    fn calls_cell(&self, row: &Row) -> String {
        let counts = row.figures.map(|side| side.map_or(Calls::Unknown, |it| it.calls));
        let [old, new] = [OLD, NEW].map(|side| self.calls_on(side, row));
        if counts[OLD] == counts[NEW] && old == new { old } else { format!("{old} → {new}") }
    }

    pub fn write_arc_table(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let arcs = &self.comparison.arcs;
        let numbers = ["Old calls", "New calls", "Change"].map(|title| (title, Column::Number));
        let mut table = Table::new(&[&numbers[..], &[("Caller", Column::Name), ("Callee", Column::Name)]].concat());
        let labels = self.labels(arcs.iter().take(limit).flat_map(|arc| [arc.caller, arc.callee]));
        for (arc, labels) in arcs.iter().zip(labels.chunks(2)) {
            let [old, new] = arc.calls;
            let change = format!("{:+}", i128::from(new) - i128::from(old));
            table.add([old.to_string(), new.to_string(), change, labels[0].clone(), labels[1].clone()], Tone::Plain);
        }
        table.write(out, &self.style)?;
        if !arcs.is_empty() {
            writeln!(out)?;
        }
        let left_out = if arcs.len() > limit { " --limit 0 shows all." } else { "" };
        self.style.write_text(
            out,
            &format!("{} changed.{left_out}{}", counted(arcs.len(), "caller-to-callee count"), self.lossy_calls()),
        )
    }

    /// What the columns do not say about a row.
    fn remarks(&self, row: &Row) -> String {
        let mut remarks = Vec::new();
        match row.inclusive_verdict {
            Some(verdict) if row.inclusive_changed() && verdict != row.verdict => {
                remarks.push(format!("{} with its callees", word_for(verdict)));
            }
            _ => {}
        }
        remarks.extend(row.remark.map(|remark| {
            String::from(match remark {
                Remark::NowInlined => "inlining changed: now inlined",
                Remark::NoLongerInlined => "inlining changed: now called",
                Remark::InlinedOrRemoved => "inlined or removed",
                Remark::InlinedOrAdded => "was inlined, or is new",
                Remark::MayHoldInlinedCode => "may hold inlined code",
                Remark::TimeMoved => "time moved between callers",
            })
        }));
        if let [Some(old), Some(new)] = row.figures.map(|side| side.map(|it| figures::count(it.recursive_calls)))
            && old != new
        {
            remarks.push(format!("calls to itself: {old} → {new}"));
        }
        if row.ids == [None; 2] {
            remarks.extend(self.remarks_on_the_total());
        }
        remarks.join("; ")
    }

    fn remarks_on_the_total(&self) -> Vec<String> {
        let (sides, mut remarks) = (self.comparison.sides, Vec::new());
        if let [Some(old), Some(new)] = sides.map(|side| side.wall_seconds().map(figures::seconds)) {
            remarks.push(format!("wall time {old} → {new}"));
        }
        if self.comparison.has_much_unprofiled_time() {
            let [old, new] = sides.map(|side| figures::seconds(side.profiled_seconds()));
            remarks.push(format!("in the profile only {old} → {new}"));
        }
        remarks
    }
}

/// A small change gets a decimal, as `--together` can confirm one.
fn signed_percent(percent: f64) -> String {
    format!("{percent:+.0$}%", usize::from(percent != 0.0 && percent.abs() < 9.95))
}

fn word_for(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Unclear => "unclear",
        Verdict::New => "new",
        Verdict::Gone => "gone",
    }
}
