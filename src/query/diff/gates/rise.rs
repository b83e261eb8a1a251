//! The gates on time, and on any metric but counted instructions.

use super::culprit::{BlindSpot, Culprit, Found, rises_by};
use crate::query::diff::comparison::Comparison;
use crate::query::diff::drift::Drift;
use crate::query::diff::risk::Test;
use crate::query::diff::row::{Row, Verdict};
use crate::query::diff::side::{NEW, OLD, Side};

/// A function is named for a rise in an exact total if it has this share of the rise.
const NOTABLE_SHARE_OF_A_RISE: f64 = 0.1;

fn is_confirmed_rise(comparison: &Comparison, row: &Row, limit: f64) -> bool {
    row.verdict == Verdict::Slower && rises_by(limit, row.values(comparison.method))
}

pub(super) fn check_rise<'c>(
    comparison: &'c Comparison,
    wall: Option<&'c Row>,
    limit: f64,
    min_share: f64,
) -> Found<'c> {
    let rose = |row: &Row| is_confirmed_rise(comparison, row, limit);
    let new_code_costs_more = new_code_costs_more(comparison, limit);
    let is_culprit = |row: &&Row| {
        let is_costly_and_new = row.verdict == Verdict::New && row.is_significant && new_code_costs_more;
        let is_large = row.figures[NEW].is_some_and(|new| new.percent >= min_share);
        is_large && (is_costly_and_new || (rose(row) && !has_absorbed_callees(comparison, row)))
    };
    let mut culprits: Vec<_> = comparison.rows.iter().filter(is_culprit).map(Culprit::Rise).collect();
    if rose(&comparison.total) {
        culprits.push(Culprit::Rise(&comparison.total));
    }
    if !culprits.is_empty() {
        culprits.extend(comparison.responsible_caller(Verdict::Slower).map(Culprit::Caller));
    }
    let of_wall = wall.filter(|wall| rose(wall)).map(Culprit::Wall);
    let of_waiting = wall.and_then(|wall| added_waiting(comparison, wall, limit)).map(Culprit::Waiting);
    if of_wall.is_some() || of_waiting.is_some() {
        culprits.extend(of_wall.into_iter().chain(of_waiting));
        culprits.extend(comparison.longer_waits.iter().map(Culprit::Wait));
    }
    (culprits, weakness(comparison, wall, limit))
}

/// Whether most of a function's rise is what its callees have lost, as when a helper's code was written into it.
fn has_absorbed_callees(comparison: &Comparison, row: &Row) -> bool {
    let Some(id) = row.ids[OLD].filter(|_| row.inclusive_verdict != Some(Verdict::Slower)) else { return false };
    let callees = comparison.sides[OLD].callees_of(id);
    let mut lost_by_callees = 0.0;
    for other in comparison.rows.iter().filter(|other| other.is_significant && other.change(comparison.method) < 0.0) {
        if other.ids[OLD].is_some_and(|other| callees.contains(&other)) {
            lost_by_callees -= other.change(comparison.method);
        }
    }
    lost_by_callees > row.change(comparison.method) / 2.0
}

/// The waiting, if it alone adds the limit to the wall time. CPU time that was saved makes up for it.
fn added_waiting<'c>(comparison: &'c Comparison, wall: &Row, limit: f64) -> Option<&'c Row> {
    let Comparison { total, method, .. } = comparison;
    let waiting = comparison.waiting.as_ref().filter(|waiting| waiting.verdict == Verdict::Slower)?;
    let saved = if total.verdict == Verdict::Faster { -total.change(*method) } else { 0.0 };
    let [old, _] = wall.values(*method);
    (wall.verdict != Verdict::Faster && rises_by(limit, [old, old + waiting.change(*method) - saved]))
        .then_some(waiting)
}

/// Whether the new functions take longer than those that are gone. Renaming one, or carving it out of its caller,
/// only moves time.
fn new_code_costs_more(comparison: &Comparison, limit: f64) -> bool {
    let one_sided = || comparison.rows.iter().filter(|row| !row.is_on_both_sides() && comparison.covers(row));
    let ids_of = |side: usize| one_sided().filter_map(move |row| row.ids[side]);
    let value = |row: &Row, side: usize| row.figures[side].map_or(0.0, |it| it.value);

    let added: f64 = one_sided().map(|row| value(row, NEW) - value(row, OLD)).sum();
    let callers = comparison.sides[NEW].callers_of(ids_of(NEW).collect());
    let of_callers = comparison.rows.iter().filter(|row| row.ids[NEW].is_some_and(|id| callers.contains(&id)));
    let lost_by_callers: f64 = of_callers.map(|row| (value(row, OLD) - value(row, NEW)).max(0.0)).sum();
    let was_carved_out = added > 0.0 && lost_by_callers > added / 2.0;

    let tests = one_sided().filter_map(|row| row.test.as_ref());
    let drift = tests.map(|test| test.drift).min_by(|a, b| a.high.total_cmp(&b.high)).unwrap_or(Drift::NONE);
    // It only ever spares a function that has a verdict already, so it adds no risk of its own.
    let contrast = comparison.contrast(|side| comparison.sides[side].own_sums(ids_of(side)));
    let test = Test::new(contrast, comparison.method.risk(), drift);
    !was_carved_out && test.is_significant() && rises_by(limit, test.contrast.means())
}

pub(super) fn weakness<'c>(comparison: &'c Comparison, wall: Option<&'c Row>, limit: f64) -> Option<BlindSpot<'c>> {
    // A limit of 0 asks for whatever can be confirmed.
    if limit == 0.0 {
        return None;
    }
    let of_functions = comparison.rows.iter().filter_map(|row| row.test.as_ref());
    let hottest = of_functions.max_by(|a, b| a.contrast.means()[OLD].total_cmp(&b.contrast.means()[OLD]));
    let of_row = |row: &'c Row| {
        let Some(test) = row.test.as_ref().or(hottest) else { return Some(BlindSpot::TooFewSamples) };
        match test.least_rise() {
            None => Some(BlindSpot::TooFewSamples),
            Some(rise) => (rise > limit).then_some(BlindSpot::TooMuchNoise(test)),
        }
    };
    [&comparison.total].into_iter().chain(wall).filter(|row| !is_within(row, limit)).find_map(of_row)
}

pub(super) fn is_within(row: &Row, limit: f64) -> bool {
    row.verdict == Verdict::Faster || row.test.as_ref().is_some_and(|test| test.rules_out(limit))
}

pub(super) fn unjudged_wall_time<'c>(comparison: &Comparison, limit: f64) -> Option<BlindSpot<'c>> {
    let [Some(old), Some(new)] = comparison.sides.map(Side::wall_seconds) else { return None };
    let is_unjudged = comparison.wall.is_none() && !comparison.method.normalize;
    let is_beyond_cpu_time = new - old > 2.0 * comparison.total.change(comparison.method);
    (is_unjudged && is_beyond_cpu_time && rises_by(limit, [old, new]))
        .then_some(BlindSpot::UnjudgedWallTime([old, new]))
}

/// Only the total trips it, as the functions' parts may be sampled.
pub(super) fn check_exact_total<'c>(comparison: &'c Comparison, limit: f64) -> Found<'c> {
    let Comparison { total, method, .. } = comparison;
    // Repeats that vary a little must not hide what any one run a side would show.
    let [old, new] = comparison.sides.map(|side| side.totals(comparison.basis));
    let extremes =
        [old.by_run.iter().copied().fold(0.0, f64::max), new.by_run.iter().copied().fold(f64::MAX, f64::min)];
    let rose_in_every_run = old.variance + new.variance == 0.0 && rises_by(limit, extremes);
    if !rose_in_every_run && !is_confirmed_rise(comparison, total, limit) {
        let is_too_noisy = |test: &&Test| limit > 0.0 && test.least_rise().is_some_and(|rise| rise > limit);
        return (Vec::new(), total.test.as_ref().filter(is_too_noisy).map(BlindSpot::TooMuchNoise));
    }
    let mut risen: Vec<_> = comparison.rows.iter().filter(|row| row.change(*method) > 0.0).collect();
    risen.sort_by(|a, b| b.change(*method).total_cmp(&a.change(*method)));
    let is_notable = |row: &&&Row| row.change(*method) >= NOTABLE_SHARE_OF_A_RISE * total.change(*method);
    let confirmed: Vec<_> = risen.iter().filter(is_notable).filter(|row| row.is_significant).copied().collect();

    let mut culprits = vec![Culprit::Rise(total)];
    match (confirmed.is_empty(), risen.first()) {
        (true, Some(row)) if row.is_significant => culprits.push(Culprit::Rise(row)),
        (true, Some(row)) => culprits.push(Culprit::Suspect(row)),
        _ => culprits.extend(confirmed.into_iter().map(Culprit::Rise)),
    }
    culprits.extend(comparison.responsible_caller(Verdict::Slower).map(Culprit::Caller));
    (culprits, None)
}
