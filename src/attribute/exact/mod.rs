//! The exact attribution: every sample goes to the function whose code really ran.

mod bins;
mod bodies;
mod fit;

use super::{ArcId, ArcSums, Attribution, Filters, RowId, SymspecsByListing, locate};
use crate::binary::{Binary, Container};
use crate::debuginfo::DebugInfo;
use crate::gmon::{ArcCount, Gmon};
use crate::support::Samples;
use crate::support::ranges::{RangeMap, RangeSet, Span, length, look_up_all, span_at};

pub use fit::{Fit, Mismatch};

/// Part of a histogram bin, within one function.
pub struct Piece {
    pub span: Span,
    pub function: RowId,
    pub samples: Samples,
    /// Whether other functions have part of the bin.
    pub is_shared: bool,
}

/// The calls of one record.
pub struct CallSite {
    /// A byte of the call instruction if that could be found, and otherwise all the bytes where it may end.
    pub span: Span,
    pub arc: ArcId,
    pub count: u64,
}

pub struct Exact<'a> {
    /// Its functions are the physical ones, which have a body.
    pub attribution: Attribution<'a>,
    pub bodies: RangeMap<RowId>,
    pub pieces: Vec<Piece>,
    pub call_sites: Vec<CallSite>,
    pub fit: Fit,
}

/// 64-bit MinGW writes 32 bits of count and leaves garbage in the other 32.
pub fn true_count(binary: &Binary, count: ArcCount) -> u64 {
    if binary.container == Container::Pe { count.low_half } else { count.whole }
}

pub fn attribute<'a>(binary: &Binary<'a>, debug: &DebugInfo<'a>, profile: &Gmon) -> Exact<'a> {
    let fit = Fit::of(binary, profile);
    let hits: Vec<_> = profile.histograms.iter().flat_map(|histogram| bins::hits(histogram, fit.shift)).collect();
    let records = || profile.arcs.iter().map(|(ends, &count)| (fit.linked(ends.from), fit.linked(ends.to), count));
    let in_use = || {
        let ends = records().flat_map(|(from, to, _)| [span_at(from, 1), span_at(to, 1)]);
        hits.iter().map(|(span, _)| span.clone()).chain(ends)
    };
    let (mut functions, bodies) = bodies::find(binary, debug, in_use());
    let remainder = functions.last_idx();

    let mut pieces = Vec::with_capacity(hits.len());
    for (bin, count) in &hits {
        // Padding between functions never runs, so only their own bytes share the bin.
        let owners = bodies.within(bin.clone());
        let owned: u64 = owners.clone().map(|(span, _)| length(&span)).sum();
        if owned == 0 {
            pieces.push(Piece { span: bin.clone(), function: remainder, samples: *count as f64, is_shared: false });
        }
        pieces.extend(owners.map(|(span, function)| {
            let share = length(&span) as f64 / owned as f64;
            Piece { span, function, samples: *count as f64 * share, is_shared: share < 1.0 }
        }));
    }
    pieces.iter().for_each(|piece| functions[piece.function].samples += piece.samples);

    // The runtime rounds return addresses down to its hash table's step.
    let step = if binary.container == Container::Pe { 4 } else { 2 * binary.layout.pointer_bytes as u64 };
    let (mut sums, mut call_sites) = (ArcSums::default(), Vec::with_capacity(profile.arcs.len()));
    let callees =
        look_up_all(records().map(|(_, to, _)| to), |to| bodies.get(to).map(|id| (id, functions[id].address)));
    for ((from, _, count), callee) in records().zip(callees) {
        let Some((callee, entry)) = callee else { continue };
        let found = binary.call_returning_to(span_at(from, step), entry).map(|call| span_at(call, 1));
        let window = found.unwrap_or(span_at(from, step));
        let (span, caller) = bodies.within(window.clone()).next().unwrap_or((window, remainder));
        let count = true_count(binary, count);
        call_sites.push(CallSite { span, arc: sums.add(caller, callee, count), count });
    }
    let attribution =
        Attribution { functions, arcs: sums.finish(), blocks: Vec::new(), total: profile.total_samples() as f64 };
    Exact { attribution, bodies, pieces, call_sites, fit }
}

impl<'a> Exact<'a> {
    pub fn sampled_code_and(&self, call_sites: &[CallSite]) -> RangeSet {
        let calls = call_sites.iter().map(|site| site.span.clone());
        self.pieces.iter().map(|piece| piece.span.clone()).chain(calls).collect()
    }

    /// The attribution as symspecs narrow it, and with the calls found in the code if `add_static_calls`.
    pub fn select(
        self,
        binary: &Binary,
        debug: &DebugInfo<'a>,
        symspecs: &SymspecsByListing,
        add_static_calls: bool,
    ) -> (Attribution<'a>, Filters) {
        let mut narrowed = self.attribution;
        if add_static_calls {
            let mut sums = ArcSums::default();
            narrowed.arcs.iter().for_each(|arc| _ = sums.add(arc.caller, arc.callee, arc.count));
            for (span, caller) in self.bodies.entries() {
                let callee_of = |target| self.bodies.get(target).filter(|&id| narrowed.functions[id].address == target);
                binary
                    .direct_calls(span.clone())
                    .iter()
                    .filter_map(|call| callee_of(call.target))
                    .for_each(|callee| _ = sums.add(*caller, callee, 0));
            }
            narrowed.arcs = sums.finish();
        }
        if symspecs.needs_locations() {
            locate(&mut narrowed.functions, |code| debug.lines(code), |_, _| true);
        }
        let filters = symspecs.resolve(&narrowed.functions, binary.has_underscore_prefix(), |_, _| ());
        let mut left_out =
            narrowed.functions.iter_mut_enumerated().filter(|(id, _)| !filters.flat.admits(*id)).peekable();
        if left_out.peek().is_some() {
            left_out.for_each(|(_, function)| function.samples = 0.0);
            narrowed.total = narrowed.functions.iter().map(|function| function.samples).sum();
        }
        narrowed.arcs.retain(|arc| filters.admit_arc(arc.caller, arc.callee));
        (narrowed, filters)
    }
}
