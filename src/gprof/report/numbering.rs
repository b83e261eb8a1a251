//! The order of the call graph's entries, which gives each its number.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use crate::gprof::graph::{CycleId, Graph};
use crate::gprof::rows::{Attribution, Role, RowId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entry {
    Cycle(CycleId),
    Row(RowId),
}

pub(super) struct Numbering {
    /// The cycles and the listed functions, in order.
    pub entries: Vec<Entry>,
    functions: IndexVec<RowId, u32>,
    cycles: IndexVec<CycleId, u32>,
}

impl Numbering {
    /// Every symbol takes a number, listed or not. The others are only counted, which saves sorting them.
    pub fn new(attribution: &Attribution, graph: &Graph, listed: &[RowId]) -> Self {
        let time = |entry| match entry {
            Entry::Cycle(id) => graph.cycles[id].node.shown.total(),
            Entry::Row(id) => graph.nodes[id].shown.total(),
        };
        let by_name_and_calls = |a: Entry, b: Entry| {
            let (Entry::Row(left), Entry::Row(right)) = (a, b) else { return a.cmp(&b) };
            let [left_name, right_name] = [left, right].map(|id| attribution.functions[id].name);
            (left_name.starts_with("_").cmp(&right_name.starts_with("_")))
                .then_with(|| graph.nodes[right].calls.cmp(&graph.nodes[left].calls))
                .then_with(|| left_name.compare(right_name))
        };
        let entries = graph.cycles.indices().map(Entry::Cycle).chain(listed.iter().copied().map(Entry::Row));
        let mut entries: Vec<_> = entries.map(|entry| (time(entry), entry)).collect();
        entries
            .sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| by_name_and_calls(a.1, b.1)).then(a.1.cmp(&b.1)));

        let first_idle = entries.partition_point(|&(time, _)| time > 0.0);
        let idle = &entries[first_idle..];
        let mut unlisted_before = vec![0; entries.len() + 1];
        // Under `-l` most rows share their name with many others, which saves searching for it again.
        let mut equals_by_name = FxHashMap::default();
        let mut listed = listed.iter().peekable();
        for id in attribution.functions.indices().filter(|id| listed.next_if_eq(&id).is_none()) {
            let (row, function) = (Entry::Row(id), &attribution.functions[id]);
            let search = || {
                let start = idle.partition_point(|&(_, entry)| by_name_and_calls(entry, row).is_lt());
                let is_equal = |&(_, entry): &(_, Entry)| by_name_and_calls(entry, row).is_eq();
                let has_equals = idle.get(start).is_some_and(is_equal);
                let count = if has_equals { idle[start..].partition_point(is_equal) } else { 0 };
                start..start + count
            };
            let equals = if function.role == Role::Line {
                let key = (function.name.identity(), graph.nodes[id].calls);
                equals_by_name.entry(key).or_insert_with(search).clone()
            } else {
                search()
            };
            unlisted_before[first_idle + equals.start + idle[equals].partition_point(|&(_, entry)| entry < row)] += 1;
        }
        let mut numbering = Self {
            entries: Vec::new(),
            functions: index_vec![0; graph.nodes.len()],
            cycles: index_vec![0; graph.cycles.len()],
        };
        let mut number = 0;
        for ((_, entry), unlisted) in entries.into_iter().zip(unlisted_before) {
            number += unlisted + 1;
            match entry {
                Entry::Cycle(id) => numbering.cycles[id] = number,
                Entry::Row(id) => numbering.functions[id] = number,
            }
            numbering.entries.push(entry);
        }
        numbering
    }

    pub fn of_function(&self, function: RowId) -> u32 {
        self.functions[function]
    }

    pub fn of_cycle(&self, cycle: CycleId) -> u32 {
        self.cycles[cycle]
    }
}
