//! The caller-to-callee counts that changed.

use indexmap::IndexMap;

use super::{NEW, OLD, Side};
use crate::model::profile::FunctionId;

/// Calls from the bodies of one function to another, on both sides.
pub struct ArcChange {
    pub caller: [Option<FunctionId>; 2],
    pub callee: [Option<FunctionId>; 2],
    pub calls: [u64; 2],
}

pub(super) fn changed_arcs(sides: [&Side; 2], pairs: &[[Option<FunctionId>; 2]]) -> Vec<ArcChange> {
    let mut calls: IndexMap<(usize, usize), [u64; 2]> = IndexMap::new();
    for (number, side) in sides.into_iter().enumerate() {
        let mut pair_of = index_vec::index_vec![0; side.profile.functions.len()];
        for (pair, ids) in pairs.iter().enumerate() {
            if let Some(id) = ids[number] {
                pair_of[id] = pair;
            }
        }
        for (caller, callee, count) in side.arcs() {
            let sum = &mut calls.entry((pair_of[caller], pair_of[callee])).or_default()[number];
            *sum = sum.saturating_add(count);
        }
    }
    let per_run = |calls: [u64; 2]| [OLD, NEW].map(|side| sides[side].per_run(calls[side]));
    let changes = calls.into_iter().map(|((caller, callee), calls)| ArcChange {
        caller: pairs[caller],
        callee: pairs[callee],
        calls: per_run(calls),
    });
    let mut changes: Vec<_> = changes.filter(|change| change.calls[OLD] != change.calls[NEW]).collect();
    changes.sort_by_key(|change| std::cmp::Reverse(change.calls[OLD].abs_diff(change.calls[NEW])));
    changes
}
