//! The options that several commands share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use regex_lite::Regex;

use super::last_runs;
use super::terminal::{self, Stream, reading_progress};
use crate::load::notes::Note;
use crate::load::{Analysis, Input, Request, Selection};
use crate::model::metric::Metric;
use crate::query::{self, Spelling};
use crate::report::table::TableStyle;
use crate::support::error::Result;
use crate::symbols::symbolize::Detail;

#[derive(Args)]
pub struct InputOptions {
    /// The executable and its profiles [default: a.out gmon.out], or a folder saved by `gmonr run`
    ///
    /// A profile may be a folder of them, or - for standard input. Where there is no a.out with a gmon.out, a subcommand
    /// reads the last run that was recorded from this folder.
    #[arg(value_name = "EXE [GMON]")]
    paths: Vec<PathBuf>,
    /// Read symbols and DWARF from this separate debug file
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    debug_file: Option<PathBuf>,
}

impl InputOptions {
    pub fn first_path(&self) -> Option<&Path> {
        self.paths.first().map(PathBuf::as_path)
    }

    pub fn resolve(&self) -> Result<Input> {
        Ok(Input::new(&self.paths)?.with_debug_file(self.debug_file.as_ref()))
    }
}

// The part of the input to report on. A doc comment here would become the title of each command's help.
#[derive(Args)]
#[command(next_help_heading = "What to show")]
pub struct FocusOptions {
    /// What to measure: cpu, waiting, wall, blocking, or a metric of the heap or the kernel [default: cpu]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Show the time spent blocked. Short for --metric waiting
    #[arg(long, conflicts_with = "metric")]
    waiting: bool,
    /// Leave out what happened before this time, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    from: Option<f64>,
    /// Leave out what happened after this time
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    to: Option<f64>,
    /// Keep only this thread, by its number or a regex for its name
    ///
    /// It may be repeated.
    #[arg(long, value_name = "THREAD")]
    thread: Vec<Regex>,
    /// Keep only this process, by its MPI rank, PID or a regex for its name
    ///
    /// It may be repeated.
    #[arg(long, value_name = "PROCESS")]
    process: Vec<Regex>,
}

impl FocusOptions {
    pub fn selection(&self) -> Selection<'_> {
        let metric = if self.waiting { Some(Metric::WAITING) } else { self.metric.as_deref() };
        Selection { metric, threads: &self.thread, processes: &self.process, from: self.from, to: self.to }
    }
}

#[derive(Args)]
pub struct SelectionOptions {
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    pub focus: FocusOptions,
}

impl SelectionOptions {
    pub fn names_a_metric(&self) -> bool {
        self.focus.selection().metric.is_some()
    }

    pub fn open(&self, request: Request) -> Result<Analysis> {
        let request = Request { selection: self.focus.selection(), ..request };
        let input = Input::new(&last_runs::or_the_last(&self.input.paths)?)?;
        Analysis::open(input.with_debug_file(self.input.debug_file.as_ref()), request, &reading_progress())
    }
}

#[derive(Args)]
pub struct NoteOptions {
    /// Leave out the notes on how to read the report
    #[arg(long, hide_short_help = true)]
    no_notes: bool,
}

impl NoteOptions {
    pub fn are_wanted(&self) -> bool {
        !self.no_notes
    }

    pub fn gather(&self, notes: impl FnOnce() -> Vec<Note>) -> Vec<Note> {
        if self.no_notes { Vec::new() } else { notes() }
    }

    pub fn on(&self, analysis: &Analysis, more: impl IntoIterator<Item = Note>) -> Vec<Note> {
        self.gather(|| query::notes::on_analysis(analysis).into_iter().chain(more).collect())
    }

    /// For the views in which a reader asks why code is slow.
    pub fn with_causes(&self, analysis: &Analysis, more: impl IntoIterator<Item = Note>) -> Vec<Note> {
        let on_analysis = || query::notes::with_causes(analysis, &query::causes::of(analysis));
        self.gather(|| on_analysis().into_iter().chain(more).collect())
    }
}

#[derive(Args)]
pub struct FunctionOptions {
    /// Keep parameters and template arguments in the names
    #[arg(long, hide_short_help = true)]
    full_names: bool,
    /// Count system code, such as the STL or libc, as its caller
    #[arg(long)]
    pub fold_system: bool,
}

impl FunctionOptions {
    pub fn spelling(&self) -> Spelling {
        if self.full_names { Spelling::Full } else { Spelling::Short }
    }

    pub fn request(&self, detail: Detail) -> Request<'static> {
        Request { fold_system: self.fold_system, ..Request::new(detail) }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
    Markdown,
}

/// The formats that a command offers. Each is laid out like one of [`Format`].
pub trait Formats: ValueEnum + Copy + Send + Sync + 'static {
    fn layout(self) -> Format;
}

impl Formats for Format {
    fn layout(self) -> Format {
        self
    }
}

#[derive(Args)]
pub struct TableOptions<F: Formats = Format> {
    /// How to write the result
    #[arg(long, value_enum, default_value = "table")]
    pub format: F,
    /// Show this many rows, or all for 0
    ///
    /// By default, a table has a screenful, and JSON and CSV have all.
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    pub functions: FunctionOptions,
    #[command(flatten)]
    pub notes: NoteOptions,
}

impl TableOptions {
    pub const ROWS: usize = 20;
}

impl<F: Formats> TableOptions<F> {
    pub fn style(&self) -> TableStyle {
        self.style_for(Stream::Output)
    }

    pub fn style_for(&self, stream: Stream) -> TableStyle {
        TableStyle {
            markdown: self.format.layout() == Format::Markdown,
            width: terminal::width(stream),
            colour: terminal::wants_colour(stream),
            spelling: self.functions.spelling(),
        }
    }

    /// Whether the length is left to gmonr, and a person will read it.
    pub fn is_a_screenful(&self) -> bool {
        self.limit.is_none() && matches!(self.format.layout(), Format::Table | Format::Markdown)
    }

    pub fn limit(&self, in_a_table: usize) -> usize {
        match (self.limit, self.format.layout()) {
            (Some(0), _) | (None, Format::Json | Format::Csv) => usize::MAX,
            (Some(limit), _) => limit,
            (None, _) => in_a_table,
        }
    }
}

/// A number from 0 up, with or without its `%`.
pub fn percentage(text: &str) -> std::result::Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "expected a percentage, such as 5".into())
}

/// `1.5`, `1.5s` or `200ms`.
pub fn parse_duration(text: &str) -> std::result::Result<Duration, String> {
    let duration =
        Duration::try_from_secs_f64(seconds(text)?).map_err(|_| "it is too long; leave it out for no limit")?;
    if duration.is_zero() { Err("it must be more than 0".into()) } else { Ok(duration) }
}

/// `1.5`, `1.5s` or `200ms`.
pub fn seconds(text: &str) -> std::result::Result<f64, String> {
    let (number, per_second) =
        text.strip_suffix("ms").map_or((text.strip_suffix('s').unwrap_or(text), 1.0), |it| (it, 1e3));
    let number = number.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.map(|number| number / per_second).ok_or_else(|| "expected a time, such as 1.5, 1.5s or 200ms".into())
}
