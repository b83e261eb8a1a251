//! Standard output and standard error.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::load::notes::Note;
use crate::report::table::wrapping;
use crate::support::error::Result;
use crate::support::text::printable;

const BUFFER_BYTES: usize = 64 << 10;
/// Fewer profiles are read before a bar could be seen.
const MANY_PROFILES: usize = 200;
const NARROWEST: u16 = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Output,
    Error,
}

pub struct Terminal {
    pub out: BufWriter<io::StdoutLock<'static>>,
    pub gate_tripped: bool,
    /// That of the program that `gmonr run` ran, if it failed. It wins over gmonr's own.
    pub program_status: Option<u8>,
}

impl Terminal {
    pub fn new() -> Self {
        Self {
            out: BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock()),
            gate_tripped: false,
            program_status: None,
        }
    }

    /// After the report, so that they are the last thing on the screen.
    pub fn write_notes(&mut self, notes: &[Note]) -> Result<()> {
        self.out.flush()?;
        notes.iter().for_each(|note| self.complain(&format!("note [{}]", note.code), &note.message, &note.hint));
        Ok(())
    }

    /// There is nowhere to report a failure to write to standard error.
    pub fn complain(&self, kind: &str, message: &str, hint: &str) {
        let lines = [format!("gmonr: {kind}: {}", printable(message)), format!("  {}", printable(hint))];
        let width = terminal_size::terminal_size_of(io::stderr()).map(|(width, _)| width.0.max(NARROWEST));
        let wrapped = lines.map(|line| {
            width.map_or(line.clone(), |width| textwrap::fill(&line, wrapping(width).subsequent_indent("  ")))
        });
        _ = writeln!(io::stderr(), "{}", wrapped.join("\n").trim_end());
    }
}

/// A line on standard error. The programs' own output would garble a progress bar, and the log of a CI job is no terminal.
pub fn tell(progress: &str) {
    _ = writeln!(io::stderr(), "gmonr: {}", printable(progress));
}

/// `COLUMNS`, or else the terminal's width. Output to a file or a pipe has no limit.
pub fn width(stream: Stream) -> Option<u16> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let size = match stream {
        Stream::Output => terminal_size::terminal_size_of(io::stdout()),
        Stream::Error => terminal_size::terminal_size_of(io::stderr()),
    };
    stated.or(size.map(|(width, _)| width.0)).map(|width: u16| width.clamp(NARROWEST, 1000))
}

pub fn wants_colour(stream: Stream) -> bool {
    let is_terminal = if stream == Stream::Output { io::stdout().is_terminal() } else { io::stderr().is_terminal() };
    is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Draws a bar on a terminal while many profiles are read.
pub fn reading_progress() -> impl Fn(usize) + Sync {
    let bar = OnceLock::new();
    move |profiles| {
        if profiles >= MANY_PROFILES {
            bar.get_or_init(|| progress_bar(profiles)).inc(1);
        }
    }
}

fn progress_bar(profiles: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("Reading profiles {wide_bar} {pos}/{len}").unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(profiles as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}
