//! Why an OpenMP or MPI program does not scale: its serial share, and the time that its threads lose to each cause.

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Total;
use crate::model::profile::{FunctionId, Loss, Profile, Sample, ThreadId, WaitKind};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::support::Samples;

pub struct Scaling<'p> {
    pub profile: &'p Profile,
    /// Of the wall time of the threads that took part.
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

/// The cause, and the user's function in which it arose.
fn loss_in(profile: &Profile, sample: &Sample) -> Option<(Loss, Option<FunctionId>)> {
    let cause = match sample.activity {
        Activity::Ready => None,
        Activity::Waiting(WaitKind::Barrier) => Some(Loss::Barrier),
        Activity::Waiting(WaitKind::Critical) => Some(Loss::Critical),
        Activity::Waiting(WaitKind::Mpi) => Some(Loss::Mpi),
        _ => profile.functions[profile.owner_at(profile.stacks[sample.stack].top)].loss,
    }?;
    Some((cause, profile.users_function(sample)))
}

/// OpenMP starts its threads at the first region. They would have been idle during the serial code before that.
fn before_the_team(wall: &View, serial: &[&Sample], takes_part: &IndexVec<ThreadId, bool>) -> Samples {
    let threads = &wall.profile.threads;
    let process_of = |thread: ThreadId| (threads[thread].run, threads[thread].identity.as_ref().and_then(|it| it.pid));
    let mut teams: FxHashMap<_, (f64, FxHashSet<ThreadId>)> = FxHashMap::default();
    for sample in wall.samples.iter().filter(|it| takes_part[it.thread] && !is_first(wall.profile, it)) {
        let (start, workers) = teams.entry(process_of(sample.thread)).or_insert((f64::INFINITY, FxHashSet::default()));
        *start = start.min(sample.slice.map_or(0.0, |slice| slice.period().start));
        workers.insert(sample.thread);
    }
    let idle = |sample: &&Sample| {
        let (start, workers) = teams.get(&process_of(sample.thread))?;
        Some(sample.weight * sample.slice?.share_in(&(0.0..*start)) * workers.len() as f64)
    };
    if wall.profile.forks.is_empty() { 0.0 } else { serial.iter().filter_map(idle).sum() }
}

fn is_first(profile: &Profile, sample: &Sample) -> bool {
    profile.threads[sample.thread].identity.as_ref().is_some_and(|it| it.tid == it.pid)
}

impl<'p> Scaling<'p> {
    pub fn of(view: &View<'p>) -> Option<Self> {
        let profile = view.profile;
        if profile.forks.is_empty() && profile.functions.iter().all(|function| function.loss.is_none()) {
            return None;
        }
        let wall = view.in_wall_time();
        let is_in_a_region =
            |sample: &Sample| profile.stacks.entries(sample.stack).any(|it| profile.forks.contains(&it));
        let mut takes_part: IndexVec<ThreadId, bool> = index_vec![false; profile.threads.len()];
        let mut by_cause: BTreeMap<Loss, ([Samples; 2], BTreeMap<FunctionId, Samples>)> = BTreeMap::new();
        for sample in wall.samples.iter() {
            takes_part[sample.thread] = takes_part[sample.thread] || is_in_a_region(sample);
            if let Some((cause, function)) = loss_in(profile, sample) {
                takes_part[sample.thread] |= cause != Loss::Scheduling;
                let (sums, functions) = by_cause.entry(cause).or_default();
                sums[usize::from(sample.wait().is_some())] += sample.weight;
                function.into_iter().for_each(|function| *functions.entry(function).or_default() += sample.weight);
            }
        }
        let sum = |is_meant: &dyn Fn(&Sample) -> bool| -> Samples {
            wall.samples.iter().filter(|it| takes_part[it.thread] && is_meant(it)).fold(0.0, |sum, it| sum + it.weight)
        };
        let is_first = |sample: &Sample| is_first(profile, sample);
        let serial_share = sum(&|it| is_first(it) && !is_in_a_region(it)) / sum(&is_first);
        let threads = takes_part.iter().filter(|&&does| does).count();
        let serial: Vec<_> =
            wall.samples.iter().filter(|it| takes_part[it.thread] && is_first(it) && !is_in_a_region(it)).collect();
        let unborn = before_the_team(&wall, &serial, &takes_part);
        if unborn > 0.0 {
            by_cause.entry(Loss::Serial).or_default().0[1] += unborn;
        }
        // The threads that wait between regions are in no function, so the serial code stands for them.
        if let Some((_, functions)) = by_cause.get_mut(&Loss::Serial) {
            functions.clear();
            for (sample, function) in serial.iter().filter_map(|it| Some((it, profile.users_function(it)?))) {
                *functions.entry(function).or_default() += sample.weight;
            }
        }
        let mut losses: Vec<_> = (by_cause.into_iter())
            .map(|(cause, ([spinning, asleep], functions))| Lost {
                cause,
                spinning,
                asleep,
                leader: functions.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)),
            })
            .collect();
        losses.sort_by(|a, b| b.all().total_cmp(&a.all()));
        let total = Total { samples: sum(&|_| true) + unborn, ..Total::of(&wall) };
        let threads = threads.div_ceil(total.runs);
        let serial_share = Some(serial_share).filter(|share| share.is_finite() && !profile.forks.is_empty());
        let ready = sum(&|sample| sample.activity == Activity::Ready);
        (threads > 1).then_some(Self { profile, total, threads, serial_share, ready, losses })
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
