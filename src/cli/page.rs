//! Fills the HTML page with a view for each choice that it offers.

use crate::analysis::Request;
use crate::input::SourceFinder;
use crate::notes::{self, Note};
use crate::profile::Profile;
use crate::query::{self, Times};
use crate::render::page::{Choices, Page};
use crate::render::sources::Sources;

/// `profile` is unshaped, and the page opens as `request` asks. Returns the notes on that first view.
pub fn add_views(page: &mut Page, profile: &Profile, request: Request, finder: &SourceFinder) -> Vec<Note> {
    let mut sources = Sources::new(finder, profile);
    let opening = request.shape(profile.clone());
    let times = Times::of(&opening);
    page.add_view(&times, Choices { fold_system: request.fold_system, ..Choices::default() }, &mut sources);
    let inclusive = times.inclusive.iter_enumerated().map(|(id, &time)| (id, time));
    let notes = sources.notes().into_iter().chain(notes::guessed_figures(&times, inclusive)).collect();

    if query::has_system_code_to_fold(profile) {
        let fold_system = !request.fold_system;
        let other = Request { fold_system, ..request }.shape(profile.clone());
        page.add_view(&Times::of(&other), Choices { fold_system, ..Choices::default() }, &mut sources);
    }
    notes
}
