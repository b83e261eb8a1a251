//! The profile for other viewers. Every format is drawn from the same estimated stacks.

mod callgrind;
mod dot;
mod flame;
mod html;
mod pprof;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use dot::Thresholds;

use crate::analysis::Analysis;
use crate::debuginfo::SourceLine;
use crate::render::figures;
use crate::source::{Call, Level, Lines, SourceId, Stack};
use crate::support::text::printable;

pub const ESTIMATE_CAVEAT: &str = "Inlined frames are measured; the callers above them are estimated from call counts.";

pub struct Export<'e, 'a> {
    analysis: &'e Analysis<'e, 'a>,
    lines: Lines<'a>,
    stacks: Vec<Stack<'a>>,
    /// Every function in a stack or a counted call.
    nodes: BTreeMap<SourceId, Node>,
    /// The links between them, for each call site.
    edges: IndexMap<Link<'a>, Flow, FxBuildHasher>,
}

#[derive(Default)]
struct Node {
    /// Unique, and free of control characters.
    label: String,
    own: u64,
    inclusive: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Link<'a> {
    caller: SourceId,
    callee: SourceId,
    site: Option<SourceLine<'a>>,
    is_inlined: bool,
}

#[derive(Clone, Copy, Default)]
struct Flow {
    samples: u64,
    calls: u64,
}

impl<'e, 'a> Export<'e, 'a> {
    pub fn new(analysis: &'e Analysis<'e, 'a>, full_names: bool) -> Self {
        let (source, lines) = (&analysis.source, analysis.lines());
        let stacks = source.stacks(&analysis.graph, &lines);
        let (mut nodes, mut edges) = (BTreeMap::<_, Node>::new(), IndexMap::<_, Flow, _>::default());
        let link = |callee: Level, caller: Level<'a>| Link {
            caller: caller.function,
            callee: callee.function,
            site: caller.location,
            is_inlined: callee.is_inlined,
        };
        let mut seen = FxHashSet::default();
        for stack in &stacks {
            let levels: Vec<_> = stack.places.iter().flat_map(|&place| source.levels(place)).collect();
            nodes.entry(levels[0].function).or_default().own += stack.samples;
            // A function that is on a stack twice counts once, where it is outermost.
            seen.clear();
            for (depth, level) in levels.iter().enumerate().rev().filter(|(_, level)| seen.insert(level.function)) {
                nodes.entry(level.function).or_default().inclusive += stack.samples;
                if let Some(&caller) = levels.get(depth + 1) {
                    edges.entry(link(*level, caller)).or_default().samples += stack.samples;
                }
            }
        }
        let calls_its_own_rest = |call: &Call| {
            source.frames[call.from].parent.is_some()
                && source.frames[call.from].function == source.frames[call.to].function
        };
        for call in source.calls.iter().filter(|call| call.count > 0 && !calls_its_own_rest(call)) {
            let levels: Vec<_> =
                source.levels((call.to, None)).chain(source.levels((call.from, lines.of_call(call)))).collect();
            for (pair, calls) in levels.windows(2).zip(std::iter::once(call.count).chain(std::iter::repeat(0))) {
                let flow = edges.entry(link(pair[0], pair[1])).or_default();
                flow.calls = flow.calls.saturating_add(calls);
            }
            levels.iter().for_each(|level| _ = nodes.entry(level.function).or_default());
        }
        let mut export = Self { analysis, lines, stacks, nodes, edges };
        export.give_labels(full_names);
        export
    }

    /// Viewers merge functions by name, so namesakes get their place or a number. The hottest keeps the plain name.
    fn give_labels(&mut self, full_names: bool) {
        let mut nodes: Vec<_> = self.nodes.iter_mut().collect();
        nodes.sort_by_key(|(_, node)| std::cmp::Reverse((node.own, node.inclusive)));
        let mut first_of_name = FxHashMap::default();
        for (&id, node) in nodes {
            let function = &self.analysis.source.functions[id];
            let mut label = if full_names { function.name.full() } else { function.name.short() };
            let (first_place, _) = *first_of_name.entry(label.clone()).or_insert((function.place(), 0));
            if let Some(place) = function.place().filter(|&place| Some(place) != first_place) {
                label = format!("{label} ({})", figures::place(place));
            }
            let (_, uses) = first_of_name.entry(label.clone()).or_insert((function.place(), 0));
            *uses += 1;
            node.label = printable(&if *uses == 1 { label } else { format!("{label} #{uses}") }).into();
        }
    }

    fn total(&self) -> u64 {
        self.analysis.source.total as u64
    }

    fn title(&self) -> String {
        printable(&self.analysis.program.binary.path.file_name().unwrap_or_default().to_string_lossy()).into()
    }

    /// From the outermost caller to the sampled function.
    fn path(&self, stack: &Stack<'a>) -> Vec<Level<'a>> {
        let mut levels: Vec<_> = stack.places.iter().flat_map(|&place| self.analysis.source.levels(place)).collect();
        levels.reverse();
        // A function whose head was inlined calls the rest of itself.
        levels.dedup_by_key(|level| level.function);
        levels
    }

    /// The edges with their call sites merged.
    fn merged_edges(&self) -> IndexMap<Link<'a>, Flow, FxBuildHasher> {
        let mut merged = IndexMap::<_, Flow, _>::default();
        for (&link, flow) in &self.edges {
            let sum = merged.entry(Link { site: None, ..link }).or_default();
            *sum = Flow { samples: sum.samples + flow.samples, calls: sum.calls.saturating_add(flow.calls) };
        }
        merged
    }
}
