//! The part of a recording that a `gmon.out` can hold: the samples, the calls and the counts of lines in the
//! executable.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::formats::gmon::{ArcEnds, Gmon, Histogram};
use crate::model::capture::{Call, Capture, ModuleId};
use crate::support::Address;
use crate::support::ranges::{RangeSet, Span};
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;
use crate::symbols::symbolize::place_with_tail_calls;

/// The histogram is laid out as glibc does it, so the result can be summed with profiles that glibc wrote.
pub fn summarise(capture: &Capture, code: Span, rate: u32) -> Gmon {
    let program = ModuleId::new(0);
    let span = code.start & !3..code.end.max(code.start + 1).next_multiple_of(4);
    let bytes = span.end - span.start;
    let bin_count = ((bytes / 2).next_multiple_of(8) / 2) as u32;
    let scale = ((2.0 * bin_count as f32) / bytes as f32 * 65536.0) as u64;

    let mut weights: BTreeMap<u32, f64> = BTreeMap::new();
    for sample in capture.main_samples() {
        let leaf = capture.stacks[sample.stack].top;
        if leaf.module == program && span.contains(&leaf.start) {
            let bin = (leaf.start - span.start) / 2 * scale / 65536;
            *weights.entry((bin as u32).min(bin_count - 1)).or_default() += sample.weight;
        }
    }
    // What rounding takes from one bin goes to the next, so the total time is kept.
    let (mut hits, mut carried) = (BTreeMap::new(), 0.0);
    for (bin, weight) in weights {
        carried += weight * f64::from(rate) / f64::from(capture.rate);
        hits.insert(bin, carried.round() as u64);
        carried -= carried.round();
    }

    let within = capture.calls.iter().filter(|call| call.returns_to.module == program && call.callee.module == program);
    let arcs = within.map(|call| (ArcEnds { from: call.returns_to.start, to: call.callee.start }, call.count));
    Gmon::of(rate, Histogram { span, bin_count, hits }, arcs)
}

/// Gives the records of basic blocks, and leaves the capture with only the calls that gprof can show.
///
/// gprof repeats the last count on a line that has no record. So each line of a function that ran gets one, even if the
/// line did not run, and another wherever its count changes.
pub fn take_basic_blocks(capture: &mut Capture, binary: &Binary) -> Vec<(Address, u64)> {
    let program = ModuleId::new(0);
    let mut executions: BTreeMap<Address, u64> = BTreeMap::new();
    for sample in std::mem::take(&mut capture.samples) {
        let code = capture.stacks[sample.stack].top;
        if code.module == program {
            *executions.entry(code.start).or_default() += sample.weight as u64;
        }
    }
    capture.stacks = Default::default();
    for list in [&mut capture.calls, &mut capture.jumps] {
        let is_stub = |call: &Call| binary.plt_sections().any(|plt| plt.span.contains(&call.callee.start));
        list.retain(|call| call.returns_to.module == program && call.callee.module == program && !is_stub(call));
    }
    let debug = DebugInfo::new(binary);
    let placements = place_with_tail_calls(capture, &[(binary, &debug)]);
    // A tail call may be the very end of its function.
    capture.calls.iter_mut().for_each(|call| call.returns_to.start = call.returns_to.start.saturating_sub(1));

    let parts = placements[0].owners.entries().iter().map(|(span, _)| span.clone());
    let that_ran: RangeSet = parts.filter(|span| executions.range(span.clone()).next().is_some()).collect();
    let mut records = Vec::new();
    for (line, _) in debug.lines(&that_ran).entries() {
        let first = (line.start, executions.get(&line.start).copied().unwrap_or(0));
        let counts =
            [first].into_iter().chain(executions.range(line.clone()).map(|(&address, &count)| (address, count)));
        records.extend(counts.dedup_by(|a, b| a.1 == b.1));
    }
    records
}
