//! Builds each physical function's inline tree, and divides its samples and calls among the nodes.

use std::collections::BTreeMap;
use std::iter::successors;

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;

use super::catalogue::{Catalogue, is_parallel_body};
use super::{Call, Frame, FrameId, SourceId, SourceProfile, share};
use crate::attribute::exact::Exact;
use crate::attribute::{Role, RowId};
use crate::binary::Binary;
use crate::debuginfo::{DebugInfo, Keep, ScopeId, Scopes};
use crate::names;
use crate::support::ranges::Span;
use crate::support::{Samples, saturating_sum};

#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// Only the code that was sampled, which is quick. Calls are left out, and what else was inlined is unknown.
    Sampled,
    /// All the code is read, so it is known what was inlined and what has a body.
    Whole,
    /// The same, and inlined copies that never ran get frames too.
    EveryCopy,
}

impl<'a> SourceProfile<'a> {
    pub fn new(binary: &Binary<'a>, debug: &DebugInfo<'a>, exact: &Exact<'a>, coverage: Coverage) -> Self {
        let scopes = match coverage {
            Coverage::Sampled => debug.scopes(&exact.sampled_code_and(&[]), Keep::Overlapping),
            Coverage::Whole | Coverage::EveryCopy => debug.scopes(&binary.code_spans(), Keep::Everything),
        };
        let mut catalogue = Catalogue::new(binary);
        let (entries, entry_of) = scopes.distinct_functions();
        let sources = catalogue.add_entries(debug, &entries);
        let source_of = |scope: ScopeId| sources[entry_of[scope]].map(|(function, _)| function);

        let call_sites = if coverage == Coverage::Sampled { &[] } else { &exact.call_sites[..] };
        let innermost = scopes.innermost(&exact.sampled_code_and(call_sites));
        let mut needs_frame = index_vec![coverage == Coverage::EveryCopy; scopes.list.len()];
        innermost.entries().iter().for_each(|&(_, scope)| needs_frame[scope] = true);
        for (id, parent) in scopes.list.iter_enumerated().rev().filter_map(|(id, scope)| Some((id, scope.parent?))) {
            needs_frame[parent] |= needs_frame[id];
            if let Some(function) = source_of(id).filter(|&function| Some(function) != source_of(parent)) {
                catalogue.functions[function].is_inlined = true;
            }
        }

        let hosts = hosts_of(&scopes, exact);
        let mut frames = IndexVec::new();
        let mut add_frame = |physical, parent, function, call_site| {
            frames.push(Frame { physical, parent, function, call_site, own: 0.0, total: 0.0 })
        };
        let mut described: IndexVec<RowId, Option<SourceId>> = index_vec![None; exact.attribution.functions.len()];
        for (scope, host) in hosts.iter_enumerated().filter_map(|(scope, host)| Some((scope, (*host)?))) {
            described[host] = described[host].or(source_of(scope));
        }
        let roots: IndexVec<RowId, Option<FrameId>> = (exact.attribution.functions.iter_enumerated())
            .map(|(id, function)| {
                let is_needed = function.samples > 0.0 || described[id].is_some() || coverage != Coverage::Sampled;
                is_needed
                    .then(|| add_frame(id, None, described[id].unwrap_or_else(|| catalogue.add_symbol(function)), None))
            })
            .collect();
        let mut placed: IndexVec<ScopeId, Option<(RowId, FrameId)>> = IndexVec::with_capacity(scopes.list.len());
        for (id, scope) in scopes.list.iter_enumerated() {
            placed.push(match (scope.parent.map(|parent| placed[parent]), source_of(id).filter(|_| needs_frame[id])) {
                (None, _) => hosts[id].and_then(|host| Some((host, roots[host]?))),
                (Some(Some((host, parent))), Some(function)) => Some((
                    host,
                    add_frame(host, Some(parent), function, scope.call_site.map(|at| catalogue.paths.tidy(at))),
                )),
                (Some(around), _) => around,
            });
        }
        let frame_in = |physical: RowId, scope: Option<ScopeId>| {
            scope
                .and_then(|scope| placed[scope])
                .filter(|&(host, _)| host == physical)
                .map(|(_, frame)| frame)
                .or(roots[physical])
        };

        let pieces = exact.pieces.iter().flat_map(|piece| {
            innermost.split(piece.span.clone()).filter_map(|(span, scope)| {
                Some((span.clone(), frame_in(piece.function, scope)?, share(piece.samples, &span, &piece.span)))
            })
        });
        let calls = call_sites.iter().filter_map(|site| {
            let arc = exact.attribution.arcs[site.arc];
            // A call whose place is only roughly known belongs to the innermost frame that holds all of that place.
            let candidates: Vec<_> =
                innermost.split(site.span.clone()).filter_map(|(_, scope)| frame_in(arc.caller, scope)).collect();
            let from = candidates.iter().copied().reduce(|a, b| common_frame(&frames, a, b))?;
            let inner = successors(Some(candidates[0]), |&frame| frames[frame].parent)
                .take_while(|&frame| frame != from)
                .last();
            Some(Call {
                address: site.span.start,
                inlined_at: inner.and_then(|frame| frames[frame].call_site),
                from,
                to: roots[arc.callee]?,
                arc: site.arc,
                count: site.count,
            })
        });
        let mut profile = Self {
            functions: catalogue.functions,
            pieces: pieces.collect(),
            calls: calls.collect(),
            frames,
            total: exact.attribution.total,
            arena: binary.arena,
        };
        profile.add_up(binary, exact);
        profile.count_calls(exact);
        profile.choose_symbols(|span| Some(sources[entry_of[innermost.get(span.start)?]]?.1));
        profile
    }

    /// `symbol_at` gives the symbol of the innermost debugging entry.
    fn choose_symbols(&mut self, symbol_at: impl Fn(&Span) -> Option<&'a [u8]>) {
        let mut weights: BTreeMap<(SourceId, &[u8]), Samples> = BTreeMap::new();
        for (span, frame, samples) in &self.pieces {
            let Frame { function, parent, .. } = self.frames[*frame];
            if let Some(symbol) =
                self.functions[function].body_symbol.filter(|_| parent.is_none()).or_else(|| symbol_at(span))
            {
                *weights.entry((function, symbol)).or_default() += samples;
            }
        }
        self.functions
            .iter_mut()
            .for_each(|function| function.symbol = function.body_symbol.unwrap_or(function.symbol));
        for ((function, symbol), _) in weights.into_iter().sorted_by(|a, b| a.1.total_cmp(&b.1)) {
            self.functions[function].symbol = symbol;
        }
    }

    fn add_up(&mut self, binary: &Binary<'a>, exact: &Exact<'a>) {
        self.pieces.iter().for_each(|&(_, frame, samples)| self.frames[frame].own += samples);
        for id in self.frames.indices().rev() {
            self.frames[id].total += self.frames[id].own;
            let frame = self.frames[id];
            let function = &mut self.functions[frame.function];
            function.own += frame.own;
            match frame.parent {
                Some(parent) => self.frames[parent].total += frame.total,
                None => {
                    let body = &exact.attribution.functions[frame.physical];
                    function.has_body = body.role == Role::Function;
                    let symbol = Some(binary.undecorated(body.name).bytes()).filter(|symbol| names::is_mangled(symbol));
                    function.body_symbol = symbol.map(names::without_clone_suffix).or(function.body_symbol);
                }
            }
        }
    }

    /// Recursion is left out, as in gprof, and so are calls to a function's own outlined parts.
    fn count_calls(&mut self, exact: &Exact<'a>) {
        let add = |sum: &mut Option<u64>, count| *sum = Some(saturating_sum([sum.unwrap_or(0), count]));
        let mut counts = index_vec![None; self.frames.len()];
        for call in &self.calls {
            if self.frames[self.body_of(call.from)].function != self.frames[call.to].function {
                add(&mut counts[call.to], call.count);
            }
        }
        for (body, count) in self.frames.iter().zip(counts).filter_map(|(body, count)| Some((body, count?))) {
            if !is_parallel_body(exact.attribution.functions[body.physical].name.bytes()) {
                add(&mut self.functions[body.function].counted_calls, count);
            }
        }
    }
}

/// Of two frames in one tree. Parents come earlier in the list than their children.
fn common_frame(frames: &IndexVec<FrameId, Frame>, mut a: FrameId, mut b: FrameId) -> FrameId {
    while let Some(parent) = frames[a.max(b)].parent.filter(|_| a != b) {
        (a, b) = (a.min(b), parent);
    }
    a.min(b)
}

/// The physical function of each scope that is a body.
fn hosts_of(scopes: &Scopes, exact: &Exact) -> IndexVec<ScopeId, Option<RowId>> {
    let mut hosts = index_vec![None; scopes.list.len()];
    for (span, scope) in scopes.spans.iter().filter(|(_, scope)| scopes.list[*scope].parent.is_none()) {
        hosts[*scope] = hosts[*scope].or_else(|| exact.bodies.get(span.start));
    }
    hosts
}
