//! The tests behind the verdicts.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::beta::checked_beta_reg;
use statrs::statistics::Statistics;

/// One function's samples in each run of one side.
pub(super) struct Series<'s> {
    pub samples: Vec<f64>,
    /// What each count is divided by to give the figure that is compared.
    pub exposures: &'s [f64],
}

/// How much a typical function varies between runs. A few runs say little about one function, and much about them all.
#[derive(Clone, Copy, Default)]
pub(super) struct Prior {
    /// The variance, as a multiple of what sampling alone would cause.
    dispersion: f64,
    /// The degrees of freedom that it is worth. The default is worth none.
    freedom: f64,
}

impl Series<'_> {
    fn values(&self) -> impl Iterator<Item = f64> {
        self.samples.iter().zip(self.exposures).map(|(samples, exposure)| samples / exposure)
    }

    fn freedom(&self) -> f64 {
        self.samples.len() as f64 - 1.0
    }

    fn sampling_variance(&self) -> f64 {
        self.samples.iter().zip(self.exposures).map(|(samples, exposure)| samples.max(1.0) / exposure.powi(2)).mean()
    }

    /// Of one run. A few runs can agree by luck, so it is never taken for less than sampling alone would cause.
    fn variance(&self, other: &Series, prior: Prior) -> f64 {
        let from_sampling = self.sampling_variance();
        let own = if self.samples.len() > 1 { self } else { other }.values().variance();
        let weight = prior.freedom / (prior.freedom + self.freedom() + other.freedom());
        (weight * prior.dispersion * from_sampling + (1.0 - weight) * own).max(from_sampling)
    }
}

impl Prior {
    /// The more alike the functions' dispersions, the more their mean is worth. Fitted by the method of moments.
    pub fn of(functions: &[&[Series; 2]]) -> Self {
        let [[old, new], _, ..] = functions else { return Self::default() };
        let own_freedom = old.freedom() + new.freedom();
        let dispersion_of = |sides: &&[Series; 2]| {
            let repeated = || sides.iter().filter(|side| side.samples.len() > 1);
            repeated().map(|side| side.freedom() * side.values().variance()).sum::<f64>()
                / repeated().map(|side| side.freedom() * side.sampling_variance()).sum::<f64>()
        };
        let dispersions: Vec<_> = functions.iter().map(dispersion_of).collect();
        let dispersion = dispersions.iter().mean();
        let by_chance = 2.0 / own_freedom;
        let beyond_chance = (dispersions.iter().variance() / dispersion.powi(2) - by_chance).max(0.0);
        let of_the_others = own_freedom * (functions.len() - 1) as f64;
        let freedom = (2.0 * (1.0 + by_chance) / beyond_chance).min(of_the_others);
        if dispersion > 0.0 { Self { dispersion, freedom } } else { Self::default() }
    }
}

/// The chance of a difference this large, either way, if nothing changed.
pub(super) fn p_value([old, new]: &[Series; 2], prior: Prior) -> Option<f64> {
    match (&old.samples[..], &new.samples[..]) {
        (&[before], &[after]) => binomial(before, after, new.exposures[0] / (old.exposures[0] + new.exposures[0])),
        _ => welch(old, new, prior),
    }
}

/// Given their sum, two Poisson counts of one rate split binomially. The beta function extends that to fractions.
fn binomial(old: f64, new: f64, chance_of_new: f64) -> Option<f64> {
    let at_least = |hits: f64, misses: f64, chance| {
        if hits > 0.0 { checked_beta_reg(hits, misses + 1.0, chance).ok() } else { Some(1.0) }
    };
    Some((2.0 * at_least(new, old, chance_of_new)?.min(at_least(old, new, 1.0 - chance_of_new)?)).min(1.0))
}

/// A side with one run borrows the other's variance, and adds no degree of freedom.
fn welch(old: &Series, new: &Series, prior: Prior) -> Option<f64> {
    let errors = [(old, new), (new, old)].map(|(side, other)| side.variance(other, prior) / side.samples.len() as f64);
    let error = errors[0] + errors[1];
    let freedom = match [old.freedom(), new.freedom()] {
        [0.0, repeated] | [repeated, 0.0] => repeated,
        freedoms => error.powi(2) / (errors[0].powi(2) / freedoms[0] + errors[1].powi(2) / freedoms[1]),
    };
    let distance = (new.values().mean() - old.values().mean()).abs() / error.sqrt();
    let student = StudentsT::new(0.0, 1.0, freedom + prior.freedom).ok();
    student.filter(|_| distance.is_finite()).map(|student| 2.0 * student.sf(distance))
}

/// The largest p-value that Holm's procedure accepts. The chance that any accepted one is false is at most `risk`.
pub(super) fn holm(mut p_values: Vec<f64>, risk: f64) -> Option<f64> {
    p_values.sort_by(f64::total_cmp);
    let tests_left = (1..=p_values.len()).rev();
    p_values.into_iter().zip(tests_left).take_while(|&(p, left)| p * left as f64 <= risk).last().map(|(p, _)| p)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(old: &[f64], new: &[f64]) -> [Series<'static>; 2] {
        [old, new].map(|samples| Series { samples: samples.to_vec(), exposures: &[100.0; 3] })
    }

    fn alone(old: &[f64], new: &[f64]) -> f64 {
        p_value(&function(old, new), Prior::default()).unwrap()
    }

    #[test]
    fn ten_samples_against_none_are_two_in_1024() {
        let p = alone(&[0.0], &[10.0]);
        assert!((p - 2.0 / 1024.0).abs() < 1e-12, "{p}");
    }

    #[test]
    fn runs_that_vary_widely_excuse_a_large_difference() {
        assert!(alone(&[1000.0], &[1300.0]) < 1e-6);
        assert!(alone(&[700.0, 1000.0, 1300.0], &[1000.0, 1300.0, 1600.0]) > 0.25);
    }

    #[test]
    fn functions_that_vary_unlike_each_other_lend_little() {
        let steady = function(&[90.0, 100.0, 110.0], &[90.0, 100.0, 110.0]);
        let erratic = function(&[0.0, 100.0, 200.0], &[0.0, 100.0, 200.0]);
        let mut functions = vec![&steady; 10];
        let alike = Prior::of(&functions);
        assert!((alike.dispersion - 1.0).abs() < 1e-9);
        assert_eq!(alike.freedom, 36.0);
        functions.push(&erratic);
        assert!(Prior::of(&functions).freedom < 1.0);
    }

    #[test]
    fn holm_stops_at_the_first_failure() {
        assert_eq!(holm(vec![0.04, 0.001, 0.03, 0.016], 0.05), Some(0.016));
        assert_eq!(holm(vec![0.03, 0.04], 0.05), None);
    }
}
