//! Where the time went.

use std::cmp::Reverse;
use std::io::{self, Write};

use clap::ValueEnum;
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Column, Table, TableStyle, Tone};
use super::{csv, figures};
use crate::analysis::Analysis;
use crate::source::{Calls, Inlining, Ranked};
use crate::support::text::{counted, lossy};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// Source functions, with their inlined copies and clones
    #[default]
    Function,
    /// Functions as the linker sees them
    Symbol,
    /// Source lines
    Line,
    /// Source files
    File,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Order {
    #[default]
    #[value(name = "self")]
    Own,
    Inclusive,
    Calls,
}

#[derive(Default)]
pub struct Query<'q> {
    pub by: By,
    pub order: Order,
    pub filter: Option<&'q Regex>,
    pub fold_system: bool,
}

/// Where the time went.
#[derive(Serialize, JsonSchema)]
pub struct TopDocument {
    by: By,
    /// Samples per second. Where the profile gives none, this is null and all seconds are samples.
    sample_rate: Option<u32>,
    /// How many saved runs were summed.
    runs: usize,
    total_samples: u64,
    total_seconds: f64,
    pub(crate) rows: Vec<TopRow>,
}

/// The time and calls of one function, symbol, line or file.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TopRow {
    /// The function's full name, `FILE:LINE` or `FILE`.
    pub name: String,
    /// The linkage name, or else the plain name. For a line or file, that of its hottest function.
    pub symbol: String,
    /// Samples in its own code. A bin that it shares with a neighbour leaves a fraction.
    pub self_samples: f64,
    /// The same in seconds.
    pub self_seconds: f64,
    /// Its share of all samples.
    pub percent: f64,
    /// One standard error of `self_seconds`.
    pub error_seconds: f64,
    /// With the code inlined into it and the functions that it calls.
    pub inclusive_seconds: Option<f64>,
    /// Whether `inclusive_seconds` assumes that all calls to a function cost the same.
    pub inclusive_is_estimate: bool,
    /// Calls from other functions, if they were counted.
    pub calls: Option<u64>,
    /// Whether inlined copies ran uncounted besides.
    pub calls_are_partial: bool,
    /// Whether the function has inlined copies.
    pub inlined: bool,
    /// Its source file.
    pub file: Option<String>,
    /// Its line in that file.
    pub line: Option<u32>,
}

const CSV_COLUMNS: &str = "name symbol self_samples self_seconds percent error_seconds inclusive_seconds inclusive_is_estimate \
                           calls calls_are_partial inlined file line";

pub struct Top<'t, 'a> {
    analysis: &'t Analysis<'t, 'a>,
    by: By,
    rows: Vec<Ranked<'a>>,
}

impl<'t, 'a> Top<'t, 'a> {
    pub fn new(analysis: &'t Analysis<'t, 'a>, query: &Query) -> Self {
        let Analysis { source, exact, graph, program } = analysis;
        let mut rows = match query.by {
            By::Function => source.by_function(&exact.attribution, graph, query.fold_system),
            By::Symbol => source.by_symbol(&program.binary, &exact.attribution, graph),
            By::Line | By::File => source.by_place(&analysis.lines(), query.by == By::File, query.fold_system),
        };
        if let Some(filter) = query.filter {
            let names =
                |row: &Ranked| [row.name.full(), row.name.short(), place_name(query.by, row).unwrap_or_default()];
            rows.retain(|row| names(row).iter().any(|name| !name.is_empty() && filter.is_match(name)));
        }
        rows.sort_by_cached_key(|row| {
            // Times are never negative, so they order as their bits do.
            let [own, inclusive] =
                [row.own, row.inclusive.map_or(0.0, |it| it.samples)].map(|time| time.abs().to_bits());
            let calls = row.calls.count().unwrap_or(0);
            Reverse(match query.order {
                Order::Own => [own, inclusive, calls],
                Order::Inclusive => [inclusive, !own, calls],
                Order::Calls => [calls, own, inclusive],
            })
        });
        Self { analysis, by: query.by, rows }
    }

    pub fn document(&self, limit: usize) -> TopDocument {
        let analysis = self.analysis;
        let rows = self.rows.iter().take(limit).map(|row| TopRow {
            name: place_name(self.by, row).unwrap_or_else(|| row.name.full()),
            symbol: lossy(row.symbol),
            self_samples: row.own,
            self_seconds: analysis.seconds(row.own),
            percent: analysis.percent(row.own),
            error_seconds: analysis.seconds(row.own.sqrt()),
            inclusive_seconds: row.inclusive.map(|it| analysis.seconds(it.samples)),
            inclusive_is_estimate: row.inclusive.is_some_and(|it| it.is_estimate),
            calls: row.calls.count(),
            calls_are_partial: matches!(row.calls, Calls::AtLeast(_)),
            inlined: self.inlining(row) != Inlining::Nowhere,
            file: row.location.map(|at| lossy(at.file)),
            line: row.location.map(|at| at.line).filter(|&line| line != 0),
        });
        let profile = &analysis.program.profile;
        TopDocument {
            by: self.by,
            sample_rate: Some(profile.unit().rate).filter(|&rate| rate != 0),
            runs: analysis.program.input.runs.len(),
            total_samples: profile.total_samples(),
            total_seconds: analysis.seconds(analysis.source.total),
            rows: rows.collect(),
        }
    }

    pub fn write_csv(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        csv::write(out, CSV_COLUMNS, self.document(limit).rows)
    }

    fn inlining(&self, row: &Ranked) -> Inlining {
        if self.by == By::Function {
            self.analysis.source.functions[row.function].inlining()
        } else {
            Inlining::Nowhere
        }
    }

    pub fn write_table(&self, out: &mut impl Write, style: &TableStyle, limit: usize) -> io::Result<()> {
        let analysis = self.analysis;
        let (noun, titles) = match self.by {
            By::Function => ("function", ["Function", "Location"]),
            By::Symbol => ("symbol", ["Symbol", "Location"]),
            By::Line => ("line", ["Line", "Function"]),
            By::File => ("file", ["File", "Path"]),
        };
        let numbers = ["Self", "±", "Share", "Incl.", "Calls"].map(|title| (title, Column::Number));
        let mut table = Table::new(&[&numbers[..], &[(titles[0], Column::Name), (titles[1], Column::Aside)]].concat());
        let (shown, hidden) = self.rows.split_at(limit.min(self.rows.len()));
        for (row, name) in shown.iter().zip(style.distinct_names(shown.iter().map(|row| &row.name))) {
            let inclusive = row.inclusive.map(|it| {
                format!("{}{}", if it.is_estimate { "~" } else { "" }, figures::seconds(analysis.seconds(it.samples)))
            });
            let calls = match self.by {
                By::Function => figures::calls_of(&analysis.source.functions[row.function], row.calls),
                By::Symbol => figures::calls(row.calls),
                By::Line | By::File => String::new(),
            };
            let place = row.location.map(figures::place).unwrap_or_default();
            let [first, second] = match (self.by, row.location) {
                (By::Line, Some(_)) => [place, name],
                (By::File, Some(at)) => [place, lossy(at.file)],
                (By::Line | By::File, None) => ["(no line)".into(), name],
                _ => [name, place],
            };
            let times = [
                figures::seconds(analysis.seconds(row.own)),
                figures::seconds_or_blank(analysis.seconds(row.own.sqrt())),
            ];
            let rest =
                [figures::percent(analysis.percent(row.own)), inclusive.unwrap_or_default(), calls, first, second];
            table.add(times.into_iter().chain(rest), if row.own > 0.0 { Tone::Plain } else { Tone::Faint });
        }
        style.write_text(out, &analysis.headline())?;
        writeln!(out)?;
        table.write(out, style)?;
        let left_out = (!hidden.is_empty()).then(|| {
            let share = figures::percent(analysis.percent(hidden.iter().map(|row| row.own).sum::<f64>() + 0.0));
            format!("{} left out, with {share} of the time: --limit 0 shows all.", counted(hidden.len(), noun))
        });
        let closing: Vec<_> = left_out.into_iter().chain(self.legend(shown)).collect();
        if !shown.is_empty() {
            writeln!(out)?;
        }
        style.write_text(out, &closing.join(" "))
    }

    /// Explains the marks that appear.
    fn legend(&self, shown: &[Ranked]) -> Vec<String> {
        let source = &self.analysis.source;
        let in_headers = |row: &&Ranked| {
            source.functions[row.function].is_system && self.inlining(row) == Inlining::Away && row.own > 0.0
        };
        let any = |test: &dyn Fn(&Ranked) -> bool| shown.iter().any(test);
        let entries = [
            (shown.is_empty(), "Nothing to list."),
            (any(&|row| row.own > 0.0), "± is the sampling error."),
            (
                any(&|row| row.inclusive.is_some_and(|it| it.is_estimate)),
                "~ is an estimate: it assumes that all calls to a function cost the same.",
            ),
            (
                !self.analysis.graph.cycles.is_empty() && any(&|row| row.inclusive.is_some_and(|it| it.is_estimate)),
                "Functions that call each other in a cycle do not include each other's time.",
            ),
            (any(&|row| matches!(row.calls, Calls::AtLeast(_))), "+ means that inlined copies ran too, uncounted."),
            (
                shown.iter().filter(in_headers).map(|row| row.own).sum::<f64>() > 0.1 * source.total,
                "--fold-system gives the time of inlined library code to the functions that use it.",
            ),
        ];
        entries.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
    }
}

fn place_name(by: By, row: &Ranked) -> Option<String> {
    let at = row.location.filter(|_| matches!(by, By::Line | By::File))?;
    Some(if at.line == 0 { lossy(at.file) } else { format!("{}:{}", lossy(at.file), at.line) })
}
