//! The figures of one view of the page: its functions, the links between them, and its call tree.

use index_vec::IndexVec;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::Serialize;

use super::catalogue::{Catalogue, Key};
use super::source::{MAX_FUNCTIONS_WITH_SOURCE, Source};
use crate::model::profile::FunctionId;
use crate::query::{self, By, CallTree, Inclusive, Labels, Links, Ranked, Ranking, Spelling, StackSource, Times};
use crate::report::export::caveat;
use crate::report::figures;
use crate::report::sources::Sources;
use crate::support::Samples;
use crate::support::text::{counted, printable};

/// These keep the page to a few megabytes. The coldest are left out.
pub const MAX_FUNCTIONS: usize = 40_000;
const MAX_BRANCHES: usize = 60_000;

pub struct View<'v> {
    pub times: &'v Times<'v>,
    pub spelling: Spelling,
    pub keys: IndexVec<FunctionId, Key>,
    /// Times and calls are shown as the mean of this many runs.
    pub runs: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewData {
    headline: String,
    caveat: String,
    total: Samples,
    rate: Option<u32>,
    runs: usize,
    is_measured: bool,
    modules: Vec<(String, Samples)>,
    functions: Vec<FunctionData>,
    links: Vec<LinkData>,
    branches: Vec<BranchData>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FunctionData {
    key: Key,
    name: String,
    own: Samples,
    error: Samples,
    inclusive: Time,
    calls: Option<u64>,
    calls_text: String,
    waits: String,
    cycle: Option<usize>,
    source: Source,
}

/// The caller, the callee, whether that is inlined, the time and the calls.
type LinkData = (Key, Key, bool, Time, String);
/// The depth, the function, whether it is inlined, and its own and inclusive time.
type BranchData = (usize, Key, bool, Samples, Time);

#[derive(Serialize)]
#[serde(untagged)]
enum Time {
    Exact([Samples; 1]),
    /// With its low and high limit.
    Estimate([Samples; 3]),
}

impl From<Inclusive> for Time {
    fn from(time: Inclusive) -> Self {
        if time.is_estimate() {
            Self::Estimate([time.samples, time.low, time.high])
        } else {
            Self::Exact([time.samples])
        }
    }
}

impl View<'_> {
    pub fn data(&self, catalogue: &mut Catalogue, sources: Option<&mut Sources>) -> ViewData {
        let (times, total) = (self.times, &self.times.total);
        let links = Links::between_functions(times);
        let tree = CallTree::new(times, &links);
        let drawn = tree.pruned(|_| true, Samples::MIN_POSITIVE, MAX_BRANCHES);

        let ranked = Ranking::default().rows(times);
        let all: IndexSet<_> = ranked.iter().map(|row| row.function).chain(links.functions(times)).collect();
        let mut listed: IndexSet<_> = all.iter().copied().take(MAX_FUNCTIONS).collect();
        listed.extend(drawn.iter().map(|&(index, _)| tree.branches[index].function));

        let branches_with_time = tree.branches.iter().filter(|branch| branch.inclusive.samples > 0.0).count();
        let left_out = [(all.len() - listed.len(), "cold function"), (branches_with_time - drawn.len(), "small frame")];
        ViewData {
            headline: figures::headline(total),
            caveat: caveat(total.stacks).to_owned() + &sentence_on(left_out),
            total: total.samples,
            rate: total.rate,
            runs: self.runs,
            is_measured: total.stacks == StackSource::Measured,
            modules: self.modules(&listed),
            functions: self.functions(&listed, &ranked, catalogue, sources),
            links: self.links(&links, &listed),
            branches: self.branches(&tree, &drawn),
        }
    }

    /// Each with its own time, the hottest first.
    fn modules(&self, listed: &IndexSet<FunctionId>) -> Vec<(String, Samples)> {
        let profile = self.times.profile;
        let sampled = Ranking { by: By::Module, ..Ranking::default() }.rows(self.times);
        let all = sampled.iter().map(|row| (row.function, row.own)).chain(listed.iter().map(|&id| (id, 0.0)));
        let modules = all.map(|(id, own)| (profile.functions[id].module, own)).unique_by(|&(module, _)| module);
        let mut by_name: IndexMap<String, Samples> = IndexMap::new();
        for (module, own) in modules {
            *by_name.entry(printable(&profile.module_name(module)).into()).or_default() += own;
        }
        by_name.into_iter().collect()
    }

    /// `listed` starts with the functions of `ranked`.
    fn functions(
        &self,
        listed: &IndexSet<FunctionId>,
        ranked: &[Ranked],
        catalogue: &mut Catalogue,
        mut sources: Option<&mut Sources>,
    ) -> Vec<FunctionData> {
        let (times, profile) = (self.times, self.times.profile);
        let labels = Labels::new(times, self.spelling, listed.iter().copied());
        let (cycles, listings) = (query::cycles(&times.view), query::all_listings(times));
        let mut functions = Vec::new();
        for (rank, &id) in listed.iter().enumerate() {
            let key = self.keys[id];
            let listing = listings.get(&id).filter(|listing| !listing.lines.is_empty());
            let source = match (listing, &mut sources) {
                (_, None) => Source::OF_THE_OLD_SIDE,
                (None, _) => Source::missing(times, id),
                _ if rank >= MAX_FUNCTIONS_WITH_SOURCE => Source::LEFT_OUT,
                (Some(listing), Some(sources)) => Source::new(self, id, listing, catalogue, sources),
            };
            catalogue.add_function(key, profile, id);
            functions.push(FunctionData {
                key,
                name: labels[id].clone(),
                own: times.own[id],
                error: ranked.get(rank).map_or(0.0, Ranked::error),
                inclusive: times.inclusive[id].into(),
                calls: times.calls[id].count(),
                calls_text: figures::calls_of(&profile.functions[id], times.calls[id]),
                waits: ranked.get(rank).map_or(String::new(), |row| figures::wait_kinds(&row.waits)),
                cycle: cycles.get(&id).copied(),
                source,
            });
        }
        functions
    }

    pub fn per_run(&self, calls: u64) -> u64 {
        calls.saturating_add(self.runs as u64 / 2) / self.runs as u64
    }

    /// The costliest first.
    fn links(&self, links: &Links, listed: &IndexSet<FunctionId>) -> Vec<LinkData> {
        let mut flows: Vec<_> = links.flows.iter().collect();
        flows.retain(|(link, _)| listed.contains(&link.caller) && listed.contains(&link.callee));
        flows.sort_by(|(_, a), (_, b)| b.time.samples.total_cmp(&a.time.samples).then(b.calls.cmp(&a.calls)));
        let data = flows.into_iter().map(|(link, flow)| {
            let calls = match self.per_run(flow.calls) {
                _ if link.is_inlined => "inlined".into(),
                0 => String::new(),
                1 => "1 call".into(),
                calls => format!("{} calls", figures::count(calls)),
            };
            (self.keys[link.caller], self.keys[link.callee], link.is_inlined, flow.time.into(), calls)
        });
        data.collect()
    }

    fn branches(&self, tree: &CallTree, drawn: &[(usize, usize)]) -> Vec<BranchData> {
        let data = drawn.iter().map(|&(index, depth)| {
            let branch = &tree.branches[index];
            (depth, self.keys[branch.function], branch.is_inlined, branch.own, branch.inclusive.into())
        });
        data.collect()
    }
}

fn sentence_on(left_out: [(usize, &str); 2]) -> String {
    let parts = left_out.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count, noun));
    let list = parts.collect_vec().join(" and ");
    if list.is_empty() { list } else { format!(" To stay small, the page leaves out {list}.") }
}
