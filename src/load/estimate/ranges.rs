//! The limits that the call graph puts on inclusive times.
//!
//! A function has at least the samples of all that it dominates, which cannot be reached except through it. It has at
//! most the samples of all that it can reach, plus those under code whose caller was never counted.

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;

use super::call_graph::{CallGraph, Root};
use crate::model::profile::{Callers, FrameId, Profile, Range, Ranges};
use crate::support::Samples;
use crate::support::graph::{DepthFirst, Graph, Node};

/// One pass over the graph follows this many sampled frames, one for each bit.
type Set = u128;
const SET_BITS: usize = Set::BITS as usize;
/// The most nodes and edges that all passes visit together. Past it, frames share bits, which only widens the ranges.
const BUDGET: usize = 20_000_000;

type Weights = IndexVec<FrameId, Samples>;

pub(super) fn ranges(profile: &Profile, graph: &CallGraph) -> Ranges {
    let mut own: Weights = index_vec![0.0; profile.frames.len()];
    for sample in profile.samples.iter().filter(|sample| sample.callers != Callers::Measured) {
        own[profile.location_of(sample).frame] += sample.weight;
    }
    let (placed, unplaced) = set_unplaced_aside(profile, graph, &own);
    let open = Range { low: 0.0, high: unplaced };
    let mut ranges = Ranges {
        functions: index_vec![open; profile.functions.len()],
        bodies: index_vec![open; profile.bodies.len()],
        unplaced,
    };
    raise_low_limits(&mut ranges, profile, graph, &own);
    add_reachable(&mut ranges, profile, graph, &placed);
    ranges
}

/// The samples of the frames that cannot run beneath an unknown caller, and the sum of all the others.
fn set_unplaced_aside(profile: &Profile, graph: &CallGraph, own: &Weights) -> (Weights, Samples) {
    let (mut placed, mut unplaced) = (own.clone(), 0.0);
    let mut is_seen = vec![false; own.len()];
    let unknown = profile.bodies.iter().zip(&graph.roots).filter(|(_, root)| **root == Some(Root::Unknown));
    let mut pending: Vec<_> = unknown.map(|(body, _)| body.frame.raw()).collect();
    while let Some(frame) = pending.pop() {
        if !std::mem::replace(&mut is_seen[frame as usize], true) {
            unplaced += std::mem::take(&mut placed[frame as usize]);
            pending.extend(graph.frames.successors(frame));
        }
    }
    (placed, unplaced)
}

fn raise_low_limits(ranges: &mut Ranges, profile: &Profile, graph: &CallGraph, own: &Weights) {
    let is_root = graph.roots.iter().map(Option::is_some);
    let roots = profile.bodies.iter().zip(is_root).filter_map(|(body, is_root)| is_root.then_some(body.frame.raw()));
    let roots: Vec<_> = roots.collect();
    let function_of = |frame: Node| profile.frames[frame as usize].function;

    let tree = Dominated::new(&graph.frames, &roots, &own.raw);
    for (&(frame, _), &samples) in tree.nodes.iter().zip(&tree.samples) {
        let frame = &profile.frames[frame as usize];
        if frame.parent.is_none() {
            ranges.bodies[frame.body].low = samples;
        }
    }
    let depth_first = DepthFirst::new(tree.nodes.iter().map(|&(_, dominator)| dominator));
    let key_of = |place: usize| Some(function_of(tree.nodes[place].0).index());
    for (place, function) in depth_first.outermost(profile.functions.len(), key_of) {
        ranges.functions[function].low += tree.samples[place];
    }

    if !profile.frames.iter().map(|frame| frame.function).all_unique() {
        raise_by_copies_together(ranges, profile, graph, own, &roots);
    }
}

/// Copies of a function may dominate together what none does alone. That shows once they are one node.
fn raise_by_copies_together(ranges: &mut Ranges, profile: &Profile, graph: &CallGraph, own: &Weights, roots: &[Node]) {
    let function_of = |frame: Node| profile.frames[frame as usize].function.raw();
    let edges = graph.frames.edges().map(|(from, to)| (function_of(from), function_of(to)));
    let roots: Vec<_> = roots.iter().map(|&root| function_of(root)).collect();
    let mut of_functions = vec![0.0; profile.functions.len()];
    for (frame, samples) in profile.frames.iter().zip(own) {
        of_functions[frame.function.index()] += samples;
    }
    let tree = Dominated::new(&Graph::new(of_functions.len(), edges), &roots, &of_functions);
    for (&(function, _), &samples) in tree.nodes.iter().zip(&tree.samples) {
        let range = &mut ranges.functions[function as usize];
        range.low = range.low.max(samples);
    }
}

/// A dominator tree, with the samples in and beneath each node.
struct Dominated {
    nodes: Vec<(Node, Option<usize>)>,
    samples: Vec<Samples>,
}

impl Dominated {
    fn new(graph: &Graph, roots: &[Node], own: &[Samples]) -> Self {
        let nodes = graph.dominators(roots);
        let mut samples: Vec<_> = nodes.iter().map(|&(node, _)| own[node as usize]).collect();
        for (place, &(_, dominator)) in nodes.iter().enumerate().rev() {
            if let Some(dominator) = dominator {
                samples[dominator] += samples[place];
            }
        }
        Self { nodes, samples }
    }
}

fn add_reachable(ranges: &mut Ranges, profile: &Profile, graph: &CallGraph, placed: &Weights) {
    let sampled: Vec<_> = graph.order.iter().copied().filter(|&frame| placed[frame] > 0.0).collect();
    let edges = edges_between_components(graph);
    let passes = (BUDGET / (graph.order.len() + edges.len()).max(1)).max(1);
    let frames_per_bit = sampled.len().div_ceil(passes * SET_BITS).max(1);
    for frames in sampled.chunks(frames_per_bit * SET_BITS) {
        let mut reached: Vec<Set> = vec![0; graph.order.len()];
        let mut samples_of_bits = [0.0; SET_BITS];
        for (place, &frame) in frames.iter().enumerate() {
            reached[graph.components[frame] as usize] |= 1 << (place / frames_per_bit);
            samples_of_bits[place / frames_per_bit] += placed[frame];
        }
        for &(caller, callee) in &edges {
            reached[caller as usize] |= reached[callee as usize];
        }

        let scale = Scale::new(&samples_of_bits);
        let mut of_functions: Vec<Set> = vec![0; profile.functions.len()];
        for (frame, &component) in profile.frames.iter().zip(&graph.components) {
            let set = reached[component as usize];
            of_functions[frame.function.index()] |= set;
            if frame.parent.is_none() {
                ranges.bodies[frame.body].high += scale.weigh(set);
            }
        }
        for (range, set) in ranges.functions.iter_mut().zip(of_functions) {
            range.high += scale.weigh(set);
        }
    }
}

/// A component's own edges come before those that lead to it.
fn edges_between_components(graph: &CallGraph) -> Vec<(u32, u32)> {
    let mut edges = Vec::new();
    for &frame in &graph.order {
        let caller = graph.components[frame];
        let callees = graph.frames.successors(frame.raw()).iter().map(|&callee| graph.components[callee as usize]);
        edges.extend(callees.filter(|&callee| callee != caller).map(|callee| (caller, callee)));
    }
    edges
}

/// The samples that each value of each byte of a set stands for.
struct Scale(Vec<[Samples; 256]>);

impl Scale {
    fn new(samples_of_bits: &[Samples]) -> Self {
        let sum_of =
            |bits: &[Samples], byte: usize| (0..8).filter(|bit| byte >> bit & 1 == 1).map(|bit| bits[bit]).sum();
        Self(samples_of_bits.chunks(8).map(|bits| std::array::from_fn(|byte| sum_of(bits, byte))).collect())
    }

    fn weigh(&self, set: Set) -> Samples {
        if set == 0 {
            return 0.0;
        }
        self.0.iter().zip(set.to_le_bytes()).map(|(sums, byte)| sums[usize::from(byte)]).sum()
    }
}
