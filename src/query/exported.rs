//! The samples as the formats of other tools need them: as distinct stacks, in the order of time, or as whole numbers.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::metric::{Metric, Metrics};
use crate::model::profile::{LocationId, Profile, Sample, ThreadId, WaitKind};
use crate::model::view::View;
use crate::support::Samples;

/// Stands for the callers that a cut stack has lost.
pub const CUT_LABEL: &str = "<deeper callers>";
const MAX_LISTED_DEPTH: usize = 1000;
/// The most entries in all stacks together. A huge profile gets shallower stacks.
const BUDGET: usize = 20_000_000;
/// A longer run gets fewer ticks, each of more weight.
const MAX_TICKS: f64 = 1e6;
/// Where a tick is no moment of the run, more than these would only make the file larger.
const MAX_TICKS_OF_SUMS: f64 = 1e4;
/// How far along the list a sample may move.
const REACH: usize = 16;
const MAX_PASSES: usize = 10;
/// Callers further out than this are shared by neighbours in the list, so their errors cancel.
const MAX_DEPTH: usize = 200;

pub struct Stack {
    /// From the sampled location outwards.
    pub locations: Vec<LocationId>,
    pub is_cut: bool,
    pub samples: Samples,
    pub wait: Option<WaitKind>,
}

pub fn stacks(view: &View) -> impl Iterator<Item = Stack> {
    let profile = view.profile;
    let mut weights = BTreeMap::new();
    for sample in view.samples.iter() {
        *weights.entry((sample.stack, sample.wait())).or_insert(0.0) += sample.weight;
    }
    let depth = (BUDGET / weights.len().max(1)).clamp(2, MAX_LISTED_DEPTH);
    weights.into_iter().filter(|&(_, samples)| samples > 0.0).map(move |((id, wait), samples)| {
        let mut entries = profile.stacks.entries(id);
        Stack { locations: entries.by_ref().take(depth).collect(), is_cut: entries.next().is_some(), samples, wait }
    })
}

pub struct Tick {
    /// Since the start of the run. Without a clock, the samples of a thread simply follow each other.
    pub seconds: f64,
    pub weight: f64,
    /// What it is a part of.
    pub sample: Sample,
}

/// The order within a slice is unknown, so its samples are spread evenly over it.
pub fn ticks(view: &View) -> BTreeMap<ThreadId, Vec<Tick>> {
    let total: f64 = view.samples.iter().map(|sample| sample.weight).sum();
    let are_moments = view.metric.is_time() && view.profile.has_clock();
    let unit = (total / if are_moments { MAX_TICKS } else { MAX_TICKS_OF_SUMS }).ceil().max(1.0);
    let period = 1.0 / f64::from(view.profile.rate.max(1));
    let mut by_slice: BTreeMap<_, Vec<Sample>> = BTreeMap::new();
    for sample in view.samples.iter() {
        by_slice.entry((sample.thread, sample.slice.map(<(u32, u8)>::from))).or_default().push(*sample);
    }
    // What rounding takes from a stack in one slice goes to the same stack in the next.
    let mut carried: BTreeMap<_, f64> = BTreeMap::new();
    let mut ticks: BTreeMap<ThreadId, Vec<Tick>> = BTreeMap::new();
    for ((thread, _), samples) in by_slice {
        let mut in_slice = Vec::new();
        for &sample in &samples {
            if are_moments {
                let carried = carried.entry((thread, sample.stack, sample.activity)).or_insert(0.5);
                *carried += sample.weight / unit;
                in_slice.extend(std::iter::repeat_n((sample, unit), *carried as usize));
                *carried = carried.fract();
            } else {
                // The last tick takes what is left, so the sum is exact.
                let whole = ((sample.weight / unit).round() as usize).saturating_sub(1);
                in_slice.extend(std::iter::repeat_n((sample, unit), whole));
                in_slice.push((sample, sample.weight - whole as f64 * unit));
            }
        }
        let count = in_slice.len() as f64;
        let (start, step) = samples[0].slice.map_or((0.0, period), |it| (it.period().start, it.seconds() / count));
        let tick = |(at, (sample, weight))| Tick { seconds: start + at as f64 * step, weight, sample };
        ticks.entry(thread).or_default().extend(in_slice.into_iter().enumerate().map(tick));
    }
    for ticks in ticks.values_mut() {
        ticks.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    }
    ticks
}

/// The fraction of one sample's weight.
struct Fraction {
    sample: usize,
    is_rounded_up: bool,
    /// The figures that it is part of: each function's inclusive time, and one function's own.
    figures: Vec<usize>,
}

/// A shared bin leaves fractions, and rounding each by itself would let the errors add up. This keeps the total, and
/// as far as it can keeps each function's own and inclusive time to one sample.
pub fn in_whole_samples(mut view: View) -> View {
    let profile = view.profile;
    let mut errors = vec![0.0; 2 * profile.functions.len()];
    let mut fractions = Vec::new();
    let mut carried = 0.0;
    for (index, sample) in view.samples.iter().enumerate().filter(|(_, sample)| sample.weight.fract() > 0.0) {
        carried += sample.weight.fract();
        let fraction = Fraction { sample: index, is_rounded_up: carried >= 0.5, figures: figures_of(profile, sample) };
        carried -= f64::from(fraction.is_rounded_up);
        fraction.add_to(&mut errors, f64::from(fraction.is_rounded_up) - sample.weight.fract());
        fractions.push(fraction);
    }
    for _ in 0..MAX_PASSES {
        if !even_out(&mut fractions, &mut errors) {
            break;
        }
    }
    for Fraction { sample, is_rounded_up, .. } in fractions {
        let weight = &mut view.samples.to_mut()[sample].weight;
        *weight = weight.floor() + f64::from(is_rounded_up);
    }
    view
}

/// Counts that have decimals are given in units of their last one, since rounding might leave nothing of them.
pub fn drop_decimals(profile: &mut Profile) {
    let [metric @ Metric { decimals: 1.., .. }] = &profile.metrics.raw[..] else { return };
    let scale = 10_f64.powi(metric.decimals.into());
    for sample in &mut profile.samples {
        *sample = sample.scaled(scale);
    }
    let name = format!("units of {}", 1.0 / scale);
    profile.metrics = Metrics::only(Metric::new(&name, metric.unit, &name));
}

fn figures_of(profile: &Profile, sample: &Sample) -> Vec<usize> {
    let frames = profile.frames_at(profile.stacks.entries(sample.stack).take(MAX_DEPTH));
    let mut figures: Vec<_> = frames.map(|frame| frame.function.index()).unique().collect();
    figures.push(profile.functions.len() + figures[0]);
    figures
}

/// Moves each rounding-up to the neighbour where it leaves the least error. Returns whether any moved.
fn even_out(fractions: &mut [Fraction], errors: &mut [f64]) -> bool {
    let mut has_moved = false;
    for from in 0..fractions.len() {
        if !fractions[from].is_rounded_up {
            continue;
        }
        fractions[from].add_to(errors, -1.0);
        // The fourth power weighs one large error above several small ones.
        let rise = |error: f64| (error + 1.0).powi(4) - error.powi(4);
        let cost = |fraction: &Fraction| fraction.figures.iter().map(|&figure| rise(errors[figure])).sum::<f64>();
        let (mut to, mut least) = (from, cost(&fractions[from]));
        for (at, other) in fractions.iter().enumerate().take(from + REACH).skip(from.saturating_sub(REACH)) {
            if !other.is_rounded_up && cost(other) < least - 1e-9 {
                (to, least) = (at, cost(other));
            }
        }
        fractions[from].is_rounded_up = false;
        fractions[to].is_rounded_up = true;
        fractions[to].add_to(errors, 1.0);
        has_moved |= to != from;
    }
    has_moved
}

impl Fraction {
    fn add_to(&self, errors: &mut [f64], change: f64) {
        for &figure in &self.figures {
            errors[figure] += change;
        }
    }
}
