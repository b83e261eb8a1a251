//! What was inlined, where, and what it cost.

use std::cell::OnceCell;
use std::io::{self, Write};

use index_vec::{IndexVec, index_vec};
use indexmap::IndexMap;
use itertools::Itertools;
use regex_lite::Regex;
use rustc_hash::FxBuildHasher;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Column, Table, TableStyle, Tone};
use super::{csv, figures, passes};
use crate::analysis::Analysis;
use crate::debuginfo::SourceLine;
use crate::source::{FrameId, Inlining, SourceId};
use crate::support::Samples;
use crate::support::grouped::Grouped;
use crate::support::text::{counted, lossy};

const SITES_IN_A_TABLE: usize = 3;

/// What was inlined, where, and what it cost.
#[derive(Serialize, JsonSchema)]
pub struct InlinesDocument {
    total_seconds: f64,
    /// Hottest first.
    pub inlined: Vec<InlinedFunction>,
}

#[derive(Serialize, JsonSchema)]
pub struct InlinedFunction {
    name: String,
    symbol: String,
    file: Option<String>,
    line: Option<u32>,
    /// Whether no body of its own remains.
    inlined_away: bool,
    /// In the own code of its inlined copies.
    self_seconds: f64,
    /// With the code inlined into those copies.
    total_seconds: f64,
    sites: Vec<Site>,
}

#[derive(Serialize, JsonSchema)]
struct Site {
    caller: String,
    file: Option<String>,
    line: Option<u32>,
    seconds: f64,
}

#[derive(Clone, Copy)]
struct Row {
    function: SourceId,
    own: Samples,
    total: Samples,
    /// Whether it is library code that only other inlined library code uses.
    is_internal: bool,
}

pub struct Inlines<'i, 'a> {
    analysis: &'i Analysis<'i, 'a>,
    copies: Grouped<FrameId>,
    rows: Vec<Row>,
}

impl<'i, 'a> Inlines<'i, 'a> {
    pub fn new(analysis: &'i Analysis<'i, 'a>, filter: Option<&Regex>) -> Self {
        let source = &analysis.source;
        let copies = source
            .frames
            .iter_enumerated()
            .filter(|(_, frame)| frame.parent.is_some())
            .map(|(id, frame)| (frame.function.index(), id));
        let copies = Grouped::new(source.functions.len(), copies);
        let inlined =
            source.functions.iter_enumerated().filter(|(_, function)| function.is_inlined && passes(filter, function));
        let mut rows: Vec<_> = inlined
            .map(|(function, _)| {
                let copies = copies.get(function.index());
                let sampled = || copies.iter().copied().filter(|&copy| source.frames[copy].total > 0.0);
                let is_nested = |copy| {
                    source
                        .stack(copy)
                        .skip(1)
                        .any(|outer| source.frames[outer].function == function && source.frames[outer].parent.is_some())
                };
                Row {
                    function,
                    own: sampled().fold(0.0, |sum, copy| sum + source.frames[copy].own),
                    total: sampled()
                        .filter(|&copy| !is_nested(copy))
                        .fold(0.0, |sum, copy| sum + source.frames[copy].total),
                    is_internal: filter.is_none()
                        && source.functions[function].is_system
                        && sampled().all(|copy| source.is_library_internal(copy)),
                }
            })
            .collect();
        rows.sort_by(|a, b| {
            b.total.total_cmp(&a.total).then(b.own.total_cmp(&a.own)).then(a.is_internal.cmp(&b.is_internal))
        });
        Self { analysis, copies, rows }
    }

    pub fn sampled(&self) -> usize {
        self.rows.partition_point(|row| row.total > 0.0)
    }

    /// The caller, place and time of each call site, hottest first.
    fn sites(&self, function: SourceId) -> Vec<((SourceId, Option<SourceLine<'a>>), Samples)> {
        let frames = &self.analysis.source.frames;
        let mut sites: IndexMap<_, Samples, FxBuildHasher> = IndexMap::default();
        for copy in self.copies.get(function.index()).iter().map(|&copy| &frames[copy]) {
            // A function that was split in two has its rest inlined into itself, which is no call in the source.
            if let Some(caller) = copy.parent.map(|parent| frames[parent].function).filter(|&caller| caller != function)
            {
                *sites.entry((caller, copy.call_site)).or_default() += copy.total;
            }
        }
        sites.sorted_by(|_, a, _, b| b.total_cmp(a)).collect()
    }

    pub fn document(&self, limit: usize) -> InlinesDocument {
        let (analysis, functions) = (self.analysis, &self.analysis.source.functions);
        let names: IndexVec<SourceId, OnceCell<String>> = index_vec![OnceCell::new(); functions.len()];
        let name = |id: SourceId| names[id].get_or_init(|| functions[id].name.full()).clone();
        let inlined = self.rows.iter().take(limit).map(|row| {
            let function = &functions[row.function];
            let sites = self.sites(row.function).into_iter().map(|((caller, at), samples)| Site {
                caller: name(caller),
                file: at.map(|at| lossy(at.file)),
                line: at.map(|at| at.line),
                seconds: analysis.seconds(samples),
            });
            InlinedFunction {
                name: name(row.function),
                symbol: lossy(function.symbol),
                file: function.location.map(|at| lossy(at.file)),
                line: function.location.map(|at| at.line),
                inlined_away: function.inlining() == Inlining::Away,
                self_seconds: analysis.seconds(row.own),
                total_seconds: analysis.seconds(row.total),
                sites: sites.collect(),
            }
        });
        InlinesDocument { total_seconds: analysis.seconds(analysis.source.total), inlined: inlined.collect() }
    }

    /// One row for each call site.
    pub fn write_csv(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let document = self.document(limit);
        let rows = document.inlined.iter().flat_map(|it| {
            it.sites.iter().map(|site| {
                serde_json::json!({ "name": it.name, "inlined_away": it.inlined_away, "self_seconds": it.self_seconds, "total_seconds": it.total_seconds, "site": site })
            })
        });
        csv::write(
            out,
            "name inlined_away self_seconds total_seconds site/caller site/file site/line site/seconds",
            rows,
        )
    }

    /// Unless `everything` is asked for, cold functions and library internals appear only if all rows fit the limit.
    pub fn write_table(
        &self,
        out: &mut impl Write,
        style: &TableStyle,
        limit: usize,
        everything: bool,
    ) -> io::Result<()> {
        let (analysis, source) = (self.analysis, &self.analysis.source);
        if self.rows.is_empty() {
            return style.write_text(out, match analysis.program.debug.is_present() {
                true => "No inlined function to list.",
                false => "The executable has no debug information, so it does not say what was inlined. Rebuild it with -g.",
            });
        }
        let inlined =
            source.frames.iter().filter(|frame| frame.parent.is_some()).fold(0.0, |sum, frame| sum + frame.own);
        style.write_text(
            out,
            &format!(
                "{} Inlined code holds {} of the time.",
                analysis.headline(),
                figures::percent(analysis.percent(inlined))
            ),
        )?;
        writeln!(out)?;
        let numbers = ["Total", "Share", "Self"].map(|title| (title, Column::Number));
        let mut table = Table::new(
            &[&numbers[..], &[("Inlined", Column::Word), ("Function", Column::Name), ("Call sites", Column::Aside)]]
                .concat(),
        );
        let is_worth_a_row =
            |row: &&Row| everything || self.rows.len() <= limit || (row.total > 0.0 && !row.is_internal);
        let shown: Vec<_> = self.rows.iter().filter(is_worth_a_row).take(limit).collect();
        for (row, name) in
            shown.iter().zip(style.distinct_names(shown.iter().map(|row| &source.functions[row.function].name)))
        {
            let function = &source.functions[row.function];
            let cells = [
                figures::seconds(analysis.seconds(row.total)),
                figures::percent(analysis.percent(row.total)),
                figures::seconds(analysis.seconds(row.own)),
                if function.inlining() == Inlining::Away { "away" } else { "in places" }.into(),
                name,
            ];
            let sites = self.site_lines(row, style, everything);
            table.add_lines(
                cells.map(|cell| vec![cell]).into_iter().chain([sites]),
                if row.total > 0.0 { Tone::Plain } else { Tone::Faint },
            );
        }
        table.write(out, style)?;
        writeln!(out)?;
        let left_out = match self.rows.len() - shown.len() {
            0 => String::new(),
            rows => {
                format!(" {} left out: --all shows the cold ones and library internals.", counted(rows, "function"))
            }
        };
        style.write_text(out, &format!("Total includes the code inlined into a function. One that is inlined away has no body left, so gprof cannot name it.{left_out}"))
    }

    fn site_lines(&self, row: &Row, style: &TableStyle, everything: bool) -> Vec<String> {
        let sites = self.sites(row.function);
        let is_worth_a_line = |(place, (_, samples)): &(usize, &(_, Samples))| {
            everything
                || (*place < SITES_IN_A_TABLE && (*samples > 0.0 || *place == 0 || sites.len() <= SITES_IN_A_TABLE))
        };
        let lines = (sites.iter().enumerate().take_while(is_worth_a_line))
            .map(|(_, &((caller, at), _))| {
                let caller = style.name(&self.analysis.source.functions[caller].name);
                at.map_or(format!("in {caller}"), |at| format!("{} in {caller}", figures::place(at)))
            })
            .collect_vec();
        let more = sites.len() - lines.len();
        // Instances of one template read alike.
        let mut lines = lines.into_iter().unique().collect_vec();
        if let Some(last) = lines.last_mut().filter(|_| more > 0) {
            *last += &format!(", {more} more");
        }
        lines
    }
}
