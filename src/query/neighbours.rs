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

impl<'p> Neighbours<'p> {
    /// Of each function whose name matches, by inclusive time.
    pub fn of_matching(times: &Times<'p>, pattern: &Regex, direction: Direction) -> Vec<Self> {
        let ends = |link: &Link| match direction {
            Direction::Callers => (link.callee, link.caller),
            Direction::Callees => (link.caller, link.callee),
        };
        let links = Links::by_call_site(times);
        let by_function = Grouped::new(times.own.len(), links.flows.iter().map(|it| (ends(it.0).0.index(), it)));
        let mut functions = links.functions(times);
        functions.retain(|&id| passes(Some(pattern), &times.profile.functions[id].name));
        functions.sort_by(|&a, &b| times.inclusive[b].samples.total_cmp(&times.inclusive[a].samples));
        let neighbours = |function: FunctionId| {
            let own_links = by_function.get(function.index()).iter();
            let mut links: Vec<_> = own_links.map(|&(link, flow)| (ends(link).1, *link, *flow)).collect();
            links.sort_by(|(.., a), (.., b)| b.time.samples.total_cmp(&a.time.samples).then(b.calls.cmp(&a.calls)));
            Self { function, links }
        };
        functions.into_iter().map(neighbours).collect()
    }
}
