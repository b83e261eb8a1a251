//! Finds the body that each sampled byte and each end of a call lies in. `--exact` shares this with the profiler.

use std::sync::OnceLock;

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;

use super::bodies::{self, LinkedBodies, LinkedBody, LinkedBodyId};
use crate::model::capture::{Call, Capture, Code, ModuleId};
use crate::support::ranges::{RangeMap, Span, length, look_up_all, span_at};
use crate::support::stacks::StackId;
use crate::support::{Address, Samples};
use crate::symbols::binary::{Binary, Target, is_start_up_code};
use crate::symbols::debuginfo::DebugInfo;

/// No instruction that runs begins in the last so many bytes of a PLT stub.
const END_OF_A_STUB: u64 = 3;
/// Saving every argument register comes to less than this.
const LONGEST_PROLOGUE: u64 = 512;

/// The part of a stack's innermost code that lies in one body.
pub struct Piece {
    pub stack: StackId,
    pub span: Span,
    pub body: LinkedBodyId,
    /// Less than 1 if other bodies have part of the bin.
    pub share: f64,
    /// Its share of the samples that were taken with this very stack.
    pub samples: Samples,
}

#[derive(Clone)]
pub struct CallSite {
    /// A byte of the call instruction if that could be found, and otherwise all the bytes where it may end.
    pub span: Span,
    pub body: LinkedBodyId,
}

/// The code of one module that a capture mentions.
pub struct Placement<'p, 'a> {
    pub module: ModuleId,
    pub binary: &'p Binary<'a>,
    pub debug: &'p DebugInfo<'a>,
    /// By address. The last one stands for all the code that has no name.
    pub bodies: LinkedBodies<'a>,
    pub owners: RangeMap<LinkedBodyId>,
    /// In the order of their stacks.
    pub pieces: Vec<Piece>,
    /// For each of the capture's calls, its start if that is in this module.
    pub call_sites: Vec<Option<CallSite>>,
    /// And its end.
    pub callees: Vec<Option<LinkedBodyId>>,
    hooks: OnceLock<Vec<Target>>,
    /// Whether each body may end in a tail call.
    pub(super) jumps_away: IndexVec<LinkedBodyId, OnceLock<bool>>,
}

impl<'p, 'a> Placement<'p, 'a> {
    /// Takes stacks and calls as they were recorded.
    pub fn new(capture: &Capture, module: ModuleId, binary: &'p Binary<'a>, debug: &'p DebugInfo<'a>) -> Self {
        let mut placement = Self::of_bodies(capture, module, binary, debug);
        placement.place(capture);
        placement
    }

    /// Knows the bodies, and has placed nothing in them yet.
    pub(super) fn of_bodies(
        capture: &Capture,
        module: ModuleId,
        binary: &'p Binary<'a>,
        debug: &'p DebugInfo<'a>,
    ) -> Self {
        let in_stacks = capture.stacks.iter().map(|(_, stack)| stack.top);
        let in_calls = capture.calls.iter().flat_map(|call| [Code { bytes: 1, ..call.returns_to }, call.callee]);
        let in_use = in_stacks.chain(in_calls).filter(|code| code.module == module).map(Code::span);
        let (bodies, owners) = bodies::find(binary, debug, in_use);
        let (pieces, call_sites, callees, hooks) = Default::default();
        let jumps_away = index_vec![OnceLock::new(); bodies.len()];
        Self { module, binary, debug, bodies, owners, pieces, call_sites, callees, hooks, jumps_away }
    }

    pub(super) fn place(&mut self, capture: &Capture) {
        self.place_calls(&capture.calls);
        self.place_stacks(capture);
    }

    /// Gives a body an address that has no code and so no line, or with `None` gives one to a new gap.
    pub(super) fn add_stand_ins(&mut self, stand_ins: &[(Address, Option<LinkedBodyId>)]) {
        if stand_ins.is_empty() {
            return;
        }
        let (unnamed, mut spans) = (self.bodies.pop(), self.owners.entries().to_vec());
        for &(address, body) in stand_ins {
            spans.push((span_at(address, 1), body.unwrap_or_else(|| self.bodies.push(LinkedBody::gap(address)))));
        }
        self.bodies.extend(unnamed);
        self.jumps_away.resize(self.bodies.len(), OnceLock::new());
        self.owners = RangeMap::layered(spans, |_, _| ());
    }

    pub fn has_a_name(&self, body: LinkedBodyId) -> bool {
        body != self.bodies.last_idx()
    }

    pub fn samples_of_bodies(&self) -> IndexVec<LinkedBodyId, Samples> {
        let mut samples = index_vec![0.0; self.bodies.len()];
        for piece in &self.pieces {
            samples[piece.body] += piece.samples;
        }
        samples
    }

    /// The calls that start and end in this module, as the caller, the callee and the count.
    pub fn calls(&self, capture: &Capture) -> impl Iterator<Item = (LinkedBodyId, LinkedBodyId, u64)> {
        let ends = self.call_sites.iter().zip(&self.callees);
        ends.zip(&capture.calls)
            .filter_map(|((site, callee), call)| Some((site.as_ref()?.body, (*callee)?, call.count)))
    }

    fn place_stacks(&mut self, capture: &Capture) {
        let mut samples = index_vec![0.0; capture.stacks.len()];
        for sample in capture.main_samples() {
            samples[sample.stack] += sample.weight;
        }
        let has_run = self.bodies_that_ran(capture);
        for (id, stack) in capture.stacks.iter().filter(|(_, stack)| stack.top.module == self.module) {
            let piece = |span, body, share| Piece { stack: id, span, body, share, samples: samples[id] * share };
            let owners = self.sharers_of(stack.top.span(), &has_run);
            let owned: u64 = owners.iter().map(|(span, _)| length(span)).sum();
            if owned == 0 {
                self.pieces.push(piece(stack.top.span(), self.bodies.last_idx(), 1.0));
            }
            for (span, body) in owners {
                let share = length(&span) as f64 / owned as f64;
                self.pieces.push(piece(span, body, share));
            }
        }
    }

    /// Those that made or took a counted call, or have a sampled bin to themselves.
    fn bodies_that_ran(&self, capture: &Capture) -> IndexVec<LinkedBodyId, bool> {
        let mut has_run = index_vec![false; self.bodies.len()];
        let callers = self.call_sites.iter().flatten().map(|site| site.body);
        let sampled = capture.stacks.iter().map(|(_, stack)| stack.top).filter(|code| code.module == self.module);
        let sole_owners = sampled.filter_map(|code| self.owners.within(code.span()).exactly_one().ok());
        for body in callers.chain(self.callees.iter().flatten().copied()).chain(sole_owners.map(|(_, body)| body)) {
            has_run[body] = true;
        }
        has_run
    }

    /// The code in a bin that can have taken its samples. That is never padding. It is start-up code, the end of a
    /// stub, or a function that counted no call only if there is nothing else.
    fn sharers_of(&self, bin: Span, has_run: &IndexVec<LinkedBodyId, bool>) -> Vec<(Span, LinkedBodyId)> {
        let owners: Vec<_> = self.owners.within(bin.clone()).collect();
        if owners.len() == 1 {
            return owners;
        }
        owners.into_iter().max_set_by_key(|&(ref span, body)| {
            let name = self.binary.undecorated(self.bodies[body].name);
            let can_have_run = has_run[body] || name.is("main") || !self.counts_its_calls(body);
            let ends_a_stub =
                self.bodies[body].stub_for().is_some() && span.end < bin.end && length(span) <= END_OF_A_STUB;
            (!is_start_up_code(name) && !ends_a_stub, can_have_run)
        })
    }

    /// Whether a body is seen to call the profiling hook. That can be told only on some machines.
    pub fn counts_its_calls(&self, body: LinkedBodyId) -> bool {
        let code = self.main_part(body);
        let prologue = span_at(code.start, length(&code).min(LONGEST_PROLOGUE));
        self.binary.branches(prologue).any(|branch| branch.is_call && self.is_hook(branch.target))
    }

    fn place_calls(&mut self, calls: &[Call]) {
        let callees = look_up_all(calls.iter().map(|call| call.callee.start), |address| {
            self.owners.get(address).map(|body| (body, self.bodies[body].address))
        });
        for (call, callee) in calls.iter().zip(callees) {
            let callee = if call.callee.module == self.module { callee } else { None };
            let starts_here = call.returns_to.module == self.module;
            let site = starts_here.then(|| self.call_site(call.returns_to, callee.map(|(_, entry)| entry)));
            self.call_sites.push(site);
            self.callees.push(callee.map(|(body, _)| body));
        }
    }

    pub fn body_starting_at(&self, address: Address) -> Option<LinkedBodyId> {
        self.owners.get(address).filter(|&body| self.bodies[body].address == address)
    }

    /// A body's code from its start on, without the parts that were moved elsewhere.
    pub(super) fn main_part(&self, body: LinkedBodyId) -> Span {
        self.owners.within(self.bodies[body].address..Address::MAX).next().map_or(0..0, |(span, _)| span)
    }

    pub(super) fn is_hook(&self, target: Target) -> bool {
        self.hooks.get_or_init(|| self.binary.hook_targets()).contains(&target)
    }
}
