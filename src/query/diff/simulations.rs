//! Holds the method to its stated risk, on runs that are drawn at random. `--nocapture` prints the rates.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson, StandardNormal};

use super::risk::{Test, test_all};
use super::statistics::{Contrast, Series};

const RISK: f64 = 0.05;
const TRIALS: usize = 400;
/// Each function's samples in a run. The first is the one that may grow, and the caller of the next two.
const MEANS: [f64; 12] = [300.0, 500.0, 200.0, 100.0, 100.0, 60.0, 20.0, 10.0, 5.0, 2.0, 1.0, 0.5];
const UNPAIRED_RUNS: [[usize; 2]; 10] =
    [[1, 2], [1, 5], [20, 1], [2, 2], [2, 10], [3, 3], [5, 5], [5, 20], [20, 2], [20, 20]];
const PAIRED_RUNS: [[usize; 2]; 5] = [[2; 2], [3; 2], [5; 2], [10; 2], [20; 2]];

/// The deviations are shares of the time.
#[derive(Clone, Copy, Debug, Default)]
struct Scene {
    /// The first function takes this much longer on the new side.
    growth: f64,
    /// Of the machine's speed from run to run. Slow runs stray further than fast ones.
    jitter: f64,
    /// Of each function by itself, evenly both ways.
    scatter: f64,
    /// Of the step that the machine's speed takes after each run, and keeps.
    drift: f64,
    is_paired: bool,
}

struct Run {
    clock: f64,
    samples: [f64; MEANS.len()],
}

/// The total, each function's self time, and the inclusive time of the first.
type Tests = [Vec<Option<Test>>; 3];

impl Scene {
    fn draw(&self, runs: [usize; 2], random: &mut StdRng) -> Tests {
        let order: Vec<usize> = match self.is_paired {
            true => [0, 1, 1, 0].into_iter().cycle().take(2 * runs[0]).collect(),
            false => [vec![0; runs[0]], vec![1; runs[1]]].concat(),
        };
        let (mut sides, mut drifted) = ([Vec::new(), Vec::new()], 0.0);
        for side in order {
            let mut normal = || random.sample::<f64, _>(StandardNormal);
            drifted += self.drift * normal();
            let slowness = (drifted + self.jitter * normal()).exp();
            let mut times = MEANS.map(|mean| mean * slowness * (1.0 + self.scatter * normal()).max(0.01));
            times[0] *= 1.0 + self.growth * side as f64;
            let samples = times.map(|time| Poisson::new(time).unwrap().sample(random));
            sides[side].push(Run { clock: times.iter().sum(), samples });
        }
        let contrast = |is_clocked, of: &dyn Fn(&Run) -> f64| {
            let series = |side: usize| Series {
                samples: sides[side].iter().map(of).collect(),
                exposures: vec![1.0; runs[side]],
            };
            Some(Contrast { sides: [0, 1].map(series), is_paired: self.is_paired, is_clocked })
        };
        let own = (0..MEANS.len()).map(|function| contrast(false, &|run| run.samples[function])).collect();
        let inclusive = contrast(false, &|run| run.samples[..3].iter().sum());
        test_all([vec![contrast(true, &|run| run.clock)], own, vec![inclusive]], RISK)
    }

    fn rate(&self, runs: [usize; 2], happens: impl Fn(&Tests) -> bool) -> f64 {
        let mut random = StdRng::seed_from_u64((100 * runs[0] + runs[1]) as u64);
        let rate = (0..TRIALS).filter(|_| happens(&self.draw(runs, &mut random))).count() as f64 / TRIALS as f64;
        println!("{self:?}, {runs:?} runs: {rate}");
        rate
    }

    /// One rate may exceed the risk by the error of so few trials, but their mean may not.
    #[track_caller]
    fn assert_keeps_the_risk(&self, counts: &[[usize; 2]]) {
        let has_a_false_verdict = |tests: &Tests| match self.growth {
            0.0 => has_any_verdict(tests),
            _ => tests[1][1..].iter().any(is_confirmed),
        };
        let rates: Vec<_> = counts.iter().map(|&runs| self.rate(runs, has_a_false_verdict)).collect();
        let error = (RISK * (1.0 - RISK) / TRIALS as f64).sqrt();
        assert!(rates.iter().all(|&rate| rate <= RISK + 2.0 * error), "{rates:?}");
        assert!(rates.iter().sum::<f64>() <= RISK * rates.len() as f64, "{rates:?}");
    }
}

fn is_confirmed(test: &Option<Test>) -> bool {
    test.as_ref().is_some_and(Test::is_significant)
}

fn has_any_verdict(tests: &Tests) -> bool {
    tests.iter().flatten().any(is_confirmed)
}

#[test]
fn sampling_noise_keeps_the_risk() {
    Scene::default().assert_keeps_the_risk(&[&[[1, 1]], &UNPAIRED_RUNS[..]].concat());
}

#[test]
fn an_unsteady_machine_keeps_the_risk_once_runs_are_repeated() {
    let unsteady = Scene { jitter: 0.2, ..Scene::default() };
    assert!(unsteady.rate([1, 1], has_any_verdict) > 0.3);
    unsteady.assert_keeps_the_risk(&UNPAIRED_RUNS);
}

#[test]
fn functions_that_vary_by_themselves_keep_the_risk() {
    Scene { scatter: 0.2, ..Scene::default() }.assert_keeps_the_risk(&UNPAIRED_RUNS);
}

#[test]
fn a_changed_total_keeps_the_risk_for_the_other_functions() {
    Scene { growth: 2.0, ..Scene::default() }.assert_keeps_the_risk(&[[1, 1]]);
    Scene { growth: 2.0, jitter: 0.05, scatter: 0.2, ..Scene::default() }.assert_keeps_the_risk(&UNPAIRED_RUNS);
}

#[test]
fn pairs_keep_the_risk_under_a_drift_that_defeats_batches() {
    let drifting = Scene { drift: 0.08, jitter: 0.03, scatter: 0.05, ..Scene::default() };
    assert!(drifting.rate([10, 10], has_any_verdict) > 0.3);
    for growth in [0.0, 2.0] {
        Scene { growth, is_paired: true, ..drifting }.assert_keeps_the_risk(&PAIRED_RUNS);
    }
}

#[test]
fn pairs_find_growth_by_half_under_drift() {
    let scene = Scene { growth: 0.5, drift: 0.08, jitter: 0.03, scatter: 0.05, is_paired: true };
    assert!(scene.rate([10, 10], |tests| is_confirmed(&tests[1][0])) >= 0.9);
}

#[test]
fn the_interval_holds_the_true_change() {
    let scene = Scene { growth: 1.0, jitter: 0.1, ..Scene::default() };
    let misses = |tests: &Tests| {
        [&tests[0][0], &tests[1][0], &tests[2][0]].into_iter().flatten().any(|test| {
            let [old, new] = test.contrast.means();
            (new - old - MEANS[0]).abs() > test.margin()
        })
    };
    for runs in [[3, 3], [10, 2], [10, 10]] {
        assert!(scene.rate(runs, misses) <= RISK);
    }
}

#[test]
fn as_many_runs_as_advised_settle_the_change() {
    let steady = Scene { jitter: 0.05, ..Scene::default() };
    let tests = steady.draw([50, 50], &mut StdRng::seed_from_u64(1));
    let runs = tests[0][0].as_ref().unwrap().runs_to_confirm(5.0).unwrap();
    let growing = Scene { growth: 0.05 * MEANS.iter().sum::<f64>() / MEANS[0], ..steady };
    let rate = growing.rate([runs; 2], |tests| is_confirmed(&tests[0][0]));
    assert!((0.65..0.9).contains(&rate), "{rate} with {runs} runs");
}
