//! Whole samples, for the formats that have no fractions. A bin that several functions share leaves fractions, and
//! rounding each by itself would let the errors add up.

use itertools::Itertools;

use crate::model::metric::{Metric, Metrics};
use crate::model::profile::{Profile, Sample};
use crate::model::view::View;

/// How far along the list a sample may move.
const REACH: usize = 16;
const MAX_PASSES: usize = 10;
/// Callers further out than this are shared by neighbours in the list, so their errors cancel.
const MAX_DEPTH: usize = 200;

/// The fraction of one sample's weight.
struct Fraction {
    sample: usize,
    is_rounded_up: bool,
    /// The figures that it is part of: each function's inclusive time, and one function's own.
    figures: Vec<usize>,
}

/// Keeps the total, and as far as it can keeps each function's own and inclusive time to one sample.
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
