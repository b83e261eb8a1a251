//! How much longer the new side may have taken only because the machine was slower.
//!
//! Runs that were not paired met different machines. That scales every function by one unknown factor, which the user's
//! allowance bounds. The functions that did not change show where within those bounds it lies.

use statrs::distribution::{ContinuousCDF, Normal};

use super::statistics::Contrast;

/// With fewer samples on both sides together, a function says too little about the machine.
const SAMPLES_OF_A_WITNESS: f64 = 30.0;
/// Most functions of a large program are like that, so they are pooled into at most so many witnesses.
const POOLS: f64 = 4.0;
const MAX_WITNESSES: usize = 100;
/// A witness with less than this share of the second largest weight would add only noise.
const LEAST_WEIGHT: f64 = 1.0 / 3.0;
/// About how far the drift of one function may differ from that of another.
const PLAUSIBLE_SCATTER: f64 = 0.08;
/// The distance between the quartiles of a normal distribution, in deviations.
const INTERQUARTILE_RANGE: f64 = 1.349;

/// The factors by which the machine may have scaled the new side's times. A steady machine is always among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    pub low: f64,
    pub high: f64,
}

/// A function that does the same work on both sides, as far as is known, or a pool of small ones.
#[derive(Clone, Copy)]
pub(super) struct Witness {
    pub function: Option<usize>,
    log_ratio: f64,
    error: f64,
    weight: f64,
}

impl Witness {
    /// Those that say most, in that order.
    pub fn choose<'c>(functions: impl Iterator<Item = (usize, &'c Contrast)>) -> Vec<Self> {
        let (large, small): (Vec<_>, Vec<_>) = functions.partition(|(_, it)| it.samples() >= SAMPLES_OF_A_WITNESS);
        let mut witnesses: Vec<_> = large.into_iter().filter_map(|(index, it)| Self::new(Some(index), it)).collect();
        let small_samples: f64 = small.iter().map(|(_, contrast)| contrast.samples()).sum();
        let samples_of_a_pool = SAMPLES_OF_A_WITNESS.max(small_samples / POOLS);
        let mut pool: Option<Contrast> = None;
        for (_, contrast) in small {
            pool = Some(pool.map_or_else(|| contrast.clone(), |pool| pool.plus(contrast)));
            if let Some(full) = pool.take_if(|pool| pool.samples() >= samples_of_a_pool) {
                witnesses.extend(Self::new(None, &full));
            }
        }
        witnesses
            .extend(pool.filter(|rest| rest.samples() >= SAMPLES_OF_A_WITNESS).and_then(|rest| Self::new(None, &rest)));
        witnesses.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        witnesses.truncate(MAX_WITNESSES);
        witnesses
    }

    fn new(function: Option<usize>, contrast: &Contrast) -> Option<Self> {
        let (log_ratio, weight) = (contrast.ratio().ln(), 1.0 / contrast.sampling_error_of_ratio());
        log_ratio.is_finite().then(|| Self { function, log_ratio, error: contrast.error_of_ratio(), weight })
    }
}

impl Drift {
    pub const NONE: Self = Self { low: 1.0, high: 1.0 };

    /// If the machine's speed strays by up to this share either way, one side may meet its best and the other its worst.
    pub fn up_to(share: f64) -> Self {
        let high = (1.0 + share) / (1.0 - share);
        Self { low: 1.0 / high, high }
    }

    pub(super) fn widened(self, factor: f64) -> Self {
        Self { low: self.low / factor, high: self.high * factor }
    }

    /// The part of this allowance that lies between a steady machine and these factors.
    pub(super) fn narrowed_to(self, low: f64, high: f64) -> Self {
        Self { low: low.clamp(self.low, 1.0), high: high.clamp(1.0, self.high) }
    }

    /// The part of this allowance that the other functions leave possible for one figure.
    pub(super) fn shown_by(self, mut others: Vec<Witness>, figure: &Contrast, risk: f64) -> Self {
        let second_weight = others.get(1).map_or(0.0, |second| second.weight);
        others.retain(|other| other.weight >= LEAST_WEIGHT * second_weight);
        // Of two functions that part within the allowance, either may have changed. So no one function decides.
        if let Some(first) = others.first_mut().filter(|_| (self.low..=self.high).contains(&figure.ratio())) {
            first.weight = second_weight;
        }
        let weight: f64 = others.iter().map(|other| other.weight).sum();
        if weight == 0.0 {
            return self;
        }
        let (low, high) = (-self.upper_quartile(&others, -1.0), self.upper_quartile(&others, 1.0));

        let sum = |of: fn(&Witness) -> f64| others.iter().map(of).sum::<f64>();
        let variance_of_others = sum(|it| (it.weight * it.error).powi(2)) / weight.powi(2);
        let noise = sum(|it| it.weight * it.error.powi(2)) / weight;
        let mut scatter = scatter(((high - low) / INTERQUARTILE_RANGE).powi(2), noise, others.len());
        if !figure.has_repeats() {
            // The fewer the witnesses, the more scatter they can miss by chance, and no other run would show it.
            scatter = scatter.max(PLAUSIBLE_SCATTER.powi(2) / (others.len() as f64).sqrt());
        }
        let own_error = figure.error_of_ratio();
        let further_error = (own_error.powi(2) + variance_of_others + scatter).sqrt() - own_error;
        let slack = -Normal::standard().inverse_cdf(risk / 2.0) * further_error;
        let middle = (low + high) / 2.0;
        self.narrowed_to((middle - slack).exp(), (middle + slack).exp())
    }

    /// Of the logarithms of the ratios, times `sign`. A function that went beyond the allowance has changed, so it rules
    /// nothing out.
    fn upper_quartile(self, witnesses: &[Witness], sign: f64) -> f64 {
        let limit = self.high.ln();
        let value = |it: &Witness| if it.log_ratio.abs() - it.error > limit { limit } else { sign * it.log_ratio };
        let mut values: Vec<_> = witnesses.iter().map(|it| (value(it), it.weight)).collect();
        values.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut left = values.iter().map(|(_, weight)| weight).sum::<f64>() / 4.0;
        for (value, weight) in values {
            left -= weight;
            if left <= 0.0 {
                return value;
            }
        }
        limit
    }
}

/// Witnesses that vary by more than their noise show that the machine does not treat all code alike. A few small ones
/// often do so by chance, so the excess counts only as far as they could measure a plausible one. All are variances.
fn scatter(observed: f64, noise: f64, witnesses: usize) -> f64 {
    let (signal, doubt) = (PLAUSIBLE_SCATTER.powi(4), 2.0 * noise.powi(2) / witnesses as f64);
    (observed - noise).max(0.0) * signal / (signal + doubt)
}
