//! Numbers as table cells and sentences.

use crate::profile::Function;
use crate::query::{Calls, Inclusive, Total};
use crate::support::text::counted;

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

pub fn inclusive_seconds(time: Inclusive, total: &Total) -> String {
    format!("{}{}", if time.is_estimate() { "~" } else { "" }, seconds(total.seconds(time.samples)))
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
pub fn calls_of(function: &Function, count: Calls) -> String {
    if count == Calls::Unknown && function.is_inlined { "inlined".into() } else { calls(count) }
}

/// `name (file.c:12)`. A namesake's label has its line already.
pub fn with_line(label: &str, function: &Function) -> String {
    match function.line.as_ref().map(|at| at.short()) {
        Some(at) if !label.ends_with(&format!("{at})")) => format!("{label} ({at})"),
        _ => label.into(),
    }
}

/// One sentence on what was measured.
pub fn headline(total: &Total) -> String {
    let summed = match (total.runs, total.profiles) {
        (1, ..=1) => String::new(),
        (1, files) => format!(", summed over {files} profiles"),
        (runs, _) => format!(", summed over {runs} runs"),
    };
    let samples = counted(total.samples, "sample");
    match total.rate {
        None => format!("{samples}{summed}. Times are in samples."),
        Some(_) => format!("{:.2} seconds in {samples}{summed}.", total.seconds(total.samples)),
    }
}
