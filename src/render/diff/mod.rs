//! A comparison as tables and sentences.

mod document;

use std::io::{self, Write};

pub use document::DiffDocument;

use super::figures;
use super::table::{Column, Table, TableStyle, Tone};
use crate::diff::{Comparison, Culprit, Figures, Remark, Row, Verdict};
use crate::profile::FunctionId;
use crate::query::{Calls, Labels};
use crate::support::text::counted;

const NAMED_CULPRITS: usize = 10;

pub struct DiffReport<'d> {
    pub comparison: &'d Comparison<'d>,
    pub culprits: Vec<Culprit<'d>>,
    pub style: TableStyle,
}

impl DiffReport<'_> {
    /// Each function as the new side calls it, or else the old.
    fn labels(&self, functions: impl Iterator<Item = [Option<FunctionId>; 2]> + Clone) -> Vec<String> {
        let of_side = |side: usize| {
            let wanted = functions.clone().filter(|ids| side == 1 || ids[1].is_none()).filter_map(|ids| ids[side]);
            Labels::new(&self.comparison.sides[side].times, self.style.spelling, wanted)
        };
        let [old, new] = [0, 1].map(of_side);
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

    fn relative(&self, row: &Row) -> String {
        row.relative_change(self.comparison.method).map_or(String::new(), |change| format!("{change:+.0}%"))
    }

    pub fn write_table(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let comparison = self.comparison;
        let numbers = ["Old", "New", "Change", "%"].map(|title| (title, Column::Number));
        let others = [
            ("Verdict", Column::Word),
            ("Inclusive", Column::Spare),
            ("Calls", Column::Number),
            ("Function", Column::Name),
            ("Remark", Column::Aside),
        ];
        let mut table = Table::new(&[&numbers[..], &others].concat());
        let (shown, hidden) = comparison.rows.split_at(limit.min(comparison.rows.len()));
        for (row, name) in
            shown.iter().zip(self.labels(shown.iter().map(|row| row.ids))).chain([(&comparison.total, "total".into())])
        {
            let (verdict, tone) = match row.verdict {
                Verdict::Slower => ("slower", Tone::Bad),
                Verdict::Faster => ("faster", Tone::Good),
                Verdict::Unclear => ("unclear", Tone::Plain),
                Verdict::New => ("new", Tone::Plain),
                Verdict::Gone => ("gone", Tone::Plain),
            };
            table.add(self.cells(row, name, verdict), tone);
        }
        self.style.write_text(out, &self.basis())?;
        writeln!(out)?;
        table.write(out, &self.style)?;
        writeln!(out)?;
        if !hidden.is_empty() {
            let significant = hidden.iter().filter(|row| row.is_significant).count();
            let text = format!(
                "{} left out, {significant} of them with a significant change: --limit 0 shows all.",
                counted(hidden.len(), "function")
            );
            self.style.write_text(out, &text)?;
            writeln!(out)?;
        }
        self.style.write_text(out, &self.outcome())
    }

    fn cells(&self, row: &Row, name: String, verdict: &str) -> [String; 9] {
        let values = row.values(self.comparison.method);
        let [old, new] = [0, 1].map(|side| row.figures[side].map_or("-".into(), |_| self.value(values[side])));
        let change = values[1] - values[0];
        let inclusive = |side: usize| {
            let of_side = self.comparison.sides[side];
            let spell = |it: Figures| figures::inclusive_seconds(it.inclusive, &of_side.times.total, of_side.runs());
            row.figures[side].map_or("-".into(), spell)
        };
        let calls = |side: usize| {
            let function = row.ids[side].map(|id| &self.comparison.sides[side].profile.functions[id]);
            row.figures[side].map_or("-".into(), |it| {
                function.map_or(figures::calls(it.calls), |function| figures::calls_of(function, it.calls))
            })
        };
        let counts = row.figures.map(|side| side.map_or(Calls::Unknown, |it| it.calls));
        let remark = row.remark.map_or("", |remark| match remark {
            Remark::NowInlined => "inlining changed: now inlined",
            Remark::NoLongerInlined => "inlining changed: now called",
            Remark::InlinedOrRemoved => "inlined or removed",
            Remark::InlinedOrAdded => "was inlined, or is new",
            Remark::MayHoldInlinedCode => "may hold inlined code",
        });
        [
            old,
            new,
            format!("{}{}", if change < 0.0 { "-" } else { "+" }, self.value(change.abs())),
            self.relative(row),
            verdict.into(),
            [0, 1].map(inclusive).join(" → "),
            if counts[0] == counts[1] && calls(0) == calls(1) {
                calls(0)
            } else {
                format!("{} → {}", calls(0), calls(1))
            },
            name,
            remark.into(),
        ]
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

    fn lossy_calls(&self) -> &'static str {
        if self.comparison.calls_are_lossy() { " Threads lose counts, so a change in calls may be noise." } else { "" }
    }

    /// What is compared, and what the verdicts allow for.
    fn basis(&self) -> String {
        let comparison = self.comparison;
        let [old, new] = comparison.sides.map(|side| side.runs());
        let quantity = if comparison.method.normalize { "Shares of self time" } else { "Self seconds" };
        let (runs, noise) = match comparison.has_repeats() {
            true => (
                format!(", as means of {} and {}", counted(old, "old run"), counted(new, "new run")),
                "and allow for the variation between runs",
            ),
            false => (String::new(), "but with one run a side they cover sampling noise only, not a busy machine"),
        };
        let confidence = (comparison.method.confidence * 1e6).round() / 1e4;
        format!(
            "{quantity}{runs}. Verdicts have {confidence}% confidence, corrected for {}, {noise}.{}",
            counted(comparison.tests, "test"),
            self.lossy_calls()
        )
    }

    fn outcome(&self) -> String {
        let Comparison { total, rows, .. } = self.comparison;
        let [old, new] = total.figures.map(|side| figures::seconds(side.map_or(0.0, |it| it.seconds)));
        let overall = match total.verdict {
            Verdict::Slower => format!("Slower overall, {old} s → {new} s ({})", self.relative(total)),
            Verdict::Faster => format!("Faster overall, {old} s → {new} s ({})", self.relative(total)),
            _ if self.comparison.method.normalize => format!("The totals, {old} s → {new} s, were not compared"),
            _ => format!("No clear change overall, {old} s → {new} s"),
        };
        let kinds =
            [(Verdict::Slower, "slower"), (Verdict::Faster, "faster"), (Verdict::New, "new"), (Verdict::Gone, "gone")];
        let findings = kinds.into_iter().filter_map(|(verdict, word)| {
            let mut found = rows.iter().filter(|row| row.is_significant && row.verdict == verdict);
            let first = found.next()?;
            let word = if first.remark == Some(Remark::InlinedOrRemoved) { "inlined or removed" } else { word };
            let first = self.name(first.ids);
            Some(match found.count() {
                0 => format!("{first} is {word}"),
                others => format!("{first} and {} are {word}", counted(others, "other")),
            })
        });
        let findings = Some(findings.collect::<Vec<_>>().join("; ")).filter(|findings| !findings.is_empty());
        let inlining = match rows.iter().filter(|row| row.inlining_changed()).count() {
            0 => String::new(),
            changed => format!("; inlining changed for {}", counted(changed, "function")),
        };
        format!("{overall}; {}{inlining}.", findings.unwrap_or_else(|| self.suspect()))
    }

    /// A total that changed has a cause, even where the runs are too few to confirm one.
    fn suspect(&self) -> String {
        let Comparison { total, rows, method, .. } = self.comparison;
        let rises = |row: &Row| row.values(*method).is_sorted();
        let may_have_only_moved = |row: &Row| row.remark.is_some() && !row.inlining_changed();
        let follows_total =
            |row: &&Row| row.p_value.is_some() && rises(row) == rises(total) && !may_have_only_moved(row);
        match rows.iter().find(follows_total).filter(|_| total.is_significant) {
            Some(row) => format!(
                "the largest {} is in {}, but confirming it takes more or longer runs",
                if rises(total) { "rise" } else { "fall" },
                self.name(row.ids)
            ),
            None => "no single function's time changed clearly".into(),
        }
    }

    /// One line for each of the first culprits.
    pub fn accusations(&self) -> Vec<String> {
        let mut lines: Vec<_> = (self.culprits.iter().take(NAMED_CULPRITS))
            .map(|culprit| match culprit {
                Culprit::Slower(row) => {
                    let [old, new] = row.values(self.comparison.method).map(|value| self.value(value));
                    format!(
                        "--fail-if-slower: {} went from {old} to {new}{}.",
                        self.name(row.ids),
                        Some(self.relative(row))
                            .filter(|rise| !rise.is_empty())
                            .map_or(String::new(), |rise| format!(" ({rise})"))
                    )
                }
                Culprit::MoreCalls(row, [old, new]) => {
                    format!(
                        "--fail-if-more-calls: {} went from {old} to {new} calls.{}",
                        self.name(row.ids),
                        self.lossy_calls()
                    )
                }
            })
            .collect();
        let unnamed = self.culprits.len() - lines.len();
        lines.extend((unnamed > 0).then(|| format!("and {unnamed} more, which --format json lists")));
        lines
    }
}
