//! One figure on both sides, with its verdict.

use schemars::JsonSchema;
use serde::Serialize;

use super::clocks::Pairing;
use super::factors::{ChangeKind, Factors};
use super::growth::Growth;
use super::risk::Test;
use super::side::{Figures, Ids, NEW, OLD};

/// A function with this share of the total beneath it, such as `main`, tells nothing about where a change is.
const WHOLE_PROGRAM_PERCENT: f64 = 90.0;

#[derive(Clone, Copy)]
pub struct Method {
    /// As a fraction.
    pub confidence: f64,
    /// Compare shares of the total instead of values.
    pub normalize: bool,
    pub pairing: Pairing,
    /// How many times the runs may have been judged while they were recorded.
    pub looks: u8,
    /// The share by which the machine's speed may stray, either way.
    pub drift: f64,
    /// How many times as large the new side's input is, if growth is asked for.
    pub scale: Option<f64>,
}

/// Where the metric is not a time, `slower` means more of it and `faster` means less.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Slower,
    Faster,
    Unclear,
    New,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Remark {
    NowInlined,
    NoLongerInlined,
    /// It is missing from the new build, which has no DWARF to say which.
    InlinedOrRemoved,
    InlinedOrAdded,
    /// Its change is no larger than the time of callees that may have been inlined into it.
    MayHoldInlinedCode,
    /// Its inclusive time changed by time that only moved to or from other callers, as a tail call makes it do.
    TimeMoved,
    /// The wall time changed by no more than the time that threads were ready and had no core.
    WaitedForACore,
}

/// One function on both sides, or a total.
pub struct Row {
    pub ids: Ids,
    pub figures: [Option<Figures>; 2],
    pub verdict: Verdict,
    pub remark: Option<Remark>,
    /// On its inclusive value, if both sides have the function and measured stacks.
    pub inclusive_verdict: Option<Verdict>,
    /// Of its self value, unless that has too few samples.
    pub test: Option<Test>,
    pub is_significant: bool,
    /// Whether it is `_start` or one of the C library's frames above `main`.
    pub only_starts_the_program: bool,
    pub growth: Option<Growth>,
    /// Of a confirmed change, as far as there are counts.
    pub factors: Option<Factors>,
    pub kind: Option<ChangeKind>,
}

impl Method {
    pub(super) fn risk(self) -> f64 {
        (1.0 - self.confidence) / f64::from(self.looks.max(1))
    }
}

impl Verdict {
    pub(super) fn of(test: &Test) -> Self {
        match test.is_significant() {
            true if test.contrast.ratio() > 1.0 => Self::Slower,
            true => Self::Faster,
            false => Self::Unclear,
        }
    }
}

impl Row {
    pub(super) fn unjudged(ids: Ids, figures: [Option<Figures>; 2]) -> Self {
        Self {
            ids,
            figures,
            verdict: Verdict::Unclear,
            remark: None,
            inclusive_verdict: None,
            test: None,
            is_significant: false,
            only_starts_the_program: false,
            growth: None,
            factors: None,
            kind: None,
        }
    }

    pub(super) fn accept(&mut self, test: Option<Test>) {
        let Some(test) = test else { return };
        self.is_significant = test.is_significant();
        if self.is_significant {
            self.verdict = match self.figures {
                [None, _] => Verdict::New,
                [_, None] => Verdict::Gone,
                _ => Verdict::of(&test),
            };
        }
        self.test = Some(test);
    }

    /// Takes a verdict back, as the change has another cause.
    pub(super) fn excuse(&mut self, remark: Remark) {
        (self.verdict, self.remark, self.is_significant) = (Verdict::Unclear, Some(remark), false);
    }

    /// Old and new, in the metric's unit for one run, or in percent.
    pub fn values(&self, method: Method) -> [f64; 2] {
        self.figures.map(|side| side.map_or(0.0, |it| if method.normalize { it.percent } else { it.value }))
    }

    pub fn inclusive_values(&self, method: Method) -> [f64; 2] {
        let value = |it: Figures| if method.normalize { it.inclusive_percent } else { it.inclusive_value };
        self.figures.map(|side| side.map_or(0.0, value))
    }

    pub fn change(&self, method: Method) -> f64 {
        let [old, new] = self.values(method);
        new - old
    }

    /// In percent of the old value.
    pub fn relative_change(&self, method: Method) -> Option<f64> {
        let [old, new] = self.values(method);
        (old > 0.0).then(|| 100.0 * (new - old) / old)
    }

    /// The least and the most that the change can be. It includes no change at all unless one was confirmed.
    pub fn interval(&self) -> Option<[f64; 2]> {
        Some(self.fit_to_verdict(self.test.as_ref()?.interval()))
    }

    /// The same in percent of the old value.
    pub fn relative_interval(&self) -> Option<[f64; 2]> {
        Some(self.fit_to_verdict(self.test.as_ref()?.relative_interval()?))
    }

    /// A verdict may have been taken back, and intervals are only approximate.
    fn fit_to_verdict(&self, [low, high]: [f64; 2]) -> [f64; 2] {
        if self.is_significant { [low, high] } else { [low.min(0.0), high.max(0.0)] }
    }

    /// The counted calls in one run, those to itself included.
    pub fn calls(&self) -> [Option<u64>; 2] {
        self.figures.map(|side| side.and_then(|it| Some(it.calls.count()?.saturating_add(it.recursive_calls))))
    }

    pub fn is_only_called_now(&self) -> bool {
        matches!(self.calls(), [Some(0), Some(1..)])
    }

    pub fn calls_changed(&self) -> bool {
        let calls = self.calls().map(|calls| calls.unwrap_or(0));
        calls[OLD] != calls[NEW]
    }

    pub fn may_be_drift(&self) -> bool {
        self.test.as_ref().is_some_and(Test::may_be_drift)
    }

    pub fn inclusive_changed(&self) -> bool {
        matches!(self.inclusive_verdict, Some(Verdict::Slower | Verdict::Faster))
    }

    /// Whether its inclusive value changed, and it is narrow enough for that to say more than the total does.
    pub fn locates_a_change(&self) -> bool {
        self.inclusive_changed() && self.least_inclusive_percent() < WHOLE_PROGRAM_PERCENT
    }

    pub(super) fn least_inclusive_percent(&self) -> f64 {
        self.figures.iter().flatten().map(|it| it.inclusive_percent).fold(100.0, f64::min)
    }

    /// Its larger self share.
    pub fn most_percent(&self) -> f64 {
        self.figures.iter().flatten().map(|it| it.percent).fold(0.0, f64::max)
    }

    pub(super) fn is_on_both_sides(&self) -> bool {
        self.ids.iter().all(Option::is_some)
    }

    /// Whether it may be the same code on both sides.
    pub(super) fn is_alike(&self) -> bool {
        self.is_on_both_sides() && self.remark.is_none()
    }

    pub fn inlining_changed(&self) -> bool {
        matches!(self.remark, Some(Remark::NowInlined | Remark::NoLongerInlined))
    }
}
