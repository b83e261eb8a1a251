//! Traces a change to the caller that caused it.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::row::{Method, Remark, Row, Verdict};
use super::side::{NEW, OLD, Side};
use crate::model::profile::{FunctionId, Profile, Sample, TAIL_CALLS};
use crate::query::beneath::{SamplesBeneath, samples_beneath};

/// A caller answers for a change if this much of it lies beneath the caller.
const MOST_OF_A_CHANGE: f64 = 0.75;
/// A caller's change gets no verdict if a tail call may explain this much of it.
const MOSTLY_MOVED: f64 = 0.5;

type RowsById<'r> = [FxHashMap<FunctionId, &'r Row>; 2];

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
    let row_of = [OLD, NEW].map(|side| rows.iter().filter_map(|row| Some((row.ids[side]?, row))).collect());
    let moved: Vec<_> = changed()
        .filter(|(_, row)| moved_share(row, method, &beneath, &row_of) > MOSTLY_MOVED)
        .filter(|(_, row)| bypassing_share(row, sides, method, &row_of) > MOSTLY_MOVED)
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
fn moved_share(caller: &Row, method: Method, beneath: &[SamplesBeneath; 2], row_of: &RowsById) -> f64 {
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

/// The share of a function's change that the other side spends in stacks which lead from its callers straight to its
/// callees. A tail call leaves such stacks, and an unrelated caller that uses the same callees less does not.
fn bypassing_share(function: &Row, sides: [&Side; 2], method: Method, row_of: &RowsById) -> f64 {
    let inclusive = function.inclusive_values(method);
    let (more, less) = if inclusive[NEW] > inclusive[OLD] { (NEW, OLD) } else { (OLD, NEW) };
    let (mut callees, mut callers) = (FxHashSet::default(), FxHashSet::default());
    for sample in sides[more].times.view.samples.iter().unique_by(|sample| sample.stack) {
        let stack = functions_outwards(sides[more].profile, sample);
        if let Some(place) = stack.iter().position(|&id| Some(id) == function.ids[more]) {
            let on_the_other_side = |id: &FunctionId| row_of[more].get(id)?.ids[less];
            callees.extend(stack[..place].iter().filter_map(on_the_other_side));
            callers.extend(stack[place + 1..].iter().filter_map(on_the_other_side));
        }
    }
    let mut bypassing = 0.0;
    for sample in sides[less].times.view.samples.iter() {
        let stack = functions_outwards(sides[less].profile, sample);
        if stack.array_windows().any(|[callee, caller]| callees.contains(callee) && callers.contains(caller)) {
            bypassing += sample.weight;
        }
    }
    let value = if method.normalize { sides[less].times.total.percent(bypassing) } else { sides[less].mean(bypassing) };
    value / (inclusive[more] - inclusive[less])
}

fn functions_outwards(profile: &Profile, sample: &Sample) -> Vec<FunctionId> {
    profile.functions_on(sample).filter(|&id| *profile.functions[id].symbol != *TAIL_CALLS.as_bytes()).collect()
}
