//! Notes on how far the heap's figures can be trusted.

use itertools::Itertools;

use crate::model::metric::Metric;
use crate::model::note::Note;
use crate::query::{HeapAccount, View};

/// For a report that shows all the heap's metrics.
pub fn on_the_heap(view: &View) -> Vec<Note> {
    let lines = HeapAccount::of(view).map_or(Vec::new(), |account| account.lines);
    partial_metrics(lines.iter().map(|line| line.total.metric))
}

/// For a view of one metric.
pub fn on_one_metric(view: &View) -> Vec<Note> {
    partial_metrics([view.metric].into_iter())
}

fn partial_metrics<'m>(metrics: impl Iterator<Item = &'m Metric>) -> Vec<Note> {
    let hint = "Take these figures as a guide only. No gate passes on them.";
    let mut notes = Vec::new();
    for (reason, metrics) in &metrics.chunk_by(|metric| metric.partial.as_ref()) {
        if let Some(reason) = reason {
            let names = metrics.map(|metric| format!("`{}`", metric.name)).join(", ");
            notes.push(Note::new(
                "partial-heap",
                format!("The figures of {names} are partial, because {reason}."),
                hint,
            ));
        }
    }
    notes
}
