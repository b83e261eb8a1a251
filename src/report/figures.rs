//! Numbers as table cells and sentences.

use itertools::Itertools;

use crate::model::metric::{Metric, MetricUnit};
use crate::model::note::duration;
use crate::model::profile::{Function, FunctionId, Profile, SourceLine};
use crate::query::{Calls, Inclusive, Times, Total, Unit, WaitKinds};
use crate::support::Samples;
use crate::support::text::{counted, printable};

/// Without its unit.
pub fn time(seconds: f64, is_in_milliseconds: bool) -> String {
    if is_in_milliseconds { format!("{:.1}", 1000.0 * seconds) } else { format!("{seconds:.2}") }
}

/// Below this total, hundredths of a second are too coarse for a table, if the samples are finer.
pub const BRIEF_SECONDS: f64 = 0.5;

fn is_brief(total: &Total) -> bool {
    total.rate > Some(100) && total.samples > 0.0 && total.value(total.samples) < BRIEF_SECONDS
}

/// Some samples as a table's cell. Times are in the unit that the headline names, which follows the total.
pub fn amount(samples: Samples, total: &Total) -> String {
    in_unit(total.value(samples), total.metric, is_brief(total))
}

pub fn in_unit(value: f64, metric: &Metric, is_in_milliseconds: bool) -> String {
    match metric.unit {
        MetricUnit::Seconds => time(value, is_in_milliseconds),
        MetricUnit::Count if metric.decimals == 0 => count(value.round() as u64),
        MetricUnit::Count => format!("{value:.*}", metric.decimals.into()),
        MetricUnit::Bytes => bytes(value),
    }
}

/// Blank for nothing, so that the figures that matter stand out.
pub fn amount_or_blank(samples: Samples, total: &Total) -> String {
    if samples > 0.0 { amount(samples, total) } else { String::new() }
}

/// The same in a sentence, with its unit.
pub fn amount_in_words(samples: Samples, total: &Total) -> String {
    total.seconds(samples).map_or_else(|| amount(samples, total), |seconds| time_in_words(seconds, is_brief(total)))
}

/// In the unit of the table beside it, unless it would round to zero there.
pub fn time_in_words(seconds: f64, is_in_milliseconds: bool) -> String {
    let (least_shown, unit) = if is_in_milliseconds { (5e-5, " ms") } else { (5e-3, " s") };
    if (1e-7..least_shown).contains(&seconds) { duration(seconds) } else { time(seconds, is_in_milliseconds) + unit }
}

/// What shares are of, as in "5% of the time".
pub fn whole(total: &Total) -> &'static str {
    if total.metric.is_time() { "the time" } else { "the total" }
}

/// Exact below 10,000, and otherwise with three digits and a decimal prefix.
pub fn bytes(bytes: f64) -> String {
    let scales = [(1e12_f64, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match scales.into_iter().find(|&(scale, _)| bytes >= (0.9995 * scale).max(9999.5)) {
        Some((scale, unit)) => format!("{} {unit}", three_digits(bytes / scale)),
        None => format!("{bytes:.0} B"),
    }
}

fn three_digits(number: f64) -> String {
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.decimals$}")
}

/// What one call, iteration or instruction costs, in the metric's unit.
pub fn unit_cost(value: f64, total: &Total) -> String {
    if !total.metric.is_time() {
        return if value < 100.0 { format!("{value:.1}") } else { count(value.round() as u64) };
    }
    let scales = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = scales.into_iter().find(|&(scale, _)| value >= 0.9995 * scale).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", three_digits(value / scale))
}

pub fn percent(percent: f64) -> String {
    format!("{percent:.1}%")
}

/// In a sentence, "0.0%" would deny that there is any.
pub fn percent_in_words(share: f64) -> String {
    if (1e-9..0.05).contains(&share) { "<0.1%".into() } else { percent(share) }
}

const ESTIMATE_LEGEND: &str = "~ is an estimate: it assumes that all calls to a function cost the same.";
const RANGE_LEGEND: &str = "Where call counts give only a range for an inclusive time, that range is shown.";

pub fn inclusive_amount(time: Inclusive, total: &Total) -> String {
    let [low, likely, high] = [time.low, time.samples, time.high].map(|it| amount(it, total));
    marked(time, total, likely, format!("{low}–{high}"))
}

/// The same as a share of the total.
pub fn inclusive_percent(time: Inclusive, total: &Total) -> String {
    let [low, high] = time.percent_range(total);
    marked(time, total, percent(total.percent(time.samples)), format!("{low}–{high}%"))
}

/// The figure, `~` and an estimate, or the range in place of a mere guess.
pub fn marked(time: Inclusive, total: &Total, likely: String, range: String) -> String {
    match time.is_estimate() {
        true if time.is_wide(total) => range,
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
    format!("{}{suffix}", three_digits(count as f64 / scale))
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
        [(kind, share)] if share > 0.85 => kind.name().into(),
        _ => shares.iter().map(|(kind, share)| format!("{} {:.0}%", kind.name(), 100.0 * share)).join(", "),
    }
}

/// `symbol+0x24`. A function's unlikely paths may lie before its start.
pub fn with_offset(symbol: &str, offset: i64) -> String {
    format!("{symbol}{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
}

/// `name (file.c:12)`. A namesake's label has its line already.
pub fn with_line(label: &str, function: &Function) -> String {
    match function.line.as_ref().map(|at| at.short()) {
        Some(at) if !label.ends_with(&format!("{at})")) => format!("{label} ({at})"),
        _ => label.into(),
    }
}

/// `name (file.c:12): 5.0% self, 20.0% inclusive`.
pub fn summary(times: &Times, function: FunctionId, label: &str) -> String {
    let name = with_line(label, &times.profile.functions[function]);
    let own = percent(times.total.percent(times.own[function]));
    format!("{name}: {own} self, {} inclusive", inclusive_percent(times.inclusive[function], &times.total))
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
    let period =
        total.period.as_ref().map_or(String::new(), |it| format!(", from {} to {}", moment(it.start), moment(it.end)));
    let (samples, meaning) = (counted(total.samples.round(), "sample"), printable(&total.metric.meaning));
    let mut all = amount(total.samples, total);
    if total.metric.is_time() {
        all += if is_brief(total) { " milliseconds" } else { " seconds" };
    }
    match (total.metric.is_time() && total.metric.counts_samples, total.rate) {
        (true, None) => format!("{samples}{summed}. Times are in samples."),
        (true, Some(_)) => format!("{all} in {samples}{summed}{period}."),
        (false, _) => {
            let at_least = if total.has_merged_threads { "at least " } else { "" };
            format!("{all} {meaning} in {at_least}{}{summed}{period}.", Unit::Thread.counted(total.threads))
        }
    }
}

/// A time since the start of a run, to the millisecond.
pub fn moment(seconds: f64) -> String {
    format!("{} s", (seconds * 1000.0).round() / 1000.0)
}

#[test]
fn a_sentence_does_not_round_a_small_quantity_to_zero() {
    assert_eq!([0.0, 0.002, 0.25].map(|it| time_in_words(it, false)), ["0.00 s", "2.0 ms", "0.25 s"]);
    assert_eq!([2e-5, 0.25].map(|it| time_in_words(it, true)), ["20.0 µs", "250.0 ms"]);
    assert_eq!([0.0, 0.02, 0.06].map(percent_in_words), ["0.0%", "<0.1%", "0.1%"]);
    assert_eq!([0.0, 0.002, 0.006].map(crate::model::note::percent), ["0%", "<1%", "1%"]);
}
