//! gprof's mapping of a profile's records to symbols: its arithmetic for bins, its calls, and those that `-c` finds in
//! the code.

use index_vec::IndexVec;

use crate::formats::gmon::Gmon;
use crate::gprof::rows::{ArcId, ArcSums, CallArc, Role, RowId, Rows};
use crate::gprof::select::{Filters, RowFilter};
use crate::support::ranges::{RangeSet, length, look_up_all};
use crate::support::{Address, Samples};
use crate::symbols::binary::{Binary, DirectCall, Machine};

/// Finds the symbol that gprof blames for an address.
pub struct Table<'t, 'a> {
    pub(super) functions: &'t Rows<'a>,
    /// Apart from the functions, so that a search touches little memory.
    starts: Vec<Address>,
    end: Address,
}

impl<'t, 'a> Table<'t, 'a> {
    pub fn new(functions: &'t Rows<'a>, end: Address) -> Self {
        Self { functions, starts: functions.iter().map(|function| function.address).collect(), end }
    }

    /// Sizes are ignored: a symbol reaches to the next one, and the last to `end`.
    pub fn at(&self, address: Address) -> Option<RowId> {
        let after = self.starts.partition_point(|&start| start <= address);
        (after > 0 && (after < self.starts.len() || address < self.end)).then(|| RowId::new(after - 1))
    }
}

/// In 2-byte units.
pub fn bin_width(profile: &Gmon) -> f64 {
    profile.histograms.first().map_or(0.0, |first| (length(&first.span) / 2) as f64 / f64::from(first.bin_count.max(1)))
}

/// Credits each function with its samples and returns the total, less what went to functions that are left out.
/// gprof works in 2-byte units, and its shares need not add up.
pub(super) fn credit(functions: &mut Rows, profile: &Gmon, credited: &RowFilter) -> Samples {
    let width = bin_width(profile);
    let functions = &mut functions.raw;
    let mut total = 0.0;
    for histogram in &profile.histograms {
        let edge = |bin: u32| (histogram.span.start / 2).saturating_add((width * f64::from(bin)) as u64);
        for (&bin, &count) in &histogram.hits {
            let (low, high) = (edge(bin), edge(bin + 1));
            total += count as f64;
            let first = functions.partition_point(|function| function.address / 2 <= low).saturating_sub(1);
            // The last symbol has no end, and so gets nothing.
            for index in first..functions.len().saturating_sub(1) {
                let (start, end) = (functions[index].address / 2, functions[index + 1].address / 2);
                if start >= high {
                    break;
                }
                let overlap = end.min(high).saturating_sub(start.max(low));
                let share = if overlap == 0 { 0.0 } else { overlap as f64 * count as f64 / width };
                if credited.admits(RowId::new(index)) {
                    functions[index].samples += share;
                } else {
                    total -= share;
                }
            }
        }
    }
    total
}

pub(super) fn arcs(
    table: &Table,
    binary: &Binary,
    profile: &Gmon,
    filters: &Filters,
    add_static_calls: bool,
) -> IndexVec<ArcId, CallArc> {
    // A callee that is a label or a line stands for the function before it.
    let (mut callees, mut last_function) = (IndexVec::<RowId, _>::with_capacity(table.functions.len()), None);
    for (id, row) in table.functions.iter_enumerated() {
        last_function = if row.role == Role::Function { Some(id) } else { last_function };
        callees.push(last_function);
    }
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
