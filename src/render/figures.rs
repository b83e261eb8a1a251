//! Numbers and places as table cells.

use crate::debuginfo::SourceLine;
use crate::source::{Calls, SourceFunction};
use crate::support::text::{file_name, lossy};

pub fn seconds(seconds: f64) -> String {
    format!("{seconds:.2}")
}

/// Blank for nothing, so that the figures that matter stand out.
pub fn seconds_or_blank(value: f64) -> String {
    if value > 0.0 { seconds(value) } else { String::new() }
}

pub fn percent(percent: f64) -> String {
    format!("{percent:.1}%")
}

/// Exact up to six digits, and three digits beyond.
pub fn count(count: u64) -> String {
    let scales = [(1e15, 'P'), (1e12, 'T'), (1e9, 'G'), (1e6, 'M')];
    let Some((scale, suffix)) = scales.into_iter().find(|&(scale, _)| count as f64 >= scale) else {
        return count.to_string();
    };
    let scaled = count as f64 / scale;
    format!("{scaled:.0$}{suffix}", usize::from(scaled < 100.0) + usize::from(scaled < 10.0))
}

pub fn calls(calls: Calls) -> String {
    match calls {
        Calls::Unknown => "?".into(),
        Calls::AtLeast(counted) => count(counted) + "+",
        Calls::Exactly(counted) => count(counted),
    }
}

/// Says why a function has no count, if inlining is the reason.
pub fn calls_of(function: &SourceFunction, count: Calls) -> String {
    if count == Calls::Unknown && function.is_inlined { "inlined".into() } else { calls(count) }
}

pub fn place(at: SourceLine) -> String {
    let file = lossy(file_name(at.file));
    if at.line == 0 { file } else { format!("{file}:{}", at.line) }
}
