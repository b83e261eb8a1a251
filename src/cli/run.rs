//! `gmonr run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::options::{Format, TableOptions};
use super::recording::RecordingOptions;
use super::terminal::{Terminal, reading_progress};
use crate::load::Analysis;
use crate::load::notes::{self, Note};
use crate::model::metric::Metric;
use crate::model::profile::Profile;
use crate::query::{self, Clock, Ranking, Times};
use crate::record::launch::{self, Member, Plan, Session, StandardInput};
use crate::report::clock::RunDocument;
use crate::report::top::Top;
use crate::report::{waits, write_json};
use crate::support::error::{Error, Result};
use crate::support::text::printable;
use crate::symbols::symbolize::Detail;

const ROWS: usize = 10;

#[derive(Args)]
pub struct Arguments {
    /// How many times to run it. Five or more let `gmonr diff` measure the noise
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Save the recording, with the executable and its libraries, in this new folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Go on and save even if the program fails or is stopped, as a server must be. The run is marked so
    #[arg(long)]
    allow_failure: bool,
    /// Report only this executable, if the command starts several [default: those built with -pg, or else all]
    #[arg(long, value_name = "FILE")]
    exe: Option<PathBuf>,
    /// Read symbols and DWARF from this separate debug file
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    #[command(flatten)]
    table: TableOptions,
    /// The program and its arguments. Build it with -pg to have its calls counted
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    recording: RecordingOptions,
}

impl Arguments {
    /// The error is that of a later run which measured nothing. The earlier ones can still be reported.
    fn record(&self) -> Result<(Session, Option<Error>)> {
        let input = if self.runs > 1 { StandardInput::repeatable()? } else { StandardInput::Inherited };
        let plan = Plan {
            command: self.command.clone(),
            executable: self.exe.clone(),
            debug_file: self.debug_file.clone(),
            destination: self.output.clone(),
            settings: self.recording.resolve()?,
            input,
            divert_output: self.table.format != Format::Table,
            core: None,
        };
        let mut session = plan.start()?;
        for run in 1..=self.runs {
            if self.runs > 1 && io::stderr().is_terminal() {
                tell(&format!("run {run} of {}", self.runs));
            }
            match session.run_once(tell_of_lingering) {
                Err(error) if run > 1 => return Ok((session, Some(error))),
                ran => ran?,
            }
            if session.was_stopped || (session.failure().is_some() && !self.allow_failure) {
                break;
            }
        }
        Ok((session, None))
    }

    /// Saves the runs if they may be saved. An error does not keep their report from being printed.
    fn conclude(&self, session: &mut Session, profile: Option<&Profile>) -> Result<()> {
        match session.failure() {
            Some(failure) if !self.allow_failure => {
                let hint = match self.output {
                    Some(_) => "nothing was saved: mend it and run again, or pass --allow-failure",
                    None => "the report covers what it did until then, and --allow-failure makes this no error",
                };
                Err(Error::in_file(self.command[0].as_ref(), format!("the program {failure}"), hint))
            }
            _ => session.save(profile),
        }
    }

    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        let (mut session, cut_short) = self.record()?;
        let request = self.table.functions.request(Detail::FUNCTIONS);
        let analysis = Analysis::open(session.input(), request, &reading_progress());
        let concluded = match cut_short {
            Some(error) => Err(error),
            None => self.conclude(&mut session, analysis.as_ref().ok().map(|analysis| &analysis.profile)),
        };
        let saved_to = if concluded.is_ok() { self.output.as_deref() } else { None };
        let written = self.report(&session, &analysis?, saved_to, terminal);
        concluded.and(written)
    }

    fn report(
        &self,
        session: &Session,
        analysis: &Analysis,
        saved_to: Option<&Path>,
        terminal: &mut Terminal,
    ) -> Result<()> {
        let times = Times::of(analysis.view());
        let top = Top::new(&times, &Ranking::default());
        let clock = Clock::new(&session.saved.manifest.runs, times.total.value(times.total.samples));
        let waiting = clock.notable_waiting().map(|seconds| seconds * f64::from(analysis.profile.rate));
        let longest_waits = waiting.map_or(Vec::new(), |samples| longest_waits(&times.view, samples));
        let mut notes = self.table.notes.gather(|| self.notes_on(session, analysis, waiting.is_some()));
        if !longest_waits.is_empty() {
            notes.retain(|note| note.code != "no-samples");
        }

        let (out, style, limit) = (&mut terminal.out, self.table.style(), self.table.limit(ROWS));
        match self.table.format {
            Format::Table | Format::Markdown => {
                clock.write(out, &style)?;
                waits::write_sentence(out, &style, &times, &longest_waits)?;
                top.write_table(out, &style, limit)?;
                if let Some(folder) = saved_to.map(notes::quoted) {
                    style.write_text(
                        out,
                        &format!("Saved. `gmonr top {folder}` reads it, as does every other command."),
                    )?;
                }
            }
            Format::Json => {
                let document = RunDocument {
                    command: session.saved.manifest.command.clone(),
                    saved_to: saved_to.map(|folder| folder.display().to_string()),
                    clock,
                    longest_waits: waits::rows(&times, &longest_waits),
                    top: top.document(limit),
                };
                write_json(out, document, &notes)?;
            }
            Format::Csv => top.write_csv(out, limit)?,
        }
        terminal.write_notes(&notes)
    }

    fn notes_on(&self, session: &Session, analysis: &Analysis, has_notable_waiting: bool) -> Vec<Note> {
        let mut notes = [query::notes::on_analysis(analysis), launch::on_session(&session.remarks)].concat();
        if has_notable_waiting && session.remarks.fallback.is_none() {
            notes.extend(notes::on_waiting(&session.input()));
        }
        // The error says that.
        notes.retain(|note| note.code != "failed-run" || self.allow_failure);
        // Their usual hint is to use this command.
        for note in notes.iter_mut().filter(|note| matches!(note.code, "no-samples" | "few-samples")) {
            note.hint = "Give it more work, or repeat it with -n.".into();
        }
        notes
    }
}

fn longest_waits(running: &query::View, stalled: f64) -> Vec<query::LongWait> {
    let waiting = running.profile.metrics.named(Metric::WAITING).map(|metric| running.in_metric(metric));
    waiting.map_or(Vec::new(), |waiting| query::longest_waits(running, &waiting, stalled))
}

pub(super) fn tell_of_lingering(members: &[Member]) {
    tell(&format!("the command has ended; waiting for {}. Ctrl-C stops the run.", launch::processes(members)));
}

/// A line, since the programs' own output would garble a bar, and the log of a CI job is no terminal.
pub(super) fn tell(progress: &str) {
    _ = writeln!(io::stderr(), "gmonr: {}", printable(progress));
}
