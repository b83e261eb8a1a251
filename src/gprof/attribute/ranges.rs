//! gprof keeps what a symspec matches as ranges of addresses, which changes it in two ways.

use crate::gprof::rows::{Role, Row};
use crate::gprof::select::ArcPattern;

pub(super) fn as_address_ranges(functions: &[Row], patterns: &mut [ArcPattern]) {
    if patterns.is_empty() {
        return;
    }
    let mut extents: Vec<_> = patterns.iter().map(|(from, _)| with_trailing_lines(functions, from)).collect();
    // Only the last range that starts at or before a symbol is looked at, so a symspec cuts short one that it overlaps.
    let mut latest = None;
    for index in 0..functions.len() {
        latest = patterns.iter().rposition(|(from, _)| from[index] && (index == 0 || !from[index - 1])).or(latest);
        for (pattern, extent) in extents.iter_mut().enumerate() {
            extent[index] &= latest == Some(pattern);
        }
    }
    for ((from, to), extent) in patterns.iter_mut().zip(extents) {
        (*from, *to) = (extent, with_trailing_lines(functions, to));
    }
}

/// A range that ends with a function's own symbol reaches to the end of that function.
fn with_trailing_lines(functions: &[Row], matches: &[bool]) -> Vec<bool> {
    let mut reaches_on = false;
    let extend = |(function, &is_match): (&Row, &bool)| {
        let is_line = function.role == Role::Line;
        reaches_on = if is_match { !is_line } else { reaches_on && is_line };
        is_match || reaches_on
    };
    functions.iter().zip(matches).map(extend).collect()
}
