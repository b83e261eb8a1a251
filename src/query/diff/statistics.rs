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

/// One figure in each run of one side.
pub(super) struct Series {
    pub samples: Vec<f64>,
    /// What each run's samples are divided by, to give seconds or percent.
    pub exposures: Vec<f64>,
}

/// One figure on both sides.
pub(super) struct Contrast {
    pub sides: [Series; 2],
    /// Whether each old run belongs with the new run of the same number.
    pub is_paired: bool,
    /// Whether clocks measured it, so that it has no sampling noise.
    pub is_clocked: bool,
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

    fn least_variance(&self) -> f64 {
        LEAST_VARIANCE / self.exposures.iter().mean().powi(2)
    }
}

impl Contrast {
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
        self.sides.iter().flat_map(|side| &side.samples).sum()
    }

    /// The chance of a difference this large, either way, if nothing changed.
    pub fn p_value(&self) -> f64 {
        let [old, new] = self.means();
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
        let of_sampling = self.sides.iter().map(|side| self.size() / side.exposures.iter().mean()).sum();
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

    fn has_repeats(&self) -> bool {
        self.runs() != [1.0; 2]
    }

    /// With one run a side nothing tells how steady a clock is, so it is trusted no further than samples.
    fn rests_on_samples(&self) -> bool {
        !self.is_clocked || !self.has_repeats()
    }

    /// Of one new run less one old run.
    fn variance_of_a_pair(&self, form: Form) -> f64 {
        let [old, new] = &self.sides;
        let measured = match form {
            Form::Pooled => 2.0 * (old.sum_of_squares() + new.sum_of_squares()) / (old.runs() + new.runs() - 2.0),
            Form::Paired => old.values().zip(new.values()).map(|(old, new)| new - old).variance(),
        };
        measured.max(old.least_variance() + new.least_variance())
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
        let [old, new] = self.sides.each_ref().map(|side| side.samples.iter().sum());
        let [old_exposure, new_exposure] = self.exposures();
        let chance_of_new = new_exposure / (old_exposure + new_exposure);
        let at_least = |hits: f64, misses: f64, chance| checked_beta_reg(hits, misses + 1.0, chance).unwrap_or(1.0);
        (2.0 * at_least(new, old, chance_of_new).min(at_least(old, new, 1.0 - chance_of_new))).min(1.0)
    }

    /// By the normal approximation, with half a sample for continuity.
    fn binomial_margin(&self, risk: f64) -> f64 {
        let [old, new] = self.exposures();
        let deviation = (self.samples() * old * new).sqrt() / (old + new);
        (0.5 - Normal::standard().inverse_cdf(risk / 2.0) * deviation) * (1.0 / old + 1.0 / new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampled(old: &[f64], new: &[f64]) -> Contrast {
        let series = |samples: &[f64]| Series { samples: samples.to_vec(), exposures: vec![1.0; samples.len()] };
        Contrast { sides: [old, new].map(series), is_paired: false, is_clocked: false }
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
        assert!(Contrast { is_clocked: true, ..steady }.p_value() < 0.001);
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
        let clocked = |old: &[f64], new: &[f64]| Contrast { is_clocked: true, ..sampled(old, new) };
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

    /// The textbook figure for a change of one standard deviation is 17 a group.
    #[test]
    fn the_runs_needed_are_those_of_a_power_analysis() {
        let contrast = Contrast { is_clocked: true, ..sampled(&[90.0, 100.0, 110.0], &[90.0, 100.0, 110.0]) };
        assert_eq!(contrast.runs_to_confirm(10.0, 0.05), Some(17));
        assert_eq!(contrast.runs_to_confirm(0.1, 0.05), None);
    }
}
