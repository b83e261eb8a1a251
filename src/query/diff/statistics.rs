//! Whether one figure differs between two sides by more than noise.
//!
//! There are two kinds of noise, and a change must stand out from both: Student's t-test measures how runs vary, and
//! the exact binomial test knows how samples vary. Requiring both can only lower the risk of either.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::function::beta::checked_beta_reg;
use statrs::statistics::Statistics;

/// In squared samples: that of a time that is rounded up or down at random. Runs may agree exactly by luck.
const LEAST_VARIANCE: f64 = 0.25;
/// A change that lies this many standard errors beyond the margin is confirmed four times in five.
const POWER: f64 = 0.84;
pub const MAX_RUNS: usize = 1000;
/// With one run a side nothing tells how steady a clock is, so it is given half the error of samples.
const DISPERSION_OF_ONE_READING: f64 = 0.25;
/// A clock is judged as if it ticked this often, so that the sampling rate does not decide how far it is trusted.
const CLOCK_RATE: f64 = 100.0;
/// Repeats show how steady it is, so in brief runs it may tick faster, up to this rate and so often in a run.
const FASTEST_CLOCK_RATE: f64 = 1000.0;
const TICKS_IN_A_BRIEF_RUN: f64 = 50.0;
/// With fewer samples on both sides together, no split could be significant.
const TESTABLE_SAMPLES: f64 = 8.0;
/// Sums that differ by less than this share differ only in how they were rounded.
const ROUNDING: f64 = 1e-12;
/// A ratio beyond this, either way, stands for one without a limit.
const LARGEST_RATIO: f64 = 1e12;

/// One figure in each run of one side.
#[derive(Clone)]
pub(super) struct Series {
    pub samples: Vec<f64>,
    /// What each run's samples are divided by, to give the metric's unit or percent.
    pub exposures: Vec<f64>,
}

/// One figure on both sides.
#[derive(Clone)]
pub(super) struct Contrast {
    pub sides: [Series; 2],
    /// Whether each old run belongs with the new run of the same number.
    pub is_paired: bool,
    /// The variance that sampling gives it, for each sample: 1 for ticks, and 0 for a clock or an exact count.
    pub dispersion: f64,
    /// A time is never exact, even where it was not sampled.
    pub is_time: bool,
}

/// The two forms of Student's test.
#[derive(Clone, Copy)]
enum Form {
    Pooled,
    Paired,
}

impl Form {
    fn student(self, [old_runs, new_runs]: [f64; 2]) -> StudentsT {
        let freedom = match self {
            Self::Pooled => old_runs + new_runs - 2.0,
            Self::Paired => old_runs - 1.0,
        };
        StudentsT::new(0.0, 1.0, freedom).expect("a side has repeats")
    }
}

impl Series {
    fn runs(&self) -> f64 {
        self.samples.len() as f64
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.samples.iter().zip(&self.exposures).map(|(samples, exposure)| samples / exposure)
    }

    fn mean(&self) -> f64 {
        self.values().mean()
    }

    fn sum_of_squares(&self) -> f64 {
        self.values().population_variance() * self.runs()
    }

    fn sum(&self) -> f64 {
        self.samples.iter().sum()
    }
}

impl Contrast {
    /// Of what a clock read in each run. A whole run takes about `run_seconds`.
    pub fn of_clocks(seconds: [Vec<f64>; 2], run_seconds: f64, is_paired: bool) -> Self {
        let fastest = if seconds.iter().any(|runs| runs.len() > 1) { FASTEST_CLOCK_RATE } else { CLOCK_RATE };
        let rate = (TICKS_IN_A_BRIEF_RUN / run_seconds).max(CLOCK_RATE).min(fastest);
        let series = |runs: Vec<f64>| Series {
            exposures: vec![rate; runs.len()],
            samples: runs.into_iter().map(|seconds| seconds * rate).collect(),
        };
        Self { sides: seconds.map(series), is_paired, dispersion: 0.0, is_time: true }
    }

    /// Old and new.
    pub fn means(&self) -> [f64; 2] {
        self.sides.each_ref().map(Series::mean)
    }

    /// The mean of all runs, whatever their side.
    pub fn size(&self) -> f64 {
        self.sides.iter().flat_map(Series::values).mean()
    }

    /// Of both sides together.
    pub fn samples(&self) -> f64 {
        self.sides.iter().map(Series::sum).sum()
    }

    pub fn is_testable(&self) -> bool {
        let size_of_a_sample = if self.is_time { self.dispersion.max(1.0) } else { self.dispersion };
        self.samples() > 0.0 && self.samples() >= TESTABLE_SAMPLES * size_of_a_sample
    }

    /// How far the runs of one side lie apart at most, as a share of the mean of all.
    pub fn relative_range(&self) -> f64 {
        let range = |side: &Series| Statistics::max(side.values()) - Statistics::min(side.values());
        range(&self.sides[0]).max(range(&self.sides[1])) / self.size()
    }

    /// New over old.
    pub fn ratio(&self) -> f64 {
        let [old, new] = self.means();
        new / old
    }

    /// Of two figures together.
    pub fn plus(mut self, other: &Self) -> Self {
        let (ours, theirs) = (self.samples(), other.samples());
        if theirs > 0.0 {
            self.dispersion = (self.dispersion * ours + other.dispersion * theirs) / (ours + theirs);
        }
        for (side, other) in self.sides.iter_mut().zip(&other.sides) {
            side.samples.iter_mut().zip(&other.samples).for_each(|(sum, samples)| *sum += samples);
        }
        self
    }

    /// The same, had the old side taken this many times as long.
    pub fn with_old_scaled(&self, factor: f64) -> Self {
        let mut scaled = self.clone();
        scaled.sides[0].exposures.iter_mut().for_each(|exposure| *exposure /= factor);
        scaled
    }

    /// The standard error that sampling gives to the logarithm of the ratio.
    pub fn sampling_error_of_ratio(&self) -> f64 {
        let dispersion = self.dispersion.max(DISPERSION_OF_ONE_READING);
        self.sides.iter().map(|side| dispersion / side.sum().max(1.0)).sum::<f64>().sqrt()
    }

    /// The same, or the error from the variation between runs if that is larger.
    pub fn error_of_ratio(&self) -> f64 {
        let of_runs = if self.has_repeats() { self.standard_error(Form::Pooled) / self.size() } else { 0.0 };
        of_runs.max(self.sampling_error_of_ratio())
    }

    /// The least and the largest ratio that the runs do not rule out at this risk.
    pub fn ratio_interval(&self, risk: f64) -> [f64; 2] {
        let is_possible = |ratio: f64| self.with_old_scaled(ratio).p_value() > risk;
        let bisect = |mut impossible: f64| {
            let mut possible = self.ratio().clamp(1.0 / LARGEST_RATIO, LARGEST_RATIO);
            while (possible / impossible).ln().abs() > 1e-6 {
                let middle = (possible * impossible).sqrt();
                if is_possible(middle) { possible = middle } else { impossible = middle }
            }
            possible
        };
        let low = if is_possible(1.0 / LARGEST_RATIO) { 0.0 } else { bisect(1.0 / LARGEST_RATIO) };
        [low, if is_possible(LARGEST_RATIO) { f64::INFINITY } else { bisect(LARGEST_RATIO) }]
    }

    /// The chance of a difference this large, either way, if nothing changed.
    pub fn p_value(&self) -> f64 {
        let [old, new] = self.means();
        if (new - old).abs() <= ROUNDING * old {
            return 1.0;
        }
        let by_form =
            |form: Form| self.tails() * form.student(self.runs()).sf((new - old).abs() / self.standard_error(form));
        let of_runs = if self.has_repeats() { self.least_over_forms(by_form).min(1.0) } else { 0.0 };
        let of_sampling = if self.rests_on_samples() { self.binomial_p_value() } else { 0.0 };
        of_runs.max(of_sampling)
    }

    /// The least change that would be confirmed at this risk, which is also half the width of the change's interval.
    pub fn margin(&self, risk: f64) -> f64 {
        let by_form =
            |form: Form| -form.student(self.runs()).inverse_cdf(risk / self.tails()) * self.standard_error(form);
        let of_runs = if self.has_repeats() { self.least_over_forms(by_form) } else { 0.0 };
        let of_sampling = if self.rests_on_samples() { self.binomial_margin(risk) } else { 0.0 };
        of_runs.max(of_sampling)
    }

    /// How many runs a side would confirm a change of this size four times in five, if `MAX_RUNS` are enough.
    pub fn runs_to_confirm(&self, change: f64, risk: f64) -> Option<usize> {
        let of_ticks: f64 = self.sides.iter().map(|side| self.size() / side.exposures.iter().mean()).sum();
        let of_sampling = of_ticks * self.sampling_dispersion();
        (2..=MAX_RUNS).find(|&runs| {
            let runs = runs as f64;
            let distance = |variance: f64| change / (variance / runs).sqrt() - POWER;
            let by_form = |form: Form| {
                let variance = if self.has_repeats() { self.variance_of_a_pair(form) } else { of_sampling };
                self.tails() * form.student([runs; 2]).sf(distance(variance))
            };
            let stands_out_from_sampling = 2.0 * Normal::standard().sf(distance(of_sampling)) <= risk;
            self.least_over_forms(by_form) <= risk && (stands_out_from_sampling || !self.rests_on_samples())
        })
    }

    /// Pairing cancels the machine's drift, but halves the degrees of freedom. That is a loss where most of the noise
    /// is of other kinds, so pairs are tested in both forms, and either may confirm a change.
    fn forms(&self) -> &'static [Form] {
        if self.is_paired { &[Form::Pooled, Form::Paired] } else { &[Form::Pooled] }
    }

    /// Both directions of each form share the risk.
    fn tails(&self) -> f64 {
        2.0 * self.forms().len() as f64
    }

    fn least_over_forms(&self, figure: impl Fn(Form) -> f64) -> f64 {
        self.forms().iter().copied().map(figure).fold(f64::INFINITY, f64::min)
    }

    fn runs(&self) -> [f64; 2] {
        self.sides.each_ref().map(Series::runs)
    }

    pub fn has_repeats(&self) -> bool {
        self.runs() != [1.0; 2]
    }

    fn sampling_dispersion(&self) -> f64 {
        let is_one_reading = self.is_time && !self.has_repeats();
        if is_one_reading { self.dispersion.max(DISPERSION_OF_ONE_READING) } else { self.dispersion }
    }

    fn rests_on_samples(&self) -> bool {
        self.sampling_dispersion() > 0.0
    }

    /// Of one new run less one old run.
    fn variance_of_a_pair(&self, form: Form) -> f64 {
        let [old, new] = &self.sides;
        let measured = match form {
            Form::Pooled => 2.0 * (old.sum_of_squares() + new.sum_of_squares()) / (old.runs() + new.runs() - 2.0),
            Form::Paired => old.values().zip(new.values()).map(|(old, new)| new - old).variance(),
        };
        let size_of_a_sample = if self.is_time { 1.0 } else { self.dispersion };
        let least = |side: &Series| LEAST_VARIANCE * (size_of_a_sample / side.exposures.iter().mean()).powi(2);
        measured.max(least(old) + least(new))
    }

    /// How far the difference of the means strays because runs vary.
    fn standard_error(&self, form: Form) -> f64 {
        // The longer side supplies most of the variance, and the shorter most of the error. Noise grows with time, so
        // where the shorter side is the slower, the variance is scaled up to its times.
        let ([old_runs, new_runs], [old, new]) = (self.runs(), self.means());
        let scale = ((old * new_runs + new * old_runs) / (old * old_runs + new * new_runs)).max(1.0);
        (scale * self.variance_of_a_pair(form) / 2.0 * (1.0 / old_runs + 1.0 / new_runs)).sqrt()
    }

    fn exposures(&self) -> [f64; 2] {
        self.sides.each_ref().map(|side| side.exposures.iter().sum())
    }

    /// Given their sum, two Poisson counts of one rate split binomially. The beta function extends that to fractions.
    fn binomial_p_value(&self) -> f64 {
        let [old, new] = self.sides.each_ref().map(|side| side.sum() / self.sampling_dispersion());
        let [old_exposure, new_exposure] = self.exposures();
        let chance_of_new = new_exposure / (old_exposure + new_exposure);
        let at_least = |hits: f64, misses: f64, chance| checked_beta_reg(hits, misses + 1.0, chance).unwrap_or(1.0);
        (2.0 * at_least(new, old, chance_of_new).min(at_least(old, new, 1.0 - chance_of_new))).min(1.0)
    }

    /// By the normal approximation, with half a sample for continuity.
    fn binomial_margin(&self, risk: f64) -> f64 {
        let [old, new] = self.exposures();
        let dispersion = self.sampling_dispersion();
        let deviation = (dispersion * self.samples() * old * new).sqrt() / (old + new);
        (0.5 * dispersion - Normal::standard().inverse_cdf(risk / 2.0) * deviation) * (1.0 / old + 1.0 / new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampled(old: &[f64], new: &[f64]) -> Contrast {
        let series = |samples: &[f64]| Series { samples: samples.to_vec(), exposures: vec![1.0; samples.len()] };
        Contrast { sides: [old, new].map(series), is_paired: false, dispersion: 1.0, is_time: true }
    }

    #[test]
    fn ten_samples_against_none_are_two_in_1024() {
        let p = sampled(&[0.0], &[10.0]).p_value();
        assert!((p - 2.0 / 1024.0).abs() < 1e-12, "{p}");
    }

    #[test]
    fn runs_that_vary_widely_excuse_a_large_difference_unless_their_pairs_agree() {
        assert!(sampled(&[1000.0], &[1300.0]).p_value() < 1e-6);
        let varied = sampled(&[700.0, 1000.0, 1300.0], &[1000.0, 1310.0, 1590.0]);
        assert!(varied.p_value() > 0.25);
        assert!(Contrast { is_paired: true, ..varied }.p_value() < 0.001);
    }

    #[test]
    fn pairs_that_do_not_agree_cost_only_half_the_risk() {
        let batches = sampled(&[900.0, 1000.0, 1100.0], &[1600.0, 1500.0, 1400.0]);
        let (p_value, margin) = (batches.p_value(), batches.margin(0.01));
        let pairs = Contrast { is_paired: true, ..batches };
        assert_eq!((pairs.p_value(), pairs.margin(0.02)), (2.0 * p_value, margin));
    }

    #[test]
    fn steady_runs_confirm_less_than_sampling_noise_only_by_their_clocks() {
        let steady = sampled(&[100.0; 5], &[105.0; 5]);
        assert!(steady.p_value() > 0.25);
        assert!(Contrast { dispersion: 0.0, ..steady }.p_value() < 0.001);
    }

    #[test]
    fn the_margin_at_the_p_value_is_the_change() {
        for (old, new) in [(&[1e6, 1.1e6][..], 2e6), (&[1e6, 1.01e6], 1e8), (&[1000.0], 1200.0)] {
            let contrast = sampled(old, &[new]);
            let change = new - contrast.means()[0];
            let margin = contrast.margin(contrast.p_value());
            assert!((margin / change - 1.0).abs() < 0.01, "{margin} for {change}");
        }
    }

    /// At 97.5%, the tables give Student's t as 4.303, 3.182 and 2.776 for 2, 3 and 4 degrees of freedom.
    #[test]
    fn margins_are_those_of_the_tables() {
        let clocked = |old: &[f64], new: &[f64]| Contrast { dispersion: 0.0, ..sampled(old, new) };
        let check = |contrast: Contrast, risk, t: f64, variance: f64| {
            let margin = contrast.margin(risk);
            assert!((margin / (t * variance.sqrt()) - 1.0).abs() < 0.001, "{margin}");
        };
        let old = [90.0, 100.0, 110.0];
        check(clocked(&old, &[120.0, 130.0, 140.0]), 0.05, 2.776, 100.0 * 2.0 / 3.0);
        check(clocked(&[100.0; 3], &[100.0; 3]), 0.05, 2.776, LEAST_VARIANCE * 2.0 / 3.0);
        let pairs = Contrast { is_paired: true, ..clocked(&[100.0, 200.0, 300.0], &[110.0, 220.0, 330.0]) };
        check(pairs, 0.1, 4.303, 100.0 / 3.0);
        // The shorter side is the slower, which scales the variance by 11/9.
        check(clocked(&old, &[290.0, 310.0]), 0.05, 3.182, 11.0 / 9.0 * 400.0 / 3.0 * 5.0 / 6.0);
    }

    #[test]
    fn an_exact_count_confirms_any_difference_and_no_other() {
        let exact = |old: &[f64], new: &[f64]| Contrast { dispersion: 0.0, is_time: false, ..sampled(old, new) };
        for runs in [1, 3] {
            assert_eq!(exact(&vec![7.0; runs], &vec![8.0; runs]).p_value(), 0.0);
            assert_eq!(exact(&vec![7.0; runs], &vec![7.0; runs]).p_value(), 1.0);
        }
        assert!(exact(&[0.0], &[1.0]).is_testable() && !exact(&[0.0], &[0.0]).is_testable());
    }

    #[test]
    fn samples_that_stand_for_much_count_as_few() {
        let bytes = Contrast { dispersion: 4096.0, is_time: false, ..sampled(&[0.0], &[40_960.0]) };
        assert_eq!(bytes.p_value(), sampled(&[0.0], &[10.0]).p_value());
    }

    /// Clopper and Pearson's 95% interval for 15 hits in 20 is 0.5090 to 0.9134.
    #[test]
    fn the_interval_of_a_ratio_is_the_exact_one() {
        let chances = sampled(&[5.0], &[15.0]).ratio_interval(0.05).map(|ratio| ratio / (1.0 + ratio));
        assert!((chances[0] - 0.5090).abs() < 1e-4 && (chances[1] - 0.9134).abs() < 1e-4, "{chances:?}");
        assert_eq!(sampled(&[0.0], &[15.0]).ratio_interval(0.05)[1], f64::INFINITY);
        assert_eq!(sampled(&[15.0], &[0.0]).ratio_interval(0.05)[0], 0.0);
    }

    /// The textbook figure for a change of one standard deviation is 17 a group.
    #[test]
    fn the_runs_needed_are_those_of_a_power_analysis() {
        let contrast = Contrast { dispersion: 0.0, ..sampled(&[90.0, 100.0, 110.0], &[90.0, 100.0, 110.0]) };
        assert_eq!(contrast.runs_to_confirm(10.0, 0.05), Some(17));
        assert_eq!(contrast.runs_to_confirm(0.1, 0.05), None);
    }
}
