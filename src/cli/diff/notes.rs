//! The notes of a comparison.

use crate::load::Analysis;
use crate::load::notes::{self, Note};
use crate::query::diff::Pairing;
use crate::report::diff::DiffReport;

/// Those on the comparison come before those on its sides.
pub(super) fn notes_on(report: &DiffReport, analyses: &[Analysis; 2]) -> Vec<Note> {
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
