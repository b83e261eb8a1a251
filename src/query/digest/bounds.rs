//! The ranges of a digest's estimated times. They rest on the whole call graph, so no sum of samples gives them.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::stacks::DigestStep;
use crate::model::profile::FunctionId;
use crate::query::{CallTree, Inclusive, Link, Links, Times};

pub struct Bounds<'p> {
    pub functions: Vec<(FunctionId, Inclusive)>,
    pub links: Vec<(Link<'p>, Inclusive)>,
    /// Of each step's branch of the call tree.
    pub steps: Vec<Inclusive>,
}

impl<'p> Bounds<'p> {
    pub(super) fn new(
        times: &Times,
        links: &Links<'p>,
        functions: &IndexSet<FunctionId>,
        steps: &[DigestStep],
    ) -> Self {
        let is_kept = |link: &Link| functions.contains(&link.caller) && functions.contains(&link.callee);
        let estimated = links.flows.iter().filter(|(link, flow)| is_kept(link) && flow.time.is_estimate());
        let active = functions.iter().filter(|&&id| times.is_active(id));
        Self {
            functions: active.map(|&id| (id, times.inclusive[id])).collect(),
            links: estimated.map(|(link, flow)| (*link, flow.time)).collect(),
            steps: of_steps(times, links, steps),
        }
    }
}

/// Nothing is known of a step beneath something that was left out.
fn of_steps(times: &Times, links: &Links, steps: &[DigestStep]) -> Vec<Inclusive> {
    let branches = CallTree::new(times, links).branches;
    let places: FxHashMap<_, usize> =
        branches.iter().map(|it| (it.parent, it.function, it.is_inlined)).zip(0..).collect();
    let mut branch_of: Vec<Option<usize>> = Vec::with_capacity(steps.len());
    for step in steps {
        let beneath = |parent| places.get(&(parent, step.function?, step.is_inlined)).copied();
        branch_of.push(match step.caller {
            Some(caller) if steps[caller].function == step.function => branch_of[caller],
            Some(caller) => branch_of[caller].and_then(|parent| beneath(Some(parent))),
            None => beneath(None),
        });
    }
    let unknown = Inclusive { samples: 0.0, low: 0.0, high: times.total.samples };
    branch_of.into_iter().map(|branch| branch.map_or(unknown, |it| branches[it].inclusive)).collect()
}
