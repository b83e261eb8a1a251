//! The note on inclusive times that rest on estimated stacks.

use crate::model::note::Note;
use crate::model::profile::FunctionId;
use crate::query::{Inclusive, Times};

/// How many of the largest figures a reader takes in.
const LARGEST: usize = 10;

/// For a view that is drawn from inclusive times: whether the largest of `figures` are guesses.
pub fn guessed_figures(times: &Times, figures: impl Iterator<Item = (FunctionId, Inclusive)>) -> Option<Note> {
    let mut largest: Vec<_> = figures.filter(|(_, time)| time.samples > 0.0).collect();
    largest.sort_by(|(_, a), (_, b)| b.samples.total_cmp(&a.samples));
    largest.truncate(LARGEST);
    let guesses: Vec<_> = largest.iter().filter(|(_, time)| time.is_wide(&times.total)).collect();
    // Of equally wide ones, the first is the largest.
    let (function, widest) =
        guesses.iter().rev().max_by(|(_, a), (_, b)| (a.high - a.low).total_cmp(&(b.high - b.low)))?;
    let [low, high] = widest.percent_range(&times.total);
    let how_many = match (guesses.len(), largest.len()) {
        (1, 1) => "The largest inclusive time here is a guess".into(),
        (1, of) => format!("One of the {of} largest inclusive times here is a guess"),
        (guesses, of) => format!("{guesses} of the {of} largest inclusive times here are guesses"),
    };
    let name = times.profile.functions[*function].name.short();
    let cause = match times.profile.calls.is_empty() {
        true => ", as this profile holds neither stacks nor calls",
        false => " from call counts, as a gmon.out holds no stacks",
    };
    let message = format!("{how_many}{cause}. That of {name} may be anything from {low}% to {high}%.");
    Some(estimated_stacks(times, &message))
}

pub fn estimated_stacks(times: &Times, message: &str) -> Note {
    let hint = match times.profile.modules[0].is_recordable {
        true => "Self times are measured. `gmonr run -- PROGRAM` measures the stacks too.",
        false if times.profile.modules[0].is_firmware => {
            "Self times are measured. `gmonr run --remote HOST:PORT -- FIRMWARE` measures the stacks too."
        }
        false => "Self times are measured, and `gmonr top` gives the range that each inclusive time lies in.",
    };
    Note::new("estimated-stacks", message, hint)
}
