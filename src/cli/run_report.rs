//! The end of `gmonr run`, whatever it recorded: the runs are read back, saved and reported.

use std::io::{self, Write};
use std::path::Path;

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::options::{Format, TableOptions};
use super::terminal::{Stream, Terminal, reading_progress, tell};
use crate::load::notes::{self, Note};
use crate::load::{Analysis, Input, unchanged_sources};
use crate::query::causes::Cause;
use crate::query::{self, Clock, SystemCode, Times, View};
use crate::record::saving::RunFolder;
use crate::report::run::RunReport;
use crate::report::write_json;
use crate::support::error::Result;
use crate::symbols::symbolize::Detail;

pub struct Reporter<'r> {
    pub table: &'r TableOptions,
    pub stream: Stream,
    /// What only the recorder knows.
    pub notes: Vec<Note>,
    /// Whether to say whose waiting is missing, if there was much waiting.
    pub has_watched_waits: bool,
}

/// Standard output belongs to the program, unless the user asks for a report in some format.
pub fn report_stream(matches: &ArgMatches) -> Stream {
    let format_source = matches.subcommand().and_then(|(_, matches)| matches.value_source("format"));
    if format_source == Some(ValueSource::CommandLine) { Stream::Output } else { Stream::Error }
}

/// The runs are read from the staging folder, and hints name the folder that they are about to move to.
pub fn input_of(folder: &RunFolder) -> Input {
    let typed = folder.future_path().into_iter().map(Into::into).collect();
    Input { typed, ..Input::of_saved(vec![folder.saved.clone()]) }
}

impl Reporter<'_> {
    /// The runs are kept even if `recorded` is an error.
    pub fn save_and_report(&self, folder: &mut RunFolder, recorded: Result<()>, terminal: &mut Terminal) -> Result<()> {
        if folder.saved.manifest.runs.is_empty() {
            return recorded;
        }
        let request = self.table.functions.request(Detail::FUNCTIONS);
        let analysis = Analysis::open(input_of(folder), request, &reading_progress());
        // Saving moves the files that this reads.
        let causes = analysis.as_ref().map(query::causes::of).unwrap_or_default();
        let saved = folder.save(analysis.as_ref().map(|it| unchanged_sources(&it.profile)).unwrap_or_default());
        let saved_to = saved.as_ref().ok().and_then(Option::as_deref);
        let reported = analysis.and_then(|analysis| self.report(folder, &analysis, &causes, saved_to, terminal));
        if let Some(folder) = saved_to
            && (reported.is_err() || self.table.format == Format::Csv)
        {
            tell(&format!("the run is saved in {}", notes::quoted(folder)));
        }
        saved.and(recorded).and(reported)
    }

    fn report(
        &self,
        folder: &RunFolder,
        analysis: &Analysis,
        causes: &[Cause],
        saved_to: Option<&Path>,
        terminal: &mut Terminal,
    ) -> Result<()> {
        let is_for_a_person = matches!(self.table.format, Format::Table | Format::Markdown);
        let unfolded = analysis.unfolded_view();
        let system_code = SystemCode::of(&unfolded);
        let charged =
            if is_for_a_person && !unfolded.metric.has_exact_self { system_code.charged(&unfolded) } else { None };
        let times = Times::of(View::new(charged.as_ref().unwrap_or(&analysis.profile), &analysis.focus));
        let report = RunReport::new(&times, &unfolded, &folder.saved.manifest, saved_to);
        let mut notes = self.table.notes.gather(|| self.notes_on(folder, analysis, causes, report.clock));
        if !report.longest_waits.is_empty() {
            notes.retain(|note| note.code != "no-samples");
        }

        let (style, limit) = (self.table.style_for(self.stream), self.table.limit(usize::MAX));
        let (mut text, mut closing) = (Vec::new(), Vec::new());
        match self.table.format {
            Format::Table | Format::Markdown => {
                let limit = Some(limit).filter(|_| !self.table.is_a_screenful());
                report.write_tables(&mut text, &style, charged.as_ref().map(|_| &system_code), limit)?;
                report.write_closing(&mut closing, &style, causes)?;
            }
            Format::Json => write_json(&mut text, report.document(limit), &notes)?,
            Format::Csv => report.write_csv(&mut text, limit)?,
        }
        self.write(&text, terminal)?;
        terminal.write_notes(&notes)?;
        self.write(&closing, terminal)
    }

    fn write(&self, text: &[u8], terminal: &mut Terminal) -> Result<()> {
        match self.stream {
            Stream::Output => terminal.out.write_all(text)?,
            // As with `time`, a standard error that cannot be written does not fail the command.
            Stream::Error => _ = io::stderr().write_all(text),
        }
        Ok(())
    }

    fn notes_on(&self, folder: &RunFolder, analysis: &Analysis, causes: &[Cause], clock: Option<Clock>) -> Vec<Note> {
        let mut notes = [query::notes::with_causes(analysis, causes), self.notes.clone()].concat();
        notes.extend(folder.note());
        notes.extend(query::notes::on_the_heap(&analysis.view()));
        let counters = query::counters_of(&folder.saved.manifest.runs);
        notes.extend(query::notes::memory_beside_the_heap(&analysis.view(), &counters));
        if clock.is_some_and(|clock| clock.notable_waiting().is_some()) && self.has_watched_waits {
            notes.extend(notes::on_waiting(&input_of(folder)));
        }
        let is_repeatable = !analysis.profile.modules[0].is_firmware;
        // Their usual hint is to use this command.
        for note in notes.iter_mut().filter(|note| is_repeatable && matches!(note.code, "no-samples" | "few-samples")) {
            note.hint = "Give it more work, or repeat it with -n.".into();
        }
        notes
    }
}
