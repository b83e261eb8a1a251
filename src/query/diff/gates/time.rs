//! `--fail-if-slower`.

use super::{BlindSpot, Culprit, rises_by};
use crate::query::diff::{Comparison, NEW, OLD, Row, Test, Verdict};

pub(super) fn check<'c>(
    comparison: &'c Comparison,
    limit: f64,
    min_share: f64,
) -> (Vec<Culprit<'c>>, Option<BlindSpot<'c>>) {
    let is_slower = |row: &Row| row.verdict == Verdict::Slower && rises_by(limit, row.values(comparison.method));
    let new_code_is_slower = new_code_is_slower(comparison, limit);
    let is_culprit = |row: &&Row| {
        let is_slow_and_new = row.verdict == Verdict::New && row.is_significant && new_code_is_slower;
        (is_slower(row) || is_slow_and_new) && row.figures[NEW].is_some_and(|new| new.percent >= min_share)
    };
    let mut culprits: Vec<_> = comparison.rows.iter().filter(is_culprit).map(Culprit::Slower).collect();
    if is_slower(&comparison.total) {
        culprits.push(Culprit::Slower(&comparison.total));
    }
    if !culprits.is_empty() {
        culprits.extend(comparison.responsible_caller(Verdict::Slower).map(Culprit::SlowerCaller));
    }
    (culprits, blind_spot(comparison, limit))
}

/// Whether the new functions take longer than those that are gone. Renaming one, or carving it out of its caller,
/// only moves time.
fn new_code_is_slower(comparison: &Comparison, limit: f64) -> bool {
    let one_sided = || comparison.rows.iter().filter(|row| !row.is_on_both_sides() && comparison.covers(row));
    let ids_of = |side: usize| one_sided().filter_map(move |row| row.ids[side]);
    let seconds = |row: &Row, side: usize| row.figures[side].map_or(0.0, |it| it.seconds);

    let added: f64 = one_sided().map(|row| seconds(row, NEW) - seconds(row, OLD)).sum();
    let callers = comparison.sides[NEW].callers_of(ids_of(NEW).collect());
    let of_callers = comparison.rows.iter().filter(|row| row.ids[NEW].is_some_and(|id| callers.contains(&id)));
    let lost_by_callers: f64 = of_callers.map(|row| (seconds(row, OLD) - seconds(row, NEW)).max(0.0)).sum();
    let was_carved_out = added > 0.0 && lost_by_callers > added / 2.0;

    // It only ever spares a function that has a verdict already, so it adds no risk of its own.
    let contrast = comparison.contrast(|side| comparison.sides[side].own_samples(ids_of(side)));
    let test = Test::new(contrast, 1.0 - comparison.method.confidence);
    !was_carved_out && test.is_significant() && rises_by(limit, test.contrast.means())
}

fn blind_spot<'c>(comparison: &'c Comparison, limit: f64) -> Option<BlindSpot<'c>> {
    // A limit of 0 asks for whatever can be confirmed.
    if limit == 0.0 || comparison.total.verdict == Verdict::Faster {
        return None;
    }
    let of_functions = comparison.rows.iter().filter_map(|row| row.test.as_ref());
    let hottest = of_functions.max_by(|a, b| a.contrast.means()[OLD].total_cmp(&b.contrast.means()[OLD]));
    let Some(test) = comparison.total.test.as_ref().or(hottest) else { return Some(BlindSpot::TooFewSamples) };
    match test.relative_margin() {
        None => Some(BlindSpot::TooFewSamples),
        Some(margin) => (margin > limit).then_some(BlindSpot::TooMuchNoise(test)),
    }
}
