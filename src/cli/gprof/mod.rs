//! `gmonr [OPTIONS] EXE GMON`: gprof's report.

mod arguments;
mod getopt;
mod pages;
mod settings;

use std::path::Path;

use clap::ArgMatches;

pub use arguments::Arguments;
use arguments::Format;
pub use getopt::as_getopt_reads;
use pages::Pages;
use settings::Listings;

use crate::cli::terminal::{Terminal, reading_progress};
use crate::formats::gmon::{self, FileFormat};
use crate::gprof::attribute;
use crate::gprof::exact;
use crate::gprof::graph::Graph;
use crate::gprof::notes::{Diagnosis, cannot_find_calls, no_demangler_for_d, unmatched_symspecs, unused_blocks};
use crate::gprof::report::{Report, Sampling};
use crate::gprof::rows::{Attribution, locate};
use crate::gprof::select::Filters;
use crate::load::notes::{self, Note};
use crate::load::{Analysis, ProfiledProgram, Request};
use crate::model::names::Demangling;
use crate::query::Inlines;
use crate::report::inlines;
use crate::report::write_json;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;
use crate::support::parallel;
use crate::symbols::fit::true_count;
use crate::symbols::symbolize::Detail;

const SUM_FILE: &str = "gmon.sum";

impl Arguments {
    pub fn run(mut self, matches: &ArgMatches, terminal: &mut Terminal) -> Result<()> {
        self.refuse_senseless_pairs()?;
        let arena = Arena::default();
        let program = self.resolved_input()?.open(&arena, &reading_progress())?;
        // gprof refuses the loader's profile, and its rules would lose every call from outside the library.
        self.exact |= program.gmon.is_from_loader && !(self.line || self.no_static || self.ignore_non_functions);
        let listings = self.listings(matches, &program.gmon);
        self.refuse_missing_data(&program, listings)?;
        if self.sum {
            write_sum(&program)?;
        }
        let mut pages = Pages::new(&mut terminal.out);
        if self.file_info {
            pages.write_file_info(&program)?;
        }
        if !listings.any() && self.format == Format::Text {
            return Ok(());
        }

        // The notes need the exact attribution, which takes about as long as the report does.
        let ((attribution, filters, graph), diagnosis) = parallel::join(
            program.binary.size() / 4,
            || self.attribute(&program, listings),
            || self.notes.are_wanted().then(|| Diagnosis::new(&program)),
        );
        let sampling = Sampling::new(&program.binary, &program.gmon, self.exact);
        let report = Report::new(&attribution, &graph, &filters, sampling, self.style());
        let notes = |missing_sources: &[&[u8]]| {
            let of_profile =
                diagnosis.iter().flat_map(|diagnosis| diagnosis.notes((!self.exact).then_some(&attribution)));
            self.notes.gather(|| {
                of_profile
                    .chain(self.notes_on_request(&program, &attribution, &filters))
                    .chain(notes::missing_sources(missing_sources))
                    .collect()
            })
        };
        let notes = match self.format {
            Format::Text => notes(&pages.write_listings(&self, listings, &report, &program, &attribution)?),
            Format::Json => {
                let profile = Analysis::of(&program, Request::new(Detail::INLINED_COPIES).without_callers())?.profile;
                let inlines = Inlines::new(&profile.view(), None);
                let inlined = inlines::document(&inlines, inlines.sampled()).inlined;
                let document = report.document(if self.exact { "exact" } else { "gprof" }, inlined);
                let notes = notes(&[]);
                write_json(&mut terminal.out, document, &notes)?;
                notes
            }
        };
        terminal.write_notes(&notes)
    }

    fn attribute<'a>(&self, program: &ProfiledProgram<'a>, listings: Listings) -> (Attribution<'a>, Filters, Graph) {
        let ProfiledProgram { binary, debug, gmon, .. } = program;
        let (mut attribution, filters) = match self.exact {
            true => exact::attribute(program, &self.symspecs(), self.static_call_graph),
            false => attribute::attribute(binary, debug, gmon, self.attribution_options(), &self.symspecs()),
        };
        let graph = Graph::new(&attribution, &filters);
        // By default, only the index names files, and only those of static functions.
        let shows_places = self.inline_file_names || self.format == Format::Json;
        if !self.line {
            let lines_of =
                |code: &_| if self.exact { debug.lines(code) } else { attribute::lines(binary, debug, code) };
            locate(&mut attribution.functions, lines_of, |id, function| {
                let is_listed = self.display_unused_functions || graph.is_active(id);
                listings.source
                    || listings.counts
                    || (is_listed && (shows_places || (function.is_static && listings.graph)))
            });
        }
        (attribution, filters, graph)
    }

    fn refuse_missing_data(&self, program: &ProfiledProgram, listings: Listings) -> Result<()> {
        let (profile, path) = (&program.gmon, &program.contents[0].path);
        if let Some(clash) = &profile.clash
            && !self.exact
        {
            let hint = "gprof cannot sum those; if one build wrote them, use --exact or `gmonr top`";
            return Err(Error::new(clash, hint));
        }
        if profile.histograms.is_empty() && !profile.has_call_graph && profile.blocks.is_empty() && !self.file_info {
            let cause = "the file ends after its header, so it is truncated";
            return Err(Error::in_file(path, cause, "run the program again and let it finish"));
        }
        if listings.flat && profile.histograms.is_empty() {
            let cause = "the profile has no histogram, so there is no flat profile";
            return Err(Error::in_file(path, cause, "leave out -p"));
        }
        if listings.graph && !profile.has_call_graph && !self.exact {
            let hint = "compile with -pg, and with -fno-inline if every call was inlined; `gmonr inlines` shows those";
            return Err(Error::in_file(path, "the profile has no call records, so there is no call graph", hint));
        }
        Ok(())
    }

    fn notes_on_request(&self, program: &ProfiledProgram, attribution: &Attribution, filters: &Filters) -> Vec<Note> {
        let mut notes = unmatched_symspecs(filters, attribution);
        notes.extend(notes::on_reading(&program.binary, &program.debug));
        notes.extend((self.static_call_graph && !program.binary.can_find_calls()).then(cannot_find_calls));
        notes.extend((!program.gmon.blocks.is_empty() && !self.line).then(unused_blocks));
        notes.extend((self.style().demangling == Some(Demangling::D)).then(no_demangler_for_d));
        notes
    }
}

fn write_sum(program: &ProfiledProgram) -> Result<()> {
    let mut sum = program.gmon.clone();
    sum.arcs.values_mut().for_each(|count| count.whole = true_count(&program.binary, *count));
    let format = program.input.format.unwrap_or(FileFormat::Gnu);
    write_atomically(Path::new(SUM_FILE), |out| gmon::write(&sum, program.binary.layout, format, out))
}
