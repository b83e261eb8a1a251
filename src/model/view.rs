//! The part of a profile that a query looks at: one metric, some threads and a period of time.

use std::borrow::Cow;

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;

use super::lifetime::Moment;
use super::metric::{DEFAULT_METRIC, Metric, MetricId};
use super::observation::Observation;
use super::profile::{Call, Callers, LocationId, Profile, Range, Sample, StackId, ThreadId};
use super::time::Period;
use crate::support::Samples;

/// What to look at. By default that is the first metric, in all threads, for the whole run.
#[derive(Clone, Debug, PartialEq)]
pub struct Focus {
    pub metric: MetricId,
    /// Whether each thread is wanted.
    pub threads: Option<IndexVec<ThreadId, bool>>,
    /// From the start of each run.
    pub period: Option<Period>,
}

#[derive(Clone)]
pub struct View<'p> {
    pub profile: &'p Profile,
    pub metric: &'p Metric,
    pub focus: Focus,
    pub samples: Cow<'p, [Sample]>,
    /// Counts have no time, so a period has none. In any metric but the first, only code with samples keeps its calls.
    pub calls: Cow<'p, [Call]>,
    /// The runs that its threads belong to, in order.
    pub runs: Vec<usize>,
    /// How many times each thread's exact counts go into its figures. Each timed run is taken to have done the work of
    /// the first counted one.
    pub repeats: IndexVec<ThreadId, u64>,
    /// A counted run has only instructions, and a timed run has all else.
    has_thread: IndexVec<ThreadId, bool>,
    /// Of the samples whose callers were estimated: how many it has, and how many it leaves out.
    estimated: (Samples, Samples),
}

impl Default for Focus {
    fn default() -> Self {
        Self { metric: DEFAULT_METRIC, threads: None, period: None }
    }
}

impl Focus {
    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads.as_ref().is_none_or(|is_wanted| is_wanted[thread])
    }

    /// The part of a sample that lies in the period. Dividing a slice is a guess, which adds to the variance.
    fn part_in_period(&self, sample: Sample) -> Option<Sample> {
        let Some(period) = &self.period else { return Some(sample) };
        let share = sample.slice?.share_in(period);
        let mut part = sample.part(share);
        part.variance += sample.weight * share * (1.0 - share);
        (share > 0.0).then_some(part)
    }
}

impl Profile {
    /// All of it, in its first metric.
    pub fn view(&self) -> View<'_> {
        View::new(self, &Focus::default())
    }

    /// Which threads had their instructions counted.
    pub fn counted_threads(&self) -> IndexVec<ThreadId, bool> {
        let mut is_counted = index_vec![false; self.threads.len()];
        if let Some(metric) = self.metrics.position(|metric| metric.has_exact_self) {
            for sample in &self.samples {
                is_counted[sample.thread] |= sample.metric == metric;
            }
        }
        is_counted
    }
}

impl<'p> View<'p> {
    pub fn new(profile: &'p Profile, focus: &Focus) -> Self {
        let metric = &profile.metrics[focus.metric];
        let is_counted = profile.counted_threads();
        let is_in_view = |thread| focus.has_thread(thread) && is_counted[thread] == metric.has_exact_self;
        let has_thread: IndexVec<ThreadId, bool> = profile.threads.indices().map(is_in_view).collect();
        let threads = profile.threads.iter_enumerated().filter(|&(id, _)| has_thread[id]);
        let runs: Vec<_> = threads.map(|(_, thread)| thread.run).sorted().dedup().collect();
        let repeats = repeats_of_counted(profile, focus, &is_counted, runs.len());
        let samples = samples_in(profile, focus);
        let estimated = |samples: &[Sample]| -> Samples {
            samples.iter().filter(|sample| sample.callers != Callers::Measured).map(|sample| sample.weight).sum()
        };
        let estimated = (estimated(&samples), estimated(&profile.samples) - estimated(&samples));
        let (focus, calls) = (focus.clone(), Cow::default());
        let view = Self { profile, metric, focus, samples, calls, runs, repeats, has_thread, estimated };
        Self { calls: view.calls_in_focus(), ..view }
    }

    /// The same threads and period in another metric.
    pub fn in_metric(&self, metric: MetricId) -> Self {
        Self::new(self.profile, &Focus { metric, ..self.focus.clone() })
    }

    /// The same threads for the whole run, with their waits and their time without a core where the profile has those.
    pub fn in_wall_time(&self) -> Self {
        let metric = self.profile.metrics.named(Metric::WALL).unwrap_or(DEFAULT_METRIC);
        Self::new(self.profile, &Focus { metric, period: None, ..self.focus.clone() })
    }

    pub fn threads(&self) -> impl Iterator<Item = ThreadId> {
        self.profile.threads.indices().filter(|&thread| self.has_thread[thread])
    }

    /// They have no time, so a period has none.
    pub fn observations(&self) -> impl Iterator<Item = &'p Observation<LocationId>> {
        self.profile.observations.iter().filter(|it| self.focus.period.is_none() && self.focus.has_thread(it.thread))
    }

    /// Whether it is of a counted run, or joined with one.
    pub fn has_counts(&self) -> bool {
        self.repeats.iter().any(|&repeats| repeats > 0)
    }

    /// The place in `runs` of the run that a thread belongs to.
    pub fn run_of(&self, thread: ThreadId) -> usize {
        self.runs.partition_point(|&run| run < self.profile.threads[thread].run)
    }

    pub fn samples_by_thread(&self) -> IndexVec<ThreadId, Samples> {
        let mut sums = index_vec![0.0; self.profile.threads.len()];
        for sample in self.samples.iter() {
            sums[sample.thread] += sample.weight;
        }
        sums
    }

    /// Which stacks its samples have, or have beneath them.
    pub fn stacks_in_use(&self) -> IndexVec<StackId, bool> {
        self.profile.stacks.with_callers(self.samples.iter().map(|sample| sample.stack))
    }

    /// What a range of the whole profile's estimated samples means for those in view.
    pub fn narrowed(&self, range: Range) -> Range {
        match self.estimated {
            (_, ..=0.0) => range,
            (held, left_out) => Range { low: (range.low - left_out).max(0.0), high: range.high.min(held) },
        }
    }

    fn calls_in_focus(&self) -> Cow<'p, [Call]> {
        let Self { profile, focus, .. } = self;
        if focus.period.is_some() {
            return Cow::default();
        }
        let mut calls = Cow::from(&profile.calls);
        if self.has_thread.contains(&false) {
            calls = calls.iter().copied().filter(|call| self.has_thread[call.thread]).collect();
        }
        if !self.metric.has_exact_self && self.has_counts() {
            calls = self.calls_of_the_counted_run().into();
        }
        if focus.metric != DEFAULT_METRIC && !self.metric.has_exact_self {
            let mut has_samples = index_vec![false; profile.functions.len()];
            for (stack, _) in self.stacks_in_use().into_iter_enumerated().filter(|&(_, is_used)| is_used) {
                has_samples[profile.owner_at(profile.stacks[stack].top)] = true;
            }
            calls = calls.iter().copied().filter(|call| has_samples[profile.owner(call.to)]).collect();
        }
        calls
    }

    /// They go to the first thread of each timed run.
    fn calls_of_the_counted_run(&self) -> Vec<Call> {
        let Profile { threads, calls, .. } = self.profile;
        let mut repeated = Vec::new();
        for thread in self.threads().unique_by(|&thread| threads[thread].run) {
            repeated
                .extend(calls.iter().filter(|call| self.repeats[call.thread] > 0).map(|&call| Call { thread, ..call }));
        }
        repeated
    }
}

/// Only whole runs can be joined, since their threads and times do not match.
fn repeats_of_counted(
    profile: &Profile,
    focus: &Focus,
    is_counted: &IndexVec<ThreadId, bool>,
    runs: usize,
) -> IndexVec<ThreadId, u64> {
    let first = is_counted.position(|&is_counted| is_counted).map(|thread| profile.threads[thread].run);
    let repeats = |thread: ThreadId| match profile.metrics[focus.metric].has_exact_self {
        true => focus.has_thread(thread).into(),
        false if focus.threads.is_none() && focus.period.is_none() && Some(profile.threads[thread].run) == first => {
            runs as u64
        }
        false => 0,
    };
    is_counted.iter_enumerated().map(|(thread, &is_counted)| if is_counted { repeats(thread) } else { 0 }).collect()
}

fn samples_in<'p>(profile: &'p Profile, focus: &Focus) -> Cow<'p, [Sample]> {
    let metric = &profile.metrics[focus.metric];
    if let Some((moment, period)) = metric.moment().zip(focus.period.as_ref())
        && !profile.checkpoints.is_empty()
    {
        return live_within(profile, focus, moment, period).into();
    }
    let is_covered: IndexVec<MetricId, bool> = profile.metrics.iter().map(|other| metric.covers(other)).collect();
    let is_wanted =
        |sample: &Sample| is_covered[sample.metric] && focus.has_thread(sample.thread) && sample.lifetime.is_none();
    if focus.period.is_none() && profile.samples.iter().all(is_wanted) {
        return Cow::Borrowed(&profile.samples);
    }
    profile.samples.iter().copied().filter(is_wanted).filter_map(|sample| focus.part_in_period(sample)).collect()
}

/// The blocks that were live at each process's own peak or end within a period, whenever they were allocated.
fn live_within(profile: &Profile, focus: &Focus, moment: Moment, period: &Period) -> Vec<Sample> {
    let chosen = moment.within(period, &profile.checkpoints, profile.duration());
    let live = |sample: &Sample| sample.live_at(chosen[sample.lifetime?.checkpoints().start]?, &profile.checkpoints);
    let samples = profile.samples.iter().filter(|sample| focus.has_thread(sample.thread)).filter_map(live);
    samples.map(|sample| Sample { metric: focus.metric, ..sample }).collect()
}
