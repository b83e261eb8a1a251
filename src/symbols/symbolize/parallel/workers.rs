//! Puts the samples of OpenMP's worker threads beneath the callers that started their region.
//!
//! A worker's stack starts in the library. The thread that starts a region works in it too, and its stacks show the way
//! there. If there are several ways, they share a worker's sample as they share that thread's.
//!
//! An idle worker's stack shows no region at all. It was idle in a region for as long as the starting thread was there
//! and the worker was not, and otherwise between regions.

use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::parse::Parsed;
use crate::model::metric::Metric;
use crate::model::profile::{BodyId, Callers, LocationId, Loss, ModuleId, Profile, Sample, StackId, ThreadId};
use crate::support::Samples;

/// Threads are held against each other in so many windows of a run, each long enough to have some samples.
const WINDOWS: f64 = 32.0;
const MIN_WINDOW_SECONDS: f64 = 0.1;

/// A sample, with the part of its stack that is the program's, and why it is in a library if it is.
pub struct Placed {
    pub sample: Sample,
    pub stack: Option<StackId>,
    pub lost: Option<(Loss, ModuleId)>,
}

/// A thread's time in one window, by the place that started the region that it was in, if any.
type Occupation = IndexMap<Option<StackId>, Samples>;

struct Team<'t> {
    parsed: &'t IndexVec<StackId, Parsed>,
    /// For each region, the stacks that started it, with their samples.
    ways: FxHashMap<BodyId, IndexMap<StackId, Samples>>,
    /// For each run and process, the thread that starts its regions.
    leaders: FxHashMap<(usize, Option<u32>), ThreadId>,
    occupations: FxHashMap<(ThreadId, u32), Occupation>,
    window_seconds: f64,
}

/// Takes the profile's samples.
pub fn place(profile: &mut Profile, parsed: &IndexVec<StackId, Parsed>) -> Vec<Placed> {
    let window_seconds = MIN_WINDOW_SECONDS.max(profile.duration() / WINDOWS);
    let (ways, leaders, occupations) = Default::default();
    let (mut team, samples) =
        (Team { parsed, ways, leaders, occupations, window_seconds }, std::mem::take(&mut profile.samples));
    let wall = Metric::wall();
    let is_time: IndexVec<_, _> = profile.metrics.iter().map(|metric| wall.covers(metric)).collect();
    samples.iter().filter(|sample| is_time[sample.metric]).for_each(|sample| team.note_the_way(sample, profile));

    let (mut placed, mut idle) = (Vec::new(), Vec::new());
    for sample in samples {
        let Parsed { stack, lost, is_a_workers, fork, region, .. } = parsed[sample.stack];
        let is_first =
            profile.threads[sample.thread].identity.as_ref().is_some_and(|it| it.tid.is_some() && it.tid == it.pid);
        let ways = match region {
            _ if sample.callers != Callers::Measured => vec![(None, sample, Some(sample.stack))],
            Some(region) if is_a_workers => team.beneath_each_way(sample, region, profile),
            None if is_a_workers && !is_first && is_time[sample.metric] => {
                idle.push(sample);
                continue;
            }
            // The library's own start-up has no caller in the program either.
            None if is_a_workers => {
                placed.push(Placed { sample, stack: None, lost: lost.map(|(_, module)| (Loss::Scheduling, module)) });
                continue;
            }
            _ => vec![(fork, sample, stack)],
        };
        for (fork, sample, stack) in ways {
            for (window, share) in team.windows_of(&sample).filter(|_| is_time[sample.metric]) {
                *team.occupations.entry((sample.thread, window)).or_default().entry(fork).or_default() +=
                    sample.weight * share;
            }
            placed.push(Placed { sample, stack, lost });
        }
    }
    placed.extend(idle.into_iter().flat_map(|sample| team.explain_idleness(sample, profile)));
    placed
}

impl Team<'_> {
    fn note_the_way(&mut self, sample: &Sample, profile: &mut Profile) {
        let Parsed { fork: Some(fork), region, .. } = self.parsed[sample.stack] else { return };
        self.leaders.entry(profile.threads[sample.thread].process()).or_insert(sample.thread);
        if !profile.forks.contains(&profile.stacks[fork].top) {
            profile.forks.push(profile.stacks[fork].top);
        }
        if let Some(region) = region {
            *self.ways.entry(region).or_default().entry(fork).or_default() += sample.weight;
        }
    }

    /// Each window that a sample lies in, with the share of it that does.
    fn windows_of(&self, sample: &Sample) -> impl Iterator<Item = (u32, f64)> + use<> {
        let (slice, seconds) = (sample.slice, self.window_seconds);
        let period = slice.map_or(0.0..0.0, |slice| slice.period());
        let share = move |window: u32| {
            slice.map_or(1.0, |it| it.share_in(&(f64::from(window) * seconds..f64::from(window + 1) * seconds)))
        };
        ((period.start / seconds) as u32..=(period.end / seconds) as u32).map(move |window| (window, share(window)))
    }

    /// For each way: the stack that started the region, its part of the sample, and that part's stack.
    fn beneath_each_way(
        &self,
        sample: Sample,
        region: BodyId,
        profile: &mut Profile,
    ) -> Vec<(Option<StackId>, Sample, Option<StackId>)> {
        let own = self.parsed[sample.stack].stack;
        // Where no sample shows the way, the function that holds the region may still be known.
        let holder = profile.regions.iter().find(|&&(_, body)| body == region).map(|&(holder, _)| holder);
        let ways = match (self.ways.get(&region), holder) {
            (Some(ways), _) => ways.clone(),
            (None, Some(holder)) => [(self.way_to(holder, profile), 1.0)].into(),
            (None, None) => return vec![(None, sample, own)],
        };
        let within: Vec<_> = own.into_iter().flat_map(|own| profile.stacks.entries(own)).collect();
        let all: Samples = ways.values().sum();
        let mut beneath =
            |way| within.iter().rev().fold(way, |caller, &location| profile.stacks.push(Some(caller), location));
        ways.into_iter().map(|(way, samples)| (Some(way), sample.part(samples / all), Some(beneath(way)))).collect()
    }

    /// The starting thread may have had no part in the work, and only waited there.
    fn way_to(&self, holder: LocationId, profile: &mut Profile) -> StackId {
        let is_there =
            |&fork: &StackId| profile.locations[profile.stacks[fork].top].frame == profile.locations[holder].frame;
        let known = self.parsed.iter().filter_map(|parsed| parsed.fork).find(is_there);
        known.unwrap_or_else(|| profile.stacks.push(None, holder))
    }

    fn explain_idleness(&self, sample: Sample, profile: &Profile) -> Vec<Placed> {
        let (leader, mut shares) = (self.leaders.get(&profile.threads[sample.thread].process()), Occupation::default());
        for (window, share) in self.windows_of(&sample).filter(|&(_, share)| share > 0.0) {
            let own = |fork| {
                self.occupations.get(&(sample.thread, window)).and_then(|own| own.get(&fork)).copied().unwrap_or(0.0)
            };
            let leaders = leader.and_then(|&leader| self.occupations.get(&(leader, window))).into_iter().flatten();
            let gaps: Vec<_> = leaders
                .map(|(&fork, time)| (fork, time - fork.map_or(0.0, |_| own(fork))))
                .filter(|&(_, gap)| gap > 0.0)
                .collect();
            let all: Samples = gaps.iter().map(|(_, gap)| gap).sum();
            for &(fork, gap) in &gaps {
                *shares.entry(fork).or_default() += share * gap / all;
            }
            if gaps.is_empty() {
                let last_fork = self.occupations.get(&(sample.thread, window)).and_then(|own| *own.last()?.0);
                *shares.entry(last_fork).or_default() += share;
            }
        }
        let (cause, module) = self.parsed[sample.stack].lost.unzip();
        let place = |(fork, share): (Option<StackId>, f64)| {
            let loss = if fork.is_some() { Loss::Barrier } else { Loss::Serial };
            let loss = cause.filter(|&it| it == Loss::Scheduling).unwrap_or(loss);
            Placed { sample: sample.part(share), stack: fork, lost: module.map(|module| (loss, module)) }
        };
        shares.into_iter().map(place).collect()
    }
}
