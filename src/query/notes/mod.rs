//! Notes on what a view shows.

mod recorded;
mod stacks;

pub use stacks::{estimated_stacks, guessed_figures};

use crate::load::Analysis;
use crate::model::note::Note;
use crate::model::view::View;

/// On the input, and then on the part of it that was selected.
pub fn on_analysis(analysis: &Analysis) -> Vec<Note> {
    let mut on_view = on_view(&analysis.view());
    // The loader knows the source, and so the better next step.
    on_view.retain(|note| analysis.notes.iter().all(|earlier| earlier.code != note.code));
    [analysis.notes.clone(), on_view].concat()
}

pub fn on_view(view: &View) -> Vec<Note> {
    recorded::on_recording(view).into_iter().chain(recorded::uneven_ranks(view)).collect()
}
