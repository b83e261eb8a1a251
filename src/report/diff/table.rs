//! A comparison as a table.

use std::io::{self, Write};

use itertools::Itertools;

use super::words::{DiffReport, signed_percent};
use crate::model::profile::Role;
use crate::query::diff::{Comparison, NEW, OLD, Remark, Row, Verdict};
use crate::report::figures;
use crate::report::table::{Column, Table, Tone};
use crate::support::text::counted;

/// Unless a limit is given, a table shows this many of the functions with no clear change, from this percentage on.
const LARGEST_OF_THE_REST: usize = 3;
const NOTABLE_PERCENT: f64 = 1.0;
/// The measured wall time is shown too if the judged one is less than this share of it.
const NEARLY_AS_MEASURED: f64 = 0.95;

impl DiffReport<'_> {
    pub fn listed_rows(&self) -> Vec<&Row> {
        self.comparison.rows.iter().filter(|row| !row.only_starts_the_program).collect()
    }

    /// Of these functions, without the totals.
    pub fn table(&self, rows: &[&Row]) -> Table {
        let others = [
            ("Verdict", Column::Word),
            ("Inclusive", Column::Spare),
            ("Calls", Column::Number),
            ("Function", Column::Name),
            ("Remark", Column::Aside),
        ];
        let mut table = Table::of_numbers(&["Old", "New", "Change", "±", "%"], &others);
        for (row, name) in rows.iter().zip(self.labels(rows.iter().map(|row| row.ids))) {
            table.add(self.cells(row, name), tone(row));
        }
        table
    }

    /// `picks_rows` keeps only what changed and the largest of the rest, and is for a limit that the user did not give.
    pub fn write_table(&self, out: &mut impl Write, limit: usize, picks_rows: bool) -> io::Result<()> {
        let rows = self.listed_rows();
        let (table, left_out) = if self.comparison.method.scale.is_some() {
            self.growth_table(&rows, limit, picks_rows)
        } else if self.is_by_line {
            self.line_table(limit, picks_rows)
        } else {
            self.change_table(&rows, limit, picks_rows)
        };
        self.style.write_text(out, &self.introduction())?;
        writeln!(out)?;
        table.write(out, &self.style)?;
        if let Some(left_out) = left_out {
            self.style.write_paragraph(out, &format!("{left_out} --limit 0 shows all."))?;
        }
        self.style.write_paragraph(out, &self.outcome())
    }

    /// Also gives a sentence on the rows that it leaves out.
    fn change_table(&self, rows: &[&Row], limit: usize, picks_rows: bool) -> (Table, Option<String>) {
        let mut shown = if picks_rows { self.worth_showing(rows) } else { rows.to_vec() };
        shown.truncate(limit);
        let mut table = self.table(&shown);
        self.add_totals(&mut table);

        let changed_among = |rows: &[&Row]| rows.iter().filter(|row| self.has_changed(row)).count();
        let others = counted(rows.len() - shown.len(), "other function");
        let left_out = match changed_among(rows) - changed_among(&shown) {
            0 => format!("Left out: {others} with no clear change."),
            changed => format!("Left out: {others}, {changed} of them with a change."),
        };
        (table, (shown.len() < rows.len()).then_some(left_out))
    }

    fn has_changed(&self, row: &Row) -> bool {
        row.is_significant || row.locates_a_change() || self.has_notable_calls(row)
    }

    /// The confirmed changes, the largest of the rest, and those whose calls changed.
    fn worth_showing<'r>(&self, rows: &[&'r Row]) -> Vec<&'r Row> {
        let (mut shown, mut rest): (Vec<&Row>, Vec<&Row>) =
            rows.iter().partition(|row| row.is_significant || row.locates_a_change());
        rest.sort_by(|a, b| b.most_percent().total_cmp(&a.most_percent()));
        for (place, row) in rest.into_iter().enumerate() {
            let has_figures = !row.values(self.comparison.method).iter().all(|&value| self.rounds_to_zero(value));
            let is_large = place < LARGEST_OF_THE_REST && row.most_percent() >= NOTABLE_PERCENT && has_figures;
            if is_large || self.has_notable_calls(row) {
                shown.push(row);
            }
        }
        shown
    }

    /// A counted run has every call of the loader and the C library, and a few of those always change.
    fn has_notable_calls(&self, row: &Row) -> bool {
        let Comparison { total, sides, .. } = self.comparison;
        let is_users = |side: usize| {
            let (profile, function) = (sides[side].profile, &sides[side].profile.functions[row.ids[side]?]);
            Some(profile.modules[function.module].role == Role::Users && !function.symbol.ends_with(b"@plt"))
        };
        let ([old, new], all) = (row.calls().map(Option::unwrap_or_default), total.calls()[NEW].unwrap_or(0));
        let are_many = old.abs_diff(new) as f64 >= NOTABLE_PERCENT / 100.0 * all as f64;
        let is_counted = self.comparison.instructions(total).is_some();
        row.calls_changed() && (!is_counted || are_many || is_users(NEW).or(is_users(OLD)) == Some(true))
    }

    fn add_totals(&self, table: &mut Table) {
        let (total, sides) = (&self.comparison.total, self.comparison.sides);
        let mut add = |row: &Row, name: String, calls: String, remarks: &[String]| {
            let [old, new, change, margin, percent, verdict, .., remark] = self.cells(row, String::new());
            let remark =
                [remark].iter().chain(remarks).filter(|it| !it.is_empty()).cloned().collect::<Vec<_>>().join("; ");
            table.add([old, new, change, margin, percent, verdict, String::new(), calls, name, remark], tone(row));
        };
        let pair = |values: [f64; 2]| values.map(|value| self.amount(value)).join(" → ");
        let measured_wall = sides[OLD].wall_seconds().zip(sides[NEW].wall_seconds()).map(<[f64; 2]>::from);

        let mut remarks = Vec::new();
        if self.comparison.has_much_unprofiled_time() {
            remarks.push(format!("in the profile only {}", pair(sides.map(|side| side.profiled_value()))));
        }
        if let Some(counts) = self.comparison.instructions(total).filter(|_| !self.comparison.metric().has_exact_self) {
            remarks.push(format!("{} instructions", counts.map(|it| figures::count(it.round() as u64)).join(" → ")));
        }
        if self.comparison.wall.is_none() {
            remarks.extend(measured_wall.map(|seconds| format!("wall time, not judged: {}", pair(seconds))));
        }
        let has_calls = total.calls() != [None; 2];
        add(total, self.name(total.ids), if has_calls { self.calls_cell(total) } else { String::new() }, &remarks);

        if let Some(wall) = &self.comparison.wall {
            let judged = wall.values(self.comparison.method);
            let remark = match measured_wall {
                Some(measured) if (0..2).all(|side| judged[side] >= NEARLY_AS_MEASURED * measured[side]) => {
                    String::new()
                }
                Some(measured) => format!("as measured: {}", pair(measured)),
                None => "of the longest thread".into(),
            };
            add(wall, "wall time".into(), String::new(), &[remark]);
        }
        if let Some(waiting) = self.comparison.waiting.as_ref().filter(|waiting| waiting.is_significant) {
            add(waiting, "waiting".into(), String::new(), &[]);
        }
    }

    pub fn cells(&self, row: &Row, name: String) -> [String; 10] {
        let method = self.comparison.method;
        let [old, new] = self.value_cells(row);
        let change = row.change(method);
        let sign = if change < 0.0 && !self.rounds_to_zero(change) { "-" } else { "+" };
        let margin = row.test.as_ref().map(|test| test.margin()).filter(|&it| it > 0.0);
        [
            old,
            new,
            format!("{sign}{}", self.value(change.abs())),
            margin.map_or(String::new(), |it| self.value(it)),
            row.relative_change(method).map_or(String::new(), signed_percent),
            if self.is_the_same(row) { "same" } else { self.word_for(row.verdict) }.into(),
            [OLD, NEW].map(|side| self.inclusive_on(side, row)).join(" → "),
            self.calls_cell(row),
            name,
            self.remarks(row),
        ]
    }

    fn inclusive_on(&self, side: usize, row: &Row) -> String {
        let Some(it) = row.figures[side] else { return "-".into() };
        let total = &self.comparison.sides[side].times.total;
        if self.comparison.method.normalize {
            return figures::inclusive_percent(it.inclusive, total);
        }
        let range = format!("{}–{}", self.amount(it.inclusive_low_value), self.amount(it.inclusive_high_value));
        figures::marked(it.inclusive, total, self.amount(it.inclusive_value), range)
    }

    pub fn write_arc_table(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let arcs = &self.comparison.arcs;
        let names = [("Caller", Column::Name), ("Callee", Column::Name)];
        let mut table = Table::of_numbers(&["Old calls", "New calls", "Change"], &names);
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
        let counts = counted(arcs.len(), "caller-to-callee count");
        self.style.write_text(out, &format!("{counts} changed.{left_out}{}", self.lossy_calls()))
    }

    /// What the columns do not say about a row.
    fn remarks(&self, row: &Row) -> String {
        let waits = [OLD, NEW].into_iter().filter_map(|side| self.waits_on(side, row));
        let mut remarks = vec![waits.map(figures::wait_kinds).dedup().join(" → ")];
        remarks.retain(|kinds| !kinds.is_empty());
        match row.inclusive_verdict {
            Some(verdict) if row.inclusive_changed() && verdict != row.verdict => {
                remarks.push(format!("{} with its callees", self.word_for(verdict)));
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
                Remark::WaitedForACore => "threads waited for a core",
            })
        }));
        if let [Some(old), Some(new)] = row.figures.map(|side| side.map(|it| figures::count(it.recursive_calls)))
            && old != new
        {
            remarks.push(format!("calls to itself: {old} → {new}"));
        }
        remarks.extend(self.remarks_on_reasons(row));
        if row.may_be_drift() {
            remarks.push("may be drift".into());
        }
        remarks.join("; ")
    }
}

pub(super) fn tone(row: &Row) -> Tone {
    match row.verdict {
        Verdict::Slower => Tone::Bad,
        Verdict::Faster => Tone::Good,
        _ => Tone::Plain,
    }
}
