//! `gmonr diff`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::options::{Format, Formats, TableOptions, percentage};
use super::page;
use super::pairs::PairOptions;
use super::terminal::{Terminal, reading_progress};
use crate::formats::saved;
use crate::load::Analysis;
use crate::load::notes::{self, Note};
use crate::load::{DEFAULT_EXECUTABLE, Input, is_import, is_stream};
use crate::query::diff::{Clocks, Comparison, Gates, Method, Pairing, Side};
use crate::report::diff::DiffReport;
use crate::report::page::Shape;
use crate::report::write_json;
use crate::support::error::{Error, Result};
use crate::symbols::symbolize::Detail;

const FORMS: &str = "gmonr diff [OPTIONS] --run OLD NEW [-- ARGS]   two executables, which it runs
       gmonr diff [OPTIONS] DIR                       a folder saved by `gmonr diff --run -o`
       gmonr diff [OPTIONS] OLD_DIR NEW_DIR           two folders saved by `gmonr run -o`
       gmonr diff [OPTIONS] OLD NEW                   two perf.data or folded files, or folders of them
       gmonr diff [OPTIONS] OLD_EXE OLD NEW_EXE NEW   the profiles of two builds
       gmonr diff [OPTIONS] EXE OLD NEW               two profiles of one build";

#[derive(Args)]
#[command(override_usage = FORMS)]
pub struct Arguments {
    /// Executables, profiles or saved runs, as above. Two profiles alone are read against a.out
    /// [default: the last two runs recorded from this folder]
    paths: Vec<PathBuf>,
    /// The programs' arguments with --run, and otherwise more paths
    #[arg(last = true, value_name = "ARGS")]
    after_dashes: Vec<OsString>,
    /// Compare shares of the total instead of seconds
    #[arg(long)]
    normalize: bool,
    /// Show the caller-to-callee counts that changed, instead of the functions
    #[arg(long)]
    calls: bool,
    /// How sure all the verdicts together must be
    #[arg(long, value_name = "PCT", default_value = "95", value_parser = confidence)]
    confidence: f64,
    /// Exit 3 if the total or a function is significantly slower by this much
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    fail_if_slower: Option<f64>,
    /// The share of the new total that a function needs to trip --fail-if-slower, or with few calls --fail-if-more-calls
    #[arg(long, value_name = "PCT", default_value = "2", value_parser = percentage)]
    min_share: f64,
    /// Exit 3 if calls rise by this much, in all or to one function
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    fail_if_more_calls: Option<f64>,
    /// A separate debug file. Give it twice, old first, for two builds
    #[arg(long, value_name = "FILE")]
    debug_file: Vec<PathBuf>,
    /// For html: look for the new side's moved sources in these folders, with : between them
    #[arg(short = 'I', long, value_name = "DIRS")]
    directory_path: Vec<PathBuf>,
    #[command(flatten)]
    table: TableOptions<DiffFormat>,
    #[command(flatten)]
    pairs: PairOptions,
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

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        if !self.pairs.run {
            return self.report(&self.open(self.inputs()?)?, terminal);
        }
        let debug_files = [self.debug_file.first(), self.debug_file.last()];
        let open = |inputs| self.open(inputs);
        let (analyses, saved) = self.pairs.record(&self.paths, &self.after_dashes, debug_files, open)?;
        let reported = self.report(&analyses, terminal);
        saved.and(reported)
    }

    fn open(&self, [old, new]: [Input; 2]) -> Result<[Analysis; 2]> {
        let detail = if self.table.format == DiffFormat::Html { Detail::LINES } else { Detail::FUNCTIONS };
        let open = |input| Analysis::open(input, self.table.functions.request(detail), &reading_progress());
        let (old, new) = rayon::join(|| open(old), || open(new));
        Ok([old?, new?])
    }

    fn report(&self, analyses: &[Analysis; 2], terminal: &mut Terminal) -> Result<()> {
        let [old, new] = analyses;
        if (old.profile.rate == 0) != (new.profile.rate == 0) && !self.normalize {
            return Err(Error::new(
                "one side's profile has no sampling rate, so its time is not in seconds",
                "compare shares with --normalize",
            ));
        }
        let manifests = [old, new].map(|side| side.saved.first().map(|saved| &saved.manifest));
        let [old_clocks, new_clocks] = manifests.map(|manifest| manifest.map(Clocks::of_runs).unwrap_or_default());
        let sides = [&Side::new(old.view(), old_clocks), &Side::new(new.view(), new_clocks)];
        let comparison = Comparison::new(
            sides,
            Method { confidence: self.confidence / 100.0, normalize: self.normalize, pairing: Pairing::of(manifests) },
        );
        let gates =
            Gates { slower: self.fail_if_slower, more_calls: self.fail_if_more_calls, min_share: self.min_share };
        let report = DiffReport {
            gates,
            findings: gates.check(&comparison),
            comparison: &comparison,
            style: self.table.style(),
        };
        terminal.gate_tripped = !report.findings.culprits.is_empty();

        let mut notes = self.table.notes.gather(|| notes_on(&report, analyses));
        let (out, limit) = (&mut terminal.out, self.table.limit(TableOptions::ROWS));
        match self.table.format {
            DiffFormat::Html => {
                let finder = new.sources(&self.directory_path);
                let shapes = [Shape { folds_system: false, of: &report }];
                let (mut page, on_sources) = page::of_comparison(&shapes, analyses, &finder);
                notes.extend(self.table.notes.gather(|| on_sources));
                page.add_notes(&notes, None);
                page.write(out)?;
            }
            DiffFormat::Json => write_json(out, report.document(limit), &notes)?,
            DiffFormat::Csv => report.write_csv(out, limit, self.calls)?,
            _ if self.calls => report.write_arc_table(out, limit)?,
            _ => report.write_table(out, limit)?,
        }
        if self.table.format == DiffFormat::Markdown {
            write_remarks(out, &report, &notes)?;
        }
        terminal.write_notes(&notes)?;
        report.accusations().iter().for_each(|line| terminal.complain("failed", line, ""));
        Ok(())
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
