//! What the sources of a recording missed, and the note on each kind of loss. A saved run holds these as they are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::note::{Note, duration};
use crate::support::saturating_sum;
use crate::support::text::counted;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    /// CPU time whose samples came faster than the collector took them.
    pub lost_seconds: f64,
    /// Threads that got no memory or no timer, and so lack samples or calls.
    pub unrecorded_threads: u64,
    /// Parts of the shared memory that made no sense, as after a wild write by the program.
    pub damaged_records: u64,
    pub lost_heap_events: u64,
    /// Modules whose calls into libraries could not be counted.
    pub uncounted_modules: u64,
    /// Programs whose instructions were not all counted, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub uncounted_programs: BTreeMap<String, String>,
}

impl Losses {
    /// On the losses of all these runs, gravest first.
    pub fn notes(runs: &[&Self]) -> impl Iterator<Item = Note> {
        let sum = |of: fn(&Self) -> u64| saturating_sum(runs.iter().map(|run| of(run)));
        let notes = [
            uncounted_programs(runs.iter().flat_map(|run| run.uncounted_programs.clone()).collect()),
            damaged_memory(sum(|run| run.damaged_records)),
            unrecorded_threads(sum(|run| run.unrecorded_threads)),
            lost_heap_events(sum(|run| run.lost_heap_events)),
            uncounted_modules(sum(|run| run.uncounted_modules)),
            lost_samples(runs.iter().map(|run| run.lost_seconds).sum()),
        ];
        notes.into_iter().flatten()
    }
}

fn uncounted_programs(reasons: BTreeMap<String, String>) -> Option<Note> {
    let (program, reason) = reasons.first_key_value()?;
    let others = match reasons.len() as u64 - 1 {
        0 => String::new(),
        others => format!(" Those of {} are missing too.", counted(others, "other program")),
    };
    let message = format!("The counts are too low. Instructions of {program} are missing, because {reason}.{others}");
    Some(Note::new("uncounted-instructions", message, "Sample that program instead, with `gmonr run` and no --count."))
}

fn damaged_memory(records: u64) -> Option<Note> {
    let message = format!(
        "The program wrote over the recording's memory, and {} had to be skipped. Other counts may be wrong too.",
        counted(records, "record")
    );
    let hint = "Look for a wild pointer, as with a build with -fsanitize=address.";
    (records > 0).then(|| Note::new("damaged-recording", message, hint))
}

fn unrecorded_threads(threads: u64) -> Option<Note> {
    let message =
        format!("Samples or calls of {} are missing, for lack of memory or of a timer.", counted(threads, "thread"));
    let hint = "Raise the limits that `ulimit -v`, `ulimit -f` and `ulimit -i` show.";
    (threads > 0).then(|| Note::new("unrecorded-threads", message, hint))
}

fn lost_heap_events(events: u64) -> Option<Note> {
    let message =
        format!("gmonr missed {} of the heap, so the figures by function may be wrong.", counted(events, "event"));
    let hint = "Leave some CPU time for gmonr, and raise `ulimit -v` if it is set.";
    (events > 0).then(|| Note::new("lost-heap-events", message, hint))
}

fn uncounted_modules(modules: u64) -> Option<Note> {
    let message = format!(
        "The calls that {} made into libraries are not counted, because its code could not be changed.",
        counted(modules, "module")
    );
    let hint = "A security policy such as SELinux's `execmod` may forbid it. Record on a machine without that.";
    (modules > 0).then(|| Note::new("uncounted-library-calls", message, hint))
}

fn lost_samples(seconds: f64) -> Option<Note> {
    let message = format!("The samples of {} were lost, because gmonr could not keep up with them.", duration(seconds));
    (seconds > 0.0).then(|| Note::new("lost-samples", message, "Leave some CPU time for gmonr, and do not suspend it."))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_brief_loss_does_not_read_as_none() {
        assert!(super::lost_samples(0.002).unwrap().message.starts_with("The samples of 2.0 ms were lost"));
    }
}
