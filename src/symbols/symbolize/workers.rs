//! Puts the samples of OpenMP's worker threads beneath the callers that started their region.
//!
//! A worker's stack starts in the OpenMP library. The thread that starts a region works in it too, and its stacks show
//! the way there. If there are several ways, they share a worker's sample as they share that thread's.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::metric::DEFAULT_METRIC;
use crate::model::names::is_region;
use crate::model::profile::{BodyId, Callers, Profile, Sample, StackId};
use crate::support::Samples;

/// For each region, the stacks beneath it in threads that started it, with their samples.
type Ways = FxHashMap<BodyId, IndexMap<StackId, Samples>>;

pub(super) fn put_beneath_their_regions(profile: &mut Profile) {
    if profile.threads.iter().all(|thread| !thread.has_stacks) {
        return;
    }
    let regions: FxHashSet<_> = profile.bodies.indices().filter(|&id| is_region(&profile.bodies[id].symbol)).collect();
    if regions.is_empty() {
        return;
    }
    let (mut ways, mut of_workers) = (Ways::default(), Vec::new());
    for sample in std::mem::take(&mut profile.samples) {
        let entries = entries_into(&regions, profile, sample.stack);
        for &(region, entry) in entries.iter().filter(|&&(_, entry)| is_started_here(profile, entry)) {
            let way = profile.stacks[entry].caller.expect("it has a caller in the program");
            if sample.metric == DEFAULT_METRIC {
                *ways.entry(region).or_default().entry(way).or_default() += sample.weight;
            }
        }
        match entries.last() {
            Some(&(region, entry)) if sample.callers == Callers::Measured && !is_started_here(profile, entry) => {
                of_workers.push((sample, region, entry));
            }
            _ => profile.samples.push(sample),
        }
    }
    for (sample, region, entry) in of_workers {
        add_worker(profile, sample, entry, ways.get(&region), region);
    }
}

/// The parts of a stack that end in a region, from the innermost outwards.
fn entries_into(regions: &FxHashSet<BodyId>, profile: &Profile, stack: StackId) -> Vec<(BodyId, StackId)> {
    let with_body =
        profile.shorter_stacks(stack).map(|stack| (profile.frame_at(profile.stacks[stack].top).body, stack));
    with_body.filter(|(body, _)| regions.contains(body)).collect()
}

/// Whether a region has callers in the program or in its own module. In a worker, it has only libraries.
fn is_started_here(profile: &Profile, entry: StackId) -> bool {
    let own = profile.module_at(profile.stacks[entry].top);
    let mut callers = profile.stacks.entries(entry).skip(1).map(|location| profile.module_at(location));
    callers.any(|module| module == own || module == 0)
}

fn add_worker(
    profile: &mut Profile,
    sample: Sample,
    entry: StackId,
    ways: Option<&IndexMap<StackId, Samples>>,
    region: BodyId,
) {
    let shares: Vec<(StackId, f64)> = match (ways, profile.regions.iter().find(|&&(_, body)| body == region)) {
        (Some(ways), _) => {
            let all: Samples = ways.values().sum();
            ways.iter().map(|(&way, samples)| (way, samples / all)).collect()
        }
        // No sample shows the way, but the function that holds the region is known.
        (None, Some(&(holder, _))) => vec![(profile.stacks.push(profile.stacks[entry].caller, holder), 1.0)],
        (None, None) => return profile.samples.push(sample),
    };
    let beneath = profile.stacks[entry].caller;
    let within = profile.shorter_stacks(sample.stack).take_while(|&stack| Some(stack) != beneath);
    let within: Vec<_> = within.map(|stack| profile.stacks[stack].top).collect();
    for (way, share) in shares {
        let stack = within.iter().rev().fold(way, |caller, &location| profile.stacks.push(Some(caller), location));
        profile.samples.push(Sample { stack, ..sample.part(share) });
    }
}
