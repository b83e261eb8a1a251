//! The part of a counted run that a `gmon.out` can hold: the calls within the executable, and the counts of its lines.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::capture::{Call, Capture, ModuleId};
use crate::support::Address;
use crate::support::ranges::RangeSet;
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;
use crate::symbols::symbolize::place_with_tail_calls;

/// Gives the records of basic blocks, and leaves the capture with only the calls that gprof can show.
///
/// gprof repeats the last count on a line that has no record. So each line of a function that ran gets one, even if the
/// line did not run, and another wherever its count changes.
pub(super) fn take_from(capture: &mut Capture, binary: &Binary) -> Vec<(Address, u64)> {
    let program = ModuleId::new(0);
    let mut executions: BTreeMap<Address, u64> = BTreeMap::new();
    for sample in std::mem::take(&mut capture.samples) {
        let code = capture.stacks[sample.stack].top;
        if code.module == program {
            *executions.entry(code.start).or_default() += sample.weight as u64;
        }
    }
    capture.stacks = Default::default();
    for list in [&mut capture.calls, &mut capture.jumps] {
        let is_stub = |call: &Call| binary.plt_sections().any(|plt| plt.span.contains(&call.callee.start));
        list.retain(|call| call.returns_to.module == program && call.callee.module == program && !is_stub(call));
    }
    let debug = DebugInfo::new(binary);
    let placements = place_with_tail_calls(capture, &[(binary, &debug)]);
    // A tail call may be the very end of its function.
    capture.calls.iter_mut().for_each(|call| call.returns_to.start = call.returns_to.start.saturating_sub(1));

    let parts = placements[0].owners.entries().iter().map(|(span, _)| span.clone());
    let that_ran: RangeSet = parts.filter(|span| executions.range(span.clone()).next().is_some()).collect();
    let mut records = Vec::new();
    for (line, _) in debug.lines(&that_ran).entries() {
        let first = (line.start, executions.get(&line.start).copied().unwrap_or(0));
        let counts =
            [first].into_iter().chain(executions.range(line.clone()).map(|(&address, &count)| (address, count)));
        records.extend(counts.dedup_by(|a, b| a.1 == b.1));
    }
    records
}
