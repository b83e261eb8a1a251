//! The callers or the callees of some functions.

use std::io::{self, Write};

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Column, Table, TableStyle, Tone};
use super::{FunctionKeys, InclusiveKeys, TotalKeys, columns_in_unit, csv, figures};
use crate::model::profile::{FunctionId, SourceLine};
use crate::query::{Direction, Flow, Inclusive, Labels, Link, Neighbours, Times};
use crate::support::text::{counted, lossy};

const CSV_COLUMNS: &str = "function name inlined calls inclusive_seconds inclusive_low_seconds inclusive_high_seconds \
                           inclusive_percent inclusive_is_estimate call_file call_line module file line";

/// Who spends some functions' time, or on what.
#[derive(Serialize, JsonSchema)]
pub struct NeighboursDocument {
    #[serde(flatten)]
    total: TotalKeys,
    direction: Direction,
    /// Those whose name matches, by inclusive time.
    functions: Vec<FunctionRow>,
}

#[derive(Serialize, JsonSchema)]
struct FunctionRow {
    #[serde(flatten)]
    function: FunctionKeys,
    self_seconds: Option<f64>,
    self_value: f64,
    #[serde(flatten)]
    inclusive: InclusiveKeys,
    calls: Option<u64>,
    /// Its callers or callees, once for each call site. The costliest comes first.
    rows: Vec<NeighbourRow>,
}

/// The inclusive time is that of the calls from this one site.
#[derive(Serialize, JsonSchema)]
struct NeighbourRow {
    #[serde(flatten)]
    function: FunctionKeys,
    /// Whether the callee was inlined at this site.
    inlined: bool,
    /// If they were counted.
    calls: Option<u64>,
    call_file: Option<String>,
    call_line: Option<u32>,
    #[serde(flatten)]
    inclusive: InclusiveKeys,
}

pub struct NeighbourReport<'t> {
    times: &'t Times<'t>,
    direction: Direction,
    matching: Vec<Neighbours<'t>>,
    /// The most functions, and the most rows for each.
    limits: [usize; 2],
}

impl<'t> NeighbourReport<'t> {
    pub fn new(times: &'t Times<'t>, pattern: &Regex, direction: Direction, limits: [usize; 2]) -> Self {
        Self { times, direction, matching: Neighbours::of_matching(times, pattern, direction), limits }
    }

    fn shown(&self) -> impl Iterator<Item = (&Neighbours<'t>, &[(FunctionId, Link<'t>, Flow)])> {
        let [functions, rows] = self.limits;
        self.matching.iter().take(functions).map(move |it| (it, &it.links[..rows.min(it.links.len())]))
    }

    pub fn inclusive_times(&self) -> impl Iterator<Item = (FunctionId, Inclusive)> {
        self.shown().flat_map(|(_, links)| links).map(|&(neighbour, _, flow)| (neighbour, flow.time))
    }

    pub fn document(&self) -> NeighboursDocument {
        let Times { profile, total, own, inclusive, calls, .. } = self.times;
        let row = |&(neighbour, link, flow): &(FunctionId, Link, Flow)| NeighbourRow {
            function: FunctionKeys::new(profile, neighbour),
            inlined: link.is_inlined,
            calls: (flow.calls > 0).then_some(flow.calls),
            call_file: link.call_site.map(|at| lossy(&at.file)),
            call_line: link.call_site.map(|at| at.line),
            inclusive: InclusiveKeys::new(flow.time, total),
        };
        let functions = self.shown().map(|(&Neighbours { function, .. }, links)| FunctionRow {
            function: FunctionKeys::new(profile, function),
            self_seconds: total.seconds(own[function]),
            self_value: total.value(own[function]),
            inclusive: InclusiveKeys::new(inclusive[function], total),
            calls: calls[function].count(),
            rows: links.iter().map(row).collect(),
        });
        NeighboursDocument { total: TotalKeys::new(total), direction: self.direction, functions: functions.collect() }
    }

    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let document = self.document();
        let rows = document.functions.iter().flat_map(|it| csv::with_function(&it.function.name, &it.rows));
        csv::write(out, &columns_in_unit(CSV_COLUMNS, &self.times.total), rows)
    }

    pub fn write_tables(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        let functions = self.shown().map(|(it, _)| it.function).chain(self.inclusive_times().map(|(id, _)| id));
        let labels = Labels::new(self.times, style.spelling, functions);
        style.write_text(out, &figures::headline(&self.times.total))?;
        for (neighbours, links) in self.shown() {
            writeln!(out)?;
            style.write_caption(out, &self.heading(neighbours, &labels[neighbours.function]))?;
            let title = if self.direction == Direction::Callers { "Caller" } else { "Callee" };
            table_of(self.times, links, &labels, title).write(out, style)?;
        }
        style.write_closing(out, &self.closing())
    }

    fn heading(&self, neighbours: &Neighbours, label: &str) -> String {
        let none = match self.direction {
            _ if !neighbours.links.is_empty() => "",
            Direction::Callers => ". No caller of it was seen.",
            Direction::Callees => ". No call from it was seen.",
        };
        figures::summary(self.times, neighbours.function, label) + none
    }

    fn closing(&self) -> Vec<String> {
        if self.matching.is_empty() {
            return vec!["No function that ran matches. `gmonr top --limit 0` lists them.".into()];
        }
        let functions = self.matching.len() - self.shown().count();
        let sites: usize = self.shown().map(|(all, shown)| all.links.len() - shown.len()).sum();
        let hidden =
            [(sites, "call site"), (functions, "matching function")].into_iter().filter(|&(count, _)| count > 0);
        let hidden: Vec<_> = hidden.map(|(count, noun)| counted(count, noun)).collect();
        let mut closing = Vec::new();
        if !hidden.is_empty() {
            closing.push(format!("{} left out: --limit 0 shows all.", hidden.join(" and ")));
        }
        let of_functions = self.shown().map(|(it, _)| self.times.inclusive[it.function]);
        let times = self.inclusive_times().map(|(_, time)| time).chain(of_functions);
        closing.extend(figures::inclusive_legend(times, &self.times.total));
        closing
    }
}

pub(super) fn table_of(times: &Times, links: &[(FunctionId, Link, Flow)], labels: &Labels, title: &str) -> Table {
    let mut table =
        Table::of_numbers(&["Incl.", "Incl. %", "Calls"], &[(title, Column::Name), ("Call site", Column::Aside)]);
    let has_counts = links.iter().any(|(_, link, flow)| flow.calls > 0 || link.is_inlined);
    for (neighbour, link, flow) in links {
        let is_recursion = link.caller == link.callee;
        let figures = [figures::inclusive_amount, figures::inclusive_percent].map(|cell| cell(flow.time, &times.total));
        let calls = match flow.calls {
            0 if link.is_inlined => "inlined".into(),
            0 if has_counts => "?".into(),
            0 => String::new(),
            calls => figures::count(calls),
        };
        let label = labels[*neighbour].clone() + if is_recursion { " (itself)" } else { "" };
        let rest = [calls, label, link.call_site.map(SourceLine::short).unwrap_or_default()];
        let cells = if is_recursion { Default::default() } else { figures }.into_iter().chain(rest);
        table.add(cells, if flow.time.samples > 0.0 { Tone::Plain } else { Tone::Faint });
    }
    table
}
