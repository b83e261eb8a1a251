//! Divides the code in stacks, calls and observations into locations: by frame, and within a frame by line.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::frames::{Coverage, Detail, Frames};
use super::naming::name_merged_bodies;
use super::ownership::Paths;
use super::placement::{CallSite, Placement};
use crate::model::capture::{Capture, Code};
use crate::model::observation::{Fact, Observation};
use crate::model::profile::{BodyId, FrameId, Location, LocationId, Profile, SourceLine, StackId};
use crate::support::ranges::{RangeMap, RangeSet, length, span_at};
use crate::symbols::debuginfo;

/// System calls that took less than this are not worth the time of reading lines.
const NOTABLE_SECONDS: f64 = 0.02;

/// Where the capture's stacks and calls are in the profile.
pub struct Locations {
    /// For each stack, its stretch of `shares`.
    stretches: IndexVec<StackId, Range<usize>>,
    shares: Vec<(LocationId, f64)>,
    pub call_sites: Vec<Option<LocationId>>,
    pub callees: Vec<Option<BodyId>>,
    /// The number of a call, and a frame that may have made it.
    pub possible_callers: Vec<(usize, FrameId)>,
}

/// The source lines of a module's samples and calls.
struct Lines<'a> {
    map: RangeMap<debuginfo::SourceLine<'a>>,
    paths: Paths,
}

impl Lines<'_> {
    fn tidy(&mut self, line: Option<debuginfo::SourceLine>) -> Option<SourceLine> {
        line.filter(|at| at.line != 0).map(|at| self.paths.tidy(at))
    }
}

impl Locations {
    pub fn new(capture: &Capture) -> Self {
        Self {
            stretches: index_vec![0..0; capture.stacks.len()],
            shares: Vec::new(),
            call_sites: vec![None; capture.calls.len()],
            callees: vec![None; capture.calls.len()],
            possible_callers: Vec::new(),
        }
    }

    /// The locations that a stack's innermost code covers, each with its share of the bytes.
    pub fn of_stack(&self, stack: StackId) -> &[(LocationId, f64)] {
        &self.shares[self.stretches[stack].clone()]
    }

    pub(super) fn add_module(
        &mut self,
        profile: &mut Profile,
        capture: &Capture,
        placement: &Placement,
        detail: Detail,
    ) -> Frames {
        let other_sites =
            if detail.coverage > Coverage::Sampled { placement.other_call_sites(capture) } else { Vec::new() };
        let frames = Frames::add_to(profile, placement, &other_sites, detail.coverage);
        name_merged_bodies(profile, placement, &frames);
        let mut lines = Lines { map: RangeMap::default(), paths: Paths::default() };
        if detail.lines {
            let sampled = placement.pieces.iter().map(|piece| piece.span.clone());
            let calls = placement.call_sites.iter().flatten().map(|site| span_at(site.span.start, 1));
            lines.map = placement.debug.lines(&sampled.chain(calls).collect::<RangeSet>());
        }
        self.add_stacks(profile, placement, &frames, &mut lines);
        if detail.coverage > Coverage::Sampled {
            self.add_calls(profile, placement, &frames, &mut lines);
        }
        for (call, site) in other_sites {
            let likeliest = self.call_sites[call].map(|location| profile.locations[location].frame);
            let others = frames.split(site.body, site.span).filter(|&(_, frame)| Some(frame) != likeliest);
            self.possible_callers.extend(others.map(|(_, frame)| (call, frame)));
        }
        frames
    }

    fn add_stacks(&mut self, profile: &mut Profile, placement: &Placement, frames: &Frames, lines: &mut Lines) {
        // Many stacks end in the same code.
        let mut known = rustc_hash::FxHashMap::default();
        for pieces in placement.pieces.chunk_by(|a, b| a.stack == b.stack) {
            let code = pieces[0].span.start..pieces[pieces.len() - 1].span.end;
            let stretch = known.entry(code).or_insert_with(|| {
                let start = self.shares.len();
                for piece in pieces {
                    let bytes = length(&piece.span).try_into().unwrap_or(u32::MAX);
                    for (in_frame, frame) in frames.split(piece.body, piece.span.clone()) {
                        for (on_line, line) in lines.map.split(in_frame).collect::<Vec<_>>() {
                            let location = Location { frame, address: piece.span.start, bytes, line: lines.tidy(line) };
                            let share = piece.share * length(&on_line) as f64 / length(&piece.span) as f64;
                            self.shares.push((profile.locations.push(location), share));
                        }
                    }
                }
                start..self.shares.len()
            });
            self.stretches[pieces[0].stack] = stretch.clone();
        }
    }

    fn add_calls(&mut self, profile: &mut Profile, placement: &Placement, frames: &Frames, lines: &mut Lines) {
        for (call, site) in placement.call_sites.iter().enumerate() {
            if let Some(location) = site.as_ref().and_then(|site| self.locate_call(profile, call, site, frames, lines))
            {
                let is_repeat = profile.locations.last() == Some(&location);
                let id = if is_repeat { profile.locations.last_idx() } else { profile.locations.push(location) };
                self.call_sites[call] = Some(id);
            }
        }
        for (call, callee) in placement.callees.iter().enumerate() {
            if let Some(callee) = *callee {
                self.callees[call] = frames.body(callee);
            }
        }
    }

    /// A call whose place is only roughly known belongs to the innermost frame that holds all of that place.
    fn locate_call(
        &mut self,
        profile: &Profile,
        call: usize,
        site: &CallSite,
        frames: &Frames,
        lines: &mut Lines,
    ) -> Option<Location> {
        let candidates = || frames.split(site.body, site.span.clone()).map(|(_, frame)| frame);
        let frame = candidates().reduce(|a, b| common_frame(profile, a, b))?;
        self.possible_callers.extend(candidates().filter(|&other| other != frame).map(|other| (call, other)));
        let inlined_here = profile.inline_chain(candidates().next()?).take_while(|&inner| inner != frame).last();
        let line = match inlined_here.and_then(|inner| profile.frames[inner].call_site.clone()) {
            Some(line) => Some(line),
            None => lines.tidy(lines.map.get(site.span.start)),
        };
        Some(Location { frame, address: site.span.start, bytes: 1, line })
    }
}

/// Of two frames in one body. Parents come earlier in the list than their children.
fn common_frame(profile: &Profile, mut a: FrameId, mut b: FrameId) -> FrameId {
    while a != b
        && let Some(parent) = profile.frames[a.max(b)].parent
    {
        (a, b) = (a.min(b), parent);
    }
    a.min(b)
}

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
