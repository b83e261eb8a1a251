//! One side of a comparison: the sum of its runs, and each run's own samples.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{FunctionId, Profile};
use crate::query::{Calls, Inclusive, Times, own_samples_by_run};
use crate::support::{Samples, saturating_sum};

/// The mean of a side's runs.
#[derive(Clone, Copy)]
pub struct Figures {
    pub seconds: f64,
    pub percent: f64,
    /// Summed over the runs, in samples.
    pub inclusive: Inclusive,
    pub inclusive_seconds: f64,
    pub inclusive_low_seconds: f64,
    pub inclusive_high_seconds: f64,
    pub calls: Calls,
}

pub struct Side<'p> {
    pub profile: &'p Profile,
    pub times: Times<'p>,
    /// Each function's own samples in each run.
    runs: Vec<FxHashMap<FunctionId, Samples>>,
}

impl<'p> Side<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        Self { profile, times: Times::of(profile), runs: own_samples_by_run(profile) }
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    pub(super) fn per_run(&self, calls: u64) -> u64 {
        calls.saturating_add(self.runs() as u64 / 2) / self.runs() as u64
    }

    fn mean_seconds(&self, samples: Samples) -> f64 {
        self.times.total.seconds(samples) / self.runs() as f64
    }

    pub(super) fn figures(&self, id: FunctionId) -> Figures {
        let (function, times) = (&self.profile.functions[id], &self.times);
        let never_ran = !times.is_active(id) && !function.is_inlined && !self.profile.calls.is_empty();
        let calls = match times.calls[id] {
            Calls::Unknown if never_ran && *function.symbol != *b"main" => Calls::Exactly(0),
            Calls::Unknown => Calls::Unknown,
            Calls::AtLeast(count) => Calls::AtLeast(self.per_run(count)),
            Calls::Exactly(count) => Calls::Exactly(self.per_run(count)),
        };
        self.figures_of(times.own[id], times.inclusive[id], calls)
    }

    pub(super) fn total(&self) -> Figures {
        let calls = self.per_run(saturating_sum(self.profile.calls.iter().map(|call| call.count)));
        let calls = if self.profile.calls.is_empty() { Calls::Unknown } else { Calls::Exactly(calls) };
        self.figures_of(self.times.total.samples, Inclusive::exactly(self.times.total.samples), calls)
    }

    fn figures_of(&self, own: Samples, inclusive: Inclusive, calls: Calls) -> Figures {
        Figures {
            seconds: self.mean_seconds(own),
            percent: self.times.total.percent(own),
            inclusive,
            inclusive_seconds: self.mean_seconds(inclusive.samples),
            inclusive_low_seconds: self.mean_seconds(inclusive.low),
            inclusive_high_seconds: self.mean_seconds(inclusive.high),
            calls,
        }
    }

    /// A function's samples in each run. One that the build lacks has none.
    pub(super) fn samples(&self, id: Option<FunctionId>) -> Vec<Samples> {
        self.runs.iter().map(|run| id.and_then(|id| run.get(&id)).copied().unwrap_or(0.0)).collect()
    }

    pub(super) fn totals(&self) -> Vec<Samples> {
        self.runs.iter().map(|run| run.values().sum::<Samples>().round()).collect()
    }

    /// What each run's samples are divided by, to give seconds or shares.
    pub(super) fn exposures(&self, normalize: bool) -> Vec<f64> {
        let rate = 1.0 / self.times.total.seconds(1.0);
        self.totals().into_iter().map(|total| if normalize { total.max(1.0) } else { rate }).collect()
    }

    /// The function whose body made each counted call, the callee and the count, summed over the runs.
    pub(super) fn arcs(&self) -> impl Iterator<Item = (FunctionId, FunctionId, u64)> {
        let profile = self.profile;
        profile
            .calls
            .iter()
            .map(|call| (profile.owner(profile.frame_at(call.from).body), profile.owner(call.to), call.count))
    }

    /// The functions that call one of `callees` or hold an inlined copy of one.
    pub(super) fn callers_of(&self, callees: FxHashSet<FunctionId>) -> FxHashSet<FunctionId> {
        let frames = &self.profile.frames;
        let inlined = frames.iter().filter_map(|frame| Some((frames[frame.parent?].function, frame.function)));
        let links = self.arcs().map(|(caller, callee, _)| (caller, callee)).chain(inlined);
        links.filter(|(_, callee)| callees.contains(callee)).map(|(caller, _)| caller).collect()
    }
}
