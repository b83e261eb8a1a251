//! `gmonr diff`.

mod arguments;
mod compare;
mod notes;

use std::io::{self, Write};

pub use arguments::Arguments;

use super::browse::{Presentation, browse_comparison, require_an_interactive_terminal};
use super::options::TableOptions;
use super::page;
use super::terminal::{Terminal, reading_progress};
use crate::load::fold::has_system_code_to_fold;
use crate::load::notes::Note;
use crate::load::{Analysis, Input, Request, Selection};
use crate::model::view::View;
use crate::query::diff::{Finding, NEW, OLD};
use crate::report::browser::{self, Browser, Scope};
use crate::report::diff::DiffReport;
use crate::report::page::{Page, Shape};
use crate::report::write_json;
use crate::support::error::{Error, Result};
use crate::symbols::symbolize::Detail;
use arguments::{DiffFormat, Rows};
use compare::on_side;
use notes::notes_on;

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

/// A pull-request comment has no standard error, so it holds the failed gates and the notes itself.
fn write_remarks(out: &mut impl Write, report: &DiffReport, notes: &[Note]) -> io::Result<()> {
    let failures = report.accusations().into_iter().map(|line| format!("Failed {line}"));
    let undecided = report.undecided_gates().into_iter().map(|line| format!("Undecided {line}"));
    for remark in failures.chain(notes.iter().map(|note| format!("Note: {}", note.message))).chain(undecided) {
        report.style.write_paragraph(out, &remark)?;
    }
    Ok(())
}
