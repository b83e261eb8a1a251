//! Who spends a function's time, and on what.

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Flow, Link, Links, Times, passes};
use crate::model::profile::FunctionId;
use crate::support::grouped::Grouped;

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
        Self::new(
            function,
            links.flows.iter().filter(|(link, _)| direction.ends(link).0 == function).collect(),
            direction,
        )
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
