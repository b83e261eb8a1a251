//! Gives each sample its likely callers.
//!
//! A sample walks up from where it was taken, choosing among a body's callers in proportion to their calls. Its stack
//! is thus a real path through the call graph, which keeps every estimate within its range. Samples walk whole, so
//! there are never more stacks than samples.

use std::collections::BinaryHeap;

use index_vec::{IndexVec, index_vec};

use super::call_graph::{CallGraph, Entrance, Root};
use crate::model::profile::{BodyId, Callers, LocationId, Profile, Sample, StackId};
use crate::support::Samples;
use crate::support::grouped::Grouped;
use crate::support::stacks::Stacks;

/// Beyond this many samples, they walk in parcels.
const MAX_PARCELS: f64 = 20_000.0;
/// After this many callers, a walk takes the busiest one at every step. Such stacks share their memory.
const MAX_CHOICES: usize = 200;
/// The most choices in all walks together. A huge profile gets fewer in each.
const BUDGET: usize = 5_000_000;
/// Multiples of it spread more evenly over 0..1 than those of any other number.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

pub(super) fn give_callers(profile: &mut Profile, graph: &CallGraph) {
    let (measured, bare): (Vec<Sample>, Vec<Sample>) =
        profile.samples.iter().partition(|sample| sample.callers == Callers::Measured);
    let tops: Vec<_> = bare.iter().map(|sample| (sample, profile.stacks[sample.stack].top)).collect();
    // The parts of a bin walk together, so the result does not depend on how finely the bin was divided.
    let bin_of = |&(sample, top): &(&Sample, LocationId)| {
        (sample.thread, profile.frame_at(top).body, profile.locations[top].address)
    };
    let bins: Vec<_> = tops.chunk_by(|a, b| bin_of(a) == bin_of(b)).map(|parts| (bin_of(&parts[0]).1, parts)).collect();
    let parcel = (bare.iter().map(|sample| sample.weight).sum::<Samples>() / MAX_PARCELS).ceil().max(1.0);
    let mut walker = Walker::new(profile, graph, bins.len());

    if measured.is_empty() {
        profile.stacks = Stacks::default();
    }
    profile.samples = measured;
    for (body, parts) in bins {
        let whole = without_rounding_error(parts.iter().map(|(sample, _)| sample.weight).sum());
        let callers = if walker.has_one_way[body] { Callers::Deduced } else { Callers::Guessed };
        for (caller, samples) in walker.walk(&mut profile.stacks, body, whole, parcel) {
            for &(part, top) in parts {
                let share = |of_all: f64| if samples == whole { of_all } else { of_all * samples / whole };
                let (stack, weight, variance) =
                    (profile.stacks.push(caller, top), share(part.weight), share(part.variance));
                profile.samples.push(Sample { stack, weight, variance, callers, ..*part });
            }
        }
    }
}

fn without_rounding_error(samples: Samples) -> Samples {
    (samples * 1e6).round() / 1e6
}

/// A caller that a walk may take.
#[derive(Clone, Copy)]
struct Choice {
    from: LocationId,
    caller: BodyId,
    /// The share of the calls that it and the choices before it made.
    up_to: f64,
}

/// Samples that have taken the same way up so far.
struct Group {
    /// From the innermost caller outwards.
    path: Vec<LocationId>,
    body: BodyId,
    samples: Samples,
    parcels: u64,
}

struct Walker {
    choices: Grouped<Choice>,
    /// Whether a single chain of calls leads to the body from the start of the program.
    has_one_way: IndexVec<BodyId, bool>,
    /// Moves on with each use, so that single parcels do not all go to the busiest caller.
    phases: IndexVec<BodyId, f64>,
    /// The stack of each body's busiest callers, once it has been needed.
    usual_stacks: IndexVec<BodyId, Option<StackId>>,
    max_choices: usize,
}

impl Walker {
    fn new(profile: &Profile, graph: &CallGraph, walks: usize) -> Self {
        Self {
            choices: choices(profile, graph),
            has_one_way: has_one_way(profile, graph),
            phases: index_vec![0.5; profile.bodies.len()],
            usual_stacks: index_vec![None; profile.bodies.len()],
            max_choices: (BUDGET / (walks + MAX_PARCELS as usize)).clamp(2, MAX_CHOICES),
        }
    }

    /// Divides samples in `body` among the stacks of its callers.
    fn walk(
        &mut self,
        stacks: &mut Stacks<LocationId>,
        body: BodyId,
        samples: Samples,
        parcel: Samples,
    ) -> Vec<(Option<StackId>, Samples)> {
        let mut pending = vec![Group { path: Vec::new(), body, samples, parcels: ((samples / parcel) as u64).max(1) }];
        let mut arrived = Vec::new();
        while let Some(group) = pending.pop() {
            let is_root = self.choices.get(group.body.index()).is_empty();
            if is_root || self.has_one_way[group.body] || group.path.len() == self.max_choices {
                let outer = self.usual_stack(stacks, group.body);
                let stack = group.path.iter().rev().fold(outer, |caller, &from| Some(stacks.push(caller, from)));
                arrived.push((stack, group.samples));
            } else {
                self.step_up(group, &mut pending);
            }
        }
        arrived
    }

    /// The group's parcels fall at even steps along its callers' shares.
    fn step_up(&mut self, mut group: Group, pending: &mut Vec<Group>) {
        let (choices, phase, parcels) = (self.choices.get(group.body.index()), self.phases[group.body], group.parcels);
        self.phases[group.body] = (phase + GOLDEN_RATIO).fract();
        let samples = group.samples;
        let samples_before =
            |parcel: u64| if parcel == parcels { samples } else { (samples * parcel as f64 / parcels as f64).floor() };
        let mut first = 0;
        while first < parcels {
            let point = (first as f64 + phase) / parcels as f64;
            let choice = choices[choices.partition_point(|choice| choice.up_to <= point).min(choices.len() - 1)];
            let end = ((choice.up_to * parcels as f64 - phase).ceil() as u64).clamp(first + 1, parcels);
            let mut path = if end == parcels { std::mem::take(&mut group.path) } else { group.path.clone() };
            path.push(choice.from);
            let samples = samples_before(end) - samples_before(first);
            pending.push(Group { path, body: choice.caller, samples, parcels: end - first });
            first = end;
        }
    }

    fn usual_stack(&mut self, stacks: &mut Stacks<LocationId>, mut body: BodyId) -> Option<StackId> {
        let mut path = Vec::new();
        while self.usual_stacks[body].is_none()
            && let Some(choice) = busiest(self.choices.get(body.index()))
        {
            path.push((body, choice.from));
            body = choice.caller;
        }
        let mut stack = self.usual_stacks[body];
        for (body, from) in path.into_iter().rev() {
            stack = Some(stacks.push(stack, from));
            self.usual_stacks[body] = stack;
        }
        stack
    }
}

fn busiest(choices: &[Choice]) -> Option<Choice> {
    let starts = std::iter::once(0.0).chain(choices.iter().map(|choice| choice.up_to));
    let shares = choices.iter().zip(starts).map(|(&choice, start)| (choice, choice.up_to - start));
    shares.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(choice, _)| choice)
}

fn is_within_a_cycle(profile: &Profile, graph: &CallGraph, entrance: &Entrance) -> bool {
    let [caller, callee] = [entrance.caller, entrance.callee].map(|body| graph.components[profile.bodies[body].frame]);
    caller == callee
}

/// Each body's callers, without those that would lead a walk round in a circle.
fn choices(profile: &Profile, graph: &CallGraph) -> Grouped<Choice> {
    let ranks = ranks_in_cycles(profile, graph);
    let leads_outwards = |it: &&Entrance| !is_within_a_cycle(profile, graph, it) || ranks[it.caller] < ranks[it.callee];
    let mut calls: IndexVec<BodyId, f64> = index_vec![0.0; profile.bodies.len()];
    let mut running = Vec::new();
    for it in graph.entrances.iter().filter(leads_outwards) {
        calls[it.callee] += it.count as f64;
        running.push((it.callee, Choice { from: it.from, caller: it.caller, up_to: calls[it.callee] }));
    }
    for (callee, choice) in &mut running {
        choice.up_to /= calls[*callee];
    }
    Grouped::new(calls.len(), running.iter().map(|&(callee, choice)| (callee.index(), choice)))
}

/// Orders each cycle's members as they are reached from outside along the busiest calls. Walking up only to earlier
/// members leaves every cycle.
fn ranks_in_cycles(profile: &Profile, graph: &CallGraph) -> IndexVec<BodyId, usize> {
    let (inner, outer): (Vec<&Entrance>, Vec<&Entrance>) =
        graph.entrances.iter().partition(|it| is_within_a_cycle(profile, graph, it));
    let mut is_member = index_vec![false; profile.bodies.len()];
    for it in &inner {
        (is_member[it.caller], is_member[it.callee]) = (true, true);
    }
    let inner = Grouped::new(is_member.len(), inner.iter().map(|it| (it.caller.index(), (it.count, it.callee))));
    let entering = outer.iter().filter(|it| is_member[it.callee]).map(|it| (it.count, it.callee));
    let roots = profile.bodies.indices().filter(|&body| is_member[body] && graph.roots[body].is_some());
    let mut frontier: BinaryHeap<_> = entering.chain(roots.map(|root| (0, root))).collect();
    let mut ranks = index_vec![usize::MAX; is_member.len()];
    let mut rank = 0;
    while let Some((_, member)) = frontier.pop() {
        if ranks[member] == usize::MAX {
            ranks[member] = rank;
            rank += 1;
            frontier.extend(inner.get(member.index()));
        }
    }
    ranks
}

fn has_one_way(profile: &Profile, graph: &CallGraph) -> IndexVec<BodyId, bool> {
    let mut first: IndexVec<BodyId, Option<LocationId>> = index_vec![None; profile.bodies.len()];
    let mut has_others = index_vec![false; profile.bodies.len()];
    for it in &graph.entrances {
        // A body's direct calls to itself put no other function on the stack.
        if it.caller != it.callee || profile.frame_at(it.from).parent.is_some() {
            let known = *first[it.callee].get_or_insert(it.from);
            has_others[it.callee] =
                has_others[it.callee] || profile.locations[known].address != profile.locations[it.from].address;
        }
    }
    for &(_, callee) in &profile.possible_calls {
        has_others[callee] = true;
    }
    let mut has_one_way = index_vec![false; profile.bodies.len()];
    for frame in graph.order.iter().rev().map(|&frame| &profile.frames[frame]).filter(|frame| frame.parent.is_none()) {
        has_one_way[frame.body] = match (first[frame.body], graph.roots[frame.body]) {
            (None, Some(Root::Start)) => true,
            (Some(from), None) => !has_others[frame.body] && has_one_way[profile.frame_at(from).body],
            _ => false,
        };
    }
    has_one_way
}
