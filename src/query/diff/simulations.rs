//! Holds the method to its stated risk and power, on runs that are drawn at random. `--nocapture` prints the rates.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson, StandardNormal};

use super::drift::Drift;
use super::risk::{Evidence, Test, Tests};
use super::sequential::PAIRS_AT_LOOKS;
use super::statistics::{Contrast, Series};

const RISK: f64 = 0.05;
const TRIALS: usize = 400;
/// Each function's samples in a run. The first is the one that may grow, and the caller of the next.
const TWELVE: &[f64] = &[300.0, 500.0, 200.0, 100.0, 100.0, 60.0, 20.0, 10.0, 5.0, 2.0, 1.0, 0.5];
const BY_SIXTY_PERCENT: f64 = 0.6;
const ONE_RUN: &[[usize; 2]] = &[[1, 1]];
const BATCHES: &[[usize; 2]] = &[[5, 5], [1, 2], [1, 5], [20, 1], [2, 2], [2, 10], [3, 3], [5, 20], [20, 2], [20, 20]];
const PAIRS: &[[usize; 2]] = &[[10; 2], [2; 2], [3; 2], [5; 2], [20; 2]];

/// All but `functions` are shares of the time.
#[derive(Clone, Copy, Debug)]
struct Scene {
    functions: &'static [f64],
    /// The first function takes this much longer on the new side.
    growth: f64,
    /// And every function takes this much longer.
    general_growth: f64,
    /// The most by which the machine's speed strays, either way, for a whole side.
    drift: f64,
    /// The deviation of its speed from run to run. Slow runs stray further than fast ones.
    jitter: f64,
    /// That of each function by itself, evenly both ways.
    scatter: f64,
    /// That of the step which the machine's speed takes after each run, and keeps.
    walk: f64,
    /// As `--drift` gives it.
    allowance: f64,
    is_paired: bool,
    /// The first function's new calls over its old calls, if they are counted.
    calls_ratio: Option<f64>,
}

const STEADY: Scene = Scene {
    functions: TWELVE,
    growth: 0.0,
    general_growth: 0.0,
    drift: 0.0,
    jitter: 0.0,
    scatter: 0.0,
    walk: 0.0,
    allowance: 0.15,
    is_paired: false,
    calls_ratio: None,
};
const DRIFTING: Scene = Scene { drift: 0.15, jitter: 0.02, ..STEADY };
const WALKING: Scene = Scene { walk: 0.08, jitter: 0.03, scatter: 0.05, ..STEADY };

struct Run {
    clock: f64,
    samples: Vec<f64>,
}

impl Scene {
    fn draw_runs(&self, runs: [usize; 2], random: &mut StdRng) -> [Vec<Run>; 2] {
        let order: Vec<usize> = match self.is_paired {
            true => [0, 1, 1, 0].into_iter().cycle().take(2 * runs[0]).collect(),
            false => [vec![0; runs[0]], vec![1; runs[1]]].concat(),
        };
        let drifts =
            [1.0, 1.0 + self.general_growth].map(|it| it * (1.0 + self.drift * random.random_range(-1.0..1.0)));
        let (mut sides, mut walked) = ([Vec::new(), Vec::new()], 0.0);
        for side in order {
            let mut normal = || random.sample::<f64, _>(StandardNormal);
            walked += self.walk * normal();
            let slowness = drifts[side] * (walked + self.jitter * normal()).exp();
            let time = |mean: &f64| mean * slowness * (1.0 + self.scatter * normal()).max(0.01);
            let mut times: Vec<_> = self.functions.iter().map(time).collect();
            times[0] *= 1.0 + self.growth * side as f64;
            let samples = times.iter().map(|&time| Poisson::new(time).unwrap().sample(random)).collect();
            sides[side].push(Run { clock: times.iter().sum(), samples });
        }
        sides
    }

    fn draw(&self, runs: [usize; 2], random: &mut StdRng) -> Tests {
        let [old, new] = self.draw_runs(runs, random);
        self.judge([&old, &new], RISK)
    }

    /// The tests at the look at which `--fail-if-slower` stops, and the pairs that it took.
    fn draw_until_decided(&self, limit: f64, random: &mut StdRng) -> (Tests, usize) {
        let [.., most] = PAIRS_AT_LOOKS;
        let [old, new] = self.draw_runs([most; 2], random);
        let look = |pairs| (self.judge([&old[..pairs], &new[..pairs]], RISK / PAIRS_AT_LOOKS.len() as f64), pairs);
        let is_decided = |(tests, pairs): &(Tests, usize)| {
            *pairs == most || trips(tests, limit) || tests.total.as_ref().is_some_and(|total| total.rules_out(limit))
        };
        PAIRS_AT_LOOKS.into_iter().map(look).find(is_decided).unwrap()
    }

    fn judge(&self, sides: [&[Run]; 2], risk: f64) -> Tests {
        let contrast = |dispersion, of: &dyn Fn(&Run) -> f64| {
            let series = |side: usize| Series {
                samples: sides[side].iter().map(of).collect(),
                exposures: vec![1.0; sides[side].len()],
            };
            Some(Contrast { sides: [0, 1].map(series), is_paired: self.is_paired, dispersion, is_time: true })
        };
        let evidence = |function: usize| Evidence {
            own: contrast(1.0, &|run| run.samples[function]),
            inclusive: contrast(1.0, &|run| run.samples[..2].iter().sum()).filter(|_| function == 0),
            work_ratio: self.calls_ratio.filter(|_| function == 0),
            is_alike: true,
        };
        let allowance = if self.is_paired { Drift::NONE } else { Drift::up_to(self.allowance) };
        let clock = contrast(0.0, &|run| run.clock);
        Tests::of([clock.clone(), clock, None], (0..self.functions.len()).map(evidence).collect(), risk, allowance)
    }

    fn rate(&self, runs: [usize; 2], happens: impl Fn(&Tests) -> bool) -> f64 {
        let mut random = StdRng::seed_from_u64((100 * runs[0] + runs[1]) as u64);
        (0..TRIALS).filter(|_| happens(&self.draw(runs, &mut random))).count() as f64 / TRIALS as f64
    }

    /// One row of the table in `docs/diff.md`. The power is that for the first of `counts`.
    #[track_caller]
    fn assert_holds(self, name: &str, counts: &[[usize; 2]], least_power: [f64; 2]) {
        let one_grows = Self { growth: BY_SIXTY_PERCENT, ..self };
        let worst = |rate: &dyn Fn([usize; 2]) -> f64| counts.iter().copied().map(rate).fold(0.0, f64::max);
        let risks = [
            worst(&|runs| self.rate(runs, has_any_verdict)),
            worst(&|runs| one_grows.rate(runs, |tests| tests.own[1..].iter().any(is_confirmed))),
        ];
        let power = [
            one_grows.rate(counts[0], |tests| is_confirmed(&tests.own[0])),
            Self { general_growth: 1.0, ..self }.rate(counts[0], |tests| is_confirmed(&tests.total)),
        ];
        println!("{name}, {:?} runs: false verdicts {risks:?}, power {power:?}", counts[0]);
        assert!(risks.iter().all(|&risk| risk <= RISK), "{name}: {risks:?}");
        assert!(power[0] >= least_power[0] && power[1] >= least_power[1], "{name}: {power:?}");
    }
}

fn is_confirmed(test: &Option<Test>) -> bool {
    test.as_ref().is_some_and(Test::is_significant)
}

fn trips(tests: &Tests, limit: f64) -> bool {
    tests.iter().any(|test| test.is_significant() && test.contrast.ratio() >= 1.0 + limit / 100.0)
}

fn has_any_verdict(tests: &Tests) -> bool {
    tests.iter().any(Test::is_significant)
}

#[test]
fn a_steady_machine() {
    STEADY.assert_holds("steady", ONE_RUN, [0.9, 0.99]);
    STEADY.assert_holds("steady", BATCHES, [0.99, 0.99]);
    Scene { allowance: 0.0, ..STEADY }.assert_holds("steady, --drift 0", ONE_RUN, [0.99, 0.99]);
}

#[test]
fn a_machine_that_drifts_between_the_sides() {
    assert!(Scene { allowance: 0.0, ..DRIFTING }.rate([1, 1], has_any_verdict) > 0.5);
    DRIFTING.assert_holds("drift", ONE_RUN, [0.75, 0.95]);
    DRIFTING.assert_holds("drift", BATCHES, [0.9, 0.95]);
    Scene { scatter: 0.05, ..DRIFTING }.assert_holds("drift and scatter", ONE_RUN, [0.6, 0.95]);
}

#[test]
fn drift_in_programs_of_other_shapes() {
    let shapes: [(&str, &[f64], f64); 3] = [
        ("50 equal", &[400.0; 50], 0.9),
        ("1 dominant", &[3000.0, 300.0, 200.0], 0.8),
        ("only 2", &[1000.0, 3000.0], 0.8),
    ];
    for (name, functions, power) in shapes {
        Scene { functions, ..DRIFTING }.assert_holds(&format!("drift, {name}"), ONE_RUN, [power, 0.95]);
        Scene { functions, scatter: 0.05, ..DRIFTING }.assert_holds(
            &format!("drift and scatter, {name}"),
            ONE_RUN,
            [0.7, 0.95],
        );
    }
}

/// A large interpreter: 1,550 samples in 440 functions, of which the first has 30%. The others follow Zipf's law.
fn long_tail() -> &'static [f64] {
    let shares = (1..440).map(|rank| 1.0 / f64::from(rank + 1));
    let sum: f64 = shares.clone().sum();
    [465.0].into_iter().chain(shares.map(|share| 1085.0 * share / sum)).collect::<Vec<_>>().leak()
}

#[test]
fn a_long_tail_of_small_functions_shows_the_drift() {
    let functions = long_tail();
    Scene { functions, ..STEADY }.assert_holds("steady, long tail", ONE_RUN, [0.98, 0.99]);
    Scene { functions, ..DRIFTING }.assert_holds("drift, long tail", ONE_RUN, [0.9, 0.95]);
    Scene { functions, scatter: 0.05, ..DRIFTING }.assert_holds("drift and scatter, long tail", ONE_RUN, [0.9, 0.95]);
    let power = Scene { functions, growth: 0.42, ..STEADY }.rate([1, 1], |tests| is_confirmed(&tests.own[0]));
    println!("steady, long tail: power {power} for 42%");
    assert!(power >= 0.85);
}

#[test]
fn doubled_calls_point_to_a_small_function() {
    let mut functions = long_tail().to_vec();
    functions.swap(0, 7);
    let doubled = Scene { functions: functions.leak(), calls_ratio: Some(2.0), ..DRIFTING };
    let power = |scene: Scene| Scene { growth: 1.0, ..scene }.rate([1, 1], |tests| is_confirmed(&tests.own[0]));
    let (counted, uncounted) = (power(doubled), power(Scene { calls_ratio: None, ..doubled }));
    let risk = doubled.rate([1, 1], has_any_verdict);
    println!("twice the calls and 1.5% of the time: false verdicts {risk}, power {counted}, uncounted {uncounted}");
    assert!(risk <= RISK && counted >= 0.55 && counted >= 2.0 * uncounted);
}

#[test]
fn a_machine_whose_speed_varies_from_run_to_run() {
    let unsteady = Scene { jitter: 0.2, ..STEADY };
    unsteady.assert_holds("jitter", BATCHES, [0.1, 0.3]);
    Scene { allowance: 0.3, ..unsteady }.assert_holds("jitter, --drift 30", ONE_RUN, [0.5, 0.4]);
}

#[test]
fn functions_that_vary_by_themselves() {
    Scene { scatter: 0.2, ..STEADY }.assert_holds("scatter", BATCHES, [0.1, 0.8]);
}

#[test]
fn a_machine_whose_speed_wanders() {
    Scene { is_paired: true, ..WALKING }.assert_holds("walk, paired", PAIRS, [0.99, 0.99]);
    WALKING.assert_holds("walk", &[[10, 10]], [0.5, 0.8]);
}

#[test]
fn a_gate_that_goes_on_until_it_decides() {
    const LIMIT: f64 = 5.0;
    for (name, scene) in [("walk", WALKING), ("jitter", Scene { jitter: 0.1, ..STEADY })] {
        let (scene, mut random) = (Scene { is_paired: true, ..scene }, StdRng::seed_from_u64(1));
        let grown = Scene { general_growth: 2.0 * LIMIT / 100.0, ..scene };
        let [unchanged, changed] =
            [scene, grown].map(|it| (0..TRIALS).map(|_| it.draw_until_decided(LIMIT, &mut random)).collect::<Vec<_>>());
        let share = |count: usize| count as f64 / TRIALS as f64;
        let risk = share(unchanged.iter().filter(|(tests, _)| has_any_verdict(tests)).count());
        let pairs = share(unchanged.iter().map(|(_, pairs)| pairs).sum());
        let power = share(changed.iter().filter(|(tests, _)| trips(tests, LIMIT)).count());
        let of_ten_pairs = grown.rate([10; 2], |tests| trips(tests, LIMIT));
        println!("sequential, {name}: false verdicts {risk} after {pairs} pairs, power {power}, of ten {of_ten_pairs}");
        assert!(risk <= RISK && power >= 0.95, "{name}");
    }
}

#[test]
fn the_interval_holds_the_true_change() {
    let scene = Scene { growth: 1.0, jitter: 0.05, ..DRIFTING };
    let misses = |test: &Option<Test>, old: f64| {
        let [low, high] = test.as_ref().unwrap().relative_interval().unwrap();
        !(low..=high).contains(&(100.0 * TWELVE[0] / old))
    };
    let misses_any = |tests: &Tests| {
        misses(&tests.total, TWELVE.iter().sum())
            || misses(&tests.own[0], TWELVE[0])
            || misses(&tests.inclusive[0], TWELVE[0] + TWELVE[1])
    };
    for runs in [[1, 1], [3, 3], [10, 2], [10, 10]] {
        assert!(scene.rate(runs, misses_any) <= RISK);
    }
}

#[test]
fn as_many_runs_as_advised_settle_the_change() {
    let unsteady = Scene { jitter: 0.05, allowance: 0.0, ..STEADY };
    let tests = unsteady.draw([50, 50], &mut StdRng::seed_from_u64(1));
    let runs = tests.total.unwrap().runs_to_confirm(5.0).unwrap();
    let rate = Scene { general_growth: 0.05, ..unsteady }.rate([runs; 2], |tests| is_confirmed(&tests.total));
    assert!((0.65..0.9).contains(&rate), "{rate} with {runs} runs");
}
