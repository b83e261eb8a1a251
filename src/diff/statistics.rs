//! The tests behind the verdicts.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::beta::checked_beta_reg;
use statrs::statistics::Statistics;

/// One function's samples in each run of one side.
pub(super) struct Series<'s> {
    pub samples: &'s [f64],
    /// What each count is divided by to give the figure that is compared.
    pub exposures: Vec<f64>,
}

impl Series<'_> {
    fn values(&self) -> impl Iterator<Item = f64> {
        self.samples.iter().zip(&self.exposures).map(|(samples, exposure)| samples / exposure)
    }

    /// Of one run. A few runs can agree by luck, so it is never taken for less than sampling alone would cause.
    fn variance(&self, other: &Series) -> f64 {
        let from_sampling = self
            .samples
            .iter()
            .zip(&self.exposures)
            .map(|(samples, exposure)| samples.max(1.0) / (exposure * exposure))
            .mean();
        let repeated = if self.samples.len() > 1 { self } else { other };
        repeated.values().variance().max(from_sampling)
    }
}

/// The chance of a difference this large, either way, if nothing changed.
pub(super) fn p_value(old: &Series, new: &Series) -> Option<f64> {
    match (old.samples, new.samples) {
        (&[before], &[after]) => binomial(before, after, new.exposures[0] / (old.exposures[0] + new.exposures[0])),
        _ => welch(old, new),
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
fn welch(old: &Series, new: &Series) -> Option<f64> {
    let runs = [old, new].map(|side| side.samples.len() as f64);
    let errors = [old.variance(new) / runs[0], new.variance(old) / runs[1]];
    let error = errors[0] + errors[1];
    let freedom = match runs {
        [1.0, repeated] | [repeated, 1.0] => repeated - 1.0,
        _ => error.powi(2) / (errors[0].powi(2) / (runs[0] - 1.0) + errors[1].powi(2) / (runs[1] - 1.0)),
    };
    let distance = (new.values().mean() - old.values().mean()).abs() / error.sqrt();
    StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| distance.is_finite()).map(|student| 2.0 * student.sf(distance))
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

    fn series(samples: &[f64]) -> Series<'_> {
        Series { samples, exposures: vec![100.0; samples.len()] }
    }

    #[test]
    fn ten_samples_against_none_are_two_in_1024() {
        let p = p_value(&series(&[0.0]), &series(&[10.0])).unwrap();
        assert!((p - 2.0 / 1024.0).abs() < 1e-12, "{p}");
    }

    #[test]
    fn runs_that_vary_widely_excuse_a_large_difference() {
        assert!(p_value(&series(&[1000.0]), &series(&[1300.0])).unwrap() < 1e-6);
        assert!(p_value(&series(&[700.0, 1000.0, 1300.0]), &series(&[1000.0, 1300.0, 1600.0])).unwrap() > 0.25);
    }

    #[test]
    fn holm_stops_at_the_first_failure() {
        assert_eq!(holm(vec![0.04, 0.001, 0.03, 0.016], 0.05), Some(0.016));
        assert_eq!(holm(vec![0.03, 0.04], 0.05), None);
    }
}
