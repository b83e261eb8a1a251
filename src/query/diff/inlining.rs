//! Tells a change in the program from a change in what the compiler inlined.

use super::row::{Method, Remark, Row, Verdict};
use super::side::{Ids, NEW, OLD, Side};
use crate::model::profile::{Inlining, Module};

/// What the two builds alone say of a function, before any test.
pub(super) fn judge_presence(sides: [&Side; 2], ids: Ids) -> (Verdict, Option<Remark>) {
    let modules = [OLD, NEW].map(|side| module_on(sides, side, ids));
    // A function of such a library may be missing, or seem inlined, only because of where the samples fell.
    if modules.iter().flatten().any(|module| module.is_foreign) {
        return (Verdict::Unclear, None);
    }
    let has_dwarf = modules.map(|module| module.is_none_or(|module| module.has_debug_info || module.has_only_names));
    match [OLD, NEW].map(|side| ids[side].map(|id| sides[side].profile.functions[id].inlining())) {
        [Some(_), None] => (Verdict::Gone, (!has_dwarf[NEW]).then_some(Remark::InlinedOrRemoved)),
        [None, _] => (Verdict::New, (!has_dwarf[OLD]).then_some(Remark::InlinedOrAdded)),
        // Without DWARF a side shows no inlined copies, whether it has any or not.
        [Some(old), Some(new)] if old == new || (has_dwarf != [true; 2] && old.max(new) != Inlining::Away) => {
            (Verdict::Unclear, None)
        }
        [Some(old), Some(new)] => {
            (Verdict::Unclear, Some(if new > old { Remark::NowInlined } else { Remark::NoLongerInlined }))
        }
    }
}

/// The module that has the function on one side, or that would have it.
fn module_on<'p>(sides: [&Side<'p>; 2], side: usize, ids: Ids) -> Option<&'p Module> {
    let [here, there] = [side, 1 - side].map(|side| sides[side].profile);
    if let Some(id) = ids[side] {
        return Some(&here.modules[here.functions[id].module]);
    }
    let other = there.functions[ids[1 - side]?].module;
    if other == 0 {
        return here.modules.first();
    }
    here.modules.iter().find(|module| module.path.file_name() == there.modules[other].path.file_name())
}

/// Where a side has no DWARF, the time of a function that it inlined shows up as its caller's.
pub(super) fn excuse_unseen_inlining(sides: [&Side; 2], rows: &mut [Row], method: Method) {
    for (side, remark, verdict) in
        [(OLD, Remark::InlinedOrRemoved, Verdict::Slower), (NEW, Remark::InlinedOrAdded, Verdict::Faster)]
    {
        let unseen: Vec<_> = rows.iter().filter(|row| row.remark == Some(remark)).collect();
        let slack: f64 = unseen.iter().map(|row| row.values(method)[side]).sum();
        let callers = sides[side].callers_of(unseen.iter().filter_map(|row| row.ids[side]).collect());
        let is_caller = |row: &Row| row.ids[side].is_some_and(|id| callers.contains(&id));
        for row in rows.iter_mut().filter(|row| row.verdict == verdict && is_caller(row)) {
            // The margin is for the noise in both figures. A real change beyond it still shows in the total.
            if row.change(method).abs() <= 1.5 * slack {
                row.excuse(Remark::MayHoldInlinedCode);
            }
        }
    }
}
