//! What each instruction and each loop of a body cost.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use indexmap::IndexMap;
use itertools::Itertools;
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use super::executions::{Executions, LoopCounts};
use super::loops::{Arithmetic, Loop, Vectorisation, loops_in};
use super::obstacles::{self, Obstacle};
use super::unit_costs::cost_of_one;
use super::{Times, Total, passes};
use crate::arch::instructions::Iteration;
use crate::load::Disassembly;
use crate::model::profile::{BodyId, Callers, FunctionId, Location, Sample, SourceLine, StackId};
use crate::model::view::View;
use crate::support::Samples;

/// A loop is hot if this share of all samples is in its own instructions or in what they call.
const HOT_SHARE: f64 = 0.01;

#[derive(Clone, Copy, Default)]
pub struct InstructionCost {
    pub own: Samples,
    variance: f64,
    /// In the functions that it called, as far as stacks were measured.
    pub called: Samples,
    /// Whether `own` is an equal part of a bin in which other instructions start too.
    pub is_estimate: bool,
    /// How often it ran, if a run was counted.
    pub executions: Option<u64>,
}

pub struct HotLoop {
    pub shape: Loop,
    /// In its own instructions, without its inner loops.
    pub own: Samples,
    /// One standard error of `own`.
    pub error: Samples,
    /// With its inner loops, and with its calls as far as stacks were measured.
    pub inclusive: Samples,
    pub is_estimate: bool,
    pub arithmetic: Arithmetic,
    /// What keeps it from using vectors, or wider ones. `None` unless it is an innermost loop of the user's that could.
    pub obstacles: Option<Vec<Obstacle>>,
    /// If a run was counted.
    pub counts: Option<LoopCounts>,
}

pub struct Assembly {
    pub code: Disassembly,
    /// One for each instruction.
    pub costs: Vec<InstructionCost>,
    /// The costliest comes first.
    pub loops: Vec<HotLoop>,
    /// For each stack through this body, the instructions that are on it and its samples.
    visits: Vec<(Vec<usize>, Samples)>,
    /// For each call, its samples in each function that it led to.
    callees: FxHashMap<usize, FxHashMap<FunctionId, Samples>>,
    /// The instructions of each sampled bin that has several.
    shared_bins: Vec<Range<usize>>,
}

/// The bodies that hold code of the functions that match or, without a filter, that have samples.
/// The user's own code comes first, and the hottest first.
pub fn bodies_to_disassemble(times: &Times, filter: Option<&Regex>) -> Vec<BodyId> {
    let profile = times.profile;
    let mut known = FxHashMap::default();
    let mut matches = |id: FunctionId| *known.entry(id).or_insert_with(|| passes(filter, &profile.functions[id].name));
    let mut samples: IndexVec<BodyId, Samples> = index_vec![0.0; profile.bodies.len()];
    for sample in times.view.samples.iter() {
        if profile.frames_at([profile.stacks[sample.stack].top]).any(|frame| matches(frame.function)) {
            samples[profile.sampled_frame(sample).body] += sample.weight;
        }
    }
    let is_asked_for = |&body: &BodyId| {
        let owner = profile.owner(body);
        samples[body] > 0.0 || (filter.is_some() && times.is_active(owner) && matches(owner))
    };
    let mut bodies: Vec<_> = profile.bodies.indices().filter(is_asked_for).collect();
    if bodies.is_empty() && filter.is_some() {
        bodies.extend(profile.bodies.indices().filter(|&body| matches(profile.owner(body))));
    }
    let is_library = |body| !profile.is_in_users_module(profile.owner(body));
    bodies.sort_by(|&a, &b| is_library(a).cmp(&is_library(b)).then(samples[b].total_cmp(&samples[a])));
    bodies
}

impl HotLoop {
    pub fn instructions_per_iteration(&self) -> Option<f64> {
        self.counts.filter(|it| it.iterations > 0).map(|it| it.instructions as f64 / it.iterations as f64)
    }

    pub fn seconds_per_iteration(&self, total: &Total) -> Option<f64> {
        cost_of_one(total, self.inclusive, self.counts?.iterations).filter(|_| total.metric.is_time())
    }
}

impl Assembly {
    /// The bodies with code of a function, its own and those that it was inlined into and ran in. First come those
    /// with the most samples in or beneath `line`, and then in or beneath the function.
    pub fn bodies_holding(view: &View, function: FunctionId, line: Option<&SourceLine>) -> Vec<BodyId> {
        let profile = view.profile;
        let own = profile.bodies.indices().filter(|&body| profile.owner(body) == function);
        let mut samples: IndexMap<BodyId, [Samples; 2]> = own.map(|body| (body, [0.0; 2])).collect();
        for sample in samples_by_stack(view) {
            let locations = profile.stacks.entries(sample.stack).map(|at| &profile.locations[at]);
            let mut frames = locations.flat_map(|at| profile.lines_from(at.frame, at.line.as_ref()));
            if let Some((frame, at)) = frames.find(|(frame, _)| frame.function == function) {
                let [on_the_line, in_all] = samples.entry(frame.body).or_default();
                *on_the_line += if line.is_some() && at == line { sample.weight } else { 0.0 };
                *in_all += sample.weight;
            }
        }
        samples.sort_by(|_, a, _, b| b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1])));
        samples.into_keys().collect()
    }

    /// One for each disassembly, in their order.
    pub fn of_each(view: &View, disassemblies: Vec<Disassembly>) -> Vec<Self> {
        let profile = view.profile;
        let mut all: Vec<_> = disassemblies.into_iter().map(Self::without_costs).collect();
        let places: FxHashMap<BodyId, usize> = all.iter().map(|it| it.code.body).zip(0..).collect();
        let stacks = samples_by_stack(view);
        for sample in &stacks {
            let depth = if sample.callers == Callers::Measured { usize::MAX } else { 1 };
            let mut inner = None;
            let shown = profile.stacks.entries(sample.stack).take(depth).filter_map(|at| {
                let callee = inner.replace(profile.owner_at(at));
                Some((*places.get(&profile.frame_at(at).body)?, (callee, &profile.locations[at])))
            });
            for (place, locations) in shown.into_group_map() {
                all[place].add(sample, &locations);
            }
        }
        let least = HOT_SHARE * stacks.iter().map(|sample| sample.weight).sum::<Samples>();
        for assembly in &mut all {
            assembly.find_hot_loops(least, profile.is_in_users_module(profile.owner(assembly.code.body)));
        }
        if let Some(executions) = Executions::of(view) {
            all.iter_mut().for_each(|assembly| assembly.add_counts(view, &executions));
        }
        all
    }

    pub fn own(&self) -> Samples {
        self.costs.iter().fold(0.0, |sum, cost| sum + cost.own)
    }

    pub fn line_of(&self, hot: &HotLoop) -> Option<&SourceLine> {
        self.code.instructions[hot.shape.latch].line.as_ref()
    }

    /// The hot loop that has this instruction outside its inner loops.
    pub fn loop_at(&self, index: usize) -> Option<&HotLoop> {
        self.loops.iter().find(|hot| hot.shape.own_members.binary_search(&index).is_ok())
    }

    /// `None` if it has inner loops, or runs in another order than from top to bottom.
    pub fn iteration_of(&self, hot: &HotLoop) -> Option<Iteration<'_>> {
        Iteration::new(hot.shape.members.iter().map(|&index| &self.code.instructions[index].decoded).collect())
    }

    /// The samples that an instruction caused. A sample is taken once the slow instruction is done, so it lands on the
    /// next one.
    pub fn after(&self, index: usize) -> Samples {
        self.costs.get(index + 1).map_or(0.0, |cost| cost.own)
    }

    /// The function that a call led to in most of its samples.
    pub fn main_callee(&self, call: usize) -> Option<FunctionId> {
        self.callees.get(&call)?.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(&function, _)| function)
    }

    fn without_costs(code: Disassembly) -> Self {
        let costs = vec![InstructionCost::default(); code.instructions.len()];
        let (loops, visits, callees, shared_bins) = Default::default();
        Self { code, costs, loops, visits, callees, shared_bins }
    }

    /// `locations` are those of the sample's stack in this body, each with the function that it called, if it did.
    fn add(&mut self, sample: &Sample, locations: &[(Option<FunctionId>, &Location)]) {
        let mut calls = Vec::new();
        for (callee, at) in locations {
            if let Some((callee, call)) = callee.zip(self.code.index_of(at.address))
                && !calls.contains(&call)
            {
                self.costs[call].called += sample.weight;
                *self.callees.entry(call).or_default().entry(callee).or_default() += sample.weight;
                calls.push(call);
            }
        }
        let Some(sampled) =
            locations.first().filter(|(callee, _)| callee.is_none()).and_then(|(_, at)| self.sampled_at(at))
        else {
            return self.visits.push((calls, sample.weight));
        };
        let part = sample.part(1.0 / sampled.len() as f64);
        for index in sampled.clone() {
            let cost = &mut self.costs[index];
            cost.own += part.weight;
            cost.variance += part.variance;
            cost.is_estimate |= sampled.len() > 1;
            self.visits.push((calls.iter().copied().chain([index]).collect(), part.weight));
        }
        if sampled.len() > 1 {
            self.shared_bins.push(sampled);
        }
    }

    fn add_counts(&mut self, view: &View, executions: &Executions) {
        let module = view.profile.functions[view.profile.owner(self.code.body)].module;
        let executions = executions.in_body(module, &self.code);
        for (index, cost) in self.costs.iter_mut().enumerate() {
            cost.executions = Some(executions.of(index));
        }
        for hot in &mut self.loops {
            hot.counts = Some(executions.of_loop(&hot.shape));
        }
    }

    /// A sample is taken at the start of an instruction, so those that start in a bin can have taken its samples.
    fn sampled_at(&self, location: &Location) -> Option<Range<usize>> {
        let first_from = |address| self.code.instructions.partition_point(|it| it.decoded.span.start < address);
        let starting = first_from(location.address)..first_from(location.address.saturating_add(location.bytes.into()));
        if starting.is_empty() { self.code.index_of(location.address).map(|it| it..it + 1) } else { Some(starting) }
    }

    fn find_hot_loops(&mut self, least: Samples, is_users: bool) {
        for shape in loops_in(&self.code) {
            let through_its_own = self.samples_through(&shape.own_members);
            if through_its_own < least || through_its_own == 0.0 {
                continue;
            }
            let costs = || shape.own_members.iter().map(|&index| self.costs[index]);
            let is_own = |index| shape.own_members.binary_search(&index).is_ok();
            let arithmetic = Arithmetic::of(&self.code, &shape.own_members);
            let is_innermost = shape.members.len() == shape.own_members.len();
            self.loops.push(HotLoop {
                obstacles: if is_users && is_innermost { self.obstacles(&shape, &arithmetic) } else { None },
                own: costs().map(|cost| cost.own).sum(),
                error: costs().map(|cost| cost.variance).sum::<f64>().sqrt(),
                inclusive: self.samples_through(&shape.members),
                is_estimate: shape.is_guessed
                    || self.shared_bins.iter().any(|bin| !bin.clone().map(is_own).all_equal()),
                arithmetic,
                counts: None,
                shape,
            });
        }
        self.loops.sort_by(|a, b| b.own.total_cmp(&a.own));
    }

    fn obstacles(&self, shape: &Loop, arithmetic: &Arithmetic) -> Option<Vec<Obstacle>> {
        match (arithmetic.kind, arithmetic.move_width) {
            (Vectorisation::Vector, _) => {
                Some(vec![obstacles::to_wider_vectors(&self.code.compilation, arithmetic.width)?])
            }
            // It may be a copy, which needs no arithmetic.
            (Vectorisation::Scalar, Some(_)) if arithmetic.scalar_float_instructions == 0 => None,
            _ => Some(obstacles::to_vectors(&self.code, &shape.members)),
        }
    }

    /// Those with one of these instructions on their stack.
    fn samples_through(&self, members: &[usize]) -> Samples {
        let visits =
            self.visits.iter().filter(|(visited, _)| visited.iter().any(|it| members.binary_search(it).is_ok()));
        visits.fold(0.0, |sum, (_, samples)| sum + samples)
    }

    /// The places of the instructions that have samples in or beneath them, the costliest first. An instruction's own
    /// samples count before any callee's.
    pub fn hottest(&self) -> Vec<usize> {
        let cost = |index: &usize| self.costs[*index];
        let mut costly: Vec<_> = (0..self.costs.len()).filter(|it| cost(it).own + cost(it).called > 0.0).collect();
        costly.sort_by(|a, b| cost(b).own.total_cmp(&cost(a).own).then(cost(b).called.total_cmp(&cost(a).called)));
        costly
    }
}

/// Threads and slices of time make many rows of one stack.
fn samples_by_stack(view: &View) -> Vec<Sample> {
    let mut sums: IndexMap<(StackId, bool), Sample> = IndexMap::new();
    for sample in view.samples.iter() {
        let sum = sums.entry((sample.stack, sample.callers == Callers::Measured)).or_insert(sample.part(0.0));
        sum.weight += sample.weight;
        sum.variance += sample.own_variance(view.metric);
    }
    sums.into_values().collect()
}
