//! Traces a change to the caller that caused it.

use rustc_hash::FxHashMap;

use super::row::{Method, Remark, Row, Verdict};
use super::side::{NEW, OLD, Side};
use crate::model::profile::FunctionId;
use crate::query::beneath::{SamplesBeneath, samples_beneath};

/// A caller answers for a change if this much of it lies beneath the caller.
const MOST_OF_A_CHANGE: f64 = 0.75;

/// The caller that a change traces to: the narrowest one that has most of the largest confirmed change beneath it.
pub(super) fn responsible_caller(rows: &[Row], method: Method, verdict: Verdict) -> Option<&Row> {
    let change = |row: &Row| {
        let [old, new] = row.inclusive_values(method);
        (new - old).abs()
    };
    let confirmed = || rows.iter().filter(|row| row.inclusive_verdict == Some(verdict));
    let largest = confirmed().map(change).fold(0.0, f64::max);
    let is_candidate = |row: &&Row| {
        let [old, new] = row.values(method);
        let is_in_own_code = (new - old).abs() > change(row) / 2.0;
        !is_in_own_code && change(row) >= MOST_OF_A_CHANGE * largest && row.locates_a_change()
    };
    let candidates = confirmed().filter(is_candidate).filter(|row| !row.only_starts_the_program);
    candidates.min_by(|a, b| a.least_inclusive_percent().total_cmp(&b.least_inclusive_percent()))
}

/// A function that ends by jumping to its callee is not on that one's stack. So it can gain or lose all the time
/// beneath it while no code takes longer, and such a change gets no verdict.
pub(super) fn excuse_moved_time(sides: [&Side; 2], rows: &mut [Row], method: Method) {
    let changed = || rows.iter().enumerate().filter(|(_, row)| row.inclusive_changed());
    let beneath =
        [OLD, NEW].map(|side| samples_beneath(&sides[side].times.view, changed().filter_map(|(_, row)| row.ids[side])));
    let row_of: [FxHashMap<FunctionId, &Row>; 2] =
        [OLD, NEW].map(|side| rows.iter().filter_map(|row| Some((row.ids[side]?, row))).collect());
    let moved: Vec<_> = changed()
        .filter(|(_, row)| moved_share(row, method, &beneath, &row_of) > 1.0 - MOST_OF_A_CHANGE)
        .map(|(index, _)| index)
        .collect();
    for index in moved {
        let row = &mut rows[index];
        row.inclusive_verdict = Some(Verdict::Unclear);
        row.remark.get_or_insert(Remark::TimeMoved);
    }
}

/// The share of a caller's change that is in functions which are beneath it on one side only, and which did not
/// themselves change by that much.
fn moved_share(
    caller: &Row,
    method: Method,
    beneath: &[SamplesBeneath; 2],
    row_of: &[FxHashMap<FunctionId, &Row>; 2],
) -> f64 {
    let [Some(old), Some(new)] = caller.ids else { return 0.0 };
    let (callees, inclusive) = ([&beneath[OLD][&old], &beneath[NEW][&new]], caller.inclusive_values(method));
    let (more, less) = if inclusive[NEW] > inclusive[OLD] { (NEW, OLD) } else { (OLD, NEW) };
    let value_of_a_sample = inclusive[more] / callees[more].values().sum::<f64>();
    let mut moved = 0.0;
    for (id, samples) in callees[more] {
        let Some(callee) = row_of[more].get(id) else { continue };
        if callee.ids[less].is_none_or(|id| !callees[less].contains_key(&id)) {
            let own = callee.values(method);
            let own_change = (own[more] - own[less]).max(0.0);
            moved += (samples * value_of_a_sample - own_change).max(0.0);
        }
    }
    moved / (inclusive[more] - inclusive[less])
}
