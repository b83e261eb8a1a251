//! Tests all the figures of a comparison, so that the risk of any false verdict among them is the stated one.
//!
//! Bonferroni's rule shares the risk out, with weights, and each test allows for the drift that could explain its figure.

use super::drift::{Drift, Witness};
use super::statistics::Contrast;

/// Each total, the self values and the inclusive values divide the risk in this proportion.
const WEIGHT_OF_A_TOTAL: f64 = 1.0;
const WEIGHT_OF_SELF: f64 = 2.0;
const WEIGHT_OF_INCLUSIVE: f64 = 1.0;
/// The functions whose counts changed share this too. They spend it in one direction only, so it counts twice.
const WEIGHT_OF_CHANGED_WORK: f64 = 1.0;
/// A function whose counts changed by more than this share does other work than before.
pub(super) const SAME_WORK: f64 = 0.05;

/// One figure, judged at its part of the risk.
pub struct Test {
    pub(super) contrast: Contrast,
    pub(super) risk: f64,
    pub drift: Drift,
    pub p_value: f64,
}

/// What is known of one function.
#[derive(Default)]
pub(super) struct Evidence {
    pub own: Option<Contrast>,
    pub inclusive: Option<Contrast>,
    /// New over old, of its instructions or else of its calls, if both are exact.
    pub work_ratio: Option<f64>,
    /// Whether it may be the same code on both sides.
    pub is_alike: bool,
}

/// A figure with too few samples has no test, and takes no part of the risk.
pub(super) struct Tests {
    pub total: Option<Test>,
    pub wall: Option<Test>,
    pub waiting: Option<Test>,
    pub own: Vec<Option<Test>>,
    pub inclusive: Vec<Option<Test>>,
}

impl Test {
    pub(super) fn new(contrast: Contrast, risk: f64, drift: Drift) -> Self {
        let likeliest_drift = contrast.ratio().max(drift.low).min(drift.high);
        Self { p_value: contrast.with_old_scaled(likeliest_drift).p_value(), contrast, risk, drift }
    }

    /// Exact counts corroborate a change: where they changed, the time of equal work shows the drift.
    fn corroborated(self, work_ratio: Option<f64>, allowance: Drift) -> Self {
        let Some(work_ratio) = work_ratio.filter(|_| self.may_be_drift()) else { return self };
        let of_equal_work = self.contrast.ratio() / work_ratio;
        let test = Self::new(self.contrast.clone(), self.risk, allowance.narrowed_to(of_equal_work, of_equal_work));
        if test.is_significant() { test } else { self }
    }

    pub fn is_significant(&self) -> bool {
        self.p_value <= self.risk
    }

    /// Whether only the allowance for drift keeps the change from being confirmed.
    pub fn may_be_drift(&self) -> bool {
        !self.is_significant() && self.contrast.p_value() <= self.risk
    }

    /// The largest fall and the largest rise that noise and drift could explain.
    fn margins(&self) -> [f64; 2] {
        let [old, _] = self.contrast.means();
        let margin = |factor: f64| old * (factor - 1.0).abs() + self.contrast.with_old_scaled(factor).margin(self.risk);
        [self.drift.low, self.drift.high].map(margin)
    }

    /// The largest change in the measured direction that noise and drift could explain.
    pub fn margin(&self) -> f64 {
        let [fall, rise] = self.margins();
        if self.contrast.ratio() < 1.0 { fall } else { rise }
    }

    /// The least rise that could be confirmed, in percent of the old value, unless that is zero.
    pub fn least_rise(&self) -> Option<f64> {
        let ([old, _], [_, rise]) = (self.contrast.means(), self.margins());
        (old > 0.0).then(|| 100.0 * rise / old)
    }

    /// The least and the most that the change can be, on the machine that the new side met.
    pub fn interval(&self) -> [f64; 2] {
        let ([old, new], [fall, rise]) = (self.contrast.means(), self.margins());
        [(new - old - rise).max(-old * self.drift.high), new - old + fall]
    }

    /// The same in percent of the old value, unless that is zero.
    pub fn relative_interval(&self) -> Option<[f64; 2]> {
        let ([old, _], [low, high]) = (self.contrast.means(), self.interval());
        (old > 0.0).then(|| [100.0 * (low / (old * self.drift.high)), 100.0 * high / (old * self.drift.low)])
    }

    /// Whether the figure cannot have risen by this many percent.
    pub fn rules_out(&self, percent: f64) -> bool {
        self.relative_interval().is_some_and(|[_, most]| most < percent)
    }

    /// About how many runs a side would confirm a change of this many percent, if nothing drifted.
    pub fn runs_to_confirm(&self, percent: f64) -> Option<usize> {
        let [old, _] = self.contrast.means();
        self.contrast.runs_to_confirm(percent / 100.0 * old, self.risk)
    }
}

impl Evidence {
    fn is_a_witness(&self) -> bool {
        self.is_alike && self.work_ratio.is_none_or(|ratio| (ratio - 1.0).abs() <= SAME_WORK)
    }

    /// The part of its size that the change in its counts stands for.
    fn size_of_changed_work(&self) -> f64 {
        let ratio = self.work_ratio.filter(|ratio| (ratio - 1.0).abs() > SAME_WORK).unwrap_or(1.0);
        self.own.as_ref().map_or(0.0, Contrast::size) * (1.0 - ratio.min(1.0 / ratio))
    }

    fn changed_as_its_work_did(&self) -> bool {
        self.own.as_ref().zip(self.work_ratio).is_some_and(|(own, work)| (own.ratio() > 1.0) == (work > 1.0))
    }

    /// What its further work would cost at the old price.
    fn cost_of_further_work(&self) -> Option<f64> {
        let [old, _] = self.own.as_ref()?.means();
        Some(old * (self.work_ratio? - 1.0))
    }
}

impl Tests {
    /// `totals` are the metric's total, the wall time and the waiting.
    ///
    /// A function's part of the risk follows its size over both sides, which says nothing of whether it changed. So
    /// hundreds of tiny functions do not drown the few that matter. Exact counts say where to expect a change, and those
    /// functions get more.
    pub fn of(mut totals: [Option<Contrast>; 3], mut functions: Vec<Evidence>, risk: f64, allowance: Drift) -> Self {
        let candidates = functions.iter().enumerate().filter(|(_, it)| it.is_a_witness() && allowance != Drift::NONE);
        let mut witnesses = Witness::choose(candidates.filter_map(|(index, it)| Some((index, it.own.as_ref()?))));

        let of_functions = functions.iter_mut().flat_map(|it| [&mut it.own, &mut it.inclusive]);
        for contrast in totals.iter_mut().chain(of_functions) {
            contrast.take_if(|contrast| !contrast.is_testable());
        }
        let own_size: f64 = functions.iter().flat_map(|it| &it.own).map(Contrast::size).sum();
        let inclusive_size: f64 = functions.iter().flat_map(|it| &it.inclusive).map(Contrast::size).sum();
        let changed_size: f64 = functions.iter().map(Evidence::size_of_changed_work).sum();
        let weight_in_use = WEIGHT_OF_A_TOTAL * totals.iter().flatten().count() as f64
            + if own_size > 0.0 { WEIGHT_OF_SELF } else { 0.0 }
            + if changed_size > 0.0 { WEIGHT_OF_CHANGED_WORK } else { 0.0 }
            + if inclusive_size > 0.0 { WEIGHT_OF_INCLUSIVE } else { 0.0 };
        let risk_per_weight = risk / weight_in_use;

        let further_cost: f64 = functions.iter().filter_map(Evidence::cost_of_further_work).sum();
        let [total, wall, waiting] = totals;
        let waiting = waiting.map(|it| Test::new(it, WEIGHT_OF_A_TOTAL * risk_per_weight, allowance));
        let [total, wall] = [total, wall].map(|total| {
            let total = total?;
            let [old, _] = total.means();
            let work_ratio = (old + further_cost > 0.0 && old > 0.0).then(|| 1.0 + further_cost / old);
            Some(Test::new(total, WEIGHT_OF_A_TOTAL * risk_per_weight, allowance).corroborated(work_ratio, allowance))
        });

        let against_the_rest = |function: usize, contrast: &Contrast, weight: f64, witnesses: &[Witness]| {
            let risk = weight * risk_per_weight;
            let others = witnesses.iter().filter(|it| it.function != Some(function)).copied().collect();
            let drift = allowance.shown_by(others, contrast, risk);
            Test::new(contrast.clone(), risk, drift).corroborated(functions[function].work_ratio, allowance)
        };
        let test_own = |(index, function): (usize, &Evidence)| {
            let own = function.own.as_ref()?;
            let mut weight = WEIGHT_OF_SELF * own.size() / own_size;
            if changed_size > 0.0 && function.changed_as_its_work_did() {
                weight += 2.0 * WEIGHT_OF_CHANGED_WORK * function.size_of_changed_work() / changed_size;
            }
            Some(against_the_rest(index, own, weight, &witnesses))
        };
        let own: Vec<_> = functions.iter().enumerate().map(test_own).collect();
        witnesses.retain(|it| !it.function.and_then(|index| own[index].as_ref()).is_some_and(Test::is_significant));
        let test_inclusive = |(index, function): (usize, &Evidence)| {
            let inclusive = function.inclusive.as_ref()?;
            Some(against_the_rest(
                index,
                inclusive,
                WEIGHT_OF_INCLUSIVE * inclusive.size() / inclusive_size,
                &witnesses,
            ))
        };
        let inclusive = functions.iter().enumerate().map(test_inclusive).collect();
        Self { total, wall, waiting, own, inclusive }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Test> {
        [&self.total, &self.wall, &self.waiting].into_iter().chain(&self.own).chain(&self.inclusive).flatten()
    }
}
