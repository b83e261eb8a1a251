//! The call tree: all stacks merged from their roots down, function by function.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::steps::Weight;
use super::{Inclusive, Link, Links, Times, WaitKinds};
use crate::model::profile::FunctionId;
use crate::support::Samples;

/// A function as reached along one path.
pub struct Branch {
    /// It comes earlier in the list.
    pub parent: Option<usize>,
    pub function: FunctionId,
    pub is_inlined: bool,
    pub own: Samples,
    pub inclusive: Inclusive,
    pub waits: WaitKinds,
}

pub struct CallTree {
    pub branches: Vec<Branch>,
}

impl CallTree {
    /// A function that calls itself, or the rest of itself, stays one branch. `links` are those between functions.
    pub fn new(times: &Times, links: &Links) -> Self {
        type Key = (Option<usize>, FunctionId, bool);
        let mut sums: IndexMap<Key, (Samples, Weight), FxBuildHasher> = IndexMap::default();
        let mut branch_of: Vec<Option<(usize, FunctionId)>> = Vec::with_capacity(times.steps.list.len());
        for step in &times.steps.list {
            let (frame, parent) = (&times.profile.frames[step.frame], step.caller.and_then(|caller| branch_of[caller]));
            if parent.is_none() && times.only_starts_the_program(frame.function) {
                branch_of.push(None);
                continue;
            }
            let branch = match parent {
                Some((parent, function)) if function == frame.function => parent,
                _ => {
                    let entry = sums.entry((parent.map(|(parent, _)| parent), frame.function, frame.parent.is_some()));
                    let branch = entry.index();
                    entry.or_default().1 += step.total;
                    branch
                }
            };
            sums[branch].0 += step.own;
            branch_of.push(Some((branch, frame.function)));
        }

        let mut branches: Vec<Branch> = Vec::with_capacity(sums.len());
        let mut is_only_way: Vec<bool> = Vec::with_capacity(sums.len());
        for ((parent, function, is_inlined), (own, weight)) in sums {
            let is_only = links.ways_into[function] == 1 && parent.is_none_or(|parent| is_only_way[parent]);
            let limit = parent.map_or(times.total.samples, |parent| branches[parent].inclusive.high);
            let mut inclusive = times.part_of(function, weight, is_only, limit);
            if let Some(parent) = parent.map(|parent| &branches[parent]) {
                let link = Link { caller: parent.function, callee: function, call_site: None, is_inlined };
                inclusive = inclusive.at_least(parent.inclusive.low - links.flows[&link].bypass);
            }
            is_only_way.push(is_only);
            branches.push(Branch { parent, function, is_inlined, own, inclusive, waits: WaitKinds::default() });
        }
        for sample in times.view.samples.iter() {
            if let Some((branch, _)) = branch_of[times.steps.tops[sample.stack]] {
                branches[branch].waits.add(sample);
            }
        }
        Self { branches }
    }

    /// The `limit` largest branches of at least `least` samples that lead to a wanted function or lie beneath one.
    /// They come in reading order, each with its depth, and a larger branch before its siblings.
    pub fn pruned(&self, is_wanted: impl Fn(FunctionId) -> bool, least: Samples, limit: usize) -> Vec<(usize, usize)> {
        let mut is_kept: Vec<bool> = Vec::with_capacity(self.branches.len());
        for branch in &self.branches {
            is_kept.push(branch.parent.is_some_and(|parent| is_kept[parent]) || is_wanted(branch.function));
        }
        for (index, branch) in self.branches.iter().enumerate().rev() {
            is_kept[index] &= branch.inclusive.samples >= least;
            if is_kept[index]
                && let Some(parent) = branch.parent
            {
                is_kept[parent] = true;
            }
        }
        // A parent is no smaller than its child, apart from rounding, and comes first among equals.
        let mut sizes: Vec<Samples> = Vec::with_capacity(self.branches.len());
        for branch in &self.branches {
            sizes.push(branch.parent.map_or(Samples::MAX, |parent| sizes[parent]).min(branch.inclusive.samples));
        }
        let mut kept: Vec<_> = (0..is_kept.len()).filter(|&index| is_kept[index]).collect();
        kept.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
        kept.truncate(limit);
        in_reading_order(&kept, |index| self.branches[index].parent)
    }
}

/// The nodes of a tree depth first, each with its depth. Siblings keep the order that they have in `nodes`.
pub(super) fn in_reading_order(nodes: &[usize], parent_of: impl Fn(usize) -> Option<usize>) -> Vec<(usize, usize)> {
    let mut children: IndexMap<Option<usize>, Vec<usize>, FxBuildHasher> = IndexMap::default();
    for &node in nodes {
        children.entry(parent_of(node)).or_default().push(node);
    }
    let beneath = |parent, depth| children.get(&parent).into_iter().flatten().rev().map(move |&child| (child, depth));
    let (mut pending, mut ordered): (Vec<_>, Vec<_>) = (beneath(None, 0).collect(), Vec::new());
    while let Some((node, depth)) = pending.pop() {
        ordered.push((node, depth));
        pending.extend(beneath(Some(node), depth + 1));
    }
    ordered
}
