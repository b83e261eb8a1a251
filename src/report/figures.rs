//! Numbers as table cells and sentences.

use itertools::Itertools;

use crate::model::profile::{Function, Profile, SourceLine};
use crate::query::{Calls, Inclusive, Total, Unit, WaitKinds};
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

const ESTIMATE_LEGEND: &str = "~ is an estimate: it assumes that all calls to a function cost the same.";
const RANGE_LEGEND: &str = "A range stands where the call counts cannot tell more: the time lies within it.";

/// Seconds for each of `runs` runs: the figure, `~` and an estimate, or the range in place of a mere guess.
pub fn inclusive_seconds(time: Inclusive, total: &Total, runs: usize) -> String {
    let [low, likely, high] = [time.low, time.samples, time.high].map(|it| seconds(total.seconds(it) / runs as f64));
    match time.is_estimate() {
        true if time.is_wide(total) => format!("{low}–{high}"),
        true => format!("~{likely}"),
        false => likely,
    }
}

/// The same as a share of the total.
pub fn inclusive_percent(time: Inclusive, total: &Total) -> String {
    let ([low, high], likely) = (time.percent_range(total), percent(total.percent(time.samples)));
    match time.is_estimate() {
        true if time.is_wide(total) => format!("{low}–{high}%"),
        true => format!("~{likely}"),
        false => likely,
    }
}

/// Explains the marks that these times have.
pub fn inclusive_legend(times: impl Iterator<Item = Inclusive>, total: &Total) -> Vec<String> {
    let (wide, narrow): (Vec<_>, Vec<_>) = times.filter(Inclusive::is_estimate).partition(|time| time.is_wide(total));
    let entries = [(narrow, ESTIMATE_LEGEND), (wide, RANGE_LEGEND)];
    entries.into_iter().filter(|(times, _)| !times.is_empty()).map(|(_, text)| text.into()).collect()
}

/// Exact up to six digits, and three digits beyond.
pub fn count(count: u64) -> String {
    if count < 1_000_000 {
        return count.to_string();
    }
    // Each limit is where rounding would add a fourth digit.
    let scales = [(1e15, 'P'), (1e12, 'T'), (1e9, 'G')];
    let (scale, suffix) = scales.into_iter().find(|&(scale, _)| count as f64 >= 0.9995 * scale).unwrap_or((1e6, 'M'));
    let scaled = count as f64 / scale;
    let decimals = usize::from(scaled < 99.95) + usize::from(scaled < 9.995);
    format!("{scaled:.decimals$}{suffix}")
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

/// `sleep`, or `reading 70%, lock 30%`.
pub fn wait_kinds(waits: &WaitKinds) -> String {
    let mut shares = waits.shares();
    shares.retain(|&(_, share)| share >= 0.05);
    match shares[..] {
        [(kind, _)] => kind.name().into(),
        _ => shares.iter().map(|(kind, share)| format!("{} {:.0}%", kind.name(), 100.0 * share)).join(", "),
    }
}

/// `name (file.c:12)`. A namesake's label has its line already.
pub fn with_line(label: &str, function: &Function) -> String {
    match function.line.as_ref().map(|at| at.short()) {
        Some(at) if !label.ends_with(&format!("{at})")) => format!("{label} ({at})"),
        _ => label.into(),
    }
}

/// `file.c:12`, with the module of a function outside the program unless its label tells that.
pub fn location(profile: &Profile, function: &Function, label: &str, at: Option<&SourceLine>) -> String {
    let module = profile.module_name(function.module);
    let needs_module = function.module != 0 && !label.contains(&module);
    at.map(SourceLine::short).into_iter().chain(needs_module.then_some(module)).join(" in ")
}

/// One sentence on what was measured.
pub fn headline(total: &Total) -> String {
    let summed = match (total.runs, total.profiles) {
        (1, ..=1) => String::new(),
        (1, files) => format!(", summed over {files} profiles"),
        (runs, _) => format!(", summed over {runs} runs"),
    };
    if let Some(threads) = total.waiting_threads {
        let (seconds, threads) = (seconds(total.seconds(total.samples)), Unit::Thread.counted(threads));
        return format!("{seconds} seconds of waiting in {threads}{summed}.");
    }
    let samples = counted(total.samples, "sample");
    match total.rate {
        None => format!("{samples}{summed}. Times are in samples."),
        Some(_) => format!("{:.2} seconds in {samples}{summed}.", total.seconds(total.samples)),
    }
}
