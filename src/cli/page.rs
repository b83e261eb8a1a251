//! Fills the HTML page with a view for each choice that it offers.

use rustc_hash::FxHashSet;

use crate::load::Request;
use crate::load::SourceFinder;
use crate::load::notes::Note;
use crate::model::profile::Profile;
use crate::query::{self, Times};
use crate::report::page::{Choices, Page};
use crate::report::sources::Sources;

/// `profile` is unshaped, and the page opens as `request` asks. Returns the notes on that first view.
pub fn add_views(page: &mut Page, profile: &Profile, request: Request, finder: &SourceFinder) -> Vec<Note> {
    let mut sources = Sources::new(finder, profile);
    let switches = positions_of_switches(profile, request);
    let mut notes = Vec::new();
    for (index, &choices) in switches.iter().enumerate() {
        let shaped = shaped(profile.clone(), choices, request);
        let times = Times::of(&shaped);
        page.add_view(&times, choices, &mut sources);
        if index == 0 {
            let inclusive = times.inclusive.iter_enumerated().map(|(id, &time)| (id, time));
            notes.extend(sources.notes().into_iter().chain(query::notes::guessed_figures(&times, inclusive)));
        }
    }

    for scope in query::scopes(profile) {
        if !page.add_scope(&scope) {
            continue;
        }
        let threads: FxHashSet<_> = scope.participant.threads.iter().collect();
        let narrowed = query::only_threads(profile.clone(), |thread| threads.contains(&thread));
        for &choices in &switches {
            let shaped = shaped(narrowed.clone(), choices, request);
            page.add_view(&Times::of(&shaped), Choices { scope: Some(scope.number), ..choices }, &mut sources);
        }
    }
    notes
}

/// Every combination of the switches that make a difference to this profile. The one that was asked for comes first.
fn positions_of_switches(profile: &Profile, request: Request) -> Vec<Choices> {
    let asked = Choices { waiting: profile.is_of_waiting, fold_system: request.fold_system, ..Choices::default() };
    let mut positions = vec![asked];
    if crate::load::fold::has_system_code_to_fold(profile) {
        positions.push(Choices { fold_system: !asked.fold_system, ..asked });
    }
    if !profile.waits.is_empty() {
        positions.extend(positions.clone().into_iter().map(|choices| Choices { waiting: true, ..choices }));
    }
    positions
}

fn shaped(mut profile: Profile, choices: Choices, request: Request) -> Profile {
    if choices.waiting && !profile.is_of_waiting {
        profile = query::waiting(profile);
    }
    Request { fold_system: choices.fold_system, ..request }.shape(profile)
}
