//! Notes on how far the heap's figures can be trusted.

use itertools::Itertools;

use crate::model::capture::UNSAMPLED;
use crate::model::metric::Metric;
use crate::model::note::{Note, percent};
use crate::query::total::samples_where;
use crate::query::{HeapAccount, Total, View};

const NOTABLE_SHARE: f64 = 0.1;

/// For a report that shows all the heap's metrics.
pub fn on_the_heap(view: &View) -> Vec<Note> {
    let lines = HeapAccount::of(view).map_or(Vec::new(), |account| account.lines);
    let mut notes = partial_metrics(lines.iter().map(|line| line.total.metric));
    notes.extend(view.profile.metrics.named(Metric::LOST).and_then(|lost| unnamed_lost_blocks(&view.in_metric(lost))));
    notes
}

/// For a view of one metric.
pub fn on_one_metric(view: &View) -> Vec<Note> {
    // Partial counts of instructions have a note of their own.
    let mut notes = if view.metric.has_exact_self { Vec::new() } else { partial_metrics([view.metric].into_iter()) };
    notes.extend(unnamed_lost_blocks(view));
    notes
}

fn unnamed_lost_blocks(view: &View) -> Option<Note> {
    if view.metric.name != Metric::LOST {
        return None;
    }
    let profile = view.profile;
    let label = profile.modules.position(|module| module.path.as_os_str() == UNSAMPLED)?;
    let unnamed = samples_where(view, |it| profile.functions[profile.sampled_frame(it).function].module == label);
    let share = unnamed / Total::of(view).samples;
    let message =
        format!("No stack was taken for {} of the lost bytes, since the blocks were sampled.", percent(share));
    let hint = "`gmonr run --heap=all` takes the stack of every block.";
    (share >= NOTABLE_SHARE).then(|| Note::new("unnamed-lost-blocks", message, hint))
}

fn partial_metrics<'m>(metrics: impl Iterator<Item = &'m Metric>) -> Vec<Note> {
    let hint = "Take these figures as a guide only. No gate passes on them.";
    let mut notes = Vec::new();
    for (reason, metrics) in &metrics.chunk_by(|metric| metric.partial.as_ref()) {
        if let Some(reason) = reason {
            let names = metrics.map(|metric| format!("`{}`", metric.name)).join(", ");
            let message = format!("The figures of {names} are partial, because {reason}.");
            notes.push(Note::new("partial-heap", message, hint));
        }
    }
    notes
}
