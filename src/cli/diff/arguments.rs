//! The options of `gmonr diff`, and which inputs its paths stand for.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, Args, ValueEnum};

use crate::cli::last_runs;
use crate::cli::options::{FocusOptions, Format, Formats, TableOptions, percentage};
use crate::cli::pairs::PairOptions;
use crate::formats::saved;
use crate::load::{DEFAULT_EXECUTABLE, Input, is_import, is_stream, notes};
use crate::model::metric::Metric;
use crate::support::error::{Error, Result};

const FORMS: &str = "gmonr diff [OPTIONS] --run OLD NEW [-- ARGS]   two executables, which it runs
       gmonr diff [OPTIONS] DIR                       a folder saved by `gmonr diff --run -o`
       gmonr diff [OPTIONS] OLD_DIR NEW_DIR           two folders saved by `gmonr run -o`
       gmonr diff [OPTIONS] OLD NEW                   two perf.data or folded files, or folders of them
       gmonr diff [OPTIONS] OLD_EXE OLD NEW_EXE NEW   the profiles of two builds
       gmonr diff [OPTIONS] EXE OLD NEW               two profiles of one build";

fn only_the_commonest_in_short_help(option: Arg) -> Arg {
    const COMMONEST: [&str; 14] = [
        "count",
        "by",
        "run",
        "runs",
        "format",
        "metric",
        "scale",
        "drift",
        "heap",
        "interactive",
        "fail_if_slower",
        "fail_if_more",
        "fail_if_more_calls",
        "fail_if_growth_above",
    ];
    let is_common = COMMONEST.contains(&option.get_id().as_str());
    option.hide_short_help(!is_common)
}

#[derive(Args)]
#[command(override_usage = FORMS, mut_args = only_the_commonest_in_short_help)]
pub struct Arguments {
    /// Executables, profiles or saved runs, as above. Two profiles alone are read against a.out
    /// [default: the last two runs recorded from this folder]
    pub(super) paths: Vec<PathBuf>,
    /// The programs' arguments with --run, and otherwise more paths
    #[arg(last = true, value_name = "ARGS")]
    pub(super) after_dashes: Vec<OsString>,
    /// What the rows are
    ///
    /// Lines are matched by their text within a function.
    #[arg(long, value_enum, default_value = "function", conflicts_with_all = ["calls", "scale", "interactive"])]
    pub(super) by: Rows,
    /// Compare shares of the total instead of amounts
    #[arg(long)]
    pub(super) normalize: bool,
    /// Show the caller-to-callee counts that changed, instead of the functions
    #[arg(long, conflicts_with_all = ["from", "to"])]
    pub(super) calls: bool,
    /// The new side's input is this many times as large: show the growth
    #[arg(long, value_name = "FACTOR", value_parser = factor)]
    #[arg(conflicts_with_all = ["normalize", "calls", "from", "to", "fail_if_slower", "fail_if_more", "fail_if_more_calls"])]
    pub(super) scale: Option<f64>,
    /// How sure all the verdicts together must be
    #[arg(long, value_name = "PCT", default_value = "95", value_parser = confidence)]
    pub(super) confidence: f64,
    /// How far the machine's speed may stray, either way, between runs that were not paired. 0 is a steady machine
    #[arg(long, value_name = "PCT", default_value = "15", value_parser = drift)]
    pub(super) drift: f64,
    /// A separate debug file. Give it twice, old first, for two builds
    #[arg(long, value_name = "FILE")]
    pub(super) debug_file: Vec<PathBuf>,
    /// For --by line, html and --interactive: look for moved sources in these folders, with : between them
    #[arg(short = 'I', long, value_name = "DIRS")]
    pub(super) directory_path: Vec<PathBuf>,
    /// Browse the changes in the terminal, with each side's callers and source
    #[arg(long, conflicts_with_all = ["calls", "format", "limit", "GateOptions"])]
    pub(super) interactive: bool,
    #[command(flatten)]
    pub(super) table: TableOptions<DiffFormat>,
    #[command(flatten)]
    pub(super) gates: GateOptions,
    #[command(flatten)]
    pub(super) focus: FocusOptions,
    #[command(flatten)]
    pub(super) pairs: PairOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Gates, which exit 3 when they trip")]
pub(super) struct GateOptions {
    /// Trip if the CPU time, the wall time or a function is confirmed slower by this much
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    pub(super) fail_if_slower: Option<f64>,
    /// Trip if a metric is confirmed higher by this much, as in instructions=1. May be repeated
    #[arg(long, value_name = "METRIC=PCT", value_parser = metric_and_percentage)]
    pub(super) fail_if_more: Vec<(String, f64)>,
    /// Trip if calls rise by this much, in all or to one function
    #[arg(long, value_name = "PCT", value_parser = percentage, conflicts_with_all = ["from", "to"])]
    pub(super) fail_if_more_calls: Option<f64>,
    /// Trip if a function grows faster than this with the input: 1 is linear, and 2 is quadratic
    #[arg(long, value_name = "EXPONENT", value_parser = exponent, requires = "scale")]
    pub(super) fail_if_growth_above: Option<f64>,
    /// The share of the new total that a function needs to trip a gate, unless it has many calls
    #[arg(long, value_name = "PCT", default_value = "2", value_parser = percentage)]
    pub(super) min_share: f64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Rows {
    Function,
    Line,
}

impl GateOptions {
    pub(super) fn is_on_instructions(&self) -> bool {
        self.fail_if_more.iter().any(|(metric, _)| metric == Metric::INSTRUCTIONS)
    }

    pub(super) fn may_need_more_runs(&self) -> bool {
        self.fail_if_slower.is_some() || !self.fail_if_more.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum DiffFormat {
    Table,
    Json,
    Csv,
    Markdown,
    Html,
}

impl Formats for DiffFormat {
    fn layout(self) -> Format {
        match self {
            Self::Table | Self::Html => Format::Table,
            Self::Json => Format::Json,
            Self::Csv => Format::Csv,
            Self::Markdown => Format::Markdown,
        }
    }
}

fn confidence(text: &str) -> std::result::Result<f64, String> {
    percentage(text)
        .ok()
        .filter(|percent| (50.0..100.0).contains(percent))
        .ok_or_else(|| "expected a percentage from 50 to below 100".into())
}

fn drift(text: &str) -> std::result::Result<f64, String> {
    percentage(text)
        .ok()
        .filter(|&percent| percent < 100.0)
        .ok_or_else(|| "expected a percentage from 0 to below 100".into())
}

fn factor(text: &str) -> std::result::Result<f64, String> {
    let factor = text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor > 1.0);
    factor.ok_or_else(|| "expected a number above 1, such as 4; name the smaller input first".into())
}

fn exponent(text: &str) -> std::result::Result<f64, String> {
    let exponent = text.parse().ok().filter(|exponent: &f64| exponent.is_finite() && *exponent >= 0.0);
    exponent.ok_or_else(|| "expected an exponent, such as 1.5".into())
}

fn metric_and_percentage(text: &str) -> std::result::Result<(String, f64), String> {
    let (metric, limit) = text.rsplit_once('=').ok_or("expected a metric and a percentage, such as allocations=5")?;
    Ok((metric.into(), percentage(limit)?))
}

impl Arguments {
    pub(super) fn inputs(&self) -> Result<[Input; 2]> {
        let mut paths: Vec<_> = self.paths.iter().cloned().chain(self.after_dashes.iter().map(Into::into)).collect();
        if paths.is_empty() {
            paths = last_runs::the_last_two()?;
        }
        if let [folder] = &paths[..]
            && saved::sides_in(folder).iter().any(|side| saved::is_saved_run(side))
        {
            paths = saved::sides_in(folder).into();
        }
        let [old, new] = paths_by_side(&paths)?.map(|paths| Input::new(&paths));
        Ok([old?.with_debug_file(self.debug_file.first()), new?.with_debug_file(self.debug_file.last())])
    }
}

/// Tells which of the [`FORMS`] was used.
fn paths_by_side(paths: &[PathBuf]) -> Result<[Vec<PathBuf>; 2]> {
    let default_executable = PathBuf::from(DEFAULT_EXECUTABLE);
    let sides = match paths {
        [old, new] if saved::is_saved_run(old) || saved::is_saved_run(new) => [vec![old], vec![new]],
        [old, new] if is_import(old) || is_import(new) => [vec![old], vec![new]],
        [old, new] if is_stream(old) && is_stream(new) && !default_executable.exists() => [vec![old], vec![new]],
        [old, new] if default_executable.exists() => [vec![&default_executable, old], vec![&default_executable, new]],
        [old, new] => {
            let both = format!("{} {}", notes::quoted(old), notes::quoted(new));
            let hint = format!(
                "for two profiles, name the executable first: gmonr diff EXE {both}. For two builds: gmonr diff --run {both}"
            );
            return Err(Error::new(
                format!("{} is not a saved run, and there is no a.out to read it against", old.display()),
                hint,
            ));
        }
        [old, executable, new] if saved::is_saved_run(old) => [vec![old], vec![executable, new]],
        [executable, old, new] if saved::is_saved_run(new) => [vec![executable, old], vec![new]],
        [executable, old, new] => [vec![executable, old], vec![executable, new]],
        [old_executable, old, new_executable, new] => [vec![old_executable, old], vec![new_executable, new]],
        _ => {
            return Err(Error::usage(
                "diff takes two, three or four paths, or one folder that `gmonr diff --run -o` saved",
                "pass --run OLD NEW, two saved runs, EXE OLD NEW, or OLD_EXE OLD NEW_EXE NEW",
            ));
        }
    };
    Ok(sides.map(|side| side.into_iter().cloned().collect()))
}
