//! Finds each function, and each counted call, of one build in the other.

use std::borrow::Cow;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::side::{Ids, NEW, OLD, Side};
use crate::model::names;
use crate::model::profile::{Function, FunctionId, Name, Profile};
use crate::query::times::Times;
use crate::support::text::file_name;

type Key<'f> = (Cow<'f, [u8]>, &'f [u8]);

fn file(function: &Function) -> &[u8] {
    function.place().map_or(b"", |at| file_name(&at.file))
}

/// A name that other builds of the function share. Lambdas in one function share it too.
fn name(function: &Function) -> Cow<'_, [u8]> {
    match &function.name {
        Name::Symbol(symbol) => names::canonical(symbol),
        Name::Verbatim(name) | Name::Qualified(name) => name.as_bytes().into(),
        Name::Lambda { scope, .. } => scope.as_bytes().into(),
        Name::Merged(_) => (*function.symbol).into(),
    }
}

/// Like `name`, but shared with builds that have no debug information.
fn symbol(function: &Function) -> Cow<'_, [u8]> {
    names::canonical(function.body_symbol.as_ref().unwrap_or(&function.symbol))
}

/// Shared with a build in which its parameters have other types.
fn name_without_parameters(function: &Function) -> Key<'_> {
    (function.name.short().into_bytes().into(), file(function))
}

/// Only base names of files count, since the build folders may differ.
fn name_and_file(function: &Function) -> Key<'_> {
    (name(function), file(function))
}

/// A lambda's symbol has its number, which passes to another lambda when one is added before it.
fn stable_symbol(function: &Function) -> Key<'_> {
    if matches!(function.name, Name::Lambda { .. }) { name_and_file(function) } else { (symbol(function), b"") }
}

/// Every function of either side, once, with its counterpart if it has one.
pub(super) fn pair_up(times: [&Times; 2]) -> Vec<Ids> {
    let mut matching = Matching { times, unmatched: times.map(|side| side.own.indices().collect()), pairs: Vec::new() };
    // The surest ways come first.
    matching.match_by(name_and_file, Namesakes::InOneModule);
    matching.match_by(name_and_file, Namesakes::InSourceOrder);
    matching.match_by(stable_symbol, Namesakes::InSourceOrder);
    matching.match_by(|function| (name(function), b""), Namesakes::InSourceOrder);
    matching.match_by(name_and_file, Namesakes::HottestFirst);
    matching.match_by(|function| (symbol(function), b""), Namesakes::InSourceOrder);
    matching.match_by(name_without_parameters, Namesakes::Never);

    let Matching { unmatched: [gone, added], mut pairs, .. } = matching;
    pairs.extend(gone.into_iter().map(|old| [Some(old), None]));
    pairs.extend(added.into_iter().map(|new| [None, Some(new)]));
    pairs
}

/// How functions with one key, such as a function's lambdas, are matched.
#[derive(Clone, Copy, PartialEq)]
enum Namesakes {
    /// As the next, but only within modules of one name. A library's functions are listed only where they ran.
    InOneModule,
    /// Only if none came or went.
    InSourceOrder,
    /// The last resort. Nothing tells which is which, and this invents the least change.
    HottestFirst,
    Never,
}

struct Matching<'m> {
    times: [&'m Times<'m>; 2],
    unmatched: [Vec<FunctionId>; 2],
    pairs: Vec<Ids>,
}

impl Matching<'_> {
    fn match_by(&mut self, key: for<'f> fn(&'f Function) -> Key<'f>, namesakes: Namesakes) {
        let mut groups: IndexMap<_, [Vec<FunctionId>; 2], FxBuildHasher> = IndexMap::default();
        for side in [OLD, NEW] {
            let Profile { functions, modules, .. } = self.times[side].profile;
            for id in self.unmatched[side].drain(..) {
                let module =
                    modules[functions[id].module].path.file_name().filter(|_| namesakes == Namesakes::InOneModule);
                groups.entry((module, key(&functions[id]))).or_default()[side].push(id);
            }
        }
        for [mut old, mut new] in groups.into_values() {
            sort_namesakes(&mut old, self.times[OLD], namesakes);
            sort_namesakes(&mut new, self.times[NEW], namesakes);
            let can_match = match namesakes {
                Namesakes::InOneModule | Namesakes::InSourceOrder => old.len() == new.len(),
                Namesakes::HottestFirst => true,
                Namesakes::Never => [old.len(), new.len()] == [1, 1],
            };
            let matched = if can_match { old.len().min(new.len()) } else { 0 };
            self.pairs.extend(old.drain(..matched).zip(new.drain(..matched)).map(|(old, new)| [Some(old), Some(new)]));
            self.unmatched[OLD].extend(old);
            self.unmatched[NEW].extend(new);
        }
    }
}

fn sort_namesakes(ids: &mut [FunctionId], times: &Times, namesakes: Namesakes) {
    let functions = &times.profile.functions;
    ids.sort_by_key(|&id| (functions[id].place(), functions[id].column));
    if namesakes == Namesakes::HottestFirst {
        ids.sort_by(|&a, &b| times.own[b].total_cmp(&times.own[a]));
    }
}

/// Calls from the bodies of one function to another, on both sides.
pub struct ArcChange {
    pub caller: Ids,
    pub callee: Ids,
    pub calls: [u64; 2],
}

/// Largest first.
pub(super) fn changed_arcs(sides: [&Side; 2], pairs: &[Ids]) -> Vec<ArcChange> {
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
