//! gprof's arithmetic for histogram bins. It works in 2-byte units, and its shares need not add up.

use crate::formats::gmon::Gmon;
use crate::gprof::rows::{RowId, Rows};
use crate::gprof::select::RowFilter;
use crate::support::Samples;
use crate::support::ranges::length;

/// In 2-byte units.
pub fn bin_width(profile: &Gmon) -> f64 {
    profile.histograms.first().map_or(0.0, |first| (length(&first.span) / 2) as f64 / f64::from(first.bin_count.max(1)))
}

/// Credits each function with its samples and returns the total, less what went to functions that are left out.
pub(super) fn credit(functions: &mut Rows, profile: &Gmon, credited: &RowFilter) -> Samples {
    let width = bin_width(profile);
    let functions = &mut functions.raw;
    let mut total = 0.0;
    for histogram in &profile.histograms {
        let edge = |bin: u32| (histogram.span.start / 2).saturating_add((width * f64::from(bin)) as u64);
        for (&bin, &count) in &histogram.hits {
            let (low, high) = (edge(bin), edge(bin + 1));
            total += count as f64;
            let first = functions.partition_point(|function| function.address / 2 <= low).saturating_sub(1);
            // The last symbol has no end, and so gets nothing.
            for index in first..functions.len().saturating_sub(1) {
                let (start, end) = (functions[index].address / 2, functions[index + 1].address / 2);
                if start >= high {
                    break;
                }
                let overlap = end.min(high).saturating_sub(start.max(low));
                let share = if overlap == 0 { 0.0 } else { overlap as f64 * count as f64 / width };
                if credited.admits(RowId::new(index)) {
                    functions[index].samples += share;
                } else {
                    total -= share;
                }
            }
        }
    }
    total
}
