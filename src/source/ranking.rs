//! Samples gathered by function, symbol, line or file, hottest first.

use index_vec::{IndexVec, index_vec};
use indexmap::IndexMap;

use super::{Calls, FrameId, Inclusive, Lines, Naming, SourceId, SourceProfile};
use crate::attribute::Attribution;
use crate::binary::Binary;
use crate::debuginfo::SourceLine;
use crate::graph::Graph;
use crate::support::Samples;

/// One row of a ranking.
pub struct Ranked<'a> {
    /// For a line or a file, the function that has most of its samples.
    pub function: SourceId,
    pub name: Naming<'a>,
    pub symbol: &'a [u8],
    pub location: Option<SourceLine<'a>>,
    pub own: Samples,
    pub inclusive: Option<Inclusive>,
    pub calls: Calls,
}

impl<'a> SourceProfile<'a> {
    fn ranked(&self, id: SourceId, own: Samples) -> Ranked<'a> {
        let function = &self.functions[id];
        Ranked {
            function: id,
            name: function.name.clone(),
            symbol: function.symbol,
            location: function.place(),
            own,
            inclusive: None,
            calls: Calls::Unknown,
        }
    }

    /// With `fold_system`, code inlined from system headers counts as the function that uses it.
    pub fn by_function(&self, attribution: &Attribution, graph: &Graph, fold_system: bool) -> Vec<Ranked<'a>> {
        let inclusive = self.inclusive(attribution, graph);
        let mut own: IndexVec<SourceId, Samples> = index_vec![0.0; self.functions.len()];
        for (id, frame) in self.frames.iter_enumerated().filter(|(_, frame)| frame.own > 0.0) {
            let owner = if fold_system { self.outside_system(id, None).0 } else { id };
            own[self.frames[owner].function] += frame.own;
        }
        let is_shown = |&id: &SourceId| {
            let function = &self.functions[id];
            let was_folded = fold_system && function.is_system && !function.has_body;
            own[id] > 0.0 || (!was_folded && (inclusive[id].samples > 0.0 || function.calls() != Calls::Unknown))
        };
        let row = |id: SourceId| Ranked {
            inclusive: Some(inclusive[id]),
            calls: self.functions[id].calls(),
            ..self.ranked(id, own[id])
        };
        self.functions.indices().filter(is_shown).map(row).collect()
    }

    pub fn by_symbol(&self, binary: &Binary<'a>, attribution: &Attribution<'a>, graph: &Graph) -> Vec<Ranked<'a>> {
        let bodies = self.frames.iter().filter(|frame| frame.parent.is_none() && graph.is_active(frame.physical));
        let rows = bodies.map(|body| {
            let (node, symbol) =
                (&graph.nodes[body.physical], binary.undecorated(attribution.functions[body.physical].name).bytes());
            Ranked {
                name: Naming::Symbol(symbol),
                symbol,
                inclusive: Some(Inclusive {
                    samples: node.time.total(),
                    is_estimate: node.time.children > 0.0 || node.cycle.is_some(),
                }),
                calls: if node.calls > 0 { Calls::Exactly(node.calls) } else { Calls::Unknown },
                ..self.ranked(body.function, node.time.own)
            }
        });
        rows.collect()
    }

    /// By line, or with `whole_files` by file. Code without lines gets a row for each function.
    pub fn by_place(&self, lines: &Lines<'a>, whole_files: bool, fold_system: bool) -> Vec<Ranked<'a>> {
        let mut places: IndexMap<Result<SourceLine, SourceId>, IndexMap<SourceId, Samples>> = IndexMap::new();
        for hit in &lines.hits {
            let (frame, location): (FrameId, _) =
                if fold_system { self.outside_system(hit.frame, hit.location) } else { (hit.frame, hit.location) };
            let function = self.frames[frame].function;
            let place = location.map(|at| if whole_files { SourceLine { line: 0, ..at } } else { at }).ok_or(function);
            *places.entry(place).or_default().entry(function).or_default() += hit.samples;
        }
        let rows = places.into_iter().filter_map(|(place, functions)| {
            let (&hottest, _) = functions.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
            Some(Ranked { location: place.ok(), ..self.ranked(hottest, functions.values().sum()) })
        });
        rows.collect()
    }
}
