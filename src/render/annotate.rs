//! Source with time and calls beside each line.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use indexmap::IndexMap;
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Column, Table, TableStyle, Tone};
use super::{csv, figures, passes};
use crate::analysis::Analysis;
use crate::debuginfo::SourceLine;
use crate::input::SourceFinder;
use crate::notes::{self, Note};
use crate::source::{LineCost, Listing, SourceId};
use crate::support::text::{counted, lossy};

/// Minified or generated code can have lines of any length.
const MAX_LINE_CHARACTERS: usize = 400;

pub struct Query<'q> {
    pub filter: Option<&'q Regex>,
    pub functions: usize,
    /// How many of a function's costliest lines to show.
    pub lines: usize,
    pub context: u32,
}

/// Source with time and calls beside each line.
#[derive(Serialize, JsonSchema)]
pub struct AnnotateDocument {
    total_seconds: f64,
    /// The user's own code first, and hottest first.
    pub functions: Vec<AnnotatedFunction>,
}

#[derive(Serialize, JsonSchema)]
pub struct AnnotatedFunction {
    #[serde(skip)]
    pub id: SourceId,
    name: String,
    pub file: Option<String>,
    line: Option<u32>,
    self_seconds: f64,
    calls: Option<u64>,
    pub lines: Vec<AnnotatedLine>,
}

#[derive(Serialize, JsonSchema)]
pub struct AnnotatedLine {
    pub file: String,
    pub line: u32,
    pub self_seconds: f64,
    /// In code inlined at this line.
    pub inlined_seconds: f64,
    /// Counted calls made from this line.
    pub calls: u64,
    /// Null if the source file was not found.
    pub text: Option<String>,
}

pub struct Annotation<'n, 'a> {
    analysis: &'n Analysis<'n, 'a>,
    listings: BTreeMap<SourceId, Listing<'a>>,
    /// Those that match, in order. The document has the first of them.
    ranked: Vec<SourceId>,
    pub document: AnnotateDocument,
    /// On source files that are missing or have changed.
    pub notes: Vec<Note>,
}

impl<'n, 'a> Annotation<'n, 'a> {
    pub fn new(analysis: &'n Analysis<'n, 'a>, sources: &SourceFinder, query: &Query) -> Self {
        let functions = &analysis.source.functions;
        let mut listings = analysis.source.listings(&analysis.lines());
        // A function that was only called has nothing on its lines, but can still be asked for.
        for (id, _) in functions
            .iter_enumerated()
            .filter(|(_, function)| query.filter.is_some() && function.calls().count().is_some())
        {
            listings.entry(id).or_default();
        }
        let has_time = |id: &SourceId| {
            listings[id].lines.values().any(|line| line.total() > 0.0)
                && (listings[id].weight > 0.0 || !functions[*id].is_system)
        };
        let has_lines = |id: &SourceId| !listings[id].lines.is_empty() || functions[*id].location.is_some();
        let is_wanted =
            |id: &SourceId| has_lines(id) && (query.filter.is_some() || analysis.source.total == 0.0 || has_time(id));
        let mut ranked: Vec<_> =
            listings.keys().copied().filter(|id| is_wanted(id) && passes(query.filter, &functions[*id])).collect();
        let total = |id: &SourceId| listings[id].lines.values().map(LineCost::total).sum::<f64>();
        ranked.sort_by(|a, b| {
            (functions[*a].is_system.cmp(&functions[*b].is_system))
                .then(listings[b].weight.total_cmp(&listings[a].weight))
                .then_with(|| total(b).total_cmp(&total(a)))
        });

        let mut texts: IndexMap<&[u8], Option<Vec<String>>> = IndexMap::new();
        let annotated = ranked.iter().take(query.functions).map(|&id| {
            let (function, listing) = (&functions[id], &listings[&id]);
            let lines = lines_to_show(listing, function.location, query).into_iter().filter_map(|at| {
                let cost = listing.lines.get(&at);
                let text = texts.entry(at.file).or_insert_with(|| sources.lines_of(at.file));
                let text = text.as_ref().and_then(|lines| lines.get(at.line as usize - 1));
                let LineCost { own, inlined, calls } = cost.copied().or(text.map(|_| LineCost::default()))?;
                Some(AnnotatedLine {
                    file: lossy(at.file),
                    line: at.line,
                    self_seconds: analysis.seconds(own),
                    inlined_seconds: analysis.seconds(inlined),
                    calls,
                    text: text.map(|text| text.chars().take(MAX_LINE_CHARACTERS).collect()),
                })
            });
            AnnotatedFunction {
                id,
                name: function.name.full(),
                file: function.location.map(|at| lossy(at.file)),
                line: function.location.map(|at| at.line),
                self_seconds: analysis.seconds(function.own),
                calls: function.calls().count(),
                lines: lines.collect(),
            }
        });
        let document =
            AnnotateDocument { total_seconds: analysis.seconds(analysis.source.total), functions: annotated.collect() };
        let (found, missing): (Vec<_>, Vec<_>) = texts.keys().copied().partition(|path| texts[path].is_some());
        let changed = found.into_iter().find(|path| sources.is_newer_than_the_executable(path));
        let notes = notes::missing_sources(&missing).into_iter().chain(changed.map(notes::changed_source)).collect();
        Self { analysis, listings, ranked, document, notes }
    }

    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.document.functions.iter().flat_map(|function| {
            function.lines.iter().map(|line| {
                let mut row = serde_json::json!(line);
                row["function"] = function.name.clone().into();
                row
            })
        });
        csv::write(out, "function file line self_seconds inlined_seconds calls text", rows)
    }

    pub fn write_tables(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        style.write_text(out, &self.analysis.headline())?;
        let names = style.distinct_names(
            self.document.functions.iter().map(|function| &self.analysis.source.functions[function.id].name),
        );
        for (function, name) in self.document.functions.iter().zip(names) {
            writeln!(out)?;
            style.write_text(out, &self.heading(function, &name))?;
            if style.markdown {
                writeln!(out)?;
            }
            table_of(function).write(out, style)?;
        }
        writeln!(out)?;
        style.write_text(out, &self.closing(style))
    }

    fn heading(&self, annotated: &AnnotatedFunction, name: &str) -> String {
        let (function, weight) = (&self.analysis.source.functions[annotated.id], self.listings[&annotated.id].weight);
        let share = |samples| figures::percent(self.analysis.percent(samples));
        let facts = [
            Some(format!("{} self", share(function.own))),
            (weight > function.own + 0.5).then(|| format!("{} with inlined library code", share(weight))),
            (function.is_inlined && function.calls().count().is_none()).then(|| "inlined".into()),
            function.calls().count().map(|count| {
                format!("{} {}", figures::calls(function.calls()), if count == 1 { "call" } else { "calls" })
            }),
        ];
        let place = function.location.map_or(String::new(), |at| format!(" ({})", figures::place(at)));
        format!("{name}{place}: {}", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    fn closing(&self, style: &TableStyle) -> String {
        if self.ranked.is_empty() {
            return match self.analysis.program.debug.is_present() {
                true => "No function with source lines to show. `gmonr top` lists those that ran.".into(),
                false => {
                    "The executable has no debug information, so its code has no source lines. Rebuild it with -g."
                        .into()
                }
            };
        }
        let legend =
            "A line's figures are seconds in its own code and in code inlined there, and the calls that it made.";
        let hidden = &self.ranked[self.document.functions.len()..];
        let Some(hottest) = hidden.iter().max_by(|a, b| self.listings[a].weight.total_cmp(&self.listings[b].weight))
        else {
            return legend.into();
        };
        let share = |ids: &[SourceId]| {
            figures::percent(self.analysis.percent(ids.iter().map(|id| self.listings[id].weight).sum()))
        };
        let above_all = match self.listings[hottest].weight > 0.0 {
            true => format!(
                ", with {} of the time, above all {} ({})",
                share(hidden),
                style.name(&self.analysis.source.functions[*hottest].name),
                share(&[*hottest])
            ),
            false => String::new(),
        };
        format!("{legend} {} left out{above_all}: see --limit and --function.", counted(hidden.len(), "function"))
    }
}

/// The function's first line and its costliest ones, with their context.
fn lines_to_show<'a>(listing: &Listing<'a>, start: Option<SourceLine<'a>>, query: &Query) -> BTreeSet<SourceLine<'a>> {
    let mut costly: Vec<_> = listing.lines.iter().collect();
    costly.sort_by(|(_, a), (_, b)| b.total().total_cmp(&a.total()).then(b.calls.cmp(&a.calls)));
    let around = costly.into_iter().take(query.lines).flat_map(|(&at, _)| {
        let floor = start.filter(|start| start.file == at.file && start.line <= at.line).map_or(1, |start| start.line);
        (at.line.saturating_sub(query.context).max(floor)..=at.line.saturating_add(query.context))
            .map(move |line| SourceLine { line, ..at })
    });
    around.chain(start).filter(|at| at.line > 0).collect()
}

fn table_of(function: &AnnotatedFunction) -> Table {
    let numbers = ["Self", "Inlined", "Calls", "Line"].map(|title| (title, Column::Number));
    let mut table = Table::new(&[&numbers[..], &[("Source", Column::Source)]].concat());
    let texts: Vec<_> = function
        .lines
        .iter()
        .map(|line| line.text.as_deref().unwrap_or_default().trim_end().replace('\t', "    "))
        .collect();
    let indent = texts
        .iter()
        .filter(|text| !text.is_empty())
        .map(|text| text.len() - text.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0);
    let mut previous: Option<&AnnotatedLine> = None;
    for (line, text) in function.lines.iter().zip(&texts) {
        let is_new_file = previous.map(|it| &it.file).or(function.file.as_ref()) != Some(&line.file);
        if is_new_file || previous.is_some_and(|previous| previous.line + 1 != line.line) {
            table.add(["", "", "", "⋮", if is_new_file { &line.file } else { "" }].map(String::from), Tone::Faint);
        }
        let cells = [
            figures::seconds_or_blank(line.self_seconds),
            figures::seconds_or_blank(line.inlined_seconds),
            if line.calls > 0 { figures::count(line.calls) } else { String::new() },
            line.line.to_string(),
            text.get(indent..).unwrap_or_default().into(),
        ];
        table.add(cells, if line.self_seconds + line.inlined_seconds > 0.0 { Tone::Plain } else { Tone::Faint });
        previous = Some(line);
    }
    table
}
