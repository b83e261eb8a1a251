//! Estimates call stacks, which a profile does not hold, from its call counts.
//!
//! Each sample walks up from where it was taken, choosing among a function's callers in proportion to their calls.
//! Samples stay whole, so the total is conserved and there are never more stacks than samples.

use std::collections::BinaryHeap;

use index_vec::{IndexVec, index_vec};

use super::{Call, FrameId, Hit, Lines, SourceId, SourceProfile};
use crate::attribute::RowId;
use crate::debuginfo::SourceLine;
use crate::graph::Graph;
use crate::support::grouped::Grouped;

/// Beyond this many samples, they walk in parcels.
const MAX_PARCELS: u64 = 20_000;
const MAX_CALLERS: usize = 200;
/// The most callers in all stacks together. A huge profile gets shallower stacks.
const MAX_STEPS: usize = 10_000_000;
/// Multiples of it spread more evenly over 0..1 than those of any other number.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// A place in a physical function: its innermost frame and the line.
pub type Place<'a> = (FrameId, Option<SourceLine<'a>>);

pub struct Stack<'a> {
    /// From the sampled place outwards.
    pub places: Vec<Place<'a>>,
    pub samples: u64,
}

/// One level of a stack, inlined or not.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub function: SourceId,
    pub location: Option<SourceLine<'a>>,
    pub is_inlined: bool,
}

/// Samples that have taken the same way up so far.
struct Group<'a> {
    places: Vec<Place<'a>>,
    samples: u64,
    parcels: u64,
}

impl<'a> SourceProfile<'a> {
    /// A place and the calls that it is inlined through, outwards.
    pub fn levels(&self, (frame, location): Place<'a>) -> impl Iterator<Item = Level<'a>> {
        self.stack(frame).scan(location, |location, frame| {
            let frame = &self.frames[frame];
            let location = std::mem::replace(location, frame.call_site);
            Some(Level { function: frame.function, location, is_inlined: frame.parent.is_some() })
        })
    }

    pub fn stacks(&self, graph: &Graph, lines: &Lines<'a>) -> Vec<Stack<'a>> {
        let callers = self.callers(graph);
        let parcel = (self.total as u64).div_ceil(MAX_PARCELS).max(1);
        let start = |(hit, samples): (Hit<'a>, u64)| Group {
            places: vec![(hit.frame, hit.location)],
            samples,
            parcels: (samples / parcel).max(1),
        };
        let mut pending: Vec<_> = self.in_whole_samples(lines).into_iter().rev().map(start).collect();
        let max_places = 1 + (MAX_STEPS / (pending.len() + MAX_PARCELS as usize)).clamp(2, MAX_CALLERS);
        let mut phases: IndexVec<RowId, f64> = index_vec![0.5; graph.nodes.len()];
        let mut stacks = Vec::new();
        while let Some(mut group) = pending.pop() {
            let function = self.frames[group.places[group.places.len() - 1].0].physical;
            let choices = callers.get(function.index());
            if choices.is_empty() || group.places.len() == max_places {
                stacks.push(Stack { places: group.places, samples: group.samples });
                continue;
            }
            // Parcels fall at even steps along the callers' shares. The offset moves on each time, so that single
            // parcels do not all go to the busiest caller.
            let (phase, parcels) = (phases[function], group.parcels);
            phases[function] = (phase + GOLDEN_RATIO).fract();
            let samples_before =
                |parcel: u64| (u128::from(group.samples) * u128::from(parcel) / u128::from(parcels)) as u64;
            let mut first = 0;
            while first < parcels {
                let choice = choices
                    .partition_point(|&(_, upto)| upto <= (first as f64 + phase) / parcels as f64)
                    .min(choices.len() - 1);
                let (call, upto) = choices[choice];
                let end = ((upto * parcels as f64 - phase).ceil() as u64).clamp(first + 1, parcels);
                let mut places = if end == parcels { std::mem::take(&mut group.places) } else { group.places.clone() };
                places.push((call.from, lines.of_call(call)));
                pending.push(Group {
                    places,
                    samples: samples_before(end) - samples_before(first),
                    parcels: end - first,
                });
                first = end;
            }
        }
        stacks
    }

    /// Each physical function's callers, with the running sum of their shares.
    fn callers(&self, graph: &Graph) -> Grouped<(&Call<'a>, f64)> {
        let ends = |call: &Call| [call.from, call.to].map(|frame| self.frames[frame].physical);
        let ranks = self.ranks_in_cycles(graph);
        let leads_outwards = |call: &&Call| {
            let [caller, callee] = ends(call);
            call.count > 0 && (!graph.is_internal(caller, callee) || ranks[caller] < ranks[callee])
        };
        let mut sums = index_vec![0.0; graph.nodes.len()];
        let mut add = |call: &Call| {
            sums[ends(call)[1]] += call.count as f64;
            sums[ends(call)[1]]
        };
        let running: Vec<_> = self.calls.iter().filter(leads_outwards).map(|call| (call, add(call))).collect();
        Grouped::new(
            sums.len(),
            running.iter().map(|&(call, upto)| (ends(call)[1].index(), (call, upto / sums[ends(call)[1]]))),
        )
    }

    /// Orders each cycle's members as they are reached from outside along the busiest calls. Walking up only to
    /// earlier members leaves every cycle.
    fn ranks_in_cycles(&self, graph: &Graph) -> IndexVec<RowId, usize> {
        let physical = |frame: FrameId| self.frames[frame].physical;
        let (inner, entering): (Vec<&Call>, Vec<&Call>) = (self.calls.iter())
            .filter(|call| call.count > 0 && graph.nodes[physical(call.to)].cycle.is_some())
            .partition(|call| graph.is_internal(physical(call.from), physical(call.to)));
        let inner = Grouped::new(
            graph.nodes.len(),
            inner.iter().map(|call| (physical(call.from).index(), (call.count, physical(call.to)))),
        );
        // A cycle that nobody was seen to call starts at its first member.
        let fallbacks = graph.cycles.iter().map(|cycle| (0, cycle.members[0]));
        let mut frontier: BinaryHeap<_> =
            entering.iter().map(|call| (call.count, physical(call.to))).chain(fallbacks).collect();
        let mut ranks = index_vec![usize::MAX; graph.nodes.len()];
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

    /// Rounds among functions first, so that their ranking survives, and then among each one's hits.
    fn in_whole_samples(&self, lines: &Lines<'a>) -> Vec<(Hit<'a>, u64)> {
        let function = |hit: &Hit| self.frames[hit.frame].function;
        let mut hits = lines.hits.clone();
        hits.sort_by_key(|hit| (function(hit), hit.frame, hit.location));
        hits.dedup_by(|hit, kept| {
            let is_same = (hit.frame, hit.location) == (kept.frame, kept.location);
            kept.samples += if is_same { hit.samples } else { 0.0 };
            is_same
        });
        let groups: Vec<_> = hits.chunk_by(|a, b| function(a) == function(b)).collect();
        let totals =
            round_to_sum(groups.iter().map(|hits| self.functions[function(&hits[0])].own).collect(), self.total as u64);
        let rounded = groups.into_iter().zip(totals).flat_map(|(hits, total)| {
            hits.iter().copied().zip(round_to_sum(hits.iter().map(|hit| hit.samples).collect(), total))
        });
        rounded.filter(|&(_, samples)| samples > 0).collect()
    }
}

/// Rounds up the values with the largest fractions, as many as it takes to reach `sum`.
fn round_to_sum(values: Vec<f64>, sum: u64) -> Vec<u64> {
    let mut rounded: Vec<_> = values.iter().map(|&value| value as u64).collect();
    let mut by_fraction: Vec<_> = (0..values.len()).collect();
    by_fraction.sort_by(|&a, &b| values[b].fract().total_cmp(&values[a].fract()));
    let short = sum.saturating_sub(rounded.iter().sum());
    by_fraction.into_iter().take(short as usize).for_each(|index| rounded[index] += 1);
    rounded
}
