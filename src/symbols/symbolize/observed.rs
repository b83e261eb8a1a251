//! Gives the frames of observations their locations.

use rustc_hash::FxHashMap;

use super::locations::Locations;
use crate::model::capture::{Capture, Code};
use crate::model::observation::{Fact, Observation};
use crate::model::profile::LocationId;

/// System calls that took less than this are not worth the time of reading lines.
const NOTABLE_SECONDS: f64 = 0.02;

/// Only code that is on some stack has a location, so the other frames are left out.
pub(super) fn locate(capture: &Capture, locations: &Locations) -> Vec<Observation<LocationId>> {
    let frames = capture.observations.iter().flat_map(|observation| &observation.frames);
    let mut known: FxHashMap<Code, Option<LocationId>> = frames.map(|&code| (code, None)).collect();
    if known.is_empty() {
        return Vec::new();
    }
    for (id, stack) in capture.stacks.iter() {
        if let Some(location @ None) = known.get_mut(&stack.top) {
            *location = locations.of_stack(id).first().map(|&(location, _)| location);
        }
    }
    let locate = |it: &Observation<Code>| it.with_frames(it.frames.iter().filter_map(|code| known[code]).collect());
    capture.observations.iter().map(locate).filter(|observation| !observation.frames.is_empty()).collect()
}

/// A system call and a parallel region are known by the line that they come from, in every view.
pub(super) fn need_lines(capture: &Capture) -> bool {
    let in_calls = capture.observations.iter().filter(|it| matches!(it.fact, Fact::SystemCall(_)));
    in_calls.map(|it| it.seconds).sum::<f64>() >= NOTABLE_SECONDS
        || capture.observations.iter().any(|it| matches!(it.fact, Fact::Regions { .. }))
}
