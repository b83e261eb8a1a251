//! Instructions under their source lines, with their costs and their loops.

mod document;
mod listing;
mod loops;

pub use loops::{arithmetic_in_words, counts_in_words, obstacles_in_words};

use std::collections::BTreeSet;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

pub use document::AssemblyDocument;
use document::BodyRow;
pub use listing::{AssemblyListing, ListingRow, heading};
pub use loops::loop_sentences;

use super::annotate::Excerpt;
use super::keys::TotalKeys;
use super::sources::Sources;
use super::table::TableStyle;
use super::{csv, figures};
use crate::load::NamedInstruction;
use crate::query::causes::Cause;
use crate::query::{Assembly, Times, passes};
use crate::support::text::counted;

/// A body or a loop of up to so many instructions is shown whole.
const SHORT: usize = 48;
const CSV_COLUMNS: &str = "function address bytes text target target_name file line source inlined_function loop \
                           self_value self_seconds percent is_estimate called_value";

pub const LATE_SAMPLES: &str = "A sample often lands just after the slow instruction, so look one line up too.";

pub struct AssemblyReport<'r> {
    times: &'r Times<'r>,
    /// Each with the places of the instructions to show.
    bodies: Vec<(Assembly, Vec<usize>)>,
    left_out: usize,
    causes: &'r [Cause],
}

impl<'r> AssemblyReport<'r> {
    /// `left_out` counts the bodies beyond the limit.
    pub fn new(times: &'r Times<'r>, assemblies: Vec<Assembly>, excerpt: &Excerpt, left_out: usize) -> Self {
        let with_shown = |assembly| {
            let shown = instructions_to_show(times, &assembly, excerpt);
            (assembly, shown)
        };
        Self { times, bodies: assemblies.into_iter().map(with_shown).collect(), left_out, causes: &[] }
    }

    pub fn with_causes(self, causes: &'r [Cause]) -> Self {
        Self { causes, ..self }
    }

    pub fn document(&self, sources: &mut Sources) -> AssemblyDocument {
        let bodies =
            self.bodies.iter().map(|(assembly, shown)| BodyRow::new(self.times, assembly, shown, self.causes, sources));
        AssemblyDocument { total: TotalKeys::new(&self.times.total), functions: bodies.collect() }
    }

    pub fn write_csv(&self, out: &mut impl Write, sources: &mut Sources) -> io::Result<()> {
        let document = self.document(sources);
        let rows = document.functions.iter().flat_map(|it| csv::with_function(&it.function.name, &it.instructions));
        let rows = rows.map(|mut row| {
            row["inlined_function"] = row["inlined"][0]["name"].clone();
            row
        });
        let counts = if self.times.view.has_counts() { " executions" } else { "" };
        csv::write(out, &format!("{CSV_COLUMNS}{counts}"), rows)
    }

    pub fn write_tables(&self, out: &mut impl Write, style: &TableStyle, sources: &mut Sources) -> io::Result<()> {
        let total = &self.times.total;
        style.write_text(out, &figures::headline(total))?;
        for (assembly, shown) in &self.bodies {
            writeln!(out)?;
            style.write_caption(out, &heading(self.times, assembly, style.spelling))?;
            for sentence in self.loop_sentences(assembly) {
                style.write_caption(out, &sentence)?;
            }
            AssemblyListing::new(assembly, shown, style.spelling).table(total, sources).write(out, style)?;
        }
        style.write_closing(out, &self.closing())
    }

    fn loop_sentences(&self, assembly: &Assembly) -> Vec<String> {
        let mut sentences = loop_sentences(assembly, &self.times.total);
        for (sentence, hot) in sentences.iter_mut().zip(&assembly.loops) {
            for cause in self.causes.iter().filter(|cause| cause.is_in(&assembly.code, &hot.shape.own_members)) {
                *sentence += &format!(" {}", cause.note(self.times.profile).message);
            }
        }
        sentences
    }

    fn closing(&self) -> Vec<String> {
        if self.bodies.is_empty() {
            return vec!["No function with machine code to show. `gmonr top` lists those that ran.".into()];
        }
        let costs = || self.bodies.iter().flat_map(|(assembly, _)| &assembly.costs);
        let has_guesses = |(assembly, _): &(Assembly, _)| assembly.loops.iter().any(|hot| hot.shape.is_guessed);
        let is_cut = |(assembly, shown): &(Assembly, Vec<usize>)| shown.len() < assembly.costs.len();
        let left_out = format!("{} left out: see --limit and --function.", counted(self.left_out, "function"));
        let sentences = [
            (!self.times.total.metric.is_charged_to_caller && !self.times.total.metric.has_exact_self, LATE_SAMPLES),
            (costs().any(|cost| cost.is_estimate), "~ marks equal parts of a bin that holds several instructions."),
            (
                self.bodies.iter().any(has_guesses),
                "A loop around a computed jump has ~, since that jump's targets are guessed.",
            ),
            (self.bodies.iter().any(is_cut), "--function NAME shows a whole function."),
            (self.left_out > 0, &left_out),
        ];
        sentences.into_iter().filter(|(applies, _)| *applies).map(|(_, sentence)| sentence.into()).collect()
    }
}

/// The instructions that were asked for, each with its context and with its loop if that is short.
fn instructions_to_show(times: &Times, assembly: &Assembly, excerpt: &Excerpt) -> Vec<usize> {
    let (count, context) = (assembly.costs.len(), excerpt.context as usize);
    let owner = &times.profile.functions[times.profile.owner(assembly.code.body)];
    let wanted = if !passes(excerpt.filter, &owner.name) {
        inlined_matches(assembly, excerpt)
    } else if count <= SHORT || excerpt.lines == usize::MAX {
        return (0..count).collect();
    } else {
        assembly.hottest().into_iter().take(excerpt.lines).collect()
    };
    let mut shown = BTreeSet::new();
    for index in wanted {
        shown.extend(index.saturating_sub(context)..count.min(index + context + 1));
        let short_loops = assembly.loops.iter().map(|hot| &hot.shape.own_members).filter(|it| it.len() <= SHORT);
        shown.extend(short_loops.filter(|members| members.contains(&index)).flatten());
    }
    shown.into_iter().collect()
}

fn inlined_matches(assembly: &Assembly, excerpt: &Excerpt) -> Vec<usize> {
    // Many instructions share a chain, and each name in it has to be demangled.
    let mut known = FxHashMap::default();
    let mut matches = |NamedInstruction { inlined, .. }: &NamedInstruction| {
        *known.entry(inlined.as_ptr()).or_insert_with(|| inlined.iter().any(|call| passes(excerpt.filter, &call.name)))
    };
    (0..assembly.costs.len()).filter(|&index| matches(&assembly.code.instructions[index])).collect()
}
