//! Fills the HTML page with a view for each choice that it offers.

use crate::load::notes::Note;
use crate::load::{Analysis, Request, SourceFinder};
use crate::model::metric::Metric;
use crate::query::{self, Focus, Times, View};
use crate::report::page::{Choices, Page};
use crate::report::sources::Sources;

/// The profile is unshaped, and the page opens as `request` asks. Returns the notes on that first view.
pub fn add_views(page: &mut Page, analysis: &Analysis, request: Request, finder: &SourceFinder) -> Vec<Note> {
    let Analysis { profile, focus, .. } = analysis;
    let mut sources = Sources::new(finder, profile);
    let waiting = profile.metrics.named(Metric::WAITING);
    let switches = positions_of_switches(analysis, request);
    let shaped = [false, true]
        .map(|fold_system| std::cell::LazyCell::new(move || Request { fold_system, ..request }.shape(profile.clone())));
    let view = |choices: Choices, focus: Focus| {
        let metric = waiting.filter(|_| choices.waiting).unwrap_or(focus.metric);
        View::new(&shaped[usize::from(choices.fold_system)], &Focus { metric, ..focus })
    };
    let mut notes = Vec::new();
    for (index, &choices) in switches.iter().enumerate() {
        let times = Times::of(view(choices, focus.clone()));
        page.add_view(&times, choices, &mut sources);
        if index == 0 {
            let inclusive = times.inclusive.iter_enumerated().map(|(id, &time)| (id, time));
            notes.extend(sources.notes().into_iter().chain(query::notes::guessed_figures(&times, inclusive)));
        }
    }

    let whole = analysis.view();
    for scope in query::scopes(&whole, waiting.map(|metric| whole.in_metric(metric)).as_ref()) {
        if !page.add_scope(&scope) {
            continue;
        }
        let threads =
            profile.threads.indices().map(|it| focus.has_thread(it) && scope.participant.threads.contains(&it));
        let narrowed = Focus { threads: Some(threads.collect()), ..focus.clone() };
        for &choices in &switches {
            let times = Times::of(view(choices, narrowed.clone()));
            page.add_view(&times, Choices { scope: Some(scope.number), ..choices }, &mut sources);
        }
    }
    notes
}

/// Every combination of the switches that make a difference to this profile. The one that was asked for comes first.
fn positions_of_switches(analysis: &Analysis, request: Request) -> Vec<Choices> {
    let waiting = analysis.view().metric.name == Metric::WAITING;
    let asked = Choices { waiting, fold_system: request.fold_system, ..Choices::default() };
    let mut positions = vec![asked];
    if crate::load::fold::has_system_code_to_fold(&analysis.profile) {
        positions.push(Choices { fold_system: !asked.fold_system, ..asked });
    }
    if !waiting && analysis.profile.samples.iter().any(|sample| sample.wait().is_some()) {
        positions.extend(positions.clone().into_iter().map(|choices| Choices { waiting: true, ..choices }));
    }
    positions
}
