//! A run in the order of time: its phases, and what to call each.

use std::collections::BTreeMap;
use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::beneath::functions_on_stack;
use super::times::Times;
use super::tracks::{Bins, Stretch, join_into_phases};
use super::waits::WaitKinds;
use crate::model::profile::{FunctionId, Sample, StackId, WaitKind};
use crate::model::sample::Activity;
use crate::model::time::Period;
use crate::support::{Samples, heaviest};

const MAX_BINS: usize = 240;
/// A phase lasts for at least this share of the run, and for this many periods of the sampling clock.
const LEAST_SHARE: f64 = 0.025;
const LEAST_PERIODS: f64 = 8.0;
const MAX_CANDIDATES: usize = 400;
/// How much a wait tells of a phase if it is an idle thread's or for another thread, beside one that is for the outside.
const WEIGHT_OF_A_BYSTANDER: f64 = 0.02;

pub struct Phase {
    /// The outermost function that tells it from its neighbours. `None` where there are no samples.
    pub function: Option<FunctionId>,
    pub is_start_up: bool,
    pub period: Period,
    /// How many cores it kept busy, on average.
    pub cores: f64,
    /// What held it up, while no thread was running.
    pub waits: WaitKinds,
    /// The function that has most of its time, with the libraries that it calls.
    pub hottest: Option<FunctionId>,
}

pub struct Timeline {
    pub period: Period,
    /// When `main` was first seen, if that is in the period.
    pub start_up_seconds: Option<f64>,
    pub phases: Vec<Phase>,
}

/// What happened in one bin. Waits count only for as long as no thread ran.
#[derive(Default)]
struct Bin {
    on_cpu: Samples,
    samples: Vec<Sample>,
}

impl Timeline {
    /// `times` are of the whole run's wall time, and the phases are those of `period`.
    pub fn new(times: &Times, period: Period) -> Self {
        let start_up_seconds = start_of_main(times).filter(|start| period.start == 0.0 && period.contains(start));
        let least_seconds = (LEAST_SHARE * (period.end - period.start)).max(LEAST_PERIODS * times.total.value(1.0));
        let mut phases = Vec::new();
        let mut rest = period.clone();
        if let Some(start) = start_up_seconds.filter(|&start| start >= least_seconds / 2.0) {
            let bins = Bins::new(0.0..start, 1);
            phases.push(Phase { is_start_up: true, ..phase(times, &fill(times, &bins), 0.0..start, None) });
            rest.start = start;
        }
        phases.extend(phases_in(times, rest, least_seconds));
        Self { period, start_up_seconds, phases }
    }
}

fn start_of_main(times: &Times) -> Option<f64> {
    let profile = times.profile;
    let mut has_main: IndexVec<StackId, bool> = IndexVec::with_capacity(profile.stacks.len());
    for (_, stack) in profile.stacks.iter() {
        let is_main = matches!(&*profile.functions[profile.owner_at(stack.top)].symbol, b"main" | b"main.main");
        has_main.push(is_main || stack.caller.is_some_and(|caller| has_main[caller]));
    }
    let slices = times.view.samples.iter().filter(|sample| has_main[sample.stack]).filter_map(|sample| sample.slice);
    slices.map(|slice| slice.period().start).min_by(f64::total_cmp)
}

fn phases_in(times: &Times, period: Period, least_seconds: f64) -> Vec<Phase> {
    let count = ((period.end - period.start) / times.total.value(1.0)) as usize;
    let bins = Bins::new(period, count.clamp(1, MAX_BINS));
    let (filled, candidates) = (fill(times, &bins), candidates(times, least_seconds));
    let least_bins = (least_seconds / bins.seconds()).round() as usize;
    let stretches = join_into_phases(stretches(times, &filled, &candidates), least_bins);
    let mut named: Vec<(Range<usize>, Option<FunctionId>, bool)> = Vec::new();
    for (at, stretch) in stretches.iter().enumerate() {
        let neighbours: Vec<_> = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| stretches.get(at)).collect();
        let (function, waits) =
            (name_of(times, stretch, &neighbours, &candidates), stretch.share(candidates.len()) >= 0.5);
        match named.last_mut() {
            // They differ only in a library's code, which a reader could not see.
            Some(last) if (last.1, last.2) == (function, waits) => last.0.end = stretch.bins.end,
            _ => named.push((stretch.bins.clone(), function, waits)),
        }
    }
    let named = named.into_iter();
    named.map(|(range, function, _)| phase(times, &filled[range.clone()], bins.period_of(range), function)).collect()
}

fn fill(times: &Times, bins: &Bins) -> Vec<Bin> {
    let mut sums: Vec<BTreeMap<_, Sample>> = vec![BTreeMap::new(); bins.count];
    let mut filled: Vec<Bin> = (0..bins.count).map(|_| Bin::default()).collect();
    let is_first_thread = |sample: &Sample| {
        times.profile.threads[sample.thread].identity.as_ref().is_none_or(|identity| identity.tid == identity.pid)
    };
    let mut has_run = index_vec![false; times.profile.threads.len()];
    times.view.samples.iter().for_each(|sample| has_run[sample.thread] |= sample.activity.is_on_cpu());
    for sample in times.view.samples.iter() {
        let is_idle = !has_run[sample.thread] && !is_first_thread(sample);
        let is_bystander =
            is_idle || sample.wait().is_some_and(|kind| kind.is_for_a_thread() || kind == WaitKind::Child);
        let factor = if is_bystander { WEIGHT_OF_A_BYSTANDER } else { 1.0 };
        for (bin, weight) in bins.divide(sample) {
            filled[bin].on_cpu += if sample.activity.is_on_cpu() { weight } else { 0.0 };
            let sum = sums[bin].entry((sample.stack, sample.activity)).or_insert(Sample { weight: 0.0, ..*sample });
            sum.weight += factor * weight;
        }
    }
    let room = bins.seconds() * times.total.runs as f64 / times.total.value(1.0);
    for (bin, sums) in filled.iter_mut().zip(sums) {
        let (waits, running): (Vec<_>, Vec<_>) = sums.into_values().partition(|sample| sample.wait().is_some());
        let [waited, ran]: [Samples; 2] = [&waits, &running].map(|it| it.iter().map(|sample| sample.weight).sum());
        let share = (room - ran).max(0.0) / waited;
        bin.samples = running;
        bin.samples.extend(waits.into_iter().map(|wait| wait.part(share)));
    }
    filled
}

/// The functions that last long enough to name a phase, the outermost first.
fn candidates(times: &Times, least_seconds: f64) -> Vec<FunctionId> {
    let (mut depths, mut least_depth) = (Vec::new(), index_vec![usize::MAX; times.own.len()]);
    for step in &times.steps.list {
        let (depth, function) = (step.caller.map_or(0, |it| depths[it] + 1), times.profile.frames[step.frame].function);
        least_depth[function] = least_depth[function].min(depth);
        depths.push(depth);
    }
    let seconds = |id: &FunctionId| times.total.value(times.inclusive[*id].samples);
    let mut functions: Vec<_> = times.own.indices().filter(|id| seconds(id) >= least_seconds / 4.0).collect();
    functions.retain(|&id| !times.only_starts_the_program(id));
    functions.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
    functions.truncate(MAX_CANDIDATES);
    functions.sort_by_key(|&id| least_depth[id]);
    functions
}

fn stretches(times: &Times, bins: &[Bin], candidates: &[FunctionId]) -> Vec<Stretch> {
    let mut on_stacks: FxHashMap<StackId, Vec<usize>> = FxHashMap::default();
    let mut stretches = Vec::new();
    for (at, bin) in bins.iter().enumerate() {
        // One function that first computes and then waits has two phases, so waiting counts as one more candidate.
        let with_function = vec![0.0; candidates.len() + 1];
        let runnable = bin.samples.iter().filter(|sample| sample.wait().is_none()).map(|sample| sample.weight).sum();
        let mut stretch = Stretch { bins: at..at + 1, weight: 0.0, runnable, samples: bin.on_cpu, with_function };
        for sample in &bin.samples {
            let on_stack = on_stacks.entry(sample.stack).or_insert_with(|| {
                let functions = functions_on_stack(times.profile, sample);
                (0..candidates.len()).filter(|&candidate| functions.contains(&candidates[candidate])).collect()
            });
            stretch.weight += sample.weight;
            for candidate in on_stack.iter().copied().chain(sample.wait().map(|_| candidates.len())) {
                stretch.with_function[candidate] += sample.weight;
            }
        }
        stretches.push(stretch);
    }
    stretches
}

/// Where no function tells a phase from its neighbours, the innermost one that holds nearly all of it is its name.
fn name_of(times: &Times, phase: &Stretch, neighbours: &[&Stretch], candidates: &[FunctionId]) -> Option<FunctionId> {
    let is_users = |&at: &usize| times.profile.is_users(candidates[at]);
    let mut present: Vec<_> = (0..candidates.len()).filter(|&at| phase.share(at) >= 0.5).collect();
    if present.iter().any(is_users) {
        present.retain(is_users);
    }
    let told_from = |at: usize| neighbours.iter().filter(|other| phase.share(at) - other.share(at) >= 0.4).count();
    let most = present.iter().map(|&at| told_from(at)).max()?;
    let telling = present.iter().find(|&&at| most > 0 && told_from(at) == most);
    let holding = || present.iter().rfind(|&&at| phase.share(at) >= 0.9).or(present.first());
    telling.or_else(holding).map(|&at| candidates[at])
}

fn phase(times: &Times, bins: &[Bin], period: Period, function: Option<FunctionId>) -> Phase {
    let profile = times.profile;
    let (mut waits, mut weights) = (WaitKinds::default(), Vec::new());
    for sample in bins.iter().flat_map(|bin| &bin.samples) {
        waits.add(sample);
        if sample.activity != Activity::Ready {
            let of_user = profile.users_functions(sample).next().filter(|&it| !times.only_starts_the_program(it));
            weights.push((of_user.unwrap_or(profile.sampled_frame(sample).function), sample.weight));
        }
    }
    let hottest = heaviest(weights).map(|(function, _)| function);
    let cpu_seconds = times.total.value(bins.iter().map(|bin| bin.on_cpu).sum()) / times.total.runs as f64;
    let cores = cpu_seconds / (period.end - period.start).max(f64::MIN_POSITIVE);
    Phase { function: function.or(hottest), is_start_up: false, period, cores, waits, hottest }
}
