//! Figures over the time of a run, in bins of equal width: what each thread did, and how large the heap was.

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
        Self { metric: times.view.metric, values }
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
        largest.into_iter().map(|(metric, values)| Self { metric: &profile.metrics[metric], values }).collect()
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
