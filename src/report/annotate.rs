//! Source with time and calls beside each line.

use std::io::{self, Write};

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::sources::Sources;
use super::table::{Column, Table, TableStyle, Tone};
use super::{SumKeys, columns_in_unit, csv, figures};
use crate::load::SourceFinder;
use crate::load::notes::Note;
use crate::model::profile::FunctionId;
use crate::query::{Labels, LineCost, Listing, StackSource, Times, Total, listings};
use crate::support::text::{counted, lossy};

/// How much of the source to show.
pub struct Excerpt<'e> {
    pub filter: Option<&'e Regex>,
    pub functions: usize,
    /// How many of a function's costliest lines to show.
    pub lines: usize,
    pub context: u32,
}

/// Source with time and calls beside each line.
#[derive(Serialize, JsonSchema)]
pub struct AnnotateDocument {
    #[serde(flatten)]
    sum: SumKeys,
    /// The user's own code first, and hottest first.
    pub functions: Vec<AnnotatedFunction>,
}

#[derive(Serialize, JsonSchema)]
pub struct AnnotatedFunction {
    #[serde(skip)]
    pub id: FunctionId,
    name: String,
    /// The executable or library that holds it.
    module: String,
    pub file: Option<String>,
    line: Option<u32>,
    self_seconds: Option<f64>,
    self_value: f64,
    calls: Option<u64>,
    pub lines: Vec<AnnotatedLine>,
}

#[derive(Serialize, JsonSchema)]
pub struct AnnotatedLine {
    pub file: String,
    /// 0 stands for the code that the compiler tied to no line.
    pub line: u32,
    pub self_seconds: Option<f64>,
    /// In code inlined at this line.
    pub inlined_seconds: Option<f64>,
    /// Counted calls made from this line.
    pub calls: u64,
    /// Null if the source file was not found, and for line 0.
    pub text: Option<String>,
    /// In the functions called from this line, or from code inlined at it. It is null unless the stacks were measured.
    pub called_seconds: Option<f64>,
    self_value: f64,
    inlined_value: f64,
    called_value: Option<f64>,
    /// If a run was counted: how often the line's most frequent instruction ran, summed over its inlined copies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    executions: Option<u64>,
    #[serde(skip)]
    cost: LineCost,
}

pub struct Annotation<'t> {
    times: &'t Times<'t>,
    /// Those that match, in order. The document has the first of them.
    listings: Vec<(FunctionId, Listing<'t>)>,
    pub document: AnnotateDocument,
    /// On source files that are missing or have changed.
    pub notes: Vec<Note>,
}

fn annotated(
    times: &Times,
    id: FunctionId,
    listing: &Listing,
    excerpt: &Excerpt,
    sources: &mut Sources,
) -> AnnotatedFunction {
    let (function, total) = (&times.profile.functions[id], &times.total);
    let has_counts = times.view.has_counts();
    let row = |file: &[u8], line, cost: LineCost, text| {
        let called = (total.stacks != StackSource::Estimated).then_some(cost.called);
        AnnotatedLine {
            file: lossy(file),
            line,
            self_seconds: total.seconds(cost.own),
            inlined_seconds: total.seconds(cost.inlined),
            calls: cost.calls,
            text,
            called_seconds: called.and_then(|called| total.seconds(called)),
            self_value: total.value(cost.own),
            inlined_value: total.value(cost.inlined),
            called_value: called.map(|called| total.value(called)),
            executions: has_counts.then_some(cost.executions),
            cost,
        }
    };
    let mut lines = Vec::new();
    for at in listing.costliest_lines(function.line.as_ref(), excerpt.lines, excerpt.context) {
        let (cost, text) = (listing.lines.get(&at), sources.line(&at.file, at.line));
        if cost.is_some() || text.is_some() {
            lines.push(row(&at.file, at.line, cost.copied().unwrap_or_default(), text));
        }
    }
    if listing.without_line.total() + listing.without_line.called > 0.0 || listing.without_line.calls > 0 {
        lines.push(row(function.line.as_ref().map_or(&[], |at| &at.file), 0, listing.without_line, None));
    }
    AnnotatedFunction {
        id,
        name: function.name.full(),
        module: times.profile.module_name(function.module),
        file: function.line.as_ref().map(|at| lossy(&at.file)),
        line: function.line.as_ref().map(|at| at.line),
        self_seconds: total.seconds(times.own[id]),
        self_value: total.value(times.own[id]),
        calls: times.calls[id].count(),
        lines,
    }
}

impl<'t> Annotation<'t> {
    pub fn new(times: &'t Times<'t>, finder: &SourceFinder, excerpt: &Excerpt) -> Self {
        let listings = listings(times, excerpt.filter);
        let mut sources = Sources::new(finder, times.profile);
        let shown = listings.iter().take(excerpt.functions);
        let functions = shown.map(|(id, listing)| annotated(times, *id, listing, excerpt, &mut sources)).collect();
        let document = AnnotateDocument { sum: SumKeys::new(&times.total), functions };
        Self { times, listings, document, notes: sources.notes() }
    }

    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.document.functions.iter().flat_map(|it| csv::with_function(&it.name, &it.lines));
        let counts = if self.times.view.has_counts() { " executions" } else { "" };
        let columns = format!("function file line self_seconds inlined_seconds calls text called_seconds{counts}");
        csv::write(out, &columns_in_unit(&columns, &self.times.total), rows)
    }

    pub fn write_tables(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        style.write_text(out, &figures::headline(&self.times.total))?;
        let labels = Labels::new(self.times, style.spelling, self.document.functions.iter().map(|it| it.id));
        for (function, (id, listing)) in self.document.functions.iter().zip(&self.listings) {
            writeln!(out)?;
            style.write_caption(out, &self.heading(*id, listing, &labels[*id]))?;
            table_of(function, &self.times.total).write(out, style)?;
        }
        style.write_paragraph(out, &self.closing(style))
    }

    fn share(&self, samples: f64) -> String {
        figures::percent_in_words(self.times.total.percent(samples))
    }

    fn heading(&self, id: FunctionId, listing: &Listing, label: &str) -> String {
        let (function, own, calls) = (&self.times.profile.functions[id], self.times.own[id], self.times.calls[id]);
        let mut facts = vec![format!("{} self", self.share(own))];
        if listing.weight > own + 0.5 {
            let how = if self.times.total.stacks == StackSource::Estimated { "inlined" } else { "its" };
            facts.push(format!("{} with {how} library code", self.share(listing.weight)));
        }
        match calls.count() {
            Some(count) => {
                facts.push(format!("{} {}", figures::calls(calls), if count == 1 { "call" } else { "calls" }))
            }
            None if function.is_inlined => facts.push("inlined".into()),
            None => {}
        }
        format!("{}: {}", figures::with_line(label, function), facts.join(", "))
    }

    fn closing(&self, style: &TableStyle) -> String {
        if self.listings.is_empty() {
            let text = match &self.times.profile.modules[0] {
                program if program.has_only_names => {
                    "Folded stacks have no source lines. `gmonr top` lists their functions."
                }
                program if program.has_debug_info => {
                    "No function with source lines to show. `gmonr top` lists those that ran."
                }
                _ => "The executable has no debug information, so its code has no source lines. Rebuild it with -g.",
            };
            return text.into();
        }
        let legend = match self.times.total.stacks {
            StackSource::Estimated => {
                "A line's figures are seconds in its own code and in code inlined there, and the calls that it made."
            }
            _ => "Self is a line's own code, Inlined the code inlined there, and Called the functions that it called.",
        };
        let hidden = &self.listings[self.document.functions.len()..];
        let Some((hottest, listing)) = hidden.iter().max_by(|(_, a), (_, b)| a.weight.total_cmp(&b.weight)) else {
            return legend.into();
        };
        let mut above_all = String::new();
        if listing.weight > 0.0 {
            let all = self.share(hidden.iter().map(|(_, listing)| listing.weight).sum());
            let label = &Labels::new(self.times, style.spelling, [*hottest])[*hottest];
            let (whole, most) = (figures::whole(&self.times.total), self.share(listing.weight));
            above_all = format!(", with {all} of {whole}, above all {label} ({most})");
        }
        format!("{legend} {} left out{above_all}: see --limit and --function.", counted(hidden.len(), "function"))
    }
}

pub(super) fn empty_table() -> Table {
    Table::of_numbers(&["Self", "Inlined", "Called", "Calls", "Executions", "Line"], &[("Source", Column::Source)])
}

pub(super) fn add_line(table: &mut Table, cost: LineCost, total: &Total, number_and_text: [String; 2]) {
    let amounts = [cost.own, cost.inlined, cost.called].map(|it| figures::amount_or_blank(it, total));
    let counts =
        [cost.calls, cost.executions].map(|count| if count > 0 { figures::count(count) } else { String::new() });
    let tone = if cost.total() + cost.called > 0.0 { Tone::Plain } else { Tone::Faint };
    table.add(amounts.into_iter().chain(counts).chain(number_and_text), tone);
}

fn table_of(function: &AnnotatedFunction, total: &Total) -> Table {
    let mut table = empty_table();
    let texts = without_common_indent(&function.lines);
    let mut previous: Option<&AnnotatedLine> = None;
    for (line, text) in function.lines.iter().zip(&texts) {
        let is_new_file = previous.map(|it| &it.file).or(function.file.as_ref()) != Some(&line.file);
        let is_after_a_gap = is_new_file || previous.is_some_and(|previous| previous.line + 1 != line.line);
        if is_after_a_gap && line.line != 0 {
            let file = if is_new_file { line.file.clone() } else { String::new() };
            add_line(&mut table, LineCost::default(), total, ["⋮".into(), file]);
        }
        let cells =
            if line.line == 0 { [String::new(), "(no line)".into()] } else { [line.line.to_string(), text.clone()] };
        add_line(&mut table, line.cost, total, cells);
        previous = Some(line);
    }
    table
}

/// The text of each line, with blanks for its tabs.
fn without_common_indent(lines: &[AnnotatedLine]) -> Vec<String> {
    let text_of = |line: &AnnotatedLine| line.text.as_deref().unwrap_or_default().trim_end().replace('\t', "    ");
    let texts: Vec<_> = lines.iter().map(text_of).collect();
    let indent_of = |text: &String| text.len() - text.trim_start_matches(' ').len();
    let indent = texts.iter().filter(|text| !text.is_empty()).map(indent_of).min().unwrap_or(0);
    texts.iter().map(|text| text.get(indent..).unwrap_or_default().into()).collect()
}
