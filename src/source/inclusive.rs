//! The time during which a source function was anywhere on the stack.

use std::cell::LazyCell;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::{FrameId, SourceId, SourceProfile};
use crate::attribute::{Attribution, RowId};
use crate::graph::Graph;
use crate::support::Samples;
use crate::support::grouped::Grouped;

/// How many calls may be looked at to find copies of a function that run beneath each other. Past that, copies are
/// simply added up and capped at the total.
const BUDGET: usize = 50_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Inclusive {
    pub samples: Samples,
    /// Whether some of it is callees' time, shared out as if all their calls cost the same, or left out in a cycle.
    pub is_estimate: bool,
}

impl SourceProfile<'_> {
    pub fn inclusive(&self, attribution: &Attribution, graph: &Graph) -> IndexVec<SourceId, Inclusive> {
        let callees_time = self.time_in_callees(attribution, graph);
        let tour = Tour::new(self);
        let has_time = |frame: &FrameId| self.frames[*frame].total + callees_time[*frame] > 0.0;
        let copies =
            tour.in_order.iter().copied().filter(has_time).map(|frame| (self.frames[frame].function.index(), frame));
        let copies = Grouped::new(self.functions.len(), copies);
        let mut calls_within_a_cycle = index_vec![false; self.functions.len()];
        for call in self
            .calls
            .iter()
            .filter(|call| graph.share_a_cycle(self.frames[call.from].physical, self.frames[call.to].physical))
        {
            self.stack(call.from).for_each(|frame| calls_within_a_cycle[self.frames[frame].function] = true);
        }
        let mut overlap = LazyCell::new(|| Overlap::new(self, graph, &tour));
        let inclusive = self.functions.indices().map(|function| {
            let mut outermost = copies.get(function.index()).to_vec();
            outermost.dedup_by(|later, earlier| tour.holds(*earlier, *later));
            let beneath_itself = if outermost.len() > 1 { overlap.shares_beneath(&outermost) } else { vec![0.0] };
            let mut sum = Inclusive { samples: 0.0, is_estimate: calls_within_a_cycle[function] };
            for (&frame, beneath) in outermost.iter().zip(beneath_itself) {
                sum.samples += (self.frames[frame].total + callees_time[frame]) * (1.0 - beneath);
                sum.is_estimate |= callees_time[frame] > 0.0 || beneath > 0.0;
            }
            Inclusive { samples: sum.samples.clamp(0.0, self.total).max(self.functions[function].own), ..sum }
        });
        inclusive.collect()
    }

    /// For each frame, the time of the calls made in it or in the code inlined into it.
    pub fn time_in_callees(&self, attribution: &Attribution, graph: &Graph) -> IndexVec<FrameId, Samples> {
        let mut time = index_vec![0.0; self.frames.len()];
        for call in self.calls.iter().filter(|call| call.count > 0) {
            time[call.from] +=
                graph.carried[call.arc].total() * (call.count as f64 / attribution.arcs[call.arc].count as f64);
        }
        for (id, frame) in self.frames.iter_enumerated().rev() {
            if let Some(parent) = frame.parent {
                time[parent] += time[id];
            }
        }
        time
    }
}

/// The frames in depth-first order, so that a frame and all inside it are one stretch.
struct Tour {
    in_order: Vec<FrameId>,
    stretches: IndexVec<FrameId, (u32, u32)>,
}

impl Tour {
    fn new(profile: &SourceProfile) -> Self {
        let mut sizes = index_vec![1; profile.frames.len()];
        for (id, parent) in profile.frames.iter_enumerated().rev().filter_map(|(id, frame)| Some((id, frame.parent?))) {
            sizes[parent] += sizes[id];
        }
        let mut in_order = vec![FrameId::new(0); sizes.len()];
        let mut stretches: IndexVec<FrameId, (u32, u32)> = IndexVec::with_capacity(sizes.len());
        let mut next_root = 0;
        for (id, frame) in profile.frames.iter_enumerated() {
            // A stretch's end grows as its children are placed.
            let next = frame.parent.map_or(&mut next_root, |parent| &mut stretches[parent].1);
            let start = std::mem::replace(next, *next + sizes[id]);
            stretches.push((start, start + 1));
            in_order[start as usize] = id;
        }
        Self { in_order, stretches }
    }

    fn holds(&self, outer: FrameId, inner: FrameId) -> bool {
        (self.stretches[outer].0..self.stretches[outer].1).contains(&self.stretches[inner].0)
    }
}

/// Works out how often one copy of a function runs beneath another. A node is a function or a whole cycle,
/// numbered callees first.
struct Overlap<'o, 'a> {
    profile: &'o SourceProfile<'a>,
    tour: &'o Tour,
    node_of: IndexVec<RowId, usize>,
    /// For each node: the calling frames, each with its share of the calls.
    callers: Grouped<(FrameId, f64)>,
    budget: usize,
}

impl<'o, 'a> Overlap<'o, 'a> {
    fn new(profile: &'o SourceProfile<'a>, graph: &Graph, tour: &'o Tour) -> Self {
        let mut node_of = index_vec![0; graph.nodes.len()];
        for (node, members) in graph.order.chunk_by(|&a, &b| graph.share_a_cycle(a, b)).enumerate() {
            members.iter().for_each(|&member| node_of[member] = node);
        }
        let callers = profile.calls.iter().filter(|call| call.count > 0).filter_map(|call| {
            let [caller, callee] = [call.from, call.to].map(|frame| profile.frames[frame].physical);
            (node_of[caller] != node_of[callee])
                .then(|| (node_of[callee], (call.from, call.count as f64 / graph.outer_node(callee).calls as f64)))
        });
        let callers = Grouped::new(node_of.len(), callers);
        Self { profile, tour, node_of, callers, budget: BUDGET }
    }

    fn node(&self, frame: FrameId) -> usize {
        self.node_of[self.profile.frames[frame].physical]
    }

    /// For each of `copies`, which are in the tour's order, the share of its runs with another of them further up.
    fn shares_beneath(&mut self, copies: &[FrameId]) -> Vec<f64> {
        let highest = copies.iter().map(|&copy| self.node(copy)).max().unwrap_or(0);
        let mut shares: FxHashMap<usize, f64> = FxHashMap::default();
        let mut pending: Vec<_> = copies.iter().map(|&copy| self.node(copy)).collect();
        let mut between = Vec::new();
        while let Some(node) = pending.pop().filter(|_| self.budget > 0) {
            if node < highest && shares.insert(node, 0.0).is_none() {
                between.push(node);
                pending.extend(self.callers.get(node).iter().map(|&(frame, _)| self.node(frame)));
                self.budget = self.budget.saturating_sub(1 + self.callers.get(node).len());
            }
        }
        let is_in_a_copy = |frame: FrameId| {
            let after = copies.partition_point(|&copy| self.tour.stretches[copy].0 <= self.tour.stretches[frame].0);
            copies[..after].last().is_some_and(|&copy| self.tour.holds(copy, frame))
        };
        between.sort_unstable();
        for &node in between.iter().rev() {
            let above =
                |frame| if is_in_a_copy(frame) { 1.0 } else { shares.get(&self.node(frame)).copied().unwrap_or(0.0) };
            let share = self.callers.get(node).iter().map(|&(frame, share)| share * above(frame)).sum();
            shares.insert(node, share);
        }
        copies.iter().map(|&copy| shares.get(&self.node(copy)).copied().unwrap_or(0.0)).collect()
    }
}
