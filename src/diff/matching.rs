//! Finds each function of one build in the other.

use std::borrow::Cow;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{NEW, OLD};
use crate::names;
use crate::profile::{Function, FunctionId, Name};
use crate::query::Times;
use crate::support::text::file_name;

type Key<'f> = (Cow<'f, [u8]>, &'f [u8]);

fn file(function: &Function) -> &[u8] {
    function.place().map_or(b"", |at| file_name(&at.file))
}

/// A name that other builds of the function share. Lambdas in one function share it too.
fn name(function: &Function) -> Cow<'_, [u8]> {
    match &function.name {
        Name::Symbol(symbol) => names::canonical(symbol),
        Name::Qualified(name) => name.as_bytes().into(),
        Name::Lambda { scope, .. } => scope.as_bytes().into(),
    }
}

/// Like `name`, but shared with builds that have no debug information.
fn symbol(function: &Function) -> Cow<'_, [u8]> {
    names::canonical(function.body_symbol.as_ref().unwrap_or(&function.symbol))
}

/// Ways to match, surest first. Only base names of files count, since the build folders may differ.
const KEYS: [for<'f> fn(&'f Function) -> Key<'f>; 3] =
    [|function| (name(function), file(function)), |function| (symbol(function), b""), |function| (name(function), b"")];

/// Every function of either side, once, with its counterpart if it has one.
pub(super) fn pair_up(times: [&Times; 2]) -> Vec<[Option<FunctionId>; 2]> {
    let sides = times.map(|times| &times.profile.functions);
    let mut unmatched = sides.map(|functions| functions.indices().collect::<Vec<_>>());
    let mut pairs = Vec::new();
    for (key, is_last_resort) in KEYS.map(|key| (key, false)).into_iter().chain([(KEYS[0], true)]) {
        let mut groups: IndexMap<Key, [Vec<FunctionId>; 2], FxBuildHasher> = IndexMap::default();
        for side in 0..2 {
            unmatched[side].drain(..).for_each(|id| groups.entry(key(&sides[side][id])).or_default()[side].push(id));
        }
        for mut group in groups.into_values() {
            // Namesakes, such as a function's lambdas, match in the order of the source if none came or went.
            // Otherwise nothing tells which is which, and matching the hottest invents the least change.
            let matched = if is_last_resort || group[OLD].len() == group[NEW].len() {
                group[OLD].len().min(group[NEW].len())
            } else {
                0
            };
            for ((ids, functions), times) in group.iter_mut().zip(sides).zip(times) {
                ids.sort_by_key(|&id| (functions[id].place(), functions[id].column));
                if is_last_resort {
                    ids.sort_by(|&a, &b| times.own[b].total_cmp(&times.own[a]));
                }
            }
            pairs.extend(group[OLD].iter().zip(&group[NEW]).take(matched).map(|(&old, &new)| [Some(old), Some(new)]));
            (0..2).for_each(|side| unmatched[side].extend(&group[side][matched..]));
        }
    }
    pairs.extend(unmatched[OLD].iter().map(|&old| [Some(old), None]));
    pairs.extend(unmatched[NEW].iter().map(|&new| [None, Some(new)]));
    pairs
}
