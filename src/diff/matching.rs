//! Finds each function of one build in the other.

use std::borrow::Cow;

use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::source::{SourceFunction, SourceId};
use crate::support::text::file_name;

type Key<'f> = (Cow<'f, [u8]>, &'f [u8]);

fn file<'f>(function: &'f SourceFunction) -> &'f [u8] {
    function.place().map_or(b"", |at| file_name(at.file))
}

/// Ways to match, surest first. Only base names of files count, since the build folders may differ.
const KEYS: [for<'f> fn(&'f SourceFunction) -> Key<'f>; 3] = [
    |function| (function.key(), file(function)),
    |function| (function.symbol_key(), b""),
    |function| (function.key(), b""),
];

/// Every function of either side, once, with its counterpart if it has one.
pub(super) fn pair_up(sides: [&IndexVec<SourceId, SourceFunction>; 2]) -> Vec<[Option<SourceId>; 2]> {
    let mut unmatched = sides.map(|functions| functions.indices().collect::<Vec<_>>());
    let mut pairs = Vec::new();
    for (key, is_last_resort) in KEYS.map(|key| (key, false)).into_iter().chain([(KEYS[0], true)]) {
        let mut groups: IndexMap<Key, [Vec<SourceId>; 2], FxBuildHasher> = IndexMap::default();
        for side in 0..2 {
            unmatched[side].drain(..).for_each(|id| groups.entry(key(&sides[side][id])).or_default()[side].push(id));
        }
        for mut group in groups.into_values() {
            // Namesakes, such as a function's lambdas, match in the order of the source if none came or went.
            // Otherwise nothing tells which is which, and matching the hottest invents the least change.
            let matched =
                if is_last_resort || group[0].len() == group[1].len() { group[0].len().min(group[1].len()) } else { 0 };
            for (ids, functions) in group.iter_mut().zip(sides) {
                ids.sort_by_key(|&id| (functions[id].place(), functions[id].column));
                if is_last_resort {
                    ids.sort_by(|&a, &b| functions[b].own.total_cmp(&functions[a].own));
                }
            }
            pairs.extend(group[0].iter().zip(&group[1]).take(matched).map(|(&old, &new)| [Some(old), Some(new)]));
            (0..2).for_each(|side| unmatched[side].extend(&group[side][matched..]));
        }
    }
    pairs.extend(unmatched[0].iter().map(|&old| [Some(old), None]));
    pairs.extend(unmatched[1].iter().map(|&new| [None, Some(new)]));
    pairs
}
