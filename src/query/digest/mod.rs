//! A profile reduced to what a reader elsewhere needs to add up any metric, threads and period by itself, as the HTML
//! page does: the stacks as a tree of functions and lines, the samples, and the counted calls.

mod overview;
mod stacks;

use index_vec::{IndexVec, index_vec};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::steps::Steps;
use super::{Link, Links, StackSource, Times, View, cycles};
use crate::model::metric::DEFAULT_METRIC;
use crate::model::profile::{BodyId, FunctionId, Profile, Sample, SourceLine, ThreadId};
use crate::model::view::Focus;
use crate::query::listing::outside_system;
use crate::support::Samples;
pub use overview::Overview;
pub use stacks::{Bounds, DigestStep};

/// The coldest are left out.
pub const MAX_FUNCTIONS: usize = 50_000;
const MAX_STEPS: usize = 500_000;
/// For the first metric and for each other: how many of the user's bodies have their instructions shown.
const USERS_BODIES: [usize; 2] = [40, 10];
const LIBRARY_BODIES: usize = 3;
/// How many lines are shown around one that has samples.
const CONTEXT: u32 = 3;

/// Wherever a function is an `Option`, `None` stands for all that is left out.
pub struct Digest<'p> {
    /// Of the first metric, which alone has all the counts, and may have estimated stacks.
    pub times: Times<'p>,
    /// The hottest come first.
    pub functions: IndexSet<FunctionId>,
    pub steps: Vec<DigestStep<'p>>,
    /// Each with its innermost step.
    pub samples: Vec<(usize, Sample)>,
    pub calls: IndexMap<CallSite<'p>, u64>,
    /// Those with neither samples nor counts, as to inlined code that made a call.
    pub bare_links: Vec<Link<'p>>,
    pub cycles: FxHashMap<FunctionId, usize>,
    pub is_start_up: IndexVec<FunctionId, bool>,
    pub bounds: Option<Bounds<'p>>,
}

impl<'p> Digest<'p> {
    /// Of every metric. The slices at the ends of the period stay whole, so that a part of it is divided only once.
    pub fn of_all_metrics(profile: &'p Profile, focus: &Focus) -> Self {
        let first = View::new(profile, &Focus { metric: DEFAULT_METRIC, ..focus.clone() });
        let is_in_period = |sample: &Sample| match (&focus.period, sample.slice) {
            (Some(period), Some(slice)) if sample.lifetime.is_none() => slice.share_in(period) > 0.0,
            _ => true,
        };
        let samples = profile.samples.iter().filter(|it| focus.has_thread(it.thread) && is_in_period(it));
        let of_own_code = |it: &Sample| Sample { variance: it.own_variance(&profile.metrics[it.metric]), ..*it };
        Self::new(first, samples.map(of_own_code).collect(), |thread| thread, MAX_STEPS)
    }

    /// Of one view as a whole, as if it were the first metric in one thread with no clock.
    pub fn of_view(view: &View<'p>) -> Self {
        let thread = ThreadId::new(0);
        let mut sums = IndexMap::new();
        for sample in view.samples.iter() {
            let plain = Sample { thread, metric: DEFAULT_METRIC, slice: None, ..sample.part(0.0) };
            let sum = sums.entry((sample.stack, sample.activity)).or_insert(plain);
            sum.weight += sample.weight;
            sum.variance += sample.own_variance(view.metric);
        }
        Self::new(view.clone(), sums.into_values().collect(), |_| ThreadId::new(0), MAX_STEPS)
    }

    fn new(first: View<'p>, samples: Vec<Sample>, thread_of: fn(ThreadId) -> ThreadId, max_steps: usize) -> Self {
        let profile = first.profile;
        let all_steps = steps_by_share(&first, &samples);
        let times = Times::of(first);
        let links = Links::between_functions(&times);
        let functions = hottest_functions(&times, &links, &all_steps);
        let (steps, innermost) = stacks::merge(profile, &all_steps, &functions, max_steps);
        let is_kept = |link: &Link| functions.contains(&link.caller) && functions.contains(&link.callee);
        let bare_links = links.flows.iter().filter(|(_, flow)| flow.time.samples == 0.0 && flow.calls == 0);
        let is_estimated = times.total.stacks != StackSource::Measured;
        Self {
            samples: samples.iter().map(|sample| (innermost[all_steps.tops[sample.stack]], *sample)).collect(),
            calls: by_site(&times.view, &functions, thread_of),
            bare_links: bare_links.map(|(link, _)| *link).filter(is_kept).collect(),
            cycles: cycles(&times.view),
            is_start_up: all_steps.start_up_code(profile),
            bounds: is_estimated.then(|| Bounds::new(&times, &links, &functions, &steps)),
            times,
            functions,
            steps,
        }
    }

    /// The bodies that lead each metric. The user's lead with the library code that they call.
    pub fn leading_bodies(&self) -> Vec<BodyId> {
        let profile = self.times.profile;
        let is_users = |&body: &BodyId| profile.is_in_users_module(profile.owner(body));
        let mut weights: IndexMap<_, Samples> = IndexMap::new();
        for (_, sample) in &self.samples {
            let bodies = || profile.stacks.entries(sample.stack).map(|at| profile.frame_at(at).body);
            for body in bodies().take(1).filter(|body| !is_users(body)).chain(bodies().find(is_users)) {
                *weights.entry((sample.metric, body)).or_default() += sample.weight;
            }
        }
        weights.sort_by(|_, a, _, b| b.total_cmp(a));
        let (mut taken, mut leading) = (FxHashMap::default(), Vec::new());
        for (metric, body) in weights.into_keys() {
            let most =
                if is_users(&body) { USERS_BODIES[usize::from(metric != DEFAULT_METRIC)] } else { LIBRARY_BODIES };
            let count = taken.entry((metric, is_users(&body))).or_insert(0);
            if *count < most {
                *count += 1;
                leading.push(body);
            }
        }
        leading
    }

    /// The line that a sample was taken on.
    pub fn line_of(&self, step: usize, sample: &Sample) -> Option<&'p SourceLine> {
        self.steps[step].function.and(self.times.profile.location_of(sample).line.as_ref())
    }

    /// The lines that a listing of any view can show, each with its function. Those of the hottest function come first,
    /// and those that have only calls last.
    pub fn lines(&self) -> impl Iterator<Item = (FunctionId, SourceLine)> {
        let start_of = |function: FunctionId| self.times.profile.functions[function].line.as_ref();
        let sampled = self.samples.iter().map(|(step, it)| (self.steps[*step].function, self.line_of(*step, it)));
        let calling = self.steps.iter().filter_map(|step| Some((self.steps[step.caller?].function, step.call_site)));
        let starts = self.steps.iter().map(|step| (step.function, step.function.and_then(start_of)));
        let hot = sampled.chain(calling).chain(starts).filter_map(|(function, at)| function.zip(at)).unique();
        let hot = hot.sorted_by_key(|(function, _)| self.functions.get_index_of(function));
        let with_context = hot.flat_map(move |(function, at)| {
            let start = start_of(function).filter(|start| start.file == at.file && start.line <= at.line);
            let first = at.line.saturating_sub(CONTEXT).max(start.map_or(1, |start| start.line));
            (first..=at.line.saturating_add(CONTEXT)).map(move |line| (function, SourceLine { line, ..at.clone() }))
        });
        let of_calls = self.calls.keys().filter_map(|site| Some((site.user?, site.line?.clone())));
        let of_the_rest = self.functions.iter().filter_map(move |&id| Some((id, start_of(id)?.clone())));
        with_context.chain(of_calls).chain(of_the_rest).filter(|(_, at)| at.line > 0)
    }
}

/// Metrics differ in their units, so each sample weighs its share of its metric.
fn steps_by_share<'p>(first: &View<'p>, samples: &[Sample]) -> Steps<'p> {
    let mut totals = vec![0.0; first.profile.metrics.len()];
    for sample in samples {
        totals[sample.metric.index()] += sample.weight;
    }
    let mut shares = first.clone();
    shares.samples = samples.iter().map(|it| it.part(1.0 / totals[it.metric.index()].max(1.0))).collect();
    Steps::of(&shares)
}

/// Those on the stacks, and then those that were only called.
fn hottest_functions(times: &Times, links: &Links, steps: &Steps) -> IndexSet<FunctionId> {
    let profile = times.profile;
    let mut shares: IndexVec<FunctionId, Option<Samples>> = index_vec![None; profile.functions.len()];
    for step in &steps.list {
        *shares[profile.frames[step.frame].function].get_or_insert(0.0) += step.total.all;
    }
    let mut all: Vec<_> = shares.indices().filter(|&id| shares[id].is_some() || times.is_active(id)).collect();
    let (share, calls) = (|id: FunctionId| shares[id].unwrap_or(-1.0), |id: FunctionId| times.calls[id].count());
    all.sort_by(|&a, &b| share(b).total_cmp(&share(a)).then(calls(b).cmp(&calls(a))));
    all.into_iter().chain(links.functions(times)).unique().take(MAX_FUNCTIONS).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallKind {
    /// From another function. Only these are a function's calls.
    Entry,
    Recursion,
    /// To an outlined part or a parallel region, which is the compiler's doing.
    Part,
}

#[derive(PartialEq, Eq, Hash)]
pub struct CallSite<'p> {
    /// `None` too where a function calls a part of itself.
    pub caller: Option<FunctionId>,
    pub callee: FunctionId,
    /// The function on whose `line` the call stands, which for system code is the one that it is inlined into.
    pub user: Option<FunctionId>,
    pub line: Option<&'p SourceLine>,
    pub kind: CallKind,
    pub thread: ThreadId,
}

pub(super) fn by_site<'p>(
    view: &View<'p>,
    functions: &IndexSet<FunctionId>,
    thread_of: fn(ThreadId) -> ThreadId,
) -> IndexMap<CallSite<'p>, u64> {
    let (profile, is_region) = (view.profile, view.profile.region_bodies());
    let kept = |function: FunctionId| functions.contains(&function).then_some(function);
    let mut counts: IndexMap<CallSite, u64> = IndexMap::new();
    for call in view.calls.iter() {
        let Some(callee) = kept(profile.owner(call.to)) else { continue };
        let from = profile.frame_at(call.from);
        let kind = match profile.owner(from.body) == callee {
            _ if is_region[call.to] => CallKind::Part,
            true if from.body == call.to => CallKind::Recursion,
            true => CallKind::Part,
            false => CallKind::Entry,
        };
        let caller = kept(from.function).filter(|&caller| caller != callee || kind == CallKind::Recursion);
        let (frame, line) = outside_system(profile, &profile.locations[call.from]);
        let user = kept(profile.frames[frame].function);
        let site = CallSite { caller, callee, user, line: user.and(line), kind, thread: thread_of(call.thread) };
        let count = counts.entry(site).or_default();
        *count = count.saturating_add(call.count);
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::builder::Builder;

    #[test]
    fn a_stack_that_is_too_cold_loses_its_callers_and_keeps_its_own_function() {
        let profile = Builder::recorded().samples("main hot", 90.0).samples("main rare rarer leaf", 1.0).0;
        let stacks = |max_steps| -> Vec<_> {
            let digest = Digest::new(profile.view(), profile.samples.clone(), |thread| thread, max_steps);
            let name =
                |step: usize| digest.steps[step].function.map_or("?".into(), |id| profile.functions[id].name.short());
            let path =
                |top| std::iter::successors(Some(top), |&step: &usize| digest.steps[step].caller).map(name).join(" < ");
            digest.samples.iter().map(|(step, sample)| (path(*step), sample.weight)).collect()
        };
        assert_eq!(stacks(5), [("hot < main".into(), 90.0), ("leaf < rarer < rare < main".into(), 1.0)]);
        assert_eq!(stacks(2), [("hot < main".into(), 90.0), ("leaf < ? < main".into(), 1.0)]);
    }
}
