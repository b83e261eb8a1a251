//! `gmonr run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args};

use super::browse::Presentation;
use super::live::{LiveView, require_a_live_terminal};
use super::options::{Format, TableOptions, seconds};
use super::recording::RecordingOptions;
use super::terminal::{Stream, Terminal, reading_progress, tell};
use crate::load::notes::{self, Note};
use crate::load::{Analysis, Input, unchanged_sources};
use crate::query::causes::Cause;
use crate::query::{self, SystemCode, Times, View};
use crate::record::launch::{self, Attachment, Member, Plan, Session, StandardInput};
use crate::record::saving::Destination;
use crate::report::run::RunReport;
use crate::report::write_json;
use crate::support::error::Result;
use crate::symbols::symbolize::Detail;

#[derive(Args)]
pub struct Arguments {
    /// How many times to run it. Five or more let `gmonr diff` measure the noise
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Save the recording, with the executable and its libraries, in this new or empty folder [default: the cache]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Exit 0 and go on to the next run even if the program fails
    #[arg(long)]
    allow_failure: bool,
    /// Report only this executable, if the command starts several [default: those built with -pg, or else all]
    #[arg(long, value_name = "FILE")]
    exe: Option<PathBuf>,
    /// Read symbols and DWARF from this separate debug file
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    debug_file: Option<PathBuf>,
    /// Browse the profile in the terminal while it is recorded. The program's output is printed when the view closes
    #[arg(long)]
    live: bool,
    /// Record this running process, until it ends or Ctrl-C is pressed. It is never stopped or signalled
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..1 << 22), conflicts_with_all = ["command", "runs", "heap", "library_calls", "runtime"])]
    pid: Option<u32>,
    /// Stop recording that process after this long, as in 10, 1.5s or 200ms
    #[arg(long, value_name = "SECONDS", requires = "pid", conflicts_with = "command", value_parser = parse_duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    table: TableOptions,
    /// The program and its arguments. Build it with -pg to have its calls counted
    #[arg(required_unless_present = "pid", trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    recording: RecordingOptions,
}

impl Arguments {
    pub fn run(self, matches: &ArgMatches, terminal: &mut Terminal) -> Result<()> {
        // Standard output belongs to the program, unless the user asks for a report in some format.
        let format_source = matches.subcommand().and_then(|(_, matches)| matches.value_source("format"));
        let stream = if format_source == Some(ValueSource::CommandLine) { Stream::Output } else { Stream::Error };
        if self.live {
            require_a_live_terminal()?;
        }
        let mut session = Session::start(self.plan(stream)?)?;
        let recorded = if self.live { self.record_live(&mut session) } else { self.record(&mut session) };
        terminal.program_status = Some(session.exit_status).filter(|&status| status != 0 && !self.allow_failure);
        if session.run_count() == 0 {
            return recorded;
        }
        let request = self.table.functions.request(Detail::FUNCTIONS);
        let analysis = Analysis::open(input_of(&session), request, &reading_progress());
        // Saving moves the files that this reads.
        let causes = analysis.as_ref().map(query::causes::of).unwrap_or_default();
        let saved = session.folder.save(analysis.as_ref().map(|it| unchanged_sources(&it.profile)).unwrap_or_default());
        let saved_to = saved.as_ref().ok().and_then(Option::as_deref);
        let reported =
            analysis.and_then(|analysis| self.report(&session, &analysis, &causes, saved_to, stream, terminal));
        if let (Some(folder), true) = (saved_to, reported.is_err() || self.table.format == Format::Csv) {
            tell(&format!("the run is saved in {}", notes::quoted(folder)));
        }
        saved.and(recorded).and(reported)
    }

    fn plan(&self, report_stream: Stream) -> Result<Plan> {
        let attachment = self.pid.map(|pid| Attachment { pid, duration: self.duration });
        Ok(Plan {
            command: attachment.map_or(Ok(self.command.clone()), |it| it.command().map(|(_, words)| words))?,
            attachment,
            executable: self.exe.clone(),
            debug_file: self.debug_file.clone(),
            destination: self.output.clone().map_or(Destination::Cache, Destination::Folder),
            settings: self.recording.resolve()?,
            input: if self.runs > 1 { StandardInput::repeatable()? } else { StandardInput::Inherited },
            is_repeated: self.runs > 1,
            divert_output: report_stream == Stream::Output,
            core: None,
        })
    }

    /// After an error, the session still has the earlier runs.
    fn record(&self, session: &mut Session) -> Result<()> {
        if let (Some(pid), None, false) = (self.pid, self.duration, self.live) {
            tell(&format!("recording process {pid}. Ctrl-C stops the recording, and not the process."));
        }
        for run in 1..=self.runs {
            if self.runs > 1 && io::stderr().is_terminal() {
                tell(&format!("run {run} of {}", self.runs));
            }
            session.run_once(tell_of_lingering)?;
            if session.was_stopped || (session.failure().is_some() && !self.allow_failure) {
                break;
            }
        }
        Ok(())
    }

    fn record_live(&self, session: &mut Session) -> Result<()> {
        let style = self.table.style_for(if io::stdout().is_terminal() { Stream::Output } else { Stream::Error });
        let presentation = Presentation { style, functions: &self.table.functions, source_folders: &[], notes: &[] };
        LiveView { tap: session.tap.clone(), presentation, debug_file: self.debug_file.as_deref() }.show_during(
            |input| {
                input.into_iter().for_each(|terminal| session.read_input_from(terminal));
                self.record(session)
            },
        )?
    }

    fn report(
        &self,
        session: &Session,
        analysis: &Analysis,
        causes: &[Cause],
        saved_to: Option<&Path>,
        stream: Stream,
        terminal: &mut Terminal,
    ) -> Result<()> {
        let is_for_a_person = matches!(self.table.format, Format::Table | Format::Markdown);
        let unfolded = analysis.unfolded_view();
        let system_code = SystemCode::of(&unfolded);
        let charged = if is_for_a_person { system_code.charged(&unfolded) } else { None };
        let times = Times::of(View::new(charged.as_ref().unwrap_or(&analysis.profile), &analysis.focus));
        let report = RunReport::new(&times, &session.folder.saved.manifest, saved_to);
        let has_notable_waiting = report.clock.notable_waiting().is_some();
        let mut notes = self.table.notes.gather(|| notes_on(session, analysis, causes, has_notable_waiting));
        if !report.longest_waits.is_empty() {
            notes.retain(|note| note.code != "no-samples");
        }

        let (style, limit) = (self.table.style_for(stream), self.table.limit(usize::MAX));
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
        write_to(stream, &text, terminal)?;
        terminal.write_notes(&notes)?;
        write_to(stream, &closing, terminal)
    }
}

fn write_to(stream: Stream, text: &[u8], terminal: &mut Terminal) -> Result<()> {
    match stream {
        Stream::Output => terminal.out.write_all(text)?,
        // As with `time`, a standard error that cannot be written does not fail the command.
        Stream::Error => _ = io::stderr().write_all(text),
    }
    Ok(())
}

fn parse_duration(text: &str) -> std::result::Result<Duration, String> {
    let duration =
        Duration::try_from_secs_f64(seconds(text)?).map_err(|_| "it is too long; leave it out for no limit")?;
    if duration.is_zero() { Err("it must be more than 0".into()) } else { Ok(duration) }
}

/// The runs are read from the staging folder, and hints name the folder that they are about to move to.
pub(super) fn input_of(session: &Session) -> Input {
    let typed = session.folder.future_path().into_iter().map(Into::into).collect();
    Input { typed, ..Input::of_saved(vec![session.folder.saved.clone()]) }
}

fn notes_on(session: &Session, analysis: &Analysis, causes: &[Cause], has_notable_waiting: bool) -> Vec<Note> {
    let mut notes = [query::notes::with_causes(analysis, causes), session.notes()].concat();
    notes.extend(query::notes::on_the_heap(&analysis.view()));
    notes.extend(session.folder.note());
    notes.extend(query::notes::memory_beside_the_heap(
        &analysis.view(),
        &query::counters_of(&session.folder.saved.manifest.runs),
    ));
    if has_notable_waiting && !session.has_fallen_back() {
        notes.extend(notes::on_waiting(&input_of(session)));
    }
    // Their usual hint is to use this command.
    for note in notes.iter_mut().filter(|note| matches!(note.code, "no-samples" | "few-samples")) {
        note.hint = "Give it more work, or repeat it with -n.".into();
    }
    notes
}

pub(super) fn tell_of_lingering(members: &[Member]) {
    tell(&format!("the command has ended; waiting for {}. Ctrl-C stops the run.", launch::list_of(members)));
}
