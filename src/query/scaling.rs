//! Why an OpenMP or MPI program does not scale: its serial share, the time that its threads lose, and its regions.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Total;
use crate::model::observation::Fact;
use crate::model::profile::{FunctionId, LocationId, Loss, Profile, Sample, ThreadId, WaitKind};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::support::{Samples, heaviest};

pub struct Scaling<'p> {
    pub profile: &'p Profile,
    /// The threads that took part, and the view in wall time.
    pub(super) team: FxHashSet<ThreadId>,
    pub(super) wall: View<'p>,
    /// Of the wall time of the team.
    pub total: Total<'p>,
    /// In each run.
    pub threads: usize,
    /// The share of the wall time that was outside all OpenMP regions, if there are any.
    pub serial_share: Option<f64>,
    pub ready: Samples,
    /// The largest first.
    pub losses: Vec<Lost>,
}

pub struct Lost {
    pub cause: Loss,
    pub spinning: Samples,
    pub asleep: Samples,
    /// The function in which most of it was lost, with that part.
    pub leader: Option<(FunctionId, Samples)>,
}

fn loss_in(profile: &Profile, sample: &Sample) -> Option<Loss> {
    match sample.activity {
        Activity::Ready => None,
        Activity::Waiting(WaitKind::Barrier) => Some(Loss::Barrier),
        Activity::Waiting(WaitKind::Critical) => Some(Loss::Critical),
        Activity::Waiting(WaitKind::Mpi) => Some(Loss::Mpi),
        _ => profile.functions[profile.sampled_owner(sample)].loss,
    }
}

pub(super) fn is_in_a_region(profile: &Profile, sample: &Sample) -> bool {
    profile.stacks.entries(sample.stack).any(|location| profile.forks.contains(&location))
}

fn is_first(profile: &Profile, sample: &Sample) -> bool {
    profile.threads[sample.thread].identity.as_ref().is_some_and(|it| it.tid == it.pid)
}

fn sum(samples: &[&Sample], is_meant: impl Fn(&Sample) -> bool) -> Samples {
    samples.iter().filter(|sample| is_meant(sample)).fold(0.0, |sum, sample| sum + sample.weight)
}

/// Those that worked in a region, or waited for the others.
fn team_in(wall: &View) -> FxHashSet<ThreadId> {
    let mut threads = FxHashSet::default();
    for sample in wall.samples.iter() {
        let waits_for_others = loss_in(wall.profile, sample).is_some_and(|cause| cause != Loss::Scheduling);
        if !threads.contains(&sample.thread) && (waits_for_others || is_in_a_region(wall.profile, sample)) {
            threads.insert(sample.thread);
        }
    }
    threads
}

/// OpenMP starts its threads at the first region. They would have been idle during the serial code before that.
fn before_the_team(profile: &Profile, serial: &[&Sample], of_workers: &[&Sample]) -> Samples {
    let process_of = |sample: &Sample| profile.threads[sample.thread].process();
    let mut teams: FxHashMap<_, (f64, FxHashSet<ThreadId>)> = FxHashMap::default();
    for sample in of_workers {
        let (start, workers) = teams.entry(process_of(sample)).or_insert((f64::INFINITY, FxHashSet::default()));
        *start = start.min(sample.slice.map_or(0.0, |slice| slice.period().start));
        workers.insert(sample.thread);
    }
    let idle = |sample: &&Sample| {
        let (start, workers) = teams.get(&process_of(sample))?;
        Some(sample.weight * sample.slice?.share_in(&(0.0..*start)) * workers.len() as f64)
    };
    if profile.forks.is_empty() { 0.0 } else { serial.iter().filter_map(idle).sum() }
}

/// `unborn` is the time of [`before_the_team`].
fn losses_in(wall: &View, serial: &[&Sample], unborn: Samples) -> Vec<Lost> {
    let mut by_cause: BTreeMap<Loss, Vec<&Sample>> = BTreeMap::new();
    if unborn > 0.0 {
        by_cause.insert(Loss::Serial, Vec::new());
    }
    for sample in wall.samples.iter() {
        if let Some(cause) = loss_in(wall.profile, sample) {
            by_cause.entry(cause).or_default().push(sample);
        }
    }
    let mut losses = Vec::new();
    for (cause, samples) in by_cause {
        // The threads that wait between regions are in no function, so the serial code stands for them.
        let (blamed, unborn) = if cause == Loss::Serial { (serial, unborn) } else { (&samples[..], 0.0) };
        let (spinning, asleep) = (sum(&samples, |it| it.wait().is_none()), sum(&samples, |it| it.wait().is_some()));
        let leader = heaviest(blamed.iter().filter_map(|it| Some((wall.profile.users_function(it)?, it.weight))));
        losses.push(Lost { cause, spinning, asleep: asleep + unborn, leader });
    }
    losses.sort_by(|a, b| b.all().total_cmp(&a.all()));
    losses
}

impl<'p> Scaling<'p> {
    pub fn of(view: &View<'p>) -> Option<Self> {
        let profile = view.profile;
        if profile.forks.is_empty() && profile.functions.iter().all(|function| function.loss.is_none()) {
            return None;
        }
        let wall = view.in_wall_time();
        let team = team_in(&wall);
        let samples: Vec<_> = wall.samples.iter().filter(|sample| team.contains(&sample.thread)).collect();
        let (of_first, of_workers): (Vec<&Sample>, Vec<&Sample>) =
            samples.iter().partition(|sample| is_first(profile, sample));
        let serial: Vec<_> = of_first.iter().copied().filter(|sample| !is_in_a_region(profile, sample)).collect();
        let unborn = before_the_team(profile, &serial, &of_workers);
        let serial_share = sum(&serial, |_| true) / sum(&of_first, |_| true);
        let total = Total { samples: sum(&samples, |_| true) + unborn, ..Total::of(&wall) };
        let scaling = Self {
            profile,
            threads: team.len().div_ceil(total.runs),
            total,
            serial_share: Some(serial_share).filter(|share| share.is_finite() && !profile.forks.is_empty()),
            ready: sum(&samples, |sample| sample.activity == Activity::Ready),
            losses: losses_in(&wall, &serial, unborn),
            team,
            wall,
        };
        (scaling.threads > 1).then_some(scaling)
    }

    /// The time that the threads had. A thread that is ready and has no core can neither use its time nor lose it.
    pub fn available(&self) -> Samples {
        self.total.samples - self.ready
    }
}

impl Lost {
    pub fn all(&self) -> Samples {
        self.spinning + self.asleep
    }
}

/// Its times are summed over its entries.
pub struct Region {
    /// The call that starts it.
    pub location: LocationId,
    pub count: u64,
    /// The wall time of the threads that start it.
    pub seconds: f64,
    /// Over all its threads: their CPU time in its own code, and in OpenMP's library.
    pub work_seconds: f64,
    pub library_seconds: f64,
    /// Their time asleep in that library.
    pub asleep_seconds: f64,
}

impl Region {
    /// The longest first. One that no sample found is left out.
    pub fn all_in(view: &View) -> Vec<Self> {
        let mut regions: IndexMap<LocationId, (Self, FxHashSet<ThreadId>)> = IndexMap::new();
        for observation in view.observations() {
            if let (Fact::Regions { count }, Some(&location)) = (&observation.fact, observation.frames.first()) {
                let (region, starters) =
                    regions.entry(location).or_insert_with(|| (Self::at(location), Default::default()));
                region.count = region.count.saturating_add(*count);
                starters.insert(observation.thread);
            }
        }
        if regions.is_empty() {
            return Vec::new();
        }
        let (profile, wall) = (view.profile, view.in_wall_time());
        let total = Total::of(&wall);
        for sample in wall.samples.iter() {
            let Some(index) = profile.stacks.entries(sample.stack).filter_map(|it| regions.get_index_of(&it)).last()
            else {
                continue;
            };
            let ((region, starters), seconds) = (&mut regions[index], total.value(sample.weight));
            // After a tail call into OpenMP, the call that was counted is that of the function with the region.
            let forks = profile.stacks.entries(sample.stack).filter(|location| profile.forks.contains(location));
            region.location = forks.last().unwrap_or(region.location);
            region.seconds += if starters.contains(&sample.thread) { seconds } else { 0.0 };
            let is_lost = profile.functions[profile.sampled_owner(sample)].loss.is_some();
            match sample.activity {
                Activity::Waiting(kind) if kind.is_for_a_thread() => region.asleep_seconds += seconds,
                Activity::Ready => {}
                _ if is_lost => region.library_seconds += seconds,
                _ => region.work_seconds += seconds,
            }
        }
        let mut merged: IndexMap<LocationId, Self> = IndexMap::new();
        for (region, _) in regions.into_values().filter(|(region, _)| region.count > 0) {
            merged.entry(region.location).or_insert(Self::at(region.location)).add(&region);
        }
        merged.sort_by(|_, a, _, b| b.seconds.total_cmp(&a.seconds));
        merged.into_values().collect()
    }

    fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.seconds += other.seconds;
        self.work_seconds += other.work_seconds;
        self.library_seconds += other.library_seconds;
        self.asleep_seconds += other.asleep_seconds;
    }

    fn at(location: LocationId) -> Self {
        Self { location, count: 0, seconds: 0.0, work_seconds: 0.0, library_seconds: 0.0, asleep_seconds: 0.0 }
    }

    pub fn mean_seconds(&self) -> f64 {
        self.seconds / self.count as f64
    }

    /// Of its threads' time, without that in which they had no core.
    pub fn share_of_work(&self) -> f64 {
        self.work_seconds / (self.work_seconds + self.library_seconds + self.asleep_seconds).max(f64::MIN_POSITIVE)
    }
}
