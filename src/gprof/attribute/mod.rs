//! gprof's attribution, its mistakes included: its arithmetic for bins, its calls, and those that `-c` finds.

mod bfd;
mod stabs;
mod symbols;

use index_vec::IndexVec;
use indexmap::IndexSet;

use crate::formats::gmon::Gmon;
use crate::gprof::rows::{ArcId, ArcSums, Attribution, BlockCount, CallArc, Role, Row, RowId, Rows, locate};
use crate::gprof::select::{ArcPattern, Filters, RowFilter, SymspecsByListing};
use crate::support::ranges::{RangeSet, length, look_up_all};
use crate::support::{Address, Samples};
use crate::symbols::binary::{Binary, DirectCall, Machine};
use crate::symbols::debuginfo::DebugInfo;
pub use bfd::lines;
pub use symbols::Options;

/// gprof has room for this many basic blocks on a line, and drops the rest.
const BLOCKS_PER_LINE: usize = 10;

pub fn attribute<'a>(
    binary: &Binary<'a>,
    debug: &DebugInfo<'a>,
    profile: &Gmon,
    options: Options,
    symspecs: &SymspecsByListing,
) -> (Attribution<'a>, Filters) {
    let mut functions = symbols::functions(binary, options);
    let mut end = binary.text_span().end;
    if options.by_line {
        functions = symbols::with_lines(functions, binary, debug);
        // gprof loses its last symbol when it adds the lines, but the one before still reaches up to it.
        end = functions.pop().map_or(end, |last| last.address);
    } else if symspecs.needs_locations() {
        locate(&mut functions, |code| lines(binary, debug, code), |_, _| true);
    }
    let mut filters = symspecs.resolve(&functions, binary.has_underscore_prefix(), as_address_ranges);
    filters.hide_the_runtime(&functions, binary.has_underscore_prefix());
    let total = credit(&mut functions, profile, &filters.flat);
    let table = Table::new(&functions, end);
    let arcs = arcs(&table, binary, profile, &filters, options.add_static_calls);
    let blocks = if options.by_line { blocks(&table, profile) } else { Vec::new() };
    (Attribution { functions, arcs, blocks, total }, filters)
}

/// The source files of located functions, in the order of gprof's annotation: the last one that it met comes first.
pub fn source_files<'a>(binary: &Binary, functions: &Rows<'a>) -> Vec<&'a [u8]> {
    let mut symbols: Vec<_> = binary.symbols.iter().collect();
    symbols.sort_by_key(|symbol| symbol.index);
    let named = symbols
        .iter()
        .filter_map(|symbol| functions.binary_search_by_key(&symbol.address, |function| function.address).ok());
    let met = named.filter(|&id| functions[id].role != Role::Line).chain(functions.indices());
    let files: IndexSet<_> = met.filter_map(|id| Some(functions[id].location?.file)).collect();
    files.into_iter().rev().collect()
}

fn blocks(table: &Table, profile: &Gmon) -> Vec<BlockCount> {
    let place = |(&address, &count)| Some(BlockCount { function: table.at(address)?, address, count });
    let mut blocks: Vec<_> = profile.blocks.iter().filter_map(place).collect();
    blocks.sort_by_key(|block| block.function);
    let lines = blocks.chunk_by(|a, b| a.function == b.function);
    lines.flat_map(|line| line.iter().take(BLOCKS_PER_LINE)).copied().collect()
}

/// gprof keeps what a symspec matches as ranges of addresses, which changes it in two ways.
fn as_address_ranges(functions: &[Row], patterns: &mut [ArcPattern]) {
    if patterns.is_empty() {
        return;
    }
    let mut extents: Vec<_> = patterns.iter().map(|(from, _)| with_trailing_lines(functions, from)).collect();
    // Only the last range that starts at or before a symbol is looked at, so a symspec cuts short one that it overlaps.
    let mut latest = None;
    for index in 0..functions.len() {
        latest = patterns.iter().rposition(|(from, _)| from[index] && (index == 0 || !from[index - 1])).or(latest);
        for (pattern, extent) in extents.iter_mut().enumerate() {
            extent[index] &= latest == Some(pattern);
        }
    }
    for ((from, to), extent) in patterns.iter_mut().zip(extents) {
        (*from, *to) = (extent, with_trailing_lines(functions, to));
    }
}

/// A range that ends with a function's own symbol reaches to the end of that function.
fn with_trailing_lines(functions: &[Row], matches: &[bool]) -> Vec<bool> {
    let mut reaches_on = false;
    let extend = |(function, &is_match): (&Row, &bool)| {
        let is_line = function.role == Role::Line;
        reaches_on = if is_match { !is_line } else { reaches_on && is_line };
        is_match || reaches_on
    };
    functions.iter().zip(matches).map(extend).collect()
}

/// Finds the symbol that gprof blames for an address.
pub struct Table<'t, 'a> {
    functions: &'t Rows<'a>,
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
fn credit(functions: &mut Rows, profile: &Gmon, credited: &RowFilter) -> Samples {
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

fn arcs(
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
