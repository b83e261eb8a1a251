//! One side of a comparison: the sum of its runs, and each run's own samples and clocks.

use std::borrow::Cow;

use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::clocks::{Clocks, Wall};
use super::instructions::{Instructions, leave_out_spinning};
use super::statistics::{Contrast, Series};
use super::sums::{FunctionSums, Sums};
use crate::model::metric::{DEFAULT_METRIC, Metric};
use crate::model::profile::{Call, FunctionId, Profile};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::query::calls::Calls;
use crate::query::times::{Inclusive, Times};
use crate::query::total::samples_where;
use crate::query::waits::{WaitKinds, waits_by_function};
use crate::support::{Samples, saturating_sum};

/// The places of the two sides in every pair.
pub const OLD: usize = 0;
pub const NEW: usize = 1;

/// One function, on each side that has it.
pub type Ids = [Option<FunctionId>; 2];

/// What both sides have measured alike, and so what the total is and what is judged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The whole CPU time of saved runs, less the cost of counting calls where that is known.
    Clocks,
    /// All the samples that were selected.
    Samples,
    /// The samples in the executable, as only one side was recorded by gmonr's runtime.
    Executable,
}

/// The mean of a side's runs. Values are in the metric's unit.
#[derive(Clone, Copy)]
pub struct Figures {
    pub value: f64,
    pub percent: f64,
    /// Summed over the runs, in samples.
    pub inclusive: Inclusive,
    pub inclusive_value: f64,
    pub inclusive_percent: f64,
    pub inclusive_low_value: f64,
    pub inclusive_high_value: f64,
    pub calls: Calls,
    /// Calls to itself, which `calls` leaves out.
    pub recursive_calls: u64,
}

pub struct Side<'p> {
    pub profile: &'p Profile,
    pub times: Times<'p>,
    sums: FunctionSums,
    /// Of all the samples.
    totals: Sums,
    /// For each run, if they were saved and the view is of all their CPU time.
    clocks: Vec<Clocks>,
    /// If the view is of a period: how many times as much would have fitted into it, had the threads always had a core.
    pub(super) hindrance: f64,
    /// Whatever the metric.
    calls: Cow<'p, [Call]>,
    calls_to: IndexVec<FunctionId, Calls>,
    recursive_calls: IndexVec<FunctionId, u64>,
    /// Of the functions that have waits among their own samples.
    pub waits: FxHashMap<FunctionId, WaitKinds>,
    /// If the view is of CPU time or of these.
    pub(super) instructions: Option<Instructions>,
}

impl Basis {
    pub(super) fn of(sides: [&Side; 2]) -> Self {
        if sides[OLD].is_recorded() != sides[NEW].is_recorded() {
            Self::Executable
        } else if sides.iter().all(|side| !side.clocks.is_empty()) {
            Self::Clocks
        } else {
            Self::Samples
        }
    }
}

impl Figures {
    /// Of a total.
    pub(super) fn whole(value: f64) -> Self {
        Self {
            value,
            percent: 100.0,
            inclusive: Inclusive::default(),
            inclusive_value: value,
            inclusive_percent: 100.0,
            inclusive_low_value: value,
            inclusive_high_value: value,
            calls: Calls::Unknown,
            recursive_calls: 0,
        }
    }
}

impl<'p> Side<'p> {
    pub fn new(mut view: View<'p>, mut clocks: Vec<Clocks>) -> Self {
        let hindrance = if view.focus.period.is_some() { hindrance_in(&view) } else { 1.0 };
        // Time spent ready with no core is the machine's doing.
        if view.samples.iter().any(|sample| sample.activity == Activity::Ready) {
            view.samples.to_mut().retain(|sample| sample.activity != Activity::Ready);
        }
        if view.metric.has_exact_self {
            leave_out_spinning(&mut view);
        }
        let (profile, runs) = (view.profile, view.runs.len().max(1));
        // Clocks can be set beside samples only if those have a rate.
        if !is_of_cpu_time(&view) || !is_whole(&view) || profile.rate == 0 || clocks.len() != runs {
            clocks.clear();
        }
        let counted = view.in_metric(if view.metric.has_exact_self { view.focus.metric } else { DEFAULT_METRIC });
        let mut recursive_calls = index_vec![0u64; profile.functions.len()];
        for call in counted.calls.iter().filter(|call| is_recursive(profile, call)) {
            let sum = &mut recursive_calls[profile.owner(call.to)];
            *sum = sum.saturating_add(call.count);
        }
        let (sums, calls_to) = (FunctionSums::of(&view), Calls::of_functions(&counted));
        let totals = totals_of(&view, &sums);
        Self {
            profile,
            waits: waits_by_function(&view),
            instructions: Instructions::beside(&view).filter(|_| is_of_cpu_time(&view) || view.metric.has_exact_self),
            times: Times::of(view),
            sums,
            totals,
            clocks,
            hindrance,
            calls: counted.calls,
            calls_to,
            recursive_calls,
        }
    }

    pub fn runs(&self) -> usize {
        self.totals.by_run.len()
    }

    pub fn is_of_cpu_time(&self) -> bool {
        is_of_cpu_time(&self.times.view)
    }

    /// Whether a run had several threads or processes, whose counts may depend on which came first.
    pub(super) fn may_race(&self) -> bool {
        self.times.view.threads().count() > self.runs()
    }

    /// Whether gmonr's runtime recorded it, and not the system's.
    pub(super) fn is_recorded(&self) -> bool {
        self.profile.threads.iter().any(|thread| thread.has_stacks)
    }

    /// Whether its calls were counted, even if there were none.
    pub fn has_counts(&self) -> bool {
        !self.calls.is_empty() || (self.profile.modules[0].counts_calls && self.times.view.focus.period.is_none())
    }

    /// Each run's, if all are known.
    pub(super) fn walls(&self) -> Option<Vec<Wall>> {
        self.clocks.iter().map(|clocks| clocks.wall).collect::<Option<Vec<_>>>().filter(|walls| !walls.is_empty())
    }

    /// The mean, as it was measured.
    pub fn wall_seconds(&self) -> Option<f64> {
        Some(self.walls()?.iter().map(|wall| wall.measured_seconds).sum::<f64>() / self.runs() as f64)
    }

    /// The same threads and period in the time that they were blocked, if that was recorded.
    pub(super) fn waiting(&self) -> Option<View<'p>> {
        Some(self.times.view.in_metric(self.profile.metrics.named(Metric::WAITING)?))
    }

    /// What stands for the wall time of chosen threads: in each run, the longest that one of them ran and waited.
    pub(super) fn longest_lives(&self) -> Option<Sums> {
        let view = &self.times.view;
        if !self.is_of_cpu_time() || view.focus.threads.is_none() || view.focus.period.is_some() {
            return None;
        }
        let (running, waiting) = (view.samples_by_thread(), self.waiting()?.samples_by_thread());
        let mut lives = Sums::zero(self.runs());
        for thread in view.threads() {
            let longest = &mut lives.by_run[view.run_of(thread)];
            *longest = longest.max(running[thread] + waiting[thread]);
        }
        Some(Sums { variance: lives.total(), ..lives })
    }

    /// The mean of what the samples cover.
    pub fn profiled_value(&self) -> f64 {
        self.mean(self.times.total.samples)
    }

    pub(super) fn per_run(&self, calls: u64) -> u64 {
        calls.saturating_add(self.runs() as u64 / 2) / self.runs() as u64
    }

    pub(super) fn mean(&self, samples: Samples) -> f64 {
        self.times.total.value(samples) / self.runs() as f64
    }

    /// How many samples make one of the metric's unit.
    pub(super) fn rate(&self) -> f64 {
        if self.times.total.metric.is_time() { f64::from(self.times.total.rate.unwrap_or(1)) } else { 1.0 }
    }

    pub(super) fn figures(&self, id: FunctionId) -> Figures {
        let (function, times) = (&self.profile.functions[id], &self.times);
        let module = &self.profile.modules[function.module];
        let is_counted = !self.calls.is_empty() && module.counts_calls && !module.is_foreign;
        let never_ran = is_counted && !times.is_active(id) && !function.is_inlined;
        let calls = match self.calls_to[id] {
            Calls::Unknown if never_ran && *function.symbol != *b"main" => Calls::Exactly(0),
            Calls::Unknown => Calls::Unknown,
            Calls::AtLeast(count) => Calls::AtLeast(self.per_run(count)),
            Calls::Exactly(count) => Calls::Exactly(self.per_run(count)),
        };
        let (own, inclusive) = (times.own[id], times.inclusive[id]);
        Figures {
            value: self.mean(own),
            percent: times.total.percent(own),
            inclusive,
            inclusive_value: self.mean(inclusive.samples),
            inclusive_percent: times.total.percent(inclusive.samples),
            inclusive_low_value: self.mean(inclusive.low),
            inclusive_high_value: self.mean(inclusive.high),
            calls,
            recursive_calls: self.per_run(self.recursive_calls[id]),
        }
    }

    pub(super) fn total(&self, basis: Basis) -> Figures {
        let calls = self.per_run(saturating_sum(self.calls.iter().map(|call| call.count)));
        let calls = if self.calls.is_empty() { Calls::Unknown } else { Calls::Exactly(calls) };
        let percent = self.times.total.percent(self.times.total.samples);
        Figures { calls, percent, inclusive_percent: percent, ..Figures::whole(self.mean(self.totals(basis).total())) }
    }

    /// Of these functions together.
    pub(super) fn own_sums(&self, ids: impl IntoIterator<Item = FunctionId>) -> Sums {
        let mut all = Sums::zero(self.runs());
        ids.into_iter().filter_map(|id| self.sums.own.get(&id)).for_each(|sums| all.add(sums));
        all
    }

    pub(super) fn inclusive_sums(&self, id: Option<FunctionId>) -> Sums {
        id.and_then(|id| self.sums.inclusive.get(&id)).cloned().unwrap_or_else(|| Sums::zero(self.runs()))
    }

    /// In samples.
    pub(super) fn totals(&self, basis: Basis) -> Sums {
        match basis {
            // Samples can exceed the clocks, which miss children that nobody waited for.
            Basis::Clocks => {
                let runs = self.clocks.iter().zip(&self.totals.by_run);
                Sums::unsampled(runs.map(|(clocks, &samples)| samples.max(clocks.cpu_seconds * self.rate())).collect())
            }
            Basis::Samples => self.totals.clone(),
            Basis::Executable => {
                self.own_sums(self.profile.functions.indices().filter(|&id| self.is_in_executable(id)))
            }
        }
    }

    pub(super) fn is_in_executable(&self, id: FunctionId) -> bool {
        self.profile.functions[id].module == 0
    }

    /// One figure on both sides, in the metric's unit or else in percent.
    pub(super) fn contrast(sides: [&Side; 2], sums: [Sums; 2], normalize: bool, is_paired: bool) -> Contrast {
        let (variance, samples) = (sums[OLD].variance + sums[NEW].variance, sums[OLD].total() + sums[NEW].total());
        let series =
            |side: usize| Series { samples: sums[side].by_run.clone(), exposures: sides[side].exposures(normalize) };
        Contrast {
            sides: [OLD, NEW].map(series),
            is_paired,
            dispersion: if samples > 0.0 { variance / samples } else { 1.0 },
            is_time: sides[NEW].times.total.metric.is_time(),
        }
    }

    /// What each run's samples are divided by, to give the metric's unit or percent.
    fn exposures(&self, normalize: bool) -> Vec<f64> {
        self.totals.by_run.iter().map(|total| if normalize { total.max(1.0) / 100.0 } else { self.rate() }).collect()
    }

    /// The function whose body made each counted call, the callee and the count, summed over the runs.
    pub(super) fn arcs(&self) -> impl Iterator<Item = (FunctionId, FunctionId, u64)> {
        self.calls.iter().map(|call| (self.profile.owner_at(call.from), self.profile.owner(call.to), call.count))
    }

    /// The calls to each function in one run, its calls to itself included, as far as both sides can count them.
    pub(super) fn all_calls(&self, basis: Basis) -> IndexVec<FunctionId, u64> {
        let mut calls = index_vec![0u64; self.profile.functions.len()];
        for call in self.calls.iter() {
            let (caller, callee) = (self.profile.owner_at(call.from), self.profile.owner(call.to));
            let is_to_own_part = caller == callee && !is_recursive(self.profile, call);
            if !is_to_own_part && (basis != Basis::Executable || self.is_in_executable(caller)) {
                calls[callee] = calls[callee].saturating_add(call.count);
            }
        }
        calls.into_iter().map(|count| self.per_run(count)).collect()
    }

    /// The functions that call one of `callees` or hold an inlined copy of one.
    pub(super) fn callers_of(&self, callees: FxHashSet<FunctionId>) -> FxHashSet<FunctionId> {
        self.links().filter(|(_, callee)| callees.contains(callee)).map(|(caller, _)| caller).collect()
    }

    pub(super) fn callees_of(&self, caller: FunctionId) -> FxHashSet<FunctionId> {
        self.links().filter(|&(from, _)| from == caller).map(|(_, callee)| callee).collect()
    }

    /// Each is a caller and its callee, and may come many times.
    fn links(&self) -> impl Iterator<Item = (FunctionId, FunctionId)> {
        let Profile { frames, stacks, .. } = self.profile;
        let inlined = frames.iter().filter_map(|frame| Some((frames[frame.parent?].function, frame.function)));
        // A program without -pg has stacks and no counts.
        let on_stacks = stacks.iter().filter_map(|(_, stack)| {
            let caller = self.profile.frame_at(stacks[stack.caller?].top).function;
            Some((caller, self.profile.owner_at(stack.top)))
        });
        self.arcs().map(|(caller, callee, _)| (caller, callee)).chain(inlined).chain(on_stacks)
    }

    /// The function that calls this one most often, or else the user's function that has most of its samples beneath it.
    pub(super) fn chief_caller(&self, callee: FunctionId) -> Option<FunctionId> {
        let (profile, mut weights) = (self.profile, FxHashMap::<FunctionId, f64>::default());
        for (caller, _, count) in self.arcs().filter(|&(from, to, _)| to == callee && from != callee) {
            *weights.entry(caller).or_default() += count as f64;
        }
        if weights.is_empty() {
            for sample in self.times.view.samples.iter().filter(|it| profile.sampled_frame(it).function == callee) {
                if let Some(caller) = profile.users_functions(sample).find(|&id| id != callee) {
                    *weights.entry(caller).or_default() += sample.weight;
                }
            }
        }
        weights.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(caller, _)| caller)
    }
}

fn is_of_cpu_time(view: &View) -> bool {
    view.focus.metric == DEFAULT_METRIC && view.metric.is_time()
}

fn hindrance_in(view: &View) -> f64 {
    let Some(wall) = view.profile.metrics.named(Metric::WALL).map(|wall| view.in_metric(wall)) else { return 1.0 };
    let unhindered = samples_where(&wall, |sample| sample.activity != Activity::Ready);
    (samples_where(&wall, |_| true) / unhindered.max(1.0)).max(1.0)
}

fn is_whole(view: &View) -> bool {
    view.focus.threads.is_none() && view.focus.period.is_none()
}

fn totals_of(view: &View, sums: &FunctionSums) -> Sums {
    let mut totals = Sums::zero(view.runs.len().max(1));
    sums.own.values().for_each(|sums| totals.add(sums));
    let is_exact = view.metric.has_exact_total && is_whole(view);
    // The fractions of a shared bin add up to whole samples, but a wait has any length.
    for total in totals.by_run.iter_mut().filter(|total| is_exact || (**total - total.round()).abs() < 1e-6) {
        *total = total.round();
    }
    if is_exact { Sums::unsampled(totals.by_run) } else { totals }
}

/// A call from one body of a function to another, such as an outlined part, is the compiler's doing.
fn is_recursive(profile: &Profile, call: &Call) -> bool {
    profile.frame_at(call.from).body == call.to
}
