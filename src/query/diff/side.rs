//! One side of a comparison: the sum of its runs, and each run's own samples and clocks.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashSet;

use super::{Basis, Clocks};
use crate::model::profile::{Call, FunctionId, Profile};
use crate::query::{Calls, Inclusive, SamplesByRun, Times, View, inclusive_samples_by_run, own_samples_by_run};
use crate::support::{Samples, saturating_sum};

/// The mean of a side's runs.
#[derive(Clone, Copy)]
pub struct Figures {
    pub seconds: f64,
    pub percent: f64,
    /// Summed over the runs, in samples.
    pub inclusive: Inclusive,
    pub inclusive_seconds: f64,
    pub inclusive_percent: f64,
    pub inclusive_low_seconds: f64,
    pub inclusive_high_seconds: f64,
    pub calls: Calls,
    /// Calls to itself, which `calls` leaves out.
    pub recursive_calls: u64,
}

pub struct Side<'p> {
    pub profile: &'p Profile,
    pub times: Times<'p>,
    own: SamplesByRun,
    inclusive: SamplesByRun,
    /// Each run's samples.
    totals: Vec<Samples>,
    /// For each run, if they were saved.
    clocks: Vec<Clocks>,
    recursive_calls: IndexVec<FunctionId, u64>,
}

impl<'p> Side<'p> {
    pub fn new(view: View<'p>, clocks: Vec<Clocks>) -> Self {
        let (profile, own) = (view.profile, own_samples_by_run(&view));
        let mut recursive_calls = index_vec![0u64; profile.functions.len()];
        for call in profile.calls.iter().filter(|call| is_recursive(profile, call)) {
            let sum = &mut recursive_calls[profile.owner(call.to)];
            *sum = sum.saturating_add(call.count);
        }
        Self {
            profile,
            totals: own.iter().map(|run| run.values().fold(0.0, |sum, samples| sum + samples).round()).collect(),
            own,
            inclusive: inclusive_samples_by_run(&view),
            times: Times::of(view),
            clocks,
            recursive_calls,
        }
    }

    pub fn runs(&self) -> usize {
        self.own.len()
    }

    /// Clocks can be set beside samples only if those have a rate.
    pub(super) fn has_clocks(&self) -> bool {
        self.clocks.len() == self.runs() && self.times.total.rate.is_some()
    }

    /// Whether gmonr's runtime recorded it, and not the system's.
    pub(super) fn is_recorded(&self) -> bool {
        self.profile.threads.iter().any(|thread| thread.has_stacks)
    }

    /// The mean, if it is known.
    pub fn wall_seconds(&self) -> Option<f64> {
        let sum: f64 = self.clocks.iter().map(|clocks| clocks.wall_seconds).sum::<Option<f64>>()?;
        self.has_clocks().then(|| sum / self.runs() as f64)
    }

    /// The mean of what the samples cover.
    pub fn profiled_seconds(&self) -> f64 {
        self.mean_seconds(self.times.total.samples)
    }

    pub(super) fn per_run(&self, calls: u64) -> u64 {
        calls.saturating_add(self.runs() as u64 / 2) / self.runs() as u64
    }

    fn mean_seconds(&self, samples: Samples) -> f64 {
        self.times.total.value(samples) / self.runs() as f64
    }

    fn rate(&self) -> f64 {
        f64::from(self.times.total.rate.unwrap_or(1))
    }

    pub(super) fn figures(&self, id: FunctionId) -> Figures {
        let (function, times) = (&self.profile.functions[id], &self.times);
        let is_counted = !self.profile.calls.is_empty() && !self.profile.modules[function.module].is_foreign;
        let never_ran = is_counted && !times.is_active(id) && !function.is_inlined;
        let calls = match times.calls[id] {
            Calls::Unknown if never_ran && *function.symbol != *b"main" => Calls::Exactly(0),
            Calls::Unknown => Calls::Unknown,
            Calls::AtLeast(count) => Calls::AtLeast(self.per_run(count)),
            Calls::Exactly(count) => Calls::Exactly(self.per_run(count)),
        };
        let recursive_calls = self.per_run(self.recursive_calls[id]);
        Figures { recursive_calls, ..self.figures_of(times.own[id], times.inclusive[id], calls) }
    }

    pub(super) fn total(&self, basis: Basis) -> Figures {
        let calls = self.per_run(saturating_sum(self.profile.calls.iter().map(|call| call.count)));
        let calls = if self.profile.calls.is_empty() { Calls::Unknown } else { Calls::Exactly(calls) };
        let samples = self.totals(basis).iter().sum();
        let percent = self.times.total.percent(self.times.total.samples);
        Figures { percent, inclusive_percent: percent, ..self.figures_of(samples, Inclusive::exactly(samples), calls) }
    }

    fn figures_of(&self, own: Samples, inclusive: Inclusive, calls: Calls) -> Figures {
        Figures {
            seconds: self.mean_seconds(own),
            percent: self.times.total.percent(own),
            inclusive,
            inclusive_seconds: self.mean_seconds(inclusive.samples),
            inclusive_percent: self.times.total.percent(inclusive.samples),
            inclusive_low_seconds: self.mean_seconds(inclusive.low),
            inclusive_high_seconds: self.mean_seconds(inclusive.high),
            calls,
            recursive_calls: 0,
        }
    }

    /// The samples of these functions together, in each run.
    pub(super) fn own_samples(&self, ids: impl IntoIterator<Item = FunctionId> + Clone) -> Vec<Samples> {
        sum_by_run(&self.own, ids)
    }

    pub(super) fn inclusive_samples(&self, id: Option<FunctionId>) -> Vec<Samples> {
        sum_by_run(&self.inclusive, id)
    }

    /// Each run's total, in samples.
    pub(super) fn totals(&self, basis: Basis) -> Vec<Samples> {
        match basis {
            // Samples can exceed the clocks, which miss children that nobody waited for.
            Basis::Clocks => {
                let runs = self.clocks.iter().zip(&self.totals);
                runs.map(|(clocks, &samples)| samples.max(clocks.cpu_seconds * self.rate())).collect()
            }
            Basis::Samples => self.totals.clone(),
            Basis::Executable | Basis::Nothing => {
                self.own_samples(self.profile.functions.indices().filter(|&id| self.is_in_executable(id)))
            }
        }
    }

    pub(super) fn is_in_executable(&self, id: FunctionId) -> bool {
        self.profile.functions[id].module == 0
    }

    /// What each run's samples are divided by, to give seconds or percent.
    pub(super) fn exposures(&self, normalize: bool) -> Vec<f64> {
        self.totals.iter().map(|total| if normalize { total.max(1.0) / 100.0 } else { self.rate() }).collect()
    }

    /// The function whose body made each counted call, the callee and the count, summed over the runs.
    pub(super) fn arcs(&self) -> impl Iterator<Item = (FunctionId, FunctionId, u64)> {
        self.profile
            .calls
            .iter()
            .map(|call| (self.profile.owner_at(call.from), self.profile.owner(call.to), call.count))
    }

    /// The calls to each function in one run, its calls to itself included, as far as both sides can count them.
    pub(super) fn all_calls(&self, basis: Basis) -> IndexVec<FunctionId, u64> {
        let mut calls = index_vec![0u64; self.profile.functions.len()];
        for call in &self.profile.calls {
            let (caller, callee) = (self.profile.owner_at(call.from), self.profile.owner(call.to));
            let is_to_own_part = caller == callee && !is_recursive(self.profile, call);
            if !is_to_own_part && (basis.is_whole() || self.is_in_executable(caller)) {
                calls[callee] = calls[callee].saturating_add(call.count);
            }
        }
        calls.into_iter().map(|count| self.per_run(count)).collect()
    }

    /// The functions that call one of `callees` or hold an inlined copy of one.
    pub(super) fn callers_of(&self, callees: FxHashSet<FunctionId>) -> FxHashSet<FunctionId> {
        let Profile { frames, stacks, .. } = self.profile;
        let inlined = frames.iter().filter_map(|frame| Some((frames[frame.parent?].function, frame.function)));
        // A program without -pg has stacks and no counts.
        let on_stacks = stacks.iter().filter_map(|(_, stack)| {
            let caller = self.profile.frame_at(stacks[stack.caller?].top).function;
            Some((caller, self.profile.owner_at(stack.top)))
        });
        let links = self.arcs().map(|(caller, callee, _)| (caller, callee)).chain(inlined).chain(on_stacks);
        links.filter(|(_, callee)| callees.contains(callee)).map(|(caller, _)| caller).collect()
    }
}

/// A call from one body of a function to another, such as an outlined part, is the compiler's doing.
fn is_recursive(profile: &Profile, call: &Call) -> bool {
    profile.frame_at(call.from).body == call.to
}

fn sum_by_run(runs: &SamplesByRun, ids: impl IntoIterator<Item = FunctionId> + Clone) -> Vec<Samples> {
    runs.iter().map(|run| ids.clone().into_iter().filter_map(|id| run.get(&id)).fold(0.0, |sum, it| sum + it)).collect()
}
