//! `gmonr run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Args};

use super::live::{LiveView, require_a_live_terminal};
use super::options::{TableOptions, parse_duration};
use super::recording::RecordingOptions;
use super::remote::{Remote, parse_server};
use super::run_report::{Reporter, report_stream};
use super::terminal::{Stream, Terminal, tell};
use crate::record::launch::{self, Attachment, Member, Plan, Session, StandardInput};
use crate::record::saving::Destination;
use crate::support::error::{Error, Result};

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
    #[arg(long, conflicts_with = "count")]
    live: bool,
    /// Record this running process, until it ends or Ctrl-C is pressed. It is never stopped or signalled
    #[arg(short, long, group = "running", value_parser = clap::value_parser!(u32).range(1..1 << 22), conflicts_with_all = ["command", "runs", "runtime"])]
    pid: Option<u32>,
    /// Sample firmware through the GDB server of a debug probe or an emulator. PROGRAM is then its ELF file
    #[arg(long, value_name = "HOST:PORT", group = "running", value_parser = parse_server, conflicts_with_all = ["runs", "exe", "allow_failure", "event", "runtime"])]
    remote: Option<String>,
    /// Stop recording that process or firmware after this long, as in 10, 1.5s or 200ms
    #[arg(long, value_name = "SECONDS", requires = "running", value_parser = parse_duration)]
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
        let stream = report_stream(matches);
        let is_running = self.pid.is_some() || self.remote.is_some();
        if is_running && let Some(option) = self.recording.resolve()?.option_for_the_runtime() {
            return Err(Error::usage(
                format!("{option} needs gmonr's runtime, which cannot enter what --pid or --remote records"),
                format!("leave out {option}, or let gmonr start the program"),
            ));
        }
        if let Some(server) = self.remote {
            let Self { command, output, debug_file, duration, live, table, .. } = self;
            let frequency = self.recording.frequency;
            return Remote { server, command, output, debug_file, duration, frequency, live, table }
                .run(stream, terminal);
        }
        if self.live {
            require_a_live_terminal()?;
        }
        let mut session = Session::start(self.plan(stream)?)?;
        let recorded = if self.live { self.record_live(&mut session) } else { self.record(&mut session) };
        terminal.program_status = Some(session.exit_status).filter(|&status| status != 0 && !self.allow_failure);
        let (notes, has_watched_waits) = (session.remarks.notes(), session.remarks.fallback.is_none());
        let reporter = Reporter { table: &self.table, stream, notes, has_watched_waits };
        reporter.save_and_report(&mut session.folder, recorded, terminal)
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
        if self.duration.is_none()
            && !self.live
            && let Some(pid) = self.pid
        {
            tell(&format!("recording process {pid}. Ctrl-C stops the recording, and not the process."));
        }
        for run in 1..=self.runs {
            if self.runs > 1 && io::stderr().is_terminal() {
                tell(&format!("run {run} of {}", self.runs));
            }
            session.run_once(tell_of_lingering)?;
            session.count_instructions(false);
            if session.was_stopped || (session.failure().is_some() && !self.allow_failure) {
                break;
            }
        }
        Ok(())
    }

    fn record_live(&self, session: &mut Session) -> Result<()> {
        LiveView::new(session.tap.clone(), &self.table, self.debug_file.as_deref()).show_with_output(|input| {
            if let Some(terminal) = input {
                session.read_input_from(terminal);
            }
            self.record(session)
        })?
    }
}

pub(super) fn tell_of_lingering(members: &[Member]) {
    tell(&format!("the command has ended; waiting for {}. Ctrl-C stops the run.", launch::list_of(members)));
}
