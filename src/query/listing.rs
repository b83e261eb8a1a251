//! Each function's time and calls, line by line.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use regex_lite::Regex;

use super::{FrameTimes, Times, passes};
use crate::model::profile::{FrameId, FunctionId, Location, Profile, Role, SourceLine};
use crate::support::Samples;

#[derive(Clone, Copy, Default)]
pub struct LineCost {
    pub own: Samples,
    /// In code inlined at this line.
    pub inlined: Samples,
    /// In the functions called from this line, as far as stacks were measured.
    pub called: Samples,
    /// Counted calls made from this line.
    pub calls: u64,
}

impl LineCost {
    pub fn total(&self) -> Samples {
        self.own + self.inlined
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
    let is_not_the_users =
        |id: FunctionId| functions[id].is_system || times.profile.modules[functions[id].module].role != Role::Users;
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

/// Of every function with time or calls on its lines.
pub fn all_listings<'p>(times: &Times<'p>) -> BTreeMap<FunctionId, Listing<'p>> {
    let profile = times.profile;
    let mut listings: BTreeMap<FunctionId, Listing> = BTreeMap::new();
    let function_of = |frame: FrameId| profile.frames[frame].function;
    for sample in &profile.samples {
        let location = profile.location_of(sample);
        let mut stack = profile.stacks.entries(sample.stack);
        let in_users_module = stack.find(|&at| profile.modules[profile.module_at(at)].role == Role::Users);
        let (user, _) = outside_system(profile, in_users_module.map_or(location, |at| &profile.locations[at]));
        listings.entry(function_of(user)).or_default().weight += sample.weight;
        let listing = listings.entry(function_of(location.frame)).or_default();
        listing.add(location.line.as_ref(), |cost| cost.own += sample.weight);
    }
    for (frame, &samples) in profile.frames.iter().zip(&FrameTimes::of(profile).within) {
        // A function inlined into itself has its time on its own lines already.
        if let Some(parent) = frame.parent.filter(|&parent| samples > 0.0 && function_of(parent) != frame.function) {
            listings
                .entry(function_of(parent))
                .or_default()
                .add(frame.call_site.as_ref(), |cost| cost.inlined += samples);
        }
    }
    for call in &profile.calls {
        let (frame, line) = outside_system(profile, &profile.locations[call.from]);
        let listing = listings.entry(function_of(frame)).or_default();
        listing.add(line, |cost| cost.calls = cost.calls.saturating_add(call.count));
    }
    add_called_time(times, &mut listings);
    listings
}

/// A line that is on a stack several times, as in recursion, has the sample once.
fn add_called_time<'p>(times: &Times<'p>, listings: &mut BTreeMap<FunctionId, Listing<'p>>) {
    let Times { profile, steps, .. } = times;
    let mut sites = IndexSet::new();
    let mut site_of = Vec::with_capacity(steps.list.len());
    for step in &steps.list {
        let is_a_measured_call = step.total.measured > 0.0 && profile.frames[step.frame].parent.is_none();
        site_of.push(match step.caller {
            Some(caller) if is_a_measured_call => {
                let (frame, line) = outside_system_from(profile, steps.list[caller].frame, step.call_site);
                Some(sites.insert_full((profile.frames[frame].function, line)).0)
            }
            _ => None,
        });
    }
    for (step, site) in steps.outermost(sites.len(), |step| site_of[step]) {
        let (function, line) = sites[site];
        listings.entry(function).or_default().add(line, |cost| cost.called += steps.list[step].total.measured);
    }
}

/// Where a location lies once code inlined from system headers is given to the function that uses it.
fn outside_system<'p>(profile: &'p Profile, location: &'p Location) -> (FrameId, Option<&'p SourceLine>) {
    outside_system_from(profile, location.frame, location.line.as_ref())
}

fn outside_system_from<'p>(
    profile: &'p Profile,
    mut frame: FrameId,
    mut line: Option<&'p SourceLine>,
) -> (FrameId, Option<&'p SourceLine>) {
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
        costly.sort_by(|(_, a), (_, b)| {
            (b.total() + b.called).total_cmp(&(a.total() + a.called)).then(b.calls.cmp(&a.calls))
        });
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
