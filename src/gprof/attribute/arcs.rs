//! gprof's mapping of call records to symbols, and the calls that `-c` finds in the code.

use index_vec::IndexVec;

use super::table::Table;
use crate::formats::gmon::Gmon;
use crate::gprof::rows::{ArcId, ArcSums, CallArc, Role, RowId};
use crate::gprof::select::Filters;
use crate::support::ranges::{RangeSet, look_up_all};
use crate::symbols::binary::{Binary, DirectCall, Machine};

pub(super) fn arcs(
    table: &Table,
    binary: &Binary,
    profile: &Gmon,
    filters: &Filters,
    add_static_calls: bool,
) -> IndexVec<ArcId, CallArc> {
    // A callee that is a label or a line stands for the function before it.
    let mut last_function = None;
    let callees: IndexVec<RowId, _> = (table.functions.iter_enumerated())
        .map(|(id, function)| {
            last_function = if function.role == Role::Function { Some(id) } else { last_function };
            last_function
        })
        .collect();
    let mut sums = ArcSums::default();
    let callees = look_up_all(profile.arcs.keys().map(|ends| ends.to), |to| callees[table.at(to)?]);
    for ((ends, count), callee) in profile.arcs.iter().zip(callees) {
        if let Some((caller, callee)) = table.at(ends.from).zip(callee)
            && filters.admit_arc(caller, callee)
        {
            sums.add(caller, callee, count.whole);
        }
    }
    if add_static_calls {
        add_calls_in_code(&mut sums, table, binary, profile);
    }
    sums.finish()
}

fn add_calls_in_code(sums: &mut ArcSums, table: &Table, binary: &Binary, profile: &Gmon) {
    let sampled: RangeSet = profile.histograms.iter().map(|histogram| histogram.span.clone()).collect();
    let text = binary.text_span();
    let is_scanned = |&id: &RowId| text.contains(&table.functions[id].address);
    // On x86, gprof misses every call to a lower address, all code above 4 GiB, and a call that is a row's last bytes.
    let is_found = |call: &DirectCall| {
        binary.machine == Machine::Aarch64
            || ((call.at..1 << 32).contains(&call.target) && table.at(call.returns_to) == table.at(call.at))
    };
    for call in sampled.within(text.clone()).flat_map(|(span, ())| binary.direct_calls(span)).filter(is_found) {
        let callee = table
            .at(call.target)
            .filter(|&id| table.functions[id].address == call.target && sampled.get(call.target).is_some());
        if let (Some(caller), Some(callee)) = (table.at(call.at).filter(is_scanned), callee) {
            sums.add(caller, callee, 0);
        }
    }
}
