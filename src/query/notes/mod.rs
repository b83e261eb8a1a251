//! Notes on what a view shows.

mod recorded;
mod stacks;

pub use stacks::{estimated_stacks, guessed_figures};

use crate::load::Analysis;
use crate::model::note::Note;

/// On the input, and then on the part of it that was selected.
pub fn on_analysis(analysis: &Analysis) -> Vec<Note> {
    let view = analysis.view();
    let on_view = recorded::on_recording(&view).into_iter().chain(recorded::uneven_ranks(&view));
    analysis.notes.iter().cloned().chain(on_view).collect()
}
