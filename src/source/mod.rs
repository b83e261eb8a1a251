//! The profile in the programmer's terms: source functions, wherever the compiler put their code.

mod catalogue;
mod frames;
mod inclusive;
mod listing;
mod naming;
mod paths;
mod ranking;
mod stacks;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

pub use frames::Coverage;
pub use inclusive::Inclusive;
pub use listing::{LineCost, Listing};
pub use naming::Naming;
use paths::Paths;
pub use ranking::Ranked;
pub use stacks::{Level, Place, Stack};

use crate::attribute::exact::Exact;
use crate::attribute::{ArcId, RowId};
use crate::debuginfo::{DebugInfo, SourceLine};
use crate::support::arena::Arena;
use crate::support::ranges::{RangeMap, Span, length, span_at};
use crate::support::{Address, Samples};

index_vec::define_index_type! { pub struct SourceId = u32; }
index_vec::define_index_type! { pub struct FrameId = u32; }

/// A function as it was written: its bodies, clones and inlined copies together.
pub struct SourceFunction<'a> {
    pub name: Naming<'a>,
    /// The linkage name, or else the plain one. Of several, as a constructor has, the one with the most samples.
    pub symbol: &'a [u8],
    /// GCC's DWARF has no linkage name for a static C++ function, but its body's symbol is one.
    body_symbol: Option<&'a [u8]>,
    pub location: Option<SourceLine<'a>>,
    pub column: u32,
    /// The source file of a static function that only the symbol table knows.
    pub object_file: Option<&'a [u8]>,
    pub is_system: bool,
    pub has_body: bool,
    /// Whether it was inlined into another function.
    pub is_inlined: bool,
    pub own: Samples,
    /// Calls to its bodies from other functions, if any were counted.
    counted_calls: Option<u64>,
}

/// Inlined copies are not counted, so a function's count may be only part of the truth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calls {
    Unknown,
    AtLeast(u64),
    Exactly(u64),
}

impl Calls {
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::AtLeast(count) | Self::Exactly(count) => Some(count),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inlining {
    Nowhere,
    InPlaces,
    /// No body of its own remains.
    Away,
}

impl<'a> SourceFunction<'a> {
    pub fn inlining(&self) -> Inlining {
        match (self.is_inlined, self.has_body) {
            (false, _) => Inlining::Nowhere,
            (true, true) => Inlining::InPlaces,
            (true, false) => Inlining::Away,
        }
    }

    /// Its location, or at least the file that the symbol table gives.
    pub fn place(&self) -> Option<SourceLine<'a>> {
        self.location.or(self.object_file.map(|file| SourceLine { file, line: 0 }))
    }

    pub fn calls(&self) -> Calls {
        match self.counted_calls {
            None => Calls::Unknown,
            Some(count) if self.is_inlined => Calls::AtLeast(count),
            Some(count) => Calls::Exactly(count),
        }
    }
}

/// A node of a physical function's inline tree. The root is the body itself.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub physical: RowId,
    /// It comes earlier in the list.
    pub parent: Option<FrameId>,
    pub function: SourceId,
    pub call_site: Option<SourceLine<'a>>,
    pub own: Samples,
    /// With the code inlined into it.
    pub total: Samples,
}

/// Counted calls from one place.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    address: Address,
    /// The line in `from`, if `address` lies in code inlined there.
    inlined_at: Option<SourceLine<'a>>,
    pub from: FrameId,
    /// The root frame of the callee.
    pub to: FrameId,
    pub arc: ArcId,
    pub count: u64,
}

/// The samples of one line within one frame.
#[derive(Clone, Copy, Debug)]
pub struct Hit<'a> {
    pub frame: FrameId,
    pub location: Option<SourceLine<'a>>,
    pub samples: Samples,
}

pub struct SourceProfile<'a> {
    pub functions: IndexVec<SourceId, SourceFunction<'a>>,
    pub frames: IndexVec<FrameId, Frame<'a>>,
    pub calls: Vec<Call<'a>>,
    pub total: Samples,
    pieces: Vec<(Span, FrameId, Samples)>,
    arena: &'a Arena,
}

/// The source lines of a profile's samples and calls.
pub struct Lines<'a> {
    pub hits: Vec<Hit<'a>>,
    map: RangeMap<SourceLine<'a>>,
}

impl<'a> Lines<'a> {
    pub fn of_call(&self, call: &Call<'a>) -> Option<SourceLine<'a>> {
        call.inlined_at.or_else(|| self.map.get(call.address))
    }
}

impl<'a> SourceProfile<'a> {
    pub fn function_of(&self, frame: FrameId) -> &SourceFunction<'a> {
        &self.functions[self.frames[frame].function]
    }

    /// A frame and those that it is inlined into, outwards.
    pub fn stack(&self, frame: FrameId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(frame), |&frame| self.frames[frame].parent)
    }

    pub fn body_of(&self, frame: FrameId) -> FrameId {
        self.stack(frame).last().unwrap_or(frame)
    }

    pub fn lines(&self, debug: &DebugInfo<'a>) -> Lines<'a> {
        let sampled = self.pieces.iter().map(|(span, ..)| span.clone());
        let map = debug.lines(&sampled.chain(self.calls.iter().map(|call| span_at(call.address, 1))).collect());
        let mut paths = Paths::new(self.arena);
        let map = map.filter_map(|at| (at.line != 0).then(|| paths.tidy(at)));
        let hits = self.pieces.iter().flat_map(|(span, frame, samples)| {
            map.split(span.clone()).map(|(part, location)| Hit {
                frame: *frame,
                location,
                samples: share(*samples, &part, span),
            })
        });
        Lines { hits: hits.collect(), map }
    }

    /// Each function's own samples in one of the runs that were summed.
    pub fn own_samples_in(&self, run: &Exact) -> FxHashMap<SourceId, Samples> {
        let owners =
            RangeMap::layered(self.pieces.iter().map(|(span, frame, _)| (span.clone(), *frame)).collect(), |_, _| ());
        let mut own = FxHashMap::default();
        for piece in &run.pieces {
            for (part, frame) in owners.within(piece.span.clone()) {
                *own.entry(self.frames[frame].function).or_default() += share(piece.samples, &part, &piece.span);
            }
        }
        own
    }

    /// Whether a frame is library code inlined into other inlined library code.
    pub fn is_library_internal(&self, frame: FrameId) -> bool {
        let is_inlined_library =
            |frame: FrameId| self.frames[frame].parent.is_some() && self.function_of(frame).is_system;
        is_inlined_library(frame) && self.frames[frame].parent.is_some_and(is_inlined_library)
    }

    /// Where a place in a frame lies once code inlined from system headers is given to the function that uses it.
    pub fn outside_system(
        &self,
        mut frame: FrameId,
        mut location: Option<SourceLine<'a>>,
    ) -> (FrameId, Option<SourceLine<'a>>) {
        while let Some(parent) = self.frames[frame].parent.filter(|_| self.function_of(frame).is_system) {
            (frame, location) = (parent, self.frames[frame].call_site);
        }
        (frame, location)
    }
}

/// The part of a span's samples that falls to `part` of it.
fn share(samples: Samples, part: &Span, whole: &Span) -> Samples {
    if part == whole { samples } else { samples * length(part) as f64 / length(whole) as f64 }
}
