//! Notes on what a view shows.

mod causes;
mod heap;
mod recorded;
mod stacks;

pub use causes::memory_beside_the_heap;
pub use heap::on_the_heap;
pub use stacks::{estimated_stacks, guessed_figures};

use super::causes::Cause;
use super::counters_of;
use crate::load::Analysis;
use crate::model::note::Note;
use crate::model::view::View;

/// On the input, and then on the part of it that was selected.
pub fn on_analysis(analysis: &Analysis) -> Vec<Note> {
    with_causes(analysis, &[])
}

/// The same, and those on the causes that were found.
pub fn with_causes(analysis: &Analysis, found: &[Cause]) -> Vec<Note> {
    let view = &analysis.unfolded_view();
    let mut on_view = on_view(view);
    if found.iter().any(Cause::explains_spinning) {
        on_view.retain(|note| note.code != "imbalance");
    }
    on_view.extend(found.iter().map(|cause| cause.note(view.profile)));
    // The loader knows the source, and so the better next step.
    on_view.retain(|note| analysis.notes.iter().all(|earlier| earlier.code != note.code));
    let counters = counters_of(analysis.saved.iter().flat_map(|saved| &saved.manifest.runs));
    on_view.extend(
        causes::page_faults(view, &counters).or_else(|| causes::page_faults_in_the_kernels_row(view, &counters)),
    );
    on_view.extend(causes::unseen_faults(view, &counters));
    [analysis.notes.clone(), on_view].concat()
}

pub fn on_view(view: &View) -> Vec<Note> {
    let mut notes = heap::on_one_metric(view);
    notes.extend(recorded::on_recording(view));
    notes.extend(recorded::uneven_ranks(view));
    notes.extend(causes::imbalance(view));
    notes.extend(causes::short_lived_blocks(view));
    notes
}
