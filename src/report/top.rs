//! Where the time went.

use std::io::{self, Write};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::spread::{self, SpreadKeys};
use super::table::{Column, Table, TableStyle, Tone};
use super::{TotalKeys, WaitKeys, csv, figures};
use crate::load::fold::is_foldable;
use crate::model::names;
use crate::model::note::FEW_SAMPLES;
use crate::model::profile::{Function, FunctionId, Inlining, Name};
use crate::query::{
    Breakdown, By, Costs, Extremes, Inclusive, Labels, Ranked, Ranking, Spread, SystemCode, Times, UnitCosts,
};
use crate::support::text::{counted, lossy};

/// Where the time went.
#[derive(Serialize, JsonSchema)]
pub struct TopDocument {
    by: By,
    #[serde(flatten)]
    total: TotalKeys,
    pub(crate) rows: Vec<TopRow>,
}

/// The time and calls of one function, symbol, line, file or address.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TopRow {
    /// The function's full name, `FILE:LINE`, `FILE`, `SYMBOL+OFFSET` or the module.
    pub name: String,
    /// The linkage name, or else the plain name. For a line or file, that of its hottest function.
    pub symbol: String,
    /// Samples in its own code. A bin that it shares with a neighbour leaves a fraction.
    pub self_samples: f64,
    /// The same in seconds. Where the metric is not a time, it is NaN, and null in JSON.
    #[schemars(with = "Option<f64>")]
    pub self_seconds: f64,
    /// Its share of all samples.
    pub percent: f64,
    /// One standard error of `self_seconds`.
    #[schemars(with = "Option<f64>")]
    pub error_seconds: f64,
    /// With the code inlined into it and the functions that it calls.
    pub inclusive_seconds: Option<f64>,
    /// Whether `inclusive_seconds` assumes that all calls to a function cost the same.
    pub inclusive_is_estimate: bool,
    /// Calls from other functions, if they were counted.
    pub calls: Option<u64>,
    /// Whether some calls were inlined or not counted.
    pub calls_are_partial: bool,
    /// Whether the function has inlined copies.
    pub inlined: bool,
    /// Its source file.
    pub file: Option<String>,
    /// Its line in that file.
    pub line: Option<u32>,
    /// The least that `inclusive_seconds` can be, sampling error aside.
    pub inclusive_low_seconds: Option<f64>,
    /// The most that it can be.
    pub inclusive_high_seconds: Option<f64>,
    /// `inclusive_seconds` as a share of all samples.
    pub inclusive_percent: Option<f64>,
    /// The file name of the executable or library that it is in.
    pub module: String,
    /// In a ranking of addresses: that of the instruction or the bin, in hexadecimal, as the linker numbered it.
    pub address: Option<String>,
    /// Its own part of the metric, in the metric's unit.
    pub self_value: f64,
    /// One standard error of `self_value`.
    pub error_value: f64,
    /// With the code inlined into it and the functions that it calls.
    pub inclusive_value: Option<f64>,
    /// For a function: the part of `self_seconds` that was in system calls and page faults, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kernel_seconds: Option<f64>,
    /// For a function's own code, if both events were recorded and it has enough samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions_per_cycle: Option<f64>,
    /// For a function's counted instructions: one standard error of `inclusive_value`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inclusive_error_value: Option<f64>,
    /// For a function's time, if a run was counted: the instructions of its own code, in as many runs as were timed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    /// If a run was counted, and the figure is sure enough: `inclusive_value` over `calls`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value_per_call: Option<f64>,
    /// Likewise, its own time outside the kernel over `instructions`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seconds_per_instruction: Option<f64>,
    #[serde(flatten)]
    waits: WaitKeys,
    /// With `--spread` or `--by module`: its own time over the threads or processes, if several are compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    spread: Option<SpreadKeys>,
}

const NOTABLE_KERNEL_PERCENT: f64 = 5.0;
/// A first look leaves out a function with less than this share of the hottest one's time, unless it leads to much.
const TELLING_SHARE_OF_THE_HOTTEST: f64 = 0.02;
const TELLING_INCLUSIVE_PERCENT: f64 = 10.0;
/// A library function with less of a row's time is not named beside it.
const NOTABLE_SHARE_OF_A_ROW: f64 = 0.15;
const CSV_COLUMNS: &str = "name symbol self_samples self_seconds percent error_seconds inclusive_seconds inclusive_is_estimate \
                           calls calls_are_partial inlined file line inclusive_low_seconds inclusive_high_seconds \
                           inclusive_percent module address";
const SPREAD_COLUMNS: &str =
    "spread/least_seconds spread/mean_seconds spread/most_seconds spread/least_in spread/most_in";

pub struct Top<'t, 'p> {
    times: &'t Times<'p>,
    by: By,
    pub(super) rows: Vec<Ranked<'p>>,
    spread: Option<&'t Spread>,
    /// For rows of functions.
    breakdown: Option<Breakdown>,
    /// If the self times include it.
    system_code: Option<&'t SystemCode>,
    unit_costs: Option<UnitCosts>,
}

impl<'t, 'p> Top<'t, 'p> {
    pub fn new(times: &'t Times<'p>, ranking: &Ranking) -> Self {
        let breakdown = (ranking.by == By::Function).then(|| Breakdown::of(&times.view));
        let unit_costs = (ranking.by == By::Function).then(|| UnitCosts::of(times)).flatten();
        let (by, rows) = (ranking.by, ranking.rows(times));
        Self { times, by, rows, spread: None, breakdown, unit_costs, system_code: None }
    }

    /// For rows of functions or modules.
    pub fn with_spread(self, spread: Option<&'t Spread>) -> Self {
        Self { spread: spread.filter(|spread| spread.working.is_some()), ..self }
    }

    /// For a profile whose system code is folded.
    pub fn with_system_code(self, system_code: Option<&'t SystemCode>) -> Self {
        Self { system_code, ..self }
    }

    /// Puts the rows that say something first, and gives their number.
    pub fn put_telling_rows_first(&mut self) -> usize {
        let (profile, total) = (self.times.profile, &self.times.total);
        let hottest = self.rows.first().map_or(0.0, |row| row.own);
        let says_something = |row: &Ranked| {
            let leads_to_much = row.inclusive.is_some_and(|it| total.percent(it.samples) >= TELLING_INCLUSIVE_PERCENT);
            let is_users = !is_foldable(profile, &profile.functions[row.function]);
            row.own > TELLING_SHARE_OF_THE_HOTTEST * hottest
                || (is_users && leads_to_much)
                || (row.calls.count().is_some() && total.samples < FEW_SAMPLES as f64)
        };
        self.rows.sort_by_key(|row| !says_something(row));
        self.rows.partition_point(says_something)
    }

    /// As in `70% in fprintf, 20% in std::map::find`.
    fn library_cell(&self, row: &Ranked, style: &TableStyle) -> String {
        let called = self.system_code.iter().flat_map(|it| it.called_by(row.function));
        let name_of =
            |id: FunctionId| names::as_called(&style.spelling.of(&self.times.profile.functions[id].name)).to_owned();
        let shares = called.map(|(id, samples)| (name_of(id), samples / row.own)).into_grouping_map().sum();
        let notable = shares.into_iter().filter(|(_, share)| *share >= NOTABLE_SHARE_OF_A_ROW);
        let largest = notable.sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))).take(2);
        largest.map(|(name, share)| format!("{:.0}% in {name}", 100.0 * share)).join(", ")
    }

    fn spread_of(&self, row: &Ranked) -> Option<(Extremes, &Spread)> {
        let (spread, module) = (self.spread?, self.function(row).module);
        Some((if self.by == By::Module { spread.modules[module]? } else { spread.functions[row.function]? }, spread))
    }

    /// The inclusive times of the first rows.
    pub fn inclusive_times(&self, limit: usize) -> impl Iterator<Item = (FunctionId, Inclusive)> {
        self.rows.iter().take(limit).filter_map(|row| Some((row.function, row.inclusive?)))
    }

    fn function(&self, row: &Ranked) -> &Function {
        &self.times.profile.functions[row.function]
    }

    fn in_kernel(&self, row: &Ranked) -> Option<f64> {
        self.breakdown.as_ref()?.in_kernel(row.function)
    }

    fn instructions_per_cycle(&self, row: &Ranked) -> Option<f64> {
        self.breakdown.as_ref()?.instructions_per_cycle(row.function)
    }

    fn costs(&self, row: &Ranked) -> Costs {
        let shown = self.unit_costs.as_ref().filter(|_| self.spread.is_none());
        shown.map(|it| it.of_function(row.function)).unwrap_or_default()
    }

    fn has_notable_kernel_time(&self, shown: &[Ranked]) -> bool {
        self.times.total.percent(shown.iter().filter_map(|row| self.in_kernel(row)).sum()) >= NOTABLE_KERNEL_PERCENT
    }

    fn inlining(&self, row: &Ranked) -> Inlining {
        if self.by == By::Function { self.function(row).inlining() } else { Inlining::Nowhere }
    }

    pub fn document(&self, limit: usize) -> TopDocument {
        TopDocument {
            by: self.by,
            total: TotalKeys::new(&self.times.total),
            rows: self.rows.iter().take(limit).map(|row| self.document_row(row)).collect(),
        }
    }

    fn document_row(&self, row: &Ranked) -> TopRow {
        let (total, costs) = (&self.times.total, self.costs(row));
        TopRow {
            name: match row.address {
                Some((_, offset)) => figures::with_offset(&names::full_text(row.symbol), offset),
                None => {
                    row.place_name(self.by, self.times.profile).unwrap_or_else(|| row.name(self.by, self.times).full())
                }
            },
            symbol: lossy(row.symbol),
            self_samples: row.own,
            self_seconds: total.seconds(row.own).unwrap_or(f64::NAN),
            percent: total.percent(row.own),
            error_seconds: total.seconds(row.error()).unwrap_or(f64::NAN),
            inclusive_seconds: row.inclusive.and_then(|it| total.seconds(it.samples)),
            inclusive_is_estimate: row.inclusive.is_some_and(|it| it.is_estimate()),
            calls: row.calls.count(),
            calls_are_partial: row.calls.is_partial(),
            inlined: self.inlining(row) != Inlining::Nowhere,
            file: row.line.as_ref().map(|at| lossy(&at.file)),
            line: row.line.as_ref().map(|at| at.line).filter(|&line| line != 0),
            inclusive_low_seconds: row.inclusive.and_then(|it| total.seconds(it.low)),
            inclusive_high_seconds: row.inclusive.and_then(|it| total.seconds(it.high)),
            inclusive_percent: row.inclusive.map(|it| total.percent(it.samples)),
            module: self.times.profile.module_name(self.function(row).module),
            address: row.address.map(|(address, _)| format!("{address:#x}")),
            self_value: total.value(row.own),
            error_value: total.value(row.error()),
            inclusive_value: row.inclusive.map(|it| total.value(it.samples)),
            kernel_seconds: self.in_kernel(row).and_then(|samples| total.seconds(samples)),
            instructions_per_cycle: self.instructions_per_cycle(row),
            inclusive_error_value: costs.inclusive_error,
            instructions: costs.instructions,
            value_per_call: costs.per_call,
            seconds_per_instruction: costs.seconds_per_instruction,
            waits: WaitKeys::new(&row.waits, total),
            spread: self.spread_of(row).map(|(extremes, spread)| SpreadKeys::new(extremes, spread, total)),
        }
    }

    pub fn write_csv(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let columns = [CSV_COLUMNS, if self.spread.is_some() { SPREAD_COLUMNS } else { "" }].join(" ");
        csv::write(out, &WaitKeys::after(&columns, &self.times.total), self.document(limit).rows)
    }

    pub fn write_table(&self, out: &mut impl Write, style: &TableStyle, limit: usize) -> io::Result<()> {
        let (shown, hidden) = self.rows.split_at(limit.min(self.rows.len()));
        style.write_text(out, &figures::headline(&self.times.total))?;
        writeln!(out)?;
        self.table_of(shown, style).write(out, style)?;
        if !shown.is_empty() {
            writeln!(out)?;
        }
        let mut closing = Vec::new();
        if !hidden.is_empty() {
            closing.push(self.sentence_on(hidden));
        }
        closing.extend(self.legend(shown));
        style.write_text(out, &closing.join(" "))
    }

    /// What a row is called in a sentence, and the titles of the two columns that name it.
    fn words(&self) -> (&'static str, [&'static str; 2]) {
        match self.by {
            By::Function => ("function", ["Function", "Location"]),
            By::Symbol => ("symbol", ["Symbol", "Location"]),
            By::Line => ("line", ["Line", "Function"]),
            By::File => ("file", ["File", "Path"]),
            By::Address => ("place", ["Address", "Source"]),
            By::Module | By::Thread | By::Process | By::Program => ("module", ["Module", "Mostly in"]),
        }
    }

    pub(super) fn table_of(&self, shown: &[Ranked], style: &TableStyle) -> Table {
        let (_, titles) = self.words();
        let numbers = [
            ("Self", Column::Number),
            ("±", Column::Number),
            ("Share", Column::Number),
            ("Incl.", Column::Number),
            ("±", Column::Number),
            ("Incl. %", Column::Spare),
            ("Calls", Column::Number),
            ("Per call", Column::Number),
            ("Instr.", Column::Spare),
            ("Per instr.", Column::Number),
            ("Kind", Column::Word),
            ("Kernel", Column::Spare),
            ("IPC", Column::Number),
            ("Least", Column::Number),
            ("Mean", Column::Number),
            ("Most", Column::Number),
            ("Most in", Column::Word),
        ];
        let mut columns = [&numbers[..], &[(titles[0], Column::Name), (titles[1], Column::Aside)]].concat();
        columns.extend(self.system_code.map(|_| ("Of Self", Column::Aside)));
        let mut table = Table::new(&columns);
        let has_counts = shown.iter().any(|row| row.calls.count().is_some());
        let shows_the_kernel = self.has_notable_kernel_time(shown);
        for (row, label) in shown.iter().zip(self.labels(shown, style)) {
            let in_kernel = self.in_kernel(row).filter(|_| shows_the_kernel);
            let causes = [
                figures::amount_or_blank(in_kernel.unwrap_or(0.0), &self.times.total),
                self.instructions_per_cycle(row).map(|it| format!("{it:.2}")).unwrap_or_default(),
            ];
            let figures = self.figure_cells(row, has_counts);
            let spread = self.spread_of(row).map(|(it, spread)| spread::cells(it, spread, &self.times.total));
            let cells = figures.into_iter().chain(causes).chain(spread.unwrap_or_default());
            let cells = cells.chain(self.name_cells(row, label, style));
            let cells = cells.chain(self.system_code.map(|_| self.library_cell(row, style)));
            table.add(cells, if row.own > 0.0 { Tone::Plain } else { Tone::Faint });
        }
        table
    }

    fn sentence_on(&self, hidden: &[Ranked]) -> String {
        let (noun, _) = self.words();
        let share =
            figures::percent_in_words(self.times.total.percent(hidden.iter().fold(0.0, |sum, row| sum + row.own)));
        let (rows, whole) = (counted(hidden.len(), noun), figures::whole(&self.times.total));
        format!("{rows} left out, with {share} of {whole}: --limit 0 shows all.")
    }

    fn labels(&self, rows: &[Ranked], style: &TableStyle) -> Vec<String> {
        if self.by == By::Symbol {
            let names: Vec<_> = rows.iter().map(|row| row.name(self.by, self.times)).collect();
            let symbols: Vec<_> = names.iter().zip(rows).map(|(name, row)| (name, self.function(row))).collect();
            return Labels::among(self.times.profile, style.spelling, &symbols);
        }
        let labels = Labels::new(self.times, style.spelling, rows.iter().map(|row| row.function));
        rows.iter().map(|row| labels[row.function].clone()).collect()
    }

    fn figure_cells(&self, row: &Ranked, has_counts: bool) -> [String; 11] {
        // The spread takes the room of the inclusive time and the calls.
        let has_room = self.spread.is_none() || self.by != By::Function;
        let inclusive = row.inclusive.filter(|_| has_room);
        let (total, costs) = (&self.times.total, self.costs(row));
        let unit_cost = |cost: Option<f64>| cost.map(|it| figures::unit_cost(it, total)).unwrap_or_default();
        [
            figures::amount(row.own, total),
            figures::amount_or_blank(row.error(), total),
            figures::percent(total.percent(row.own)),
            inclusive.map(|time| figures::inclusive_amount(time, total)).unwrap_or_default(),
            figures::amount_or_blank(costs.inclusive_error.unwrap_or(0.0).round(), total),
            inclusive.map(|time| figures::inclusive_percent(time, total)).unwrap_or_default(),
            match self.by {
                _ if !has_counts || !has_room => String::new(),
                By::Function => figures::calls_of(self.function(row), row.calls),
                By::Symbol => figures::calls(row.calls),
                _ => String::new(),
            },
            unit_cost(costs.per_call),
            costs.instructions.map(figures::count).unwrap_or_default(),
            unit_cost(costs.seconds_per_instruction),
            figures::wait_kinds(&row.waits),
        ]
    }

    fn name_cells(&self, row: &Ranked, label: String, style: &TableStyle) -> [String; 2] {
        if let Some((address, offset)) = row.address {
            let symbol = figures::with_offset(&style.spelling.of(&Name::Symbol(row.symbol.clone())), offset);
            let source = row.line.as_ref().map_or(label.clone(), |at| format!("{} in {label}", at.short()));
            return [format!("{address:#x} {symbol}"), source];
        }
        match (self.by, &row.line) {
            (By::Module, _) => [self.times.profile.module_name(self.function(row).module), label],
            (By::Line, Some(at)) => [at.short(), label],
            (By::File, Some(at)) => [at.short(), at.full()],
            (By::Line | By::File, None) => ["(no line)".into(), label],
            (_, line) => {
                let location = figures::location(self.times.profile, self.function(row), &label, line.as_ref());
                [label, location]
            }
        }
    }

    /// Explains the marks that appear.
    fn legend(&self, shown: &[Ranked]) -> Vec<String> {
        let mut legend: Vec<String> = Vec::new();
        if shown.is_empty() {
            legend.push("Nothing to list.".into());
        }
        if self.system_code.is_some() {
            legend.push("Self includes the system code that a function calls.".into());
        }
        if shown.iter().any(|row| row.error() > 0.0) {
            legend.push("± is the sampling error.".into());
        }
        if shown.iter().any(|row| self.costs(row).inclusive_error >= Some(0.5)) && legend.is_empty() {
            legend.push("Self and Calls are exact, and ± is the sampling error of Incl.".into());
        }
        if shown.iter().any(|row| self.costs(row).seconds_per_instruction.is_some()) {
            legend.push("Per call is Incl. over Calls, and Per instr. is Self over the counted instructions.".into());
        }
        if self.has_notable_kernel_time(shown) {
            legend.push("Kernel is the part of Self in system calls and page faults.".into());
        }
        if shown.iter().any(|row| self.instructions_per_cycle(row).is_some()) {
            legend.push("IPC is instructions per cycle.".into());
        }
        if let Some(spread) = self.spread {
            legend.push(format!("Least, mean and most are self times over {}.", spread::over(spread)));
            return legend;
        }
        legend.extend(figures::inclusive_legend(shown.iter().filter_map(|row| row.inclusive), &self.times.total));
        if shown.iter().any(|row| row.calls.is_partial()) {
            legend.push("+ means that some calls were inlined or not counted.".into());
        }
        let is_in_headers = |row: &&Ranked| self.function(row).is_system && self.inlining(row) == Inlining::Away;
        if shown.iter().filter(is_in_headers).map(|row| row.own).sum::<f64>() > 0.1 * self.times.total.samples {
            legend.push("--fold-system gives the time of inlined library code to the functions that use it.".into());
        }
        legend
    }
}
