//! All the known ways from one frame to another: by inlining, by a counted call, or by starting an OpenMP region.

use index_vec::{IndexVec, index_vec};

use crate::model::profile::{BodyId, FrameId, LocationId, Profile};
use crate::support::graph::{Graph, Node};

/// A way into a body.
#[derive(Clone, Copy)]
pub(super) struct Entrance {
    pub from: LocationId,
    pub caller: BodyId,
    pub callee: BodyId,
    /// How often it was taken, relative to the others.
    pub count: u64,
}

/// Who called a body that no counted call leads to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Root {
    /// The start-up code, so nothing is above it.
    Start,
    /// Code that does not count its calls, such as `qsort` or the start of a thread. Anything may be above it.
    Unknown,
}

pub(super) struct CallGraph {
    pub entrances: Vec<Entrance>,
    /// Its nodes are the frames.
    pub frames: Graph,
    /// Callees before their callers. The members of a cycle stand together.
    pub order: Vec<FrameId>,
    /// For each frame, the number of its cycle or of itself alone, rising along `order`.
    pub components: IndexVec<FrameId, u32>,
    pub roots: IndexVec<BodyId, Option<Root>>,
}

impl CallGraph {
    pub fn new(profile: &Profile) -> Self {
        let entrances = entrances(profile);
        let frames = graph_of_frames(profile, &entrances);
        let (mut order, mut components) = (Vec::with_capacity(frames.nodes()), index_vec![0; frames.nodes()]);
        let mut number = 0;
        frames.each_component(|members| {
            for &member in members {
                order.push(FrameId::from_raw(member));
                components[member as usize] = number;
            }
            number += 1;
        });
        let mut graph = Self { entrances, frames, order, components, roots: IndexVec::new() };
        graph.roots = graph.find_roots(profile);
        graph
    }

    pub fn component_of(&self, node: Node) -> usize {
        self.components[node as usize] as usize
    }

    /// A cycle that nothing outside it was seen to call may have been entered anywhere, unless it holds `main`.
    fn find_roots(&self, profile: &Profile) -> IndexVec<BodyId, Option<Root>> {
        let mut holds_main = vec![false; self.order.len()];
        for (id, body) in profile.bodies.iter_enumerated() {
            holds_main[self.components[body.frame] as usize] |= is_main(profile, id);
        }
        let (mut is_called, mut leads_to_main) = (vec![false; self.order.len()], holds_main.clone());
        for frame in &self.order {
            let caller = self.component_of(frame.raw());
            for callee in self.frames.successors(frame.raw()).iter().map(|&callee| self.component_of(callee)) {
                is_called[callee] |= callee != caller;
                leads_to_main[caller] |= leads_to_main[callee];
            }
        }
        let root = |body: BodyId| {
            let component = self.components[profile.bodies[body].frame] as usize;
            if is_called[component] || (holds_main[component] && !is_main(profile, body)) {
                return None;
            }
            // A static program counts the start-up code's call of `main`.
            Some(if leads_to_main[component] { Root::Start } else { Root::Unknown })
        };
        profile.bodies.indices().map(root).collect()
    }
}

fn is_main(profile: &Profile, body: BodyId) -> bool {
    *profile.bodies[body].symbol == *b"main"
}

fn entrances(profile: &Profile) -> Vec<Entrance> {
    let entrance = |from, callee, count| Entrance { from, caller: profile.frame_at(from).body, callee, count };
    let is_region = profile.region_bodies();
    // The counted caller of a region is a static OpenMP library, which says nothing about who started it.
    let counted = profile.calls.iter().filter(|call| !profile.threads[call.thread].has_stacks && !is_region[call.to]);
    // A count of 0 has wrapped around.
    let mut entrances: Vec<_> = counted.map(|call| entrance(call.from, call.to, call.count.max(1))).collect();
    if profile.regions.is_empty() {
        return entrances;
    }

    let mut runs: IndexVec<BodyId, u64> = profile.bodies.indices().map(|body| is_main(profile, body).into()).collect();
    for it in &entrances {
        runs[it.callee] = runs[it.callee].saturating_add(it.count);
    }
    let sampled = profile.samples.iter().map(|sample| profile.sampled_frame(sample).body);
    let regions = profile.regions.iter().map(|&(_, body)| body);
    for body in sampled.chain(entrances.iter().map(|it| it.caller)).chain(regions) {
        runs[body] = runs[body].max(1);
    }
    // A copy of the holder that never ran started nothing.
    let starts = profile.regions.iter().map(|&(from, body)| entrance(from, body, runs[profile.frame_at(from).body]));
    entrances.extend(starts.filter(|start| start.count > 0));
    entrances
}

fn graph_of_frames(profile: &Profile, entrances: &[Entrance]) -> Graph {
    let inlined = profile.frames.iter_enumerated().filter_map(|(id, frame)| Some((frame.parent?, id)));
    let calls = entrances.iter().map(|it| (profile.locations[it.from].frame, it.callee));
    let calls = calls.chain(profile.possible_calls.iter().copied());
    let edges = inlined.chain(calls.map(|(from, callee)| (from, profile.bodies[callee].frame)));
    let edges: Vec<_> = edges.map(|(from, to)| (from.raw(), to.raw())).collect();
    Graph::new(profile.frames.len(), edges.iter().copied())
}
