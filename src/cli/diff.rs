//! `gmonr diff`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Arg, Args, ValueEnum};
use itertools::Itertools;

use super::browse::{Presentation, browse_comparison, require_an_interactive_terminal};
use super::options::{FocusOptions, Format, Formats, TableOptions, percentage};
use super::page;
use super::pairs::PairOptions;
use super::terminal::{Terminal, reading_progress};
use crate::formats::saved;
use crate::load::fold::has_system_code_to_fold;
use crate::load::notes::{self, Note};
use crate::load::{Analysis, DEFAULT_EXECUTABLE, Input, Request, Selection, is_import, is_stream};
use crate::model::metric::DEFAULT_METRIC;
use crate::model::view::View;
use crate::query::diff::{Clocks, Comparison, Gate, Method, NEW, OLD, Pairing, Side};
use crate::report::browser::{self, Browser, Scope};
use crate::report::diff::DiffReport;
use crate::report::page::{Page, Shape};
use crate::report::write_json;
use crate::support::error::{Error, Result};
use crate::symbols::symbolize::Detail;

const FORMS: &str = "gmonr diff [OPTIONS] --run OLD NEW [-- ARGS]   two executables, which it runs
       gmonr diff [OPTIONS] DIR                       a folder saved by `gmonr diff --run -o`
       gmonr diff [OPTIONS] OLD_DIR NEW_DIR           two folders saved by `gmonr run -o`
       gmonr diff [OPTIONS] OLD NEW                   two perf.data or folded files, or folders of them
       gmonr diff [OPTIONS] OLD_EXE OLD NEW_EXE NEW   the profiles of two builds
       gmonr diff [OPTIONS] EXE OLD NEW               two profiles of one build";

fn only_the_commonest_in_short_help(option: Arg) -> Arg {
    const COMMONEST: [&str; 12] = [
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
    paths: Vec<PathBuf>,
    /// The programs' arguments with --run, and otherwise more paths
    #[arg(last = true, value_name = "ARGS")]
    after_dashes: Vec<OsString>,
    /// Compare shares of the total instead of amounts
    #[arg(long)]
    normalize: bool,
    /// Show the caller-to-callee counts that changed, instead of the functions
    #[arg(long, conflicts_with_all = ["from", "to"])]
    calls: bool,
    /// The new side's input is this many times as large: show how each function grows
    #[arg(long, value_name = "FACTOR", value_parser = factor)]
    #[arg(conflicts_with_all = ["normalize", "calls", "from", "to", "fail_if_slower", "fail_if_more", "fail_if_more_calls"])]
    scale: Option<f64>,
    /// How sure all the verdicts together must be
    #[arg(long, value_name = "PCT", default_value = "95", value_parser = confidence)]
    confidence: f64,
    /// How far the machine's speed may stray, either way, between runs that were not paired. 0 is a steady machine
    #[arg(long, value_name = "PCT", default_value = "15", value_parser = drift)]
    drift: f64,
    /// A separate debug file. Give it twice, old first, for two builds
    #[arg(long, value_name = "FILE")]
    debug_file: Vec<PathBuf>,
    /// For html and --interactive: look for the new side's moved sources in these folders, with : between them
    #[arg(short = 'I', long, value_name = "DIRS")]
    directory_path: Vec<PathBuf>,
    /// Browse the changes in the terminal, with each side's callers, source and instructions
    #[arg(long, conflicts_with_all = ["calls", "format", "limit", "GateOptions"])]
    interactive: bool,
    #[command(flatten)]
    table: TableOptions<DiffFormat>,
    #[command(flatten)]
    gates: GateOptions,
    #[command(flatten)]
    focus: FocusOptions,
    #[command(flatten)]
    pairs: PairOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Gates, which exit 3 when they trip")]
struct GateOptions {
    /// Trip if the CPU time, the wall time or a function is confirmed slower by this much
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    fail_if_slower: Option<f64>,
    /// Trip if a metric is confirmed higher by this much, as in allocations=5. May be repeated
    #[arg(long, value_name = "METRIC=PCT", value_parser = metric_and_percentage)]
    fail_if_more: Vec<(String, f64)>,
    /// Trip if calls rise by this much, in all or to one function
    #[arg(long, value_name = "PCT", value_parser = percentage, conflicts_with_all = ["from", "to"])]
    fail_if_more_calls: Option<f64>,
    /// Trip if a function grows faster than this with the input: 1 is linear, and 2 is quadratic
    #[arg(long, value_name = "EXPONENT", value_parser = exponent, requires = "scale")]
    fail_if_growth_above: Option<f64>,
    /// The share of the new total that a function needs to trip a gate, unless it has many calls
    #[arg(long, value_name = "PCT", default_value = "2", value_parser = percentage)]
    min_share: f64,
}

/// One gate that was asked for.
struct Limit<'p> {
    gate: Gate,
    limit: f64,
    /// Unless it is on the comparison that is shown.
    sides: Option<[Side<'p>; 2]>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DiffFormat {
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
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        if self.interactive {
            require_an_interactive_terminal("gmonr diff")?;
        }
        if !self.pairs.run {
            return self.report(&self.open(self.inputs()?, self.focus.selection())?, terminal);
        }
        let debug_files = [self.debug_file.first(), self.debug_file.last()];
        // The runs are saved before they are narrowed, so that a misspelt metric does not lose them.
        let open = |inputs| self.open(inputs, Selection::default());
        let (mut analyses, saved) = self.pairs.record(&self.paths, &self.after_dashes, debug_files, open)?;
        for (side, analysis) in analyses.iter_mut().enumerate() {
            let focus = self.focus.selection().focus_on(&analysis.profile, &self.paths[side]);
            analysis.focus = focus.map_err(on_side(side))?;
        }
        let reported = self.report(&analyses, terminal);
        saved.and(reported)
    }

    fn open(&self, [old, new]: [Input; 2], selection: Selection) -> Result<[Analysis; 2]> {
        let detail =
            if self.table.format == DiffFormat::Html || self.interactive { Detail::LINES } else { Detail::FUNCTIONS };
        let request = Request { selection, ..self.table.functions.request(detail) };
        let open = |input| Analysis::open(input, request, &reading_progress());
        let (old, new) = rayon::join(|| open(old), || open(new));
        Ok([old.map_err(on_side(OLD))?, new.map_err(on_side(NEW))?])
    }

    /// Compares a view of each side, and checks the gates.
    fn with_report<T>(
        &self,
        analyses: &[Analysis; 2],
        views: [View; 2],
        read: impl FnOnce(&DiffReport) -> Result<T>,
    ) -> Result<T> {
        let manifests = analyses.each_ref().map(|side| side.saved.first().map(|saved| &saved.manifest));
        let method = Method {
            confidence: self.confidence / 100.0,
            normalize: self.normalize,
            pairing: Pairing::of(manifests),
            drift: self.drift / 100.0,
            scale: self.scale,
        };
        let limits = self.limits(analyses, &views)?;
        let sides = self.sides(analyses, views);
        let comparison = Comparison::new(sides.each_ref(), method)?;

        let method_of = |limit: &Limit| Method { normalize: self.normalize && limit.gate != Gate::More, ..method };
        let mut others = Vec::new();
        for limit in &limits {
            others.push(limit.sides.as_ref().map(|it| Comparison::new(it.each_ref(), method_of(limit))).transpose()?);
        }
        let mut findings = Vec::new();
        for (Limit { gate, limit, .. }, other) in limits.iter().zip(&others) {
            findings.push(gate.check(other.as_ref().unwrap_or(&comparison), *limit, self.gates.min_share));
        }
        if let Some(first) = findings.first_mut() {
            first.trip_if_cut_short(manifests);
        }
        let paired_command = &self.paired_command(analyses);
        read(&DiffReport { comparison: &comparison, findings: &findings, style: self.table.style(), paired_command })
    }

    fn sides<'p>(&self, analyses: &[Analysis; 2], [old, new]: [View<'p>; 2]) -> [Side<'p>; 2] {
        // A run's clocks are of all its processes.
        let has_all_processes = self.focus.selection().processes.is_empty();
        let clocks = |side: usize| {
            let saved = analyses[side].saved.first().filter(|_| has_all_processes);
            saved.map(|saved| Clocks::of_runs(&saved.manifest)).unwrap_or_default()
        };
        [Side::new(old, clocks(OLD)), Side::new(new, clocks(NEW))]
    }

    fn limits<'p>(&self, analyses: &[Analysis; 2], views: &[View<'p>; 2]) -> Result<Vec<Limit<'p>>> {
        let in_default_metric = || self.sides(analyses, views.each_ref().map(|view| view.in_metric(DEFAULT_METRIC)));
        let (mut limits, shown) = (Vec::new(), &views[NEW]);
        if let Some(limit) = self.gates.fail_if_slower {
            limits.push(Limit { gate: Gate::Slower, limit, sides: (!shown.metric.is_time()).then(in_default_metric) });
        }
        for (name, limit) in &self.gates.fail_if_more {
            let view = |side: usize| {
                let selection = Selection { metric: Some(name), ..Selection::default() };
                let focus = selection.focus_on(views[side].profile, self.source(side, &analyses[side]));
                focus.map(|focus| views[side].in_metric(focus.metric)).map_err(on_side(side))
            };
            limits.push(Limit {
                gate: Gate::More,
                limit: *limit,
                sides: Some(self.sides(analyses, [view(OLD)?, view(NEW)?])),
            });
        }
        if let Some(limit) = self.gates.fail_if_more_calls {
            let sides = (shown.focus.metric != DEFAULT_METRIC).then(in_default_metric);
            limits.push(Limit { gate: Gate::MoreCalls, limit, sides });
        }
        limits.extend(self.gates.fail_if_growth_above.map(|limit| Limit { gate: Gate::Growth, limit, sides: None }));
        Ok(limits)
    }

    /// What the user knows a side by.
    fn source<'s>(&'s self, side: usize, analysis: &'s Analysis) -> &'s Path {
        if self.pairs.run {
            &self.paths[side]
        } else {
            analysis.saved.first().map_or(&analysis.files[0], |it| &it.folder)
        }
    }

    /// It names the two builds if they are known and still there.
    fn paired_command(&self, analyses: &[Analysis; 2]) -> String {
        let command = |analysis: &Analysis| match analysis.saved.first() {
            Some(saved) => saved.manifest.command.iter().map(PathBuf::from).collect(),
            None => vec![analysis.executable().to_owned()],
        };
        let [old, new] = analyses.each_ref().map(command);
        match (old.split_first(), new.split_first()) {
            (Some((old, arguments)), Some((new, same)))
                if old != new && arguments == same && old.is_file() && new.is_file() =>
            {
                let dashes = (!arguments.is_empty()).then(|| "--".into());
                let words = [notes::quoted(old), notes::quoted(new)].into_iter().chain(dashes);
                format!(
                    "gmonr diff --run {}",
                    words
                        .chain(
                            arguments
                                .iter()
                                .map(|it| shlex::try_quote(&it.to_string_lossy()).unwrap_or_default().into())
                        )
                        .join(" ")
                )
            }
            _ => "gmonr diff --run OLD NEW".into(),
        }
    }

    fn report(&self, analyses: &[Analysis; 2], terminal: &mut Terminal) -> Result<()> {
        self.with_report(analyses, analyses.each_ref().map(Analysis::view), |report| {
            if self.interactive { self.browse(report, analyses) } else { self.write(report, analyses, terminal) }
        })
    }

    fn browse(&self, first: &DiffReport, analyses: &[Analysis; 2]) -> Result<()> {
        let (functions, notes) = (&self.table.functions, &self.table.notes.gather(|| notes_on(first, analyses)));
        let presentation = Presentation { style: first.style, functions, source_folders: &self.directory_path, notes };
        let browser = Browser::new(browser::Page::Changes, Scope::of(self.focus.selection()));
        browse_comparison(browser, analyses, presentation, &|views, show| self.with_report(analyses, views, show))
    }

    fn write(&self, report: &DiffReport, analyses: &[Analysis; 2], terminal: &mut Terminal) -> Result<()> {
        terminal.gate_tripped = report.findings.iter().any(|finding| !finding.culprits.is_empty());
        let mut notes = self.table.notes.gather(|| notes_on(report, analyses));
        let (out, limit) = (&mut terminal.out, self.table.limit(TableOptions::ROWS));
        match self.table.format {
            DiffFormat::Html => {
                let (mut page, on_sources) = self.page(report, analyses)?;
                notes.extend(self.table.notes.gather(|| on_sources));
                page.add_notes(&notes, None);
                page.write(out)?;
            }
            DiffFormat::Json => write_json(out, report.document(limit), &notes)?,
            DiffFormat::Csv => report.write_csv(out, limit, self.calls)?,
            _ if self.calls => report.write_arc_table(out, limit)?,
            _ => report.write_table(out, limit, self.table.is_a_screenful())?,
        }
        if self.table.format == DiffFormat::Markdown {
            write_remarks(out, report, &notes)?;
        }
        terminal.write_notes(&notes)?;
        report.accusations().iter().for_each(|line| terminal.complain("failed", line, ""));
        Ok(())
    }

    /// Unless system code is folded already, the page can fold it too.
    fn page(&self, report: &DiffReport, analyses: &[Analysis; 2]) -> Result<(Page, Vec<Note>)> {
        let (finder, folds_system) = (analyses[NEW].sources(&self.directory_path), self.table.functions.fold_system);
        let first = Shape { folds_system, of: report };
        if folds_system || !analyses.iter().any(|side| has_system_code_to_fold(&side.profile)) {
            return Ok(page::of_comparison(&[first], analyses, &finder));
        }
        let request = Request { fold_system: true, estimates: false, ..Request::new(Detail::LINES) };
        let folded = analyses.each_ref().map(|side| request.shape(side.profile.clone()));
        let views = [OLD, NEW].map(|side| View::new(&folded[side], &analyses[side].focus));
        self.with_report(analyses, views, |folded| {
            Ok(page::of_comparison(&[first, Shape { folds_system: true, of: folded }], analyses, &finder))
        })
    }

    fn inputs(&self) -> Result<[Input; 2]> {
        let mut paths: Vec<_> = self.paths.iter().cloned().chain(self.after_dashes.iter().map(Into::into)).collect();
        if paths.is_empty() {
            paths = super::last_runs::the_last_two()?;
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

fn on_side(side: usize) -> impl Fn(Error) -> Error {
    move |error| Error { cause: format!("{} side: {}", ["old", "new"][side], error.cause), ..error }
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

/// A pull-request comment has no standard error, so it holds the failed gates and the notes itself.
fn write_remarks(out: &mut impl Write, report: &DiffReport, notes: &[Note]) -> io::Result<()> {
    let failures = report.accusations().into_iter().map(|line| format!("Failed {line}"));
    for remark in failures.chain(notes.iter().map(|note| format!("Note: {}", note.message))) {
        writeln!(out)?;
        report.style.write_text(out, &remark)?;
    }
    Ok(())
}

/// Those on the comparison come before those on its sides.
fn notes_on(report: &DiffReport, analyses: &[Analysis; 2]) -> Vec<Note> {
    let [old, new] = analyses.each_ref().map(|side| &side.profile);
    let mut notes = Vec::from_iter(notes::different_runtimes(old, new));
    if report.comparison.method.pairing == Pairing::Together {
        notes.extend(notes::threads_on_one_core([old, new]));
    }
    notes.extend(report.notes_on_gates());
    notes.extend(merge(analyses.each_ref().map(crate::query::notes::on_analysis)));
    notes
}

/// Says which side a note is about, unless both have it.
fn merge([old, new]: [Vec<Note>; 2]) -> Vec<Note> {
    let labelled = |note: &Note, side: &str| Note { message: format!("{side}: {}", note.message), ..note.clone() };
    let of_old = old.iter().map(|note| if new.contains(note) { note.clone() } else { labelled(note, "Old side") });
    of_old.chain(new.iter().filter(|note| !old.contains(note)).map(|note| labelled(note, "New side"))).collect()
}
