//! Figures over the time of a run: what each thread did and how large the heap was in bins of equal width, and its
//! phases, which are stretches of time with different functions on their stacks.
//!
//! It starts from narrow stretches and joins the most alike neighbours first, which puts the edges in the right places
//! although each narrow stretch has only a few samples.

use std::collections::BTreeMap;
use std::ops::Range;

use super::times::Times;
use crate::model::metric::{Metric, MetricId};
use crate::model::participants::{Participant, Unit, has_ranks};
use crate::model::profile::Sample;
use crate::model::sample::Activity;
use crate::model::time::{Period, Slice};
use crate::model::view::View;
use crate::support::Samples;

/// Neighbours differ if some function's share of the one is this much larger than its share of the other.
const DISTINCT: f64 = 0.5;
/// The difference must also be so many times its standard error, or chance would make phases of a few samples.
const SIGNIFICANT: f64 = 3.5;
/// A phase that comes back this often is a step of a loop.
const REPEATS: usize = 3;
const MAX_PHASES: usize = 12;

/// A period, divided evenly.
pub struct Bins {
    period: Period,
    pub count: usize,
}

/// One thread or MPI rank. In each bin, it has the share of the time that it spent each way.
pub struct Track {
    pub participant: Participant,
    pub running: Vec<f64>,
    pub off_cpu: Vec<f64>,
    /// The part of `off_cpu` in which it was ready and had no core.
    pub ready: Vec<f64>,
}

/// A metric's value in each bin.
pub struct Curve<'p> {
    pub metric: &'p Metric,
    pub values: Vec<f64>,
    /// Whether a value is what was held during its bin. Otherwise it is what was added in it.
    pub is_level: bool,
}

impl Bins {
    pub fn new(period: Period, count: usize) -> Self {
        Self { period, count }
    }

    /// The width of one.
    pub fn seconds(&self) -> f64 {
        (self.period.end - self.period.start) / self.count as f64
    }

    pub fn period_of(&self, bins: Range<usize>) -> Period {
        let edge = |bin: usize| self.period.start + bin as f64 * self.seconds();
        edge(bins.start)..edge(bins.end)
    }

    fn around(&self, slice: Slice) -> Range<usize> {
        let [start, end] =
            [slice.period().start, slice.period().end].map(|it| (it - self.period.start) / self.seconds());
        start as usize..(end.ceil() as usize).min(self.count)
    }

    /// The bins that a sample lies in, each with its part of the weight.
    pub(super) fn divide(&self, sample: &Sample) -> impl Iterator<Item = (usize, Samples)> {
        let parts = sample.slice.into_iter().flat_map(move |slice| {
            self.around(slice).map(move |bin| (bin, sample.weight * slice.share_in(&self.period_of(bin..bin + 1))))
        });
        parts.filter(|&(_, weight)| weight > 0.0)
    }
}

/// The busiest first. `times` must cover the whole run, so that no slice is divided twice.
pub fn tracks(times: &Times, bins: &Bins) -> Vec<Track> {
    let profile = times.profile;
    let unit = if has_ranks(profile) { Unit::Process } else { Unit::Thread };
    let (mut tracks, mut track_of) = (Vec::new(), index_vec::index_vec![0; profile.threads.len()]);
    for participant in Participant::all_in(profile, unit) {
        participant.threads.iter().for_each(|&thread| track_of[thread] = tracks.len());
        let zeros = vec![0.0; bins.count];
        tracks.push(Track { participant, running: zeros.clone(), off_cpu: zeros.clone(), ready: zeros });
    }
    for sample in times.view.samples.iter() {
        let track = &mut tracks[track_of[sample.thread]];
        // A rank stands for its processes in all the runs.
        let runs = if unit == Unit::Process && track.participant.rank.is_some() { times.total.runs } else { 1 };
        let shares = if sample.activity.is_on_cpu() { &mut track.running } else { &mut track.off_cpu };
        for (bin, weight) in bins.divide(sample) {
            let share = times.total.value(weight) / bins.seconds() / runs as f64;
            shares[bin] += share;
            if sample.activity == Activity::Ready {
                track.ready[bin] += share;
            }
        }
    }
    let sum = |shares: &[f64]| shares.iter().sum::<f64>();
    tracks.retain(|track| sum(&track.running) + sum(&track.off_cpu) > 0.0);
    tracks.sort_by(|a, b| sum(&b.running).total_cmp(&sum(&a.running)));
    tracks
}

impl<'p> Curve<'p> {
    /// How much of the view's metric falls in each bin, as a mean over the runs.
    pub fn of_samples(times: &Times<'p>, bins: &Bins) -> Self {
        let mut values = vec![0.0; bins.count];
        for (bin, weight) in times.view.samples.iter().flat_map(|sample| bins.divide(sample)) {
            values[bin] += times.total.value(weight) / times.total.runs as f64;
        }
        Self { metric: times.view.metric, values, is_level: false }
    }

    /// For each metric that has levels, the most that each process held in a bin, summed over the processes. Runs
    /// peak at different moments, so a mean of them would show a size that none had, and the largest stands instead.
    pub fn of_levels(view: &View<'p>, bins: &Bins) -> Vec<Self> {
        let profile = view.profile;
        let mut by_process: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for level in profile.levels.iter().filter(|level| view.focus.has_thread(level.thread)) {
            let thread = &profile.threads[level.thread];
            let process = thread.identity.as_ref().map(|it| (it.folder, it.pid, it.program));
            by_process.entry((level.metric, thread.run, process)).or_default().push((level.slice, level.value));
        }
        let mut by_run: BTreeMap<_, Vec<f64>> = BTreeMap::new();
        for ((metric, run, _), levels) in by_process {
            let sums = by_run.entry((metric, run)).or_insert_with(|| vec![0.0; bins.count]);
            for (sum, most) in sums.iter_mut().zip(most_in_each_bin(levels, bins)) {
                *sum += most;
            }
        }
        let mut largest: BTreeMap<MetricId, Vec<f64>> = BTreeMap::new();
        for ((metric, _), sums) in by_run {
            let values = largest.entry(metric).or_insert_with(|| vec![0.0; bins.count]);
            for (value, sum) in values.iter_mut().zip(sums) {
                *value = value.max(sum);
            }
        }
        let curve = |(metric, values)| Self { metric: &profile.metrics[metric], values, is_level: true };
        largest.into_iter().map(curve).collect()
    }
}

/// A level stands until the next one. After its last, the process has ended.
fn most_in_each_bin(mut levels: Vec<(Slice, f64)>, bins: &Bins) -> Vec<f64> {
    levels.sort_by(|a, b| a.0.period().start.total_cmp(&b.0.period().start));
    let mut most = vec![0.0_f64; bins.count];
    for (at, &(slice, value)) in levels.iter().enumerate() {
        let own = bins.around(slice);
        let end = levels.get(at + 1).map_or(0, |next| bins.around(next.0).start.min(bins.count)).max(own.end);
        for most in most.iter_mut().take(end).skip(own.start) {
            *most = most.max(value);
        }
    }
    most
}

/// Some neighbouring bins of the timeline.
#[derive(Clone)]
pub(super) struct Stretch {
    pub bins: Range<usize>,
    pub weight: f64,
    /// The part of the weight that is no wait, and the samples that were taken of it. Time with no core has none.
    pub runnable: f64,
    pub samples: f64,
    /// For each candidate for a phase's name, the weight that has it on the stack.
    pub with_function: Vec<f64>,
}

impl Stretch {
    pub fn share(&self, function: usize) -> f64 {
        if self.weight > 0.0 { self.with_function[function] / self.weight } else { 0.0 }
    }

    /// The most that sampling can leave in any of its shares.
    fn variance(&self) -> f64 {
        (self.runnable / self.weight).powi(2) / (4.0 * self.samples.max(1.0))
    }

    fn absorb(&mut self, next: Self) {
        self.bins.end = next.bins.end;
        self.weight += next.weight;
        self.runnable += next.runnable;
        self.samples += next.samples;
        for (sum, weight) in self.with_function.iter_mut().zip(next.with_function) {
            *sum += weight;
        }
    }
}

/// How two neighbours differ.
#[derive(Clone, Copy)]
struct Edge {
    /// What joining them would blur: Ward's criterion.
    cost: f64,
    is_distinct: bool,
}

impl Edge {
    fn between(a: &Stretch, b: &Stretch) -> Self {
        if a.weight == 0.0 || b.weight == 0.0 {
            return Self { cost: 0.0, is_distinct: false };
        }
        let (mut squares, mut largest) = (0.0, 0.0_f64);
        for function in 0..a.with_function.len() {
            let difference = (a.share(function) - b.share(function)).abs();
            squares += difference * difference;
            largest = largest.max(difference);
        }
        let is_distinct = largest >= DISTINCT.max(SIGNIFICANT * (a.variance() + b.variance()).sqrt());
        Self { cost: squares * a.weight * b.weight / (a.weight + b.weight), is_distinct }
    }
}

/// No phase has fewer than `least_bins`, unless it is the only one.
pub(super) fn join_into_phases(bins: Vec<Stretch>, least_bins: usize) -> Vec<Stretch> {
    let stretches = join_loops(join_alike(bins, least_bins, usize::MAX));
    join_alike(stretches, least_bins, MAX_PHASES)
}

fn join_alike(mut stretches: Vec<Stretch>, least_bins: usize, most: usize) -> Vec<Stretch> {
    let mut edges: Vec<_> = stretches.windows(2).map(|pair| Edge::between(&pair[0], &pair[1])).collect();
    loop {
        let is_brief = |at: usize| stretches[at].bins.len() < least_bins;
        let must_go =
            |&at: &usize| stretches.len() > most || !edges[at].is_distinct || is_brief(at) || is_brief(at + 1);
        let Some(at) = (0..edges.len()).filter(must_go).min_by(|&a, &b| edges[a].cost.total_cmp(&edges[b].cost)) else {
            return stretches;
        };
        let next = stretches.remove(at + 1);
        stretches[at].absorb(next);
        edges.remove(at);
        for beside in at.saturating_sub(1)..edges.len().min(at + 1) {
            edges[beside] = Edge::between(&stretches[beside], &stretches[beside + 1]);
        }
    }
}

/// Makes one phase of everything from a loop's first step to its last.
fn join_loops(stretches: Vec<Stretch>) -> Vec<Stretch> {
    let last_repeat = |at: usize| {
        let alike: Vec<_> = (0..stretches.len())
            .filter(|&other| !Edge::between(&stretches[at], &stretches[other]).is_distinct)
            .collect();
        if alike.len() >= REPEATS { alike[alike.len() - 1] } else { at }
    };
    let (mut joined, mut end_of_loop) = (Vec::<Stretch>::new(), 0);
    for (at, stretch) in stretches.iter().enumerate() {
        match joined.last_mut() {
            Some(last) if at <= end_of_loop => last.absorb(stretch.clone()),
            _ => joined.push(stretch.clone()),
        }
        end_of_loop = end_of_loop.max(last_repeat(at));
    }
    joined
}
