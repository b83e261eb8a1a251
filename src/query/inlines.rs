//! What was inlined, where, and what it cost. These times need no callers, and so are always measured.

use index_vec::{IndexVec, index_vec};
use indexmap::IndexMap;
use regex_lite::Regex;
use rustc_hash::FxBuildHasher;

use super::tree::in_reading_order;
use super::{Total, passes};
use crate::model::profile::{FrameId, FunctionId, Profile, SourceLine};
use crate::model::view::View;
use crate::support::Samples;
use crate::support::grouped::Grouped;

pub struct FrameTimes {
    pub own: IndexVec<FrameId, Samples>,
    /// With the code inlined into it.
    pub within: IndexVec<FrameId, Samples>,
}

impl FrameTimes {
    pub fn of(view: &View) -> Self {
        let profile = view.profile;
        let mut own = index_vec![0.0; profile.frames.len()];
        for sample in view.samples.iter() {
            own[profile.location_of(sample).frame] += sample.weight;
        }
        let mut within = own.clone();
        for (id, frame) in profile.frames.iter_enumerated().rev() {
            if let Some(parent) = frame.parent {
                within[parent] += within[id];
            }
        }
        Self { own, within }
    }
}

/// The inlined copies of one function.
#[derive(Clone, Copy)]
pub struct InlinedRow {
    pub function: FunctionId,
    pub own: Samples,
    /// With the code inlined into them.
    pub total: Samples,
    /// Whether it is library code that only other inlined library code uses.
    pub is_internal: bool,
}

/// The copies of one function at one call site of its parent branch. A root is a function's bodies.
pub struct InlineBranch<'p> {
    pub function: FunctionId,
    pub call_site: Option<&'p SourceLine>,
    pub depth: usize,
    pub own: Samples,
    pub total: Samples,
}

pub struct Inlines<'p> {
    pub profile: &'p Profile,
    pub total: Total<'p>,
    filter: Option<&'p Regex>,
    times: FrameTimes,
    copies: Grouped<FrameId>,
    /// Hottest first.
    pub rows: Vec<InlinedRow>,
}

impl<'p> Inlines<'p> {
    pub fn new(view: &View<'p>, filter: Option<&'p Regex>) -> Self {
        let profile = view.profile;
        let inlined = profile.frames.iter_enumerated().filter(|(_, frame)| frame.parent.is_some());
        let copies = Grouped::new(profile.functions.len(), inlined.map(|(id, frame)| (frame.function.index(), id)));
        let mut inlines =
            Self { profile, filter, times: FrameTimes::of(view), total: Total::of(view), copies, rows: Vec::new() };
        for (id, function) in profile.functions.iter_enumerated() {
            if !inlines.copies.get(id.index()).is_empty() && passes(filter, &function.name) {
                inlines.rows.push(inlines.row(id));
            }
        }
        inlines.rows.sort_by(|a, b| {
            b.total.total_cmp(&a.total).then(b.own.total_cmp(&a.own)).then(a.is_internal.cmp(&b.is_internal))
        });
        inlines
    }

    fn row(&self, function: FunctionId) -> InlinedRow {
        let profile = self.profile;
        let is_internal = self.filter.is_none() && profile.functions[function].is_system;
        let mut row = InlinedRow { function, own: 0.0, total: 0.0, is_internal };
        for &copy in self.copies.get(function.index()).iter().filter(|&&copy| self.times.within[copy] > 0.0) {
            let mut around = profile.inline_chain(copy).skip(1).map(|outer| &profile.frames[outer]);
            if !around.any(|outer| outer.function == function && outer.parent.is_some()) {
                row.total += self.times.within[copy];
            }
            row.own += self.times.own[copy];
            row.is_internal &= self.is_library_internal(copy);
        }
        row
    }

    /// Whether a frame is library code inlined into other inlined library code.
    fn is_library_internal(&self, frame: FrameId) -> bool {
        let profile = self.profile;
        let is_inlined_library = |frame| profile.function_of(frame).is_system && profile.frames[frame].parent.is_some();
        is_inlined_library(frame) && profile.frames[frame].parent.is_some_and(is_inlined_library)
    }

    /// How many of the rows have samples.
    pub fn sampled(&self) -> usize {
        self.rows.partition_point(|row| row.total > 0.0)
    }

    /// The samples in all inlined code.
    pub fn samples(&self) -> Samples {
        let inlined = self.profile.frames.iter().zip(&self.times.own).filter(|(frame, _)| frame.parent.is_some());
        inlined.fold(0.0, |sum, (_, own)| sum + own)
    }

    /// The caller, line and time of each call site, hottest first.
    pub fn call_sites(&self, function: FunctionId) -> Vec<((FunctionId, Option<&'p SourceLine>), Samples)> {
        let frames = &self.profile.frames;
        let mut sites: IndexMap<_, Samples, FxBuildHasher> = IndexMap::default();
        for &copy in self.copies.get(function.index()) {
            if let Some(caller) = frames[copy].parent.map(|parent| frames[parent].function) {
                *sites.entry((caller, frames[copy].call_site.as_ref())).or_default() += self.times.within[copy];
            }
        }
        sites.sorted_by(|_, a, _, b| b.total_cmp(a)).collect()
    }

    /// What was inlined into the `roots` hottest functions, in reading order. Branches below `least` are left out, and
    /// without `internals` those of a library count as the library function that holds them.
    pub fn tree(&self, roots: usize, least: Samples, internals: bool) -> Vec<InlineBranch<'p>> {
        let sums = self.branches(internals);
        let parent_of = |index: usize| sums.get_index(index).and_then(|(key, _)| key.0);
        let mut is_wanted = vec![false; sums.len()];
        for (index, (&(parent, function, _), &(_, total))) in sums.iter().enumerate().rev() {
            let Some(parent) = parent else { continue };
            is_wanted[index] |= total >= least && passes(self.filter, &self.profile.functions[function].name);
            is_wanted[parent] |= is_wanted[index];
        }
        let mut wanted: Vec<_> = (0..sums.len()).rev().filter(|&index| is_wanted[index]).collect();
        wanted.sort_by(|&a, &b| sums[b].1.total_cmp(&sums[a].1));
        let mut branches = Vec::new();
        let mut roots_seen = 0;
        for (index, depth) in in_reading_order(&wanted, parent_of) {
            roots_seen += usize::from(depth == 0);
            if let Some((&(_, function, call_site), &(own, total))) = sums.get_index(index)
                && roots_seen <= roots
            {
                branches.push(InlineBranch { function, call_site, depth, own, total });
            }
        }
        branches
    }

    /// The own and total samples of each branch. Parents come before their children.
    fn branches(&self, internals: bool) -> IndexMap<BranchKey<'p>, (Samples, Samples)> {
        let mut sums: IndexMap<BranchKey, (Samples, Samples)> = IndexMap::new();
        let mut branch_of: IndexVec<FrameId, usize> = index_vec![0; self.profile.frames.len()];
        for (id, frame) in self.profile.frames.iter_enumerated().filter(|&(id, _)| self.times.within[id] > 0.0) {
            branch_of[id] = match frame.parent.map(|parent| branch_of[parent]) {
                Some(parent) if !internals && self.is_library_internal(id) => parent,
                parent => {
                    let entry = sums.entry((parent, frame.function, frame.call_site.as_ref()));
                    let index = entry.index();
                    entry.or_default().1 += self.times.within[id];
                    index
                }
            };
            sums[branch_of[id]].0 += self.times.own[id];
        }
        sums
    }
}

/// The parent branch, the function and the call site.
type BranchKey<'p> = (Option<usize>, FunctionId, Option<&'p SourceLine>);
