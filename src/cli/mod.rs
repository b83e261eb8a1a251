//! Arguments, the terminal and the exit status. Each command has a file.

mod annotate;
mod browse;
mod diff;
mod export;
pub mod generate;
mod gprof;
mod inlines;
mod last_runs;
mod live;
#[cfg(target_os = "linux")]
mod live_program;
pub mod options;
mod page;
#[cfg_attr(not(target_os = "linux"), path = "no_pairs.rs")]
mod pairs;
#[cfg(target_os = "linux")]
mod recording;
mod remote;
#[cfg_attr(not(target_os = "linux"), path = "no_run.rs")]
mod run;
mod run_report;
pub mod terminal;
mod top;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::support::error::{Error, ErrorKind, Result};
use terminal::Terminal;

const EXIT_BAD_INPUT: u8 = 1;
const EXIT_BAD_USAGE: u8 = 2;
const EXIT_GATE_TRIPPED: u8 = 3;
/// As from `env` and the shells.
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NO_SUCH_PROGRAM: u8 = 127;

const EXAMPLES: &str = "\
Says where a program's time went, from the gmon.out of a -pg build or from a recording of its own.

Examples:
  gmonr ./app gmon.out                     the report that `gprof -b` prints
  gmonr top ./app gmon.out                 where the time went, inlined code included
  gmonr run -n 5 -o before -- ./app        run five times and save
  gmonr diff before after                  what changed, and is it more than noise
  gmonr diff --run ./old ./new             the same, running both builds in turn
  gmonr export -o app.html ./app gmon.out  a flame graph and annotated source";

const MORE_HELP: &str = "All of gprof's options work too. `gmonr --help` lists them.";

const SYMSPECS: &str = "\
A SYMSPEC is NAME, FILE.c, LINE, FILE:NAME or FILE:LINE, and must be attached: -pmain, not -p main. \
NAME may be mangled or not. @FILE reads more arguments from FILE.

Exit status: 0 success, 1 bad input, 2 bad usage, 3 a diff gate tripped. `gmonr run` passes on the program's.";

#[derive(Parser)]
#[command(name = "gmonr", version, about = EXAMPLES, after_help = MORE_HELP, after_long_help = SYMSPECS, max_term_width = 110)]
#[command(
    args_conflicts_with_subcommands = true,
    args_override_self = true,
    infer_long_args = true,
    disable_version_flag = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    report: gprof::Arguments,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Rank functions, lines or addresses by time, or show their callers
    Top(top::Arguments),
    /// Show what was inlined, where, and what it cost
    Inlines(inlines::Arguments),
    /// Show source with time and calls beside each line
    Annotate(annotate::Arguments),
    /// Compare two runs or two builds, and tell change from noise
    Diff(diff::Arguments),
    /// Run a program, collect its profiles and account for its wall time
    Run(run::Arguments),
    /// Write a page, a flame graph, or a file for another viewer
    Export(export::Arguments),
}

/// Runs the `gmonr` command and returns its exit status. The first word is its own name.
pub fn main(words: Vec<OsString>) -> u8 {
    let mut terminal = Terminal::new();
    let outcome = dispatch(words, &mut terminal);
    let flushed = terminal.out.flush().map_err(Into::into);
    if let Err(error) = outcome.and(flushed)
        && error.kind != ErrorKind::ClosedPipe
    {
        terminal.complain("error", &error.cause, &error.hint);
        let own_status = if error.kind == ErrorKind::Usage { EXIT_BAD_USAGE } else { EXIT_BAD_INPUT };
        return terminal.program_status.unwrap_or(own_status);
    }
    terminal.program_status.unwrap_or(if terminal.gate_tripped { EXIT_GATE_TRIPPED } else { 0 })
}

fn dispatch(mut words: Vec<OsString>, terminal: &mut Terminal) -> Result<()> {
    let definition = Cli::command();
    if !words.get(1).is_some_and(|first| first == "help" || definition.find_subcommand(first).is_some()) {
        words = gprof::as_getopt_reads(words, &definition)?;
    }
    let matches = definition.get_matches_from(words);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some(artifact) = cli.report.generate {
        return Ok(artifact.write(Cli::command(), &mut terminal.out)?);
    }
    match cli.command {
        None => refuse_a_stray_command(cli.report.input.first_path()).and_then(|()| cli.report.run(&matches, terminal)),
        Some(Command::Top(arguments)) => arguments.run(terminal),
        Some(Command::Inlines(arguments)) => arguments.run(terminal),
        Some(Command::Annotate(arguments)) => arguments.run(terminal),
        Some(Command::Diff(arguments)) => arguments.run(terminal),
        Some(Command::Run(arguments)) => arguments.run(&matches, terminal).inspect_err(|error| match error.kind {
            ErrorKind::NoSuchProgram => terminal.program_status = Some(EXIT_NO_SUCH_PROGRAM),
            ErrorKind::CannotRun => terminal.program_status = Some(EXIT_CANNOT_RUN),
            _ => {}
        }),
        Some(Command::Export(arguments)) => arguments.run(terminal),
    }
}

/// A command that is misspelled or follows an option is taken for the executable.
fn refuse_a_stray_command(executable: Option<&Path>) -> Result<()> {
    let Some(word) = executable.filter(|path| !path.exists()).and_then(Path::to_str) else { return Ok(()) };
    let definition = Cli::command();
    for name in definition.get_subcommands().map(|command| command.get_name()) {
        if strsim::osa_distance(name, word) <= 1 {
            let hint = format!("for the command, write `gmonr {name}` before any option");
            return Err(Error::new(format!("{word}: no such file"), hint));
        }
    }
    Ok(())
}
