//! The gate on how functions grow with the input.

use super::calls::{NOTABLE_SHARE_OF_CALLS, holds_time, partly_counted};
use super::culprit::{BlindSpot, Culprit, Found};
use crate::query::diff::comparison::Comparison;
use crate::query::diff::growth::GrowthSource;
use crate::query::diff::row::Row;
use crate::query::diff::side::{NEW, OLD};
use crate::support::saturating_sum;

/// Fewer calls than this are too few for their growth to matter, even in a tiny program.
const NOTABLE_CALLS: u64 = 100;

/// Rounding must not lift an exponent of exactly 1 or 2 above that limit.
fn is_above(exponent: f64, limit: f64) -> bool {
    exponent > limit + 1e-6
}

fn calls_in<'r>(rows: impl IntoIterator<Item = &'r Row>, side: usize) -> u64 {
    saturating_sum(rows.into_iter().filter_map(|row| row.calls()[side]))
}

/// Whether the calls of all functions grow too fast only with those of `one_sized`, which have no exponent of their own.
fn lift_all_calls_above(comparison: &Comparison, one_sized: &[&Row], limit: f64) -> bool {
    let [old, new] = [OLD, NEW].map(|side| calls_in(&comparison.rows, side));
    let scale = comparison.method.scale.unwrap_or(f64::INFINITY);
    let is_too_many = |calls: u64| is_above((calls as f64 / old as f64).log(scale), limit);
    is_too_many(new) && !is_too_many(new - calls_in(one_sized.iter().copied(), NEW))
}

pub(super) fn check_growth<'c>(comparison: &'c Comparison, limit: f64, min_share: f64) -> Found<'c> {
    let all_calls = calls_in(&comparison.rows, NEW);
    let are_many = |calls: u64| calls >= NOTABLE_CALLS && calls as f64 >= NOTABLE_SHARE_OF_CALLS * all_calls as f64;
    let matters = |row: &&Row| {
        let calls = row.calls()[NEW].filter(|_| row.growth.is_some_and(|it| it.source == GrowthSource::Calls));
        let has_its_share = row.figures[NEW].is_some_and(|new| new.percent >= min_share) && row.test.is_some();
        has_its_share || calls.is_some_and(|calls| are_many(calls) || holds_time(comparison, row, min_share))
    };
    let rows: Vec<_> = comparison.rows.iter().chain([&comparison.total]).filter(matters).collect();
    let (mut culprits, mut unsure) = (Vec::new(), Vec::new());
    for &row in &rows {
        let Some(growth) = row.growth.filter(|growth| is_above(growth.exponent, limit)) else { continue };
        if is_above(growth.interval[0], limit) {
            let caller = row.ids[NEW].and_then(|id| comparison.sides[NEW].chief_caller(id));
            culprits.push(Culprit::Growth(row, caller.map(|caller| [None, Some(caller)])));
        } else {
            unsure.push(row);
        }
    }
    // Only the larger input calls these.
    let is_one_sized = |row: &&Row| row.is_only_called_now() && row.calls()[NEW].is_some_and(are_many);
    let one_sized: Vec<_> = comparison.rows.iter().filter(is_one_sized).collect();
    if lift_all_calls_above(comparison, &one_sized, limit) {
        culprits
            .extend(one_sized.iter().map(|row| Culprit::MoreCalls(row, row.calls().map(Option::unwrap_or_default))));
    }
    let blind_spot = if rows.iter().all(|row| row.growth.is_none()) {
        Some(BlindSpot::TooFewSamples)
    } else if !unsure.is_empty() {
        Some(BlindSpot::UnsureGrowth(unsure))
    } else {
        (!one_sized.is_empty()).then_some(BlindSpot::OneSizeOnly(one_sized)).or_else(|| partly_counted(comparison))
    };
    (culprits, blind_spot)
}
