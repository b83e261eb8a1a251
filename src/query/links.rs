//! Who calls whom: the time and the calls on each link between two functions, and each function's callers and callees.

use index_vec::{IndexVec, index_vec};
use indexmap::IndexMap;
use regex_lite::Regex;
use rustc_hash::FxBuildHasher;
use schemars::JsonSchema;
use serde::Serialize;

use super::steps::Weight;
use super::{Inclusive, Times, passes};
use crate::model::profile::{BodyId, FrameId, FunctionId, LocationId, SourceLine};
use crate::support::Samples;
use crate::support::grouped::Grouped;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link<'p> {
    pub caller: FunctionId,
    pub callee: FunctionId,
    pub call_site: Option<&'p SourceLine>,
    pub is_inlined: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Flow {
    /// The time during which the link was on the stack. A function's calls to itself have none.
    pub time: Inclusive,
    /// The part of it in which the callee was not also further up. These add up to the callee's inclusive time.
    pub outermost: Samples,
    pub calls: u64,
    /// The most of the caller's time that can have gone elsewhere.
    pub(super) bypass: Samples,
}

pub struct Links<'p> {
    pub flows: IndexMap<Link<'p>, Flow, FxBuildHasher>,
    /// How many different ways lead into each function, its own calls aside.
    pub(super) ways_into: IndexVec<FunctionId, usize>,
}

/// What is known of a link before its limits are worked out.
#[derive(Clone, Copy, Default)]
struct Sums {
    weight: Weight,
    /// Taken in the inlined callee itself, which no estimate of callers can change.
    measured_inside: Samples,
    makes_calls: bool,
    outermost: Samples,
    calls: u64,
}

struct Gathering<'t, 'p> {
    times: &'t Times<'p>,
    keeps_sites: bool,
    sums: IndexMap<Link<'p>, Sums, FxBuildHasher>,
    has_called: IndexVec<FrameId, bool>,
}

impl<'p> Links<'p> {
    /// One link for each caller and callee.
    pub fn between_functions(times: &Times<'p>) -> Self {
        Self::new(times, false)
    }

    pub fn by_call_site(times: &Times<'p>) -> Self {
        Self::new(times, true)
    }

    fn new(times: &Times<'p>, keeps_sites: bool) -> Self {
        let profile = times.profile;
        let has_called = index_vec![false; profile.frames.len()];
        let mut gathering = Gathering { times, keeps_sites, sums: IndexMap::default(), has_called };
        gathering.add_stacks();
        for call in times.view.calls.iter().filter(|call| call.count > 0) {
            gathering.add_call(call.from, call.to, call.count);
        }
        for &(from, region) in profile.regions.iter().filter(|(_, body)| times.has_time(profile.owner(*body))) {
            gathering.add_call(from, region, 0);
        }
        for &(frame, _) in &profile.possible_calls {
            gathering.add_inline_chain(frame);
        }
        gathering.finish()
    }

    /// A caller's time that fits neither in itself nor in its other callees must have gone to this one.
    fn raise_by_elimination(&mut self, times: &Times) {
        let room_in = |flow: &Flow| (flow.time.high - times.unplaced()).max(0.0);
        let mut room: IndexVec<FunctionId, Samples> = times.own.iter().map(|own| own + times.unplaced()).collect();
        for (link, flow) in &self.flows {
            room[link.caller] += room_in(flow);
        }
        for (link, flow) in self.flows.iter_mut().filter(|(link, _)| link.caller != link.callee) {
            flow.bypass = room[link.caller] - room_in(flow);
            flow.time = flow.time.at_least(times.inclusive[link.caller].low - flow.bypass);
        }
    }

    /// Every function on a stack or a link, in order.
    pub fn functions(&self, times: &Times) -> Vec<FunctionId> {
        let mut is_present: IndexVec<FunctionId, bool> = times.own.indices().map(|id| times.has_time(id)).collect();
        for link in self.flows.keys() {
            (is_present[link.caller], is_present[link.callee]) = (true, true);
        }
        is_present.indices().filter(|&id| is_present[id]).collect()
    }
}

impl<'p> Gathering<'_, 'p> {
    /// The number of the link from a frame to another.
    fn link(&mut self, caller: FrameId, callee: FrameId, call_site: Option<&'p SourceLine>) -> usize {
        let [caller, callee] = [caller, callee].map(|frame| &self.times.profile.frames[frame]);
        let entry = self.sums.entry(Link {
            caller: caller.function,
            callee: callee.function,
            call_site: if self.keeps_sites { call_site } else { None },
            is_inlined: callee.parent.is_some(),
        });
        let number = entry.index();
        entry.or_default();
        number
    }

    fn add_stacks(&mut self) {
        let Times { profile, steps, .. } = self.times;
        let function_of = |step: usize| profile.frames[steps.list[step].frame].function;
        let mut links = vec![None; steps.list.len()];
        for (index, step) in steps.list.iter().enumerate() {
            if let Some(caller) = step.caller.filter(|&caller| function_of(caller) != function_of(index)) {
                links[index] = Some(self.link(steps.list[caller].frame, step.frame, step.call_site));
            }
        }
        for (step, link) in steps.outermost(self.sums.len(), |step| links[step]) {
            self.sums[link].weight += steps.list[step].total;
            self.sums[link].measured_inside += steps.list[step].within;
        }
        for (step, _) in steps.outermost(profile.functions.len(), |step| Some(function_of(step).index())) {
            if let Some(link) = links[step] {
                self.sums[link].outermost += steps.list[step].total.all;
            }
        }
    }

    fn add_call(&mut self, from: LocationId, to: BodyId, count: u64) {
        let profile = self.times.profile;
        let (location, caller) = (&profile.locations[from], profile.frame_at(from));
        // A function whose head was inlined calls the rest of itself, and a region is a part of its function.
        let is_own_part = caller.function == profile.owner(to) && (caller.parent.is_some() || count == 0);
        if !is_own_part {
            let link = self.link(location.frame, profile.bodies[to].frame, location.line.as_ref());
            self.sums[link].calls = self.sums[link].calls.saturating_add(count);
        }
        self.add_inline_chain(location.frame);
    }

    /// The links from a body down to a frame that makes calls.
    fn add_inline_chain(&mut self, mut frame: FrameId) {
        let frames = &self.times.profile.frames;
        while let Some(parent) = frames[frame].parent
            && !std::mem::replace(&mut self.has_called[frame], true)
        {
            let link = self.link(parent, frame, frames[frame].call_site.as_ref());
            self.sums[link].makes_calls = true;
            frame = parent;
        }
    }

    fn finish(self) -> Links<'p> {
        let times = self.times;
        let mut ways_into: IndexVec<FunctionId, usize> = index_vec![0; times.own.len()];
        for root in times.steps.list.iter().filter(|step| step.caller.is_none()) {
            ways_into[times.profile.frames[root.frame].function] = 1;
        }
        for link in self.sums.keys().filter(|link| link.caller != link.callee) {
            ways_into[link.callee] += 1;
        }
        let flow = |(link, sums): (&Link<'p>, &Sums)| {
            let time = time_on(times, link, sums, ways_into[link.callee] == 1);
            (*link, Flow { time, outermost: sums.outermost, calls: sums.calls, bypass: 0.0 })
        };
        let mut links = Links { flows: self.sums.iter().map(flow).collect(), ways_into };
        links.raise_by_elimination(times);
        links
    }
}

fn time_on(times: &Times, link: &Link, sums: &Sums, is_only_way: bool) -> Inclusive {
    if link.caller == link.callee {
        return Inclusive::default();
    }
    let time = times.part_of(link.callee, sums.weight, is_only_way, times.inclusive[link.caller].high);
    if !link.is_inlined {
        return time;
    }
    let high = if sums.makes_calls { time.high } else { time.high.min(time.samples + times.unplaced()) };
    Inclusive::between(time.low, time.samples, high).at_least(sums.measured_inside)
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Callers,
    Callees,
}

/// One function's callers or callees.
pub struct Neighbours<'p> {
    pub function: FunctionId,
    /// One for each call site, with the function at its other end. The costliest comes first.
    pub links: Vec<(FunctionId, Link<'p>, Flow)>,
}

impl Direction {
    /// The function whose link it is, and its neighbour.
    fn ends(self, link: &Link) -> (FunctionId, FunctionId) {
        match self {
            Self::Callers => (link.callee, link.caller),
            Self::Callees => (link.caller, link.callee),
        }
    }
}

impl<'p> Neighbours<'p> {
    /// `links` are those by call site.
    pub fn of(links: &Links<'p>, function: FunctionId, direction: Direction) -> Self {
        let own = links.flows.iter().filter(|(link, _)| direction.ends(link).0 == function);
        Self::new(function, own.collect(), direction)
    }

    /// Of each function whose name matches, by inclusive time.
    pub fn of_matching(times: &Times<'p>, pattern: &Regex, direction: Direction) -> Vec<Self> {
        let links = Links::by_call_site(times);
        let by_function =
            Grouped::new(times.own.len(), links.flows.iter().map(|it| (direction.ends(it.0).0.index(), it)));
        let mut functions = links.functions(times);
        functions.retain(|&id| passes(Some(pattern), &times.profile.functions[id].name));
        functions.sort_by(|&a, &b| times.inclusive[b].samples.total_cmp(&times.inclusive[a].samples));
        functions.into_iter().map(|id| Self::new(id, by_function.get(id.index()).into(), direction)).collect()
    }

    fn new(function: FunctionId, links: Vec<(&Link<'p>, &Flow)>, direction: Direction) -> Self {
        let mut links: Vec<_> = links.into_iter().map(|(link, flow)| (direction.ends(link).1, *link, *flow)).collect();
        links.sort_by(|(.., a), (.., b)| b.time.samples.total_cmp(&a.time.samples).then(b.calls.cmp(&a.calls)));
        Self { function, links }
    }
}
