//! `gmonr diff`.

mod arguments;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use arguments::Arguments;

use super::browse::{Presentation, browse_comparison, require_an_interactive_terminal};
use super::options::TableOptions;
use super::page;
use super::terminal::{Terminal, reading_progress};
use crate::load::fold::has_system_code_to_fold;
use crate::load::notes::{self, Note};
use crate::load::{Analysis, Input, Request, Selection};
use crate::model::metric::DEFAULT_METRIC;
use crate::model::view::View;
use crate::query::causes;
use crate::query::diff::{Clocks, Comparison, Finding, Gate, Method, NEW, OLD, Pairing, Side};
use crate::report::browser::{self, Browser, Scope};
use crate::report::diff::DiffReport;
use crate::report::page::{Page, Shape};
use crate::report::sources::Sources;
use crate::report::write_json;
use crate::support::error::{Error, Result};
use crate::symbols::symbolize::Detail;
use arguments::{DiffFormat, Rows};

/// One gate that was asked for.
struct Limit<'p> {
    gate: Gate,
    limit: f64,
    /// Unless it is on the comparison that is shown.
    sides: Option<[Side<'p>; 2]>,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        if self.interactive {
            require_an_interactive_terminal("gmonr diff")?;
        }
        if self.by == Rows::Line && self.table.format == DiffFormat::Html {
            return Err(Error::usage(
                "the page compares functions, and not lines",
                "leave out --by line or --format html",
            ));
        }
        if !self.pairs.run {
            return self.report(&self.open(self.inputs()?, self.focus.selection())?, terminal);
        }
        let debug_files = [self.debug_file.first(), self.debug_file.last()];
        // The runs are saved before they are narrowed, so that a misspelt metric does not lose them.
        let open = |inputs| self.open(inputs, Selection::default());
        let need = |analyses: &mut [Analysis; 2]| {
            self.narrow(analyses)?;
            let views = analyses.each_ref().map(Analysis::view);
            self.with_report(analyses, views, |report| Ok(Finding::need_of(report.findings)))
        };
        let need = self.gates.may_need_more_runs().then_some(need);
        let (mut analyses, saved) = self.pairs.record(&self.paths, &self.after_dashes, debug_files, open, need)?;
        self.narrow(&mut analyses)?;
        let reported = self.report(&analyses, terminal);
        saved.and(reported)
    }

    fn narrow(&self, analyses: &mut [Analysis; 2]) -> Result<()> {
        for (side, analysis) in analyses.iter_mut().enumerate() {
            let focus = self.focus.selection().focus_on(&analysis.profile, &self.paths[side]);
            analysis.focus = focus.map_err(on_side(side))?;
        }
        Ok(())
    }

    fn open(&self, [old, new]: [Input; 2], selection: Selection) -> Result<[Analysis; 2]> {
        let is_browsed = self.table.format == DiffFormat::Html || self.interactive;
        let needs_lines = is_browsed || self.by == Rows::Line || self.gates.is_on_instructions();
        let detail = if needs_lines { Detail::LINES } else { Detail::FUNCTIONS };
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
        let pairs = manifests[NEW].and_then(|manifest| manifest.pairs.as_ref());
        let method = Method {
            looks: pairs.map_or(1, |pairs| pairs.looks),
            confidence: self.confidence / 100.0,
            normalize: self.normalize,
            pairing: Pairing::of(manifests),
            drift: self.drift / 100.0,
            scale: self.scale,
        };
        let limits = self.limits(analyses, &views)?;
        let sides = self.sides(analyses, views);
        let mut comparison = Comparison::new(sides.each_ref(), method)?;
        self.compare_code(&mut comparison, analyses);
        if self.by == Rows::Line {
            self.compare_lines(&mut comparison, analyses);
        }

        let method_of = |limit: &Limit| Method { normalize: self.normalize && limit.gate != Gate::More, ..method };
        let mut others = Vec::new();
        for limit in &limits {
            let mut other =
                limit.sides.as_ref().map(|it| Comparison::new(it.each_ref(), method_of(limit))).transpose()?;
            if let Some(counts) = other.as_mut().filter(|it| limit.gate == Gate::More && it.metric().has_exact_self) {
                self.compare_code(counts, analyses);
                self.compare_lines(counts, analyses);
            }
            others.push(other);
        }
        let mut findings = Vec::new();
        for (Limit { gate, limit, .. }, other) in limits.iter().zip(&others) {
            gate.require_alike(manifests)?;
            findings.push(gate.check(other.as_ref().unwrap_or(&comparison), *limit, self.gates.min_share));
        }
        if let Some(first) = findings.first_mut() {
            first.trip_if_cut_short(manifests);
        }
        read(&DiffReport {
            comparison: &comparison,
            findings: &findings,
            style: self.table.style(),
            paired_command: &self.paired_command(analyses),
            is_by_line: self.by == Rows::Line,
            has_chosen_processes: !self.focus.selection().processes.is_empty(),
        })
    }

    /// Code explains time and instructions, and says nothing of waiting or of the heap.
    fn compare_code(&self, comparison: &mut Comparison, analyses: &[Analysis; 2]) {
        let is_of_cpu_time = comparison.sides[NEW].is_of_cpu_time();
        if self.scale.is_some() || !(is_of_cpu_time || comparison.metric().has_exact_self) {
            return;
        }
        comparison.compare_code(self.table.functions.fold_system);
        if is_of_cpu_time && comparison.rows.iter().any(|row| row.is_significant) {
            comparison.compare_causes(&analyses.each_ref().map(causes::of));
        }
    }

    fn compare_lines(&self, comparison: &mut Comparison, analyses: &[Analysis; 2]) {
        let finders = analyses.each_ref().map(|side| side.sources(&self.directory_path));
        let mut sources = [OLD, NEW].map(|side| Sources::new(&finders[side], &analyses[side].profile));
        comparison.compare_lines(&mut |side, at| sources[side].unchanged_line(at));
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
            if shown.profile.metrics[DEFAULT_METRIC].has_exact_self {
                let hint = "record more than one run, or use --fail-if-more instructions=PCT";
                return Err(Error::usage("--fail-if-slower needs times, and a counted run has none", hint));
            }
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
                let mut words = vec![notes::quoted(old), notes::quoted(new)];
                if !arguments.is_empty() {
                    words.push("--".into());
                }
                for argument in arguments {
                    words.push(shlex::try_quote(&argument.to_string_lossy()).unwrap_or_default().into());
                }
                format!("gmonr diff --run {}", words.join(" "))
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
        report.undecided_gates().iter().for_each(|line| terminal.complain("undecided", line, ""));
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
}

fn on_side(side: usize) -> impl Fn(Error) -> Error {
    move |error| Error { cause: format!("{} side: {}", ["old", "new"][side], error.cause), ..error }
}

/// A pull-request comment has no standard error, so it holds the failed gates and the notes itself.
fn write_remarks(out: &mut impl Write, report: &DiffReport, notes: &[Note]) -> io::Result<()> {
    let failures = report.accusations().into_iter().map(|line| format!("Failed {line}"));
    let undecided = report.undecided_gates().into_iter().map(|line| format!("Undecided {line}"));
    for remark in failures.chain(notes.iter().map(|note| format!("Note: {}", note.message))).chain(undecided) {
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
    notes.extend(report.notes_on_code());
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
