//! Gathers the answers of a run's report for the page and the browser, which open with them.

use super::figures;
use super::finding::Finding;
use super::run::RunReport;
use crate::load::Analysis;
use crate::model::metric::{DEFAULT_METRIC, Metric};
use crate::query::causes::{Cause, Evidence};
use crate::query::{HeapAccount, SystemCode, Times, View};

/// The report's own answer comes first. A part of a run has only its causes.
pub fn findings_of(analysis: &Analysis, causes: &[Cause]) -> Vec<Finding> {
    let (view, mut findings) = (analysis.unfolded_view(), Vec::new());
    for cause in causes {
        let note = cause.note(view.profile);
        let finding = Finding::new(note.message, &view.metric.name, Some(cause.function));
        // All of a function is unoptimized, so its hottest line is the one to show.
        let line = cause.line.clone().filter(|_| cause.evidence != Evidence::Unoptimized);
        findings.push(Finding { hint: note.hint, line, ..finding });
    }
    let is_whole = view.focus.metric == DEFAULT_METRIC && view.focus.threads.is_none() && view.focus.period.is_none();
    let has_stacks = view.profile.threads.iter().all(|thread| thread.has_stacks);
    if is_whole
        && has_stacks
        && let [saved] = &analysis.saved[..]
    {
        let charged = SystemCode::of(&view).charged(&view).filter(|_| !view.metric.has_exact_self);
        let times = Times::of(View::new(charged.as_ref().unwrap_or(view.profile), &view.focus));
        let report = RunReport::new(&times, &view, &saved.manifest, None);
        findings.splice(..0, report.answer(causes));
        findings.extend(report.findings_on_files());
    }
    findings.extend(lost_blocks(&analysis.view()));
    findings
}

fn lost_blocks(view: &View) -> Option<Finding> {
    let heap = HeapAccount::of(view)?;
    let lost = heap.lost()?;
    let (function, part) = lost.leader?;
    let [all, most] = [lost.total.samples, part].map(figures::bytes);
    let name = view.profile.functions[function].name.short();
    let message = format!("No pointer reaches {all} of the heap at the end, and {most} of that is from {name}.");
    Some(Finding::new(message, Metric::LOST, Some(function)))
}
