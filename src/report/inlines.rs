//! What was inlined, where, and what it cost.

use std::cell::OnceCell;
use std::io::{self, Write};

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Column, Table, TableStyle, Tone, branch_marks};
use super::{SumKeys, columns_in_unit, csv, figures};
use crate::model::profile::{FunctionId, Inlining, SourceLine};
use crate::query::{InlineBranch, InlinedRow, Inlines, Labels, Times, Total};
use crate::support::text::{counted, lossy};

const SITES_IN_A_TABLE: usize = 3;
const TIME_COLUMNS: [&str; 3] = ["With inlined", "Share", "Self"];
const TREES: usize = 8;
/// Thinner branches are left out unless all are asked for.
const LEAST_SHARE: f64 = 0.01;

/// What was inlined, where, and what it cost.
#[derive(Serialize, JsonSchema)]
pub struct InlinesDocument {
    #[serde(flatten)]
    sum: SumKeys,
    /// Hottest first.
    pub inlined: Vec<InlinedFunction>,
}

#[derive(Serialize, JsonSchema)]
pub struct InlinedFunction {
    name: String,
    symbol: String,
    /// The executable or library that holds it.
    module: String,
    file: Option<String>,
    line: Option<u32>,
    /// Whether no body of its own remains.
    inlined_away: bool,
    /// In the own code of its inlined copies.
    self_seconds: Option<f64>,
    self_value: f64,
    /// With the code inlined into those copies.
    total_seconds: Option<f64>,
    total_value: f64,
    sites: Vec<Site>,
}

#[derive(Serialize, JsonSchema)]
struct Site {
    caller: String,
    file: Option<String>,
    line: Option<u32>,
    seconds: Option<f64>,
    value: f64,
}

pub fn document(inlines: &Inlines, limit: usize) -> InlinesDocument {
    let (total, functions) = (&inlines.total, &inlines.profile.functions);
    let names: IndexVec<FunctionId, OnceCell<String>> = index_vec![OnceCell::new(); functions.len()];
    let name = |id: FunctionId| names[id].get_or_init(|| functions[id].name.full()).clone();
    let inlined = inlines.rows.iter().take(limit).map(|row| {
        let function = &functions[row.function];
        let sites = inlines.call_sites(row.function).into_iter().map(|((caller, at), samples)| Site {
            caller: name(caller),
            file: at.map(|at| lossy(&at.file)),
            line: at.map(|at| at.line),
            seconds: total.seconds(samples),
            value: total.value(samples),
        });
        InlinedFunction {
            name: name(row.function),
            symbol: lossy(&function.symbol),
            module: inlines.profile.module_name(function.module),
            file: function.line.as_ref().map(|at| lossy(&at.file)),
            line: function.line.as_ref().map(|at| at.line),
            inlined_away: function.inlining() == Inlining::Away,
            self_seconds: total.seconds(row.own),
            total_seconds: total.seconds(row.total),
            self_value: total.value(row.own),
            total_value: total.value(row.total),
            sites: sites.collect(),
        }
    });
    InlinesDocument { sum: SumKeys::new(total), inlined: inlined.collect() }
}

/// One row for each call site.
pub fn write_csv(out: &mut impl Write, document: &InlinesDocument, total: &Total) -> io::Result<()> {
    let rows = document.inlined.iter().flat_map(|it| {
        it.sites.iter().map(|site| {
            serde_json::json!({
                "name": it.name,
                "inlined_away": it.inlined_away,
                "self_seconds": it.self_seconds,
                "total_seconds": it.total_seconds,
                "self_value": it.self_value,
                "total_value": it.total_value,
                "site": site,
            })
        })
    });
    let columns = "name inlined_away self_seconds total_seconds site/caller site/file site/line site/seconds";
    csv::write(out, &columns_in_unit(columns, total), rows)
}

pub struct InlineTables<'t> {
    pub inlines: &'t Inlines<'t>,
    pub times: &'t Times<'t>,
    pub style: TableStyle,
    /// Whether cold functions, every call site and library internals are asked for.
    pub everything: bool,
}

/// A function's row, with the call sites that are shown and the number of the others.
type ShownRow<'t> = (&'t InlinedRow, Vec<(FunctionId, Option<&'t SourceLine>)>, usize);

impl<'t> InlineTables<'t> {
    pub fn write(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let Self { inlines, times, style, everything } = self;
        if inlines.rows.is_empty() {
            let text = match &times.profile.modules[0] {
                program if program.has_only_names => "Folded stacks do not say what was inlined.",
                program if program.has_debug_info => "No inlined function to list.",
                _ => {
                    "The executable has no debug information, so it does not say what was inlined. Rebuild it with -g."
                }
            };
            return style.write_text(out, text);
        }
        let rows = self.shown_rows(limit);
        let branches = match everything {
            true => inlines.tree(usize::MAX, 0.0, true),
            false => inlines.tree(TREES, LEAST_SHARE * times.total.samples, false),
        };
        let in_rows = rows.iter().flat_map(|(row, sites, _)| sites.iter().map(|site| site.0).chain([row.function]));
        let labels = Labels::new(times, style.spelling, in_rows.chain(branches.iter().map(|branch| branch.function)));

        let share = figures::percent_in_words(times.total.percent(inlines.samples()));
        let (headline, whole) = (figures::headline(&times.total), figures::whole(&times.total));
        style.write_text(out, &format!("{headline} Inlined code holds {share} of {whole}."))?;
        writeln!(out)?;
        self.table_of_functions(&rows, &labels).write(out, style)?;
        style.write_paragraph(out, &closing(inlines.rows.len() - rows.len()))?;
        if !branches.is_empty() {
            writeln!(out)?;
        }
        self.table_of_branches(&branches, &labels).write(out, style)
    }

    /// Unless everything is asked for, cold functions and library internals appear only if all rows fit the limit.
    fn shown_rows(&self, limit: usize) -> Vec<ShownRow<'t>> {
        let all_fit = self.everything || self.inlines.rows.len() <= limit;
        let rows = self.inlines.rows.iter().filter(|row| all_fit || (row.total > 0.0 && !row.is_internal));
        let with_sites = |row: &'t InlinedRow| {
            let sites = self.inlines.call_sites(row.function);
            let sampled = sites.partition_point(|&(_, samples)| samples > 0.0);
            let shown = match self.everything || sites.len() <= SITES_IN_A_TABLE {
                true => sites.len(),
                false => sampled.clamp(1, SITES_IN_A_TABLE),
            };
            (row, sites[..shown].iter().map(|&(site, _)| site).collect(), sites.len() - shown)
        };
        rows.take(limit).map(with_sites).collect()
    }

    fn time_cells(&self, own: f64, with_inlined: f64) -> [String; 3] {
        let total = &self.times.total;
        let share = figures::percent(total.percent(with_inlined));
        [figures::amount(with_inlined, total), share, figures::amount(own, total)]
    }

    fn table_of_functions(&self, rows: &[ShownRow], labels: &Labels) -> Table {
        let mut table = Table::of_numbers(
            &TIME_COLUMNS,
            &[("Inlined", Column::Word), ("Function", Column::Name), ("Call sites", Column::Aside)],
        );
        for (row, sites, more) in rows {
            let is_away = self.times.profile.functions[row.function].inlining() == Inlining::Away;
            let words = [if is_away { "everywhere" } else { "partly" }.into(), labels[row.function].clone()];
            let site_line = |&(caller, at): &(FunctionId, Option<&SourceLine>)| match at {
                Some(at) => format!("{} in {}", at.short(), labels[caller]),
                None => format!("in {}", labels[caller]),
            };
            let mut lines = sites.iter().map(site_line).collect_vec();
            if let (Some(last), 1..) = (lines.last_mut(), more) {
                *last += &format!(", {more} more");
            }
            let cells = self.time_cells(row.own, row.total).into_iter().chain(words).map(|cell| vec![cell]);
            table.add_lines(cells.chain([lines]), if row.total > 0.0 { Tone::Plain } else { Tone::Faint });
        }
        table
    }

    fn table_of_branches(&self, branches: &[InlineBranch], labels: &Labels) -> Table {
        let mut table = Table::of_numbers(
            &TIME_COLUMNS,
            &[("What was inlined into what", Column::Name), ("Call site", Column::Aside)],
        );
        for (branch, marks) in branches.iter().zip(branch_marks(&branches.iter().map(|it| it.depth).collect_vec())) {
            let names = [marks + &labels[branch.function], branch.call_site.map(SourceLine::short).unwrap_or_default()];
            table.add(self.time_cells(branch.own, branch.total).into_iter().chain(names), Tone::Plain);
        }
        table
    }
}

fn closing(rows_left_out: usize) -> String {
    let legend = "Self is a function's own code, and With inlined adds the code inlined into it. A function that is inlined \
                  everywhere has no symbol, so gprof cannot name it.";
    match rows_left_out {
        0 => legend.into(),
        rows => {
            format!("{legend} {} left out: --all shows the cold ones and library internals.", counted(rows, "function"))
        }
    }
}
