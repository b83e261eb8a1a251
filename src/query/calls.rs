//! How often each function and body was called, and which functions call each other in a circle.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use crate::model::profile::{BodyId, FunctionId};
use crate::model::view::View;
use crate::support::graph::Graph;

/// Inlined copies and some calls into libraries are not counted, so a function's count may be only part of the truth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calls {
    Unknown,
    AtLeast(u64),
    Exactly(u64),
}

impl Calls {
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::AtLeast(count) | Self::Exactly(count) => Some(count),
        }
    }

    pub fn is_partial(self) -> bool {
        matches!(self, Self::AtLeast(_))
    }

    /// Recursion is left out, as in gprof, and so are calls to a function's own outlined parts.
    pub fn of_functions(view: &View) -> IndexVec<FunctionId, Self> {
        let profile = view.profile;
        let is_region = profile.region_bodies();
        let mut calls = index_vec![Self::Unknown; profile.functions.len()];
        for call in view.calls.iter().filter(|call| !is_region[call.to]) {
            let callee = profile.owner(call.to);
            if profile.owner_at(call.from) != callee {
                calls[callee].add(call.count);
            }
        }
        let inlined = profile.functions.indices().filter(|&id| profile.functions[id].is_inlined);
        for function in inlined.chain(Self::partly_counted(view).map(|body| profile.owner(body))) {
            calls[function].mark_partial();
        }
        calls
    }

    /// A run in which every instruction was counted misses no call.
    pub fn partly_counted(view: &View) -> impl Iterator<Item = BodyId> {
        let is_whole = view.profile.metrics.iter().any(|metric| metric.has_exact_self);
        view.profile.partly_counted.iter().copied().filter(move |_| !is_whole)
    }

    /// From other bodies.
    pub fn of_bodies(view: &View) -> IndexVec<BodyId, Self> {
        let profile = view.profile;
        let mut calls = index_vec![Self::Unknown; profile.bodies.len()];
        for call in view.calls.iter().filter(|call| call.count > 0 && profile.frame_at(call.from).body != call.to) {
            calls[call.to].add(call.count);
        }
        for body in Self::partly_counted(view) {
            calls[body].mark_partial();
        }
        calls
    }

    fn mark_partial(&mut self) {
        *self = self.count().map_or(Self::Unknown, Self::AtLeast);
    }

    fn add(&mut self, count: u64) {
        *self = Self::Exactly(self.count().unwrap_or(0).saturating_add(count));
    }
}

/// The number of the cycle that a function's body is in. They count from 1, in the order of their addresses.
pub fn cycles(view: &View) -> FxHashMap<FunctionId, usize> {
    let profile = view.profile;
    let calls = view.calls.iter().map(|call| (profile.frame_at(call.from).body.raw(), call.to.raw()));
    let mut cycles = Vec::new();
    Graph::new(profile.bodies.len(), calls).each_component(|members| {
        if members.len() > 1 {
            cycles.push(members.to_vec());
        }
    });
    cycles.sort();
    let mut numbers = FxHashMap::default();
    for (members, number) in cycles.into_iter().zip(1..) {
        numbers.extend(members.into_iter().map(|body| (profile.owner(BodyId::from_raw(body)), number)));
    }
    numbers
}
