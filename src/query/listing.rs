//! Each function's time and calls, line by line.

use std::collections::{BTreeMap, BTreeSet};

use index_vec::index_vec;
use regex_lite::Regex;

use super::executions::executions_of_lines;
use super::{Times, passes};
use crate::model::profile::{FrameId, FunctionId, Location, Profile, Role, SourceLine};
use crate::model::view::View;
use crate::support::Samples;
use crate::support::grouped::Grouped;

#[derive(Clone, Copy, Default)]
pub struct LineCost {
    pub own: Samples,
    /// In code inlined at this line.
    pub inlined: Samples,
    /// In the functions called from this line or from the code inlined at it, as far as stacks were measured.
    pub called: Samples,
    /// Counted calls made from this line.
    pub calls: u64,
    /// How often it ran, where that was counted.
    pub executions: u64,
}

impl LineCost {
    pub fn total(&self) -> Samples {
        self.own + self.inlined
    }

    /// The one order of lines. A line costs what it inlined and called too.
    pub fn costlier_first(&self, other: &Self) -> std::cmp::Ordering {
        (other.total() + other.called).total_cmp(&(self.total() + self.called)).then(other.calls.cmp(&self.calls))
    }
}

#[derive(Default)]
pub struct Listing<'p> {
    pub lines: BTreeMap<&'p SourceLine, LineCost>,
    /// In code that the compiler tied to no line.
    pub without_line: LineCost,
    /// Its own samples with those of the library code that it uses, since both are the same programmer's to mend.
    pub weight: Samples,
}

/// The listings of the functions that match or, without a filter, have time on their lines.
/// The user's own code comes first, and the hottest first.
pub fn listings<'p>(times: &Times<'p>, filter: Option<&Regex>) -> Vec<(FunctionId, Listing<'p>)> {
    let functions = &times.profile.functions;
    let is_not_the_users = |id: FunctionId| !times.profile.is_users(id);
    let mut listings = all_listings(times);
    if filter.is_some() {
        // A function that was only called has nothing on its lines, but can still be asked for.
        for id in functions.indices().filter(|&id| times.calls[id].count().is_some()) {
            listings.entry(id).or_default();
        }
    }
    listings.retain(|&id, listing| {
        let function = &functions[id];
        let has_lines = !listing.lines.is_empty() || function.line.is_some();
        let has_time = listing.weight > 0.0 || (listing.total() > 0.0 && !is_not_the_users(id));
        has_lines && (filter.is_some() || has_time || times.total.samples == 0.0) && passes(filter, &function.name)
    });
    let mut ranked: Vec<_> = listings.into_iter().collect();
    ranked.sort_by(|(a, of_a), (b, of_b)| {
        (is_not_the_users(*a).cmp(&is_not_the_users(*b)))
            .then(of_b.weight.total_cmp(&of_a.weight))
            .then_with(|| of_b.total().total_cmp(&of_a.total()))
    });
    ranked
}

/// Each function's own samples, by the number of a line in its own file.
pub fn own_samples_by_line(view: &View) -> BTreeMap<(FunctionId, u32), Samples> {
    let (profile, mut sums) = (view.profile, BTreeMap::new());
    for sample in view.samples.iter().filter(|sample| sample.weight > 0.0) {
        let (function, at) = (profile.sampled_frame(sample).function, profile.location_of(sample).line.as_ref());
        *sums.entry((function, profile.functions[function].line_in_own_file(at))).or_default() += sample.weight;
    }
    sums
}

/// Of every function with time or calls on its lines.
pub fn all_listings<'p>(times: &Times<'p>) -> BTreeMap<FunctionId, Listing<'p>> {
    let profile = times.profile;
    let mut listings: BTreeMap<FunctionId, Listing> = BTreeMap::new();
    let function_of = |frame: FrameId| profile.frames[frame].function;
    for sample in times.view.samples.iter() {
        let location = profile.location_of(sample);
        let mut stack = profile.stacks.entries(sample.stack);
        let in_users_module = stack.find(|&at| profile.modules[profile.module_at(at)].role == Role::Users);
        let (user, _) = outside_system(profile, in_users_module.map_or(location, |at| &profile.locations[at]));
        listings.entry(function_of(user)).or_default().weight += sample.weight;
        let listing = listings.entry(function_of(location.frame)).or_default();
        listing.add(location.line.as_ref(), |cost| cost.own += sample.weight);
    }
    for call in times.view.calls.iter() {
        let (frame, line) = outside_system(profile, &profile.locations[call.from]);
        let listing = listings.entry(function_of(frame)).or_default();
        listing.add(line, |cost| cost.calls = cost.calls.saturating_add(call.count));
    }
    for ((function, line), executions) in executions_of_lines(&times.view) {
        listings.entry(function).or_default().add(Some(line), |cost| cost.executions = executions);
    }
    add_time_beneath_lines(times, &mut listings);
    listings
}

/// A function's lines add up to its inclusive time. So where it is on a stack several times, as in recursion, the sample
/// goes to the innermost of those lines.
fn add_time_beneath_lines<'p>(times: &Times<'p>, listings: &mut BTreeMap<FunctionId, Listing<'p>>) {
    let (profile, steps) = (times.profile, &times.steps.list);
    for (step, (inlined, called)) in steps.iter().zip(time_beneath_callers(times)) {
        if let Some(caller) = step.caller.filter(|_| inlined + called > 0.0) {
            listings.entry(profile.frames[steps[caller].frame].function).or_default().add(step.call_site, |cost| {
                cost.inlined += inlined;
                cost.called += called;
            });
        }
    }
}

/// For each step, the inlined and the called time in it and beneath it, without that in which its caller recurs.
fn time_beneath_callers(times: &Times) -> Vec<(Samples, Samples)> {
    let (profile, steps) = (times.profile, &times.steps.list);
    let frame_of = |step: usize| &profile.frames[steps[step].frame];
    let beneath = |step: usize, is_inlined: bool| match is_inlined {
        true => (steps[step].within, steps[step].called),
        false => (0.0, steps[step].total.measured),
    };
    let mut sums: Vec<_> = (0..steps.len()).map(|step| beneath(step, frame_of(step).parent.is_some())).collect();
    let callees = Grouped::new(steps.len(), steps.iter().enumerate().filter_map(|(it, step)| Some((step.caller?, it))));
    let mut pending: Vec<_> = (0..steps.len()).filter(|&step| steps[step].caller.is_none()).map(|it| (it, 0)).collect();
    // Each step on the path has the depth at which its body starts, and that of the same function further up.
    let mut path: Vec<(usize, usize, Option<usize>)> = Vec::new();
    let mut innermost = index_vec![None; profile.functions.len()];
    while let Some((step, depth)) = pending.pop() {
        for (left, _, outer) in path.drain(depth..).rev() {
            innermost[frame_of(left).function] = outer;
        }
        let body_depth = if frame_of(step).parent.is_some() { path[depth - 1].1 } else { depth };
        let outer = innermost[frame_of(step).function].replace(depth);
        path.push((step, body_depth, outer));
        if let Some(outer) = outer {
            let (sum, (inlined, called)) = (&mut sums[path[outer + 1].0], beneath(step, body_depth <= outer));
            *sum = (difference(sum.0, inlined), difference(sum.1, called));
        }
        pending.extend(callees.get(step).iter().map(|&callee| (callee, depth + 1)));
    }
    sums
}

/// Without what rounding leaves of equal sums.
fn difference(whole: Samples, part: Samples) -> Samples {
    if whole - part > 1e-9 * whole { whole - part } else { 0.0 }
}

/// Where a location lies once code inlined from system headers is given to the function that uses it.
pub(super) fn outside_system<'p>(profile: &'p Profile, location: &'p Location) -> (FrameId, Option<&'p SourceLine>) {
    let (mut frame, mut line) = (location.frame, location.line.as_ref());
    while profile.function_of(frame).is_system
        && let Some(parent) = profile.frames[frame].parent
    {
        (frame, line) = (parent, profile.frames[frame].call_site.as_ref());
    }
    (frame, line)
}

impl<'p> Listing<'p> {
    fn add(&mut self, line: Option<&'p SourceLine>, change: impl FnOnce(&mut LineCost)) {
        match line.filter(|at| at.line != 0) {
            Some(line) => change(self.lines.entry(line).or_default()),
            None => change(&mut self.without_line),
        }
    }

    fn total(&self) -> Samples {
        self.lines.values().map(LineCost::total).sum::<Samples>() + self.without_line.total()
    }

    /// The function's first line and its `count` costliest ones, each with `context` lines around it.
    pub fn costliest_lines(&self, start: Option<&SourceLine>, count: usize, context: u32) -> BTreeSet<SourceLine> {
        let mut costly: Vec<_> = self.lines.iter().collect();
        costly.sort_by(|(_, a), (_, b)| a.costlier_first(b));
        let mut shown: BTreeSet<_> = start.filter(|start| start.line > 0).cloned().into_iter().collect();
        for (at, _) in costly.into_iter().take(count) {
            let floor =
                start.filter(|start| start.file == at.file && start.line <= at.line).map_or(1, |it| it.line.max(1));
            let around = at.line.saturating_sub(context).max(floor)..=at.line.saturating_add(context);
            shown.extend(around.map(|line| SourceLine { file: at.file.clone(), line }));
        }
        shown
    }
}
