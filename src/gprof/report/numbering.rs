//! The order of the call graph's entries, which gives each its number.

use index_vec::{IndexVec, index_vec};

use crate::gprof::graph::{CycleId, Graph};
use crate::gprof::rows::{Attribution, RowId};
use crate::support::parallel;

/// A search among the names takes about as long as decoding this many bytes.
const BYTES_PER_SEARCH: usize = 32;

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
        let among_equal_times = |a: Entry, b: Entry| {
            let (Entry::Row(left), Entry::Row(right)) = (a, b) else { return a.cmp(&b) };
            let [left_name, right_name] = [left, right].map(|id| attribution.functions[id].name);
            (left_name.starts_with("_").cmp(&right_name.starts_with("_")))
                .then_with(|| graph.nodes[right].calls.cmp(&graph.nodes[left].calls))
                .then_with(|| left_name.compare(right_name))
                .then(a.cmp(&b))
        };
        let entries = graph.cycles.indices().map(Entry::Cycle).chain(listed.iter().copied().map(Entry::Row));
        let mut entries: Vec<_> = entries.map(|entry| (time(entry), entry)).collect();
        entries.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| among_equal_times(a.1, b.1)));

        let first_idle = entries.partition_point(|&(time, _)| time > 0.0);
        let place_of = |&id: &RowId| {
            first_idle
                + entries[first_idle..].partition_point(|&(_, entry)| among_equal_times(entry, Entry::Row(id)).is_lt())
        };
        let mut listed = listed.iter().peekable();
        let unlisted: Vec<_> = attribution.functions.indices().filter(|id| listed.next_if_eq(&id).is_none()).collect();
        let mut unlisted_before = vec![0; entries.len() + 1];
        for place in parallel::map(&unlisted, unlisted.len() * BYTES_PER_SEARCH, place_of) {
            unlisted_before[place] += 1;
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
