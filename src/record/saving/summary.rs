//! The part of a recording that a `gmon.out` can hold: the samples and the calls within the executable.

use std::collections::BTreeMap;

use crate::formats::gmon::{ArcEnds, Gmon, Histogram};
use crate::model::capture::{Capture, ModuleId};
use crate::support::ranges::Span;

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
