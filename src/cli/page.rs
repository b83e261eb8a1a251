//! Gathers what the HTML page needs: the profile in each shape, the clocks, the source text and the notes.

use itertools::Itertools;

use crate::load::fold::has_system_code_to_fold;
use crate::load::{Analysis, Disassembler, Request, SourceFinder};
use crate::model::note::Note;
use crate::model::profile::Profile;
use crate::query::digest::Digest;
use crate::query::{self, Assembly, Clock, Focus, Spelling, View};
use crate::report::diff::DiffReport;
use crate::report::findings::findings_of;
use crate::report::page::{MachineCode, Page, Shape};
use crate::report::sources::Sources;
use crate::support::arena::Arena;

/// It keeps the page to a few megabytes.
const MAX_SOURCE_LINES: usize = 100_000;

/// The profile is unshaped, and the page opens as `request` asks. Returns the notes on that first view too.
pub fn of_profile(
    analysis: &Analysis,
    request: Request,
    spelling: Spelling,
    finder: &SourceFinder,
    wants_notes: bool,
) -> (Page, Vec<Note>) {
    let Analysis { profile, focus, .. } = analysis;
    let shaped = |fold_system| (fold_system, Request { fold_system, ..request }.shape(profile.clone()));
    let mut profiles = vec![shaped(request.fold_system)];
    if has_system_code_to_fold(profile) {
        profiles.push(shaped(!request.fold_system));
    }
    let digests =
        profiles.iter().map(|(folds, it)| Shape { folds_system: *folds, of: Digest::of_all_metrics(it, focus) });
    let digests = digests.collect_vec();
    let assemblies = hottest_assemblies(profile, &digests);
    let mut page = Page::of_profile(&digests, &MachineCode::new(profile, &assemblies), focus, spelling);
    if let Some(clock) = Clock::of(analysis) {
        page.add_account("Wall time", &clock, clock.runs);
    }
    let causes = query::causes::of(analysis);
    page.add_findings(&findings_of(analysis, &causes));
    let on_sources = add_sources(&mut page, digests.iter().map(|shape| &shape.of), finder);
    if !wants_notes {
        return (page, Vec::new());
    }

    let times = &digests[0].of.times;
    let on_stacks = query::notes::guessed_figures(times, times.inclusive.iter_enumerated().map(|(id, &it)| (id, it)));
    let mut notes = analysis.notes.clone();
    page.add_notes(&notes, None);
    for (id, metric) in profile.metrics.iter_enumerated() {
        let mut on_metric = query::notes::on_view(&View::new(profile, &Focus { metric: id, ..focus.clone() }));
        on_metric.extend(on_stacks.clone().filter(|_| metric.covers(times.view.metric)));
        page.add_notes(&on_metric, Some(metric));
        if id == focus.metric {
            notes.extend(on_metric.into_iter().chain(causes.iter().map(|cause| cause.note(profile))));
        }
    }
    page.add_notes(&on_sources, None);
    (page, [notes, on_sources].concat())
}

/// `finder` finds the new side's sources, which have usually overwritten the old side's. Returns the notes on them.
pub fn of_comparison(
    reports: &[Shape<&DiffReport>],
    analyses: &[Analysis; 2],
    finder: &SourceFinder,
) -> (Page, Vec<Note>) {
    let shapes = reports.iter().map(|&Shape { folds_system, of: report }| {
        let digests = report.comparison.sides.map(|side| Digest::of_view(&side.times.view));
        Shape { folds_system, of: (report, digests) }
    });
    let shapes = shapes.collect_vec();
    let mut page = Page::of_comparison(&shapes);
    if let [Some(old), Some(new)] = analyses.each_ref().map(Clock::of) {
        page.add_account("Old wall time", &old, 1);
        page.add_account("New wall time", &new, 1);
    }
    let notes = add_sources(&mut page, shapes.iter().map(|shape| &shape.of.1[query::diff::NEW]), finder);
    (page, notes)
}

/// A processor that gmonr cannot decode has none.
fn hottest_assemblies(profile: &Profile, shapes: &[Shape<Digest>]) -> Vec<Assembly> {
    let (arena, bodies) =
        (Arena::default(), shapes.iter().flat_map(|shape| shape.of.leading_bodies()).unique().collect_vec());
    Assembly::of_each(&profile.view(), Disassembler::new(&arena, profile, false).read(&bodies).unwrap_or_default())
}

/// Returns the notes on files that are missing or have changed.
fn add_sources<'d>(page: &mut Page, digests: impl Iterator<Item = &'d Digest<'d>>, finder: &SourceFinder) -> Vec<Note> {
    let mut digests = digests.peekable();
    let Some(profile) = digests.peek().map(|digest| digest.times.profile) else { return Vec::new() };
    let mut sources = Sources::new(finder, profile);
    for (function, at) in digests.flat_map(Digest::lines).unique_by(|(_, at)| at.clone()).take(MAX_SOURCE_LINES) {
        if !profile.is_in_users_module(function) {
            sources.excuse(&at.file);
        }
        if let Some(text) = sources.line(&at.file, at.line) {
            page.catalogue.add_text(&at, text);
        }
    }
    sources.notes()
}
