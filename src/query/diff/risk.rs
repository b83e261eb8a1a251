//! Shares the risk of a false verdict out among all the tests of a comparison, by Bonferroni's rule with weights.

use super::OLD;
use super::statistics::Contrast;

/// With fewer samples on both sides together, no split could be significant, so a figure takes no part of the risk.
const TESTABLE_SAMPLES: f64 = 8.0;

/// The total, the self times and the inclusive times divide the risk in this proportion.
const WEIGHTS: [f64; 3] = [1.0, 2.0, 1.0];

/// One figure, judged at its part of the risk.
pub struct Test {
    pub(super) contrast: Contrast,
    pub(super) risk: f64,
    pub p_value: f64,
}

impl Test {
    pub(super) fn new(contrast: Contrast, risk: f64) -> Self {
        Self { p_value: contrast.p_value(), contrast, risk }
    }

    pub fn is_significant(&self) -> bool {
        self.p_value <= self.risk
    }

    /// The true change lies within this of the measured one.
    pub fn margin(&self) -> f64 {
        self.contrast.margin(self.risk)
    }

    /// The margin in percent of the old value, unless that is zero.
    pub fn relative_margin(&self) -> Option<f64> {
        let [old, _] = self.contrast.means();
        (old > 0.0).then(|| 100.0 * self.margin() / old)
    }

    /// About how many runs a side would confirm a change of this many percent.
    pub fn runs_to_confirm(&self, percent: f64) -> Option<usize> {
        self.contrast.runs_to_confirm(percent / 100.0 * self.contrast.means()[OLD], self.risk)
    }
}

/// Takes the total, the self times and the inclusive times, and gives their tests in the same places.
///
/// Within each kind a figure's part follows its size over both sides, which says nothing of whether it changed. So
/// hundreds of tiny functions do not drown the few that matter.
pub(super) fn test_all(mut kinds: [Vec<Option<Contrast>>; 3], risk: f64) -> [Vec<Option<Test>>; 3] {
    for contrast in kinds.iter_mut().flatten() {
        contrast.take_if(|contrast| contrast.samples() < TESTABLE_SAMPLES);
    }
    let sizes = kinds.each_ref().map(|kind| kind.iter().flatten().map(Contrast::size).sum::<f64>());
    let weight_in_use: f64 = (0..3).filter(|&kind| sizes[kind] > 0.0).map(|kind| WEIGHTS[kind]).sum();
    [0, 1, 2].map(|kind| {
        let test = |contrast: Contrast| {
            let part = WEIGHTS[kind] / weight_in_use * contrast.size() / sizes[kind];
            Test::new(contrast, part * risk)
        };
        kinds[kind].drain(..).map(|contrast| contrast.map(test)).collect()
    })
}
