//! The gate on calls.

use rustc_hash::FxHashSet;

use super::culprit::{BlindSpot, Culprit, Found, rises_by};
use crate::query::calls::Calls;
use crate::query::diff::comparison::Comparison;
use crate::query::diff::row::{Remark, Row, Verdict};
use crate::query::diff::side::{NEW, OLD};
use crate::support::saturating_sum;

/// A function's calls matter from this share of all calls on, however little time they take.
pub(super) const NOTABLE_SHARE_OF_CALLS: f64 = 0.001;
/// In fewer samples than this, a function's share of the time may be luck.
const NOTABLE_SAMPLES: f64 = 8.0;

/// A function with its old and new calls, those to itself included.
type Counted<'c> = (&'c Row, [u64; 2]);

pub(super) fn check_calls<'c>(comparison: &'c Comparison, limit: f64, min_share: f64) -> Found<'c> {
    if !comparison.sides.iter().all(|side| side.has_counts()) {
        return (Vec::new(), Some(BlindSpot::NoCounts));
    }
    let calls = comparison.sides.map(|side| side.all_calls(comparison.basis));
    let calls_of = |row: &Row| [OLD, NEW].map(|side| row.ids[side].map_or(0, |id| calls[side][id]));
    let rows: Vec<Counted> =
        comparison.rows.iter().filter(|row| comparison.covers(row)).map(|row| (row, calls_of(row))).collect();
    let sum_where = |is_meant: &dyn Fn(&Counted) -> bool| {
        [OLD, NEW].map(|side| saturating_sum(rows.iter().filter(|row| is_meant(row)).map(|(_, calls)| calls[side])))
    };
    let rises = |calls: [u64; 2]| rises_by(limit, calls.map(|count| count as f64));

    let [_, all_new_calls] = sum_where(&|_| true);
    // A renamed function is both gone and new.
    let new_code_has_more = rises(sum_where(&|(row, _)| !row.is_on_both_sides()));
    let is_suspect = |&&(row, [old, new]): &&Counted| {
        let are_many = new.saturating_sub(old) as f64 >= NOTABLE_SHARE_OF_CALLS * all_new_calls as f64;
        let take_time = old > 0 && holds_time(comparison, row, min_share);
        rises([old, new]) && (are_many || take_time) && (row.verdict != Verdict::New || new_code_has_more)
    };
    let less_is_inlined = rows.iter().any(|(row, _)| row.remark == Some(Remark::InlinedOrAdded));
    let may_have_been_inlined = |&(row, [old, _]): &Counted| match row.remark {
        Some(Remark::NoLongerInlined | Remark::InlinedOrAdded) => true,
        // A function that is inlined in every place may still keep its body, and only DWARF shows that.
        _ => old == 0 && less_is_inlined,
    };
    let (excused, guilty): (Vec<Counted>, Vec<Counted>) =
        rows.iter().filter(is_suspect).partition(|&row| may_have_been_inlined(row));

    let mut culprits: Vec<_> = guilty.into_iter().map(|(row, calls)| Culprit::MoreCalls(row, calls)).collect();
    // Inlining takes counts away without taking work away, so it neither hides a rise nor makes one.
    let is_inlined_now = |row: &Row| matches!(row.remark, Some(Remark::NowInlined | Remark::InlinedOrRemoved));
    let mut total = sum_where(&|counted| !may_have_been_inlined(counted) && !is_inlined_now(counted.0));
    // Without DWARF, a function that seems inlined may live on under another name.
    let [vanished, _] = sum_where(&|(row, _)| row.remark == Some(Remark::InlinedOrRemoved));
    let [_, appeared] = sum_where(&|counted| counted.0.ids[OLD].is_none() && !may_have_been_inlined(counted));
    total[OLD] = total[OLD].saturating_add(vanished.min(appeared));
    if rises(total) {
        culprits.push(Culprit::MoreCalls(&comparison.total, total));
    }
    let excused: Vec<_> = excused.into_iter().map(|(row, _)| row).collect();
    (culprits, if excused.is_empty() { partly_counted(comparison) } else { Some(BlindSpot::InlinedBefore(excused)) })
}

pub(super) fn partly_counted<'c>(comparison: &'c Comparison) -> Option<BlindSpot<'c>> {
    let functions: [FxHashSet<_>; 2] = comparison
        .sides
        .map(|side| Calls::partly_counted(&side.times.view).map(|body| side.profile.owner(body)).collect());
    let is_one =
        |row: &&Row| [OLD, NEW].iter().any(|&side| row.ids[side].is_some_and(|id| functions[side].contains(&id)));
    let rows: Vec<_> = comparison.rows.iter().filter(|row| comparison.covers(row)).filter(is_one).collect();
    (!rows.is_empty()).then_some(BlindSpot::PartlyCounted(rows))
}

/// Whether this share of the new time is certain to be in the function or beneath it.
pub(super) fn holds_time(comparison: &Comparison, row: &Row, min_share: f64) -> bool {
    let samples = row.figures[NEW].map_or(0.0, |new| new.inclusive.low);
    samples >= NOTABLE_SAMPLES && comparison.sides[NEW].times.total.percent(samples) >= min_share
}
