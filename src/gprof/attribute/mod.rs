//! gprof's attribution, its mistakes included.

mod bfd;
mod records;
mod stabs;
mod symbols;

use indexmap::IndexSet;

use crate::formats::gmon::Gmon;
use crate::gprof::rows::{Attribution, Block, Role, Row, Rows, locate};
use crate::gprof::select::{ArcPattern, Filters, SymspecsByListing};
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;
pub use bfd::lines;
pub use records::{Table, bin_width};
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
    let total = records::credit(&mut functions, profile, &filters.flat);
    let table = Table::new(&functions, end);
    let arcs = records::arcs(&table, binary, profile, &filters, options.add_static_calls);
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

fn blocks(table: &Table, profile: &Gmon) -> Vec<Block> {
    let place = |(&address, &count)| Some(Block { function: table.at(address)?, address, count });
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
