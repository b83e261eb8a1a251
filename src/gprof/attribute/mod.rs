//! gprof's attribution, its mistakes included.

mod arcs;
mod bfd;
mod lines;
mod ranges;
mod samples;
mod stabs;
mod symbols;
mod table;

use indexmap::IndexSet;

use crate::formats::gmon::Gmon;
use crate::gprof::rows::{Attribution, Block, Role, Rows, locate};
use crate::gprof::select::{Filters, SymspecsByListing};
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

pub use bfd::lines;
pub use samples::bin_width;
pub use symbols::Options;
pub use table::Table;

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
        functions = lines::with_lines(functions, binary, debug);
        // gprof loses its last symbol when it adds the lines, but the one before still reaches up to it.
        end = functions.pop().map_or(end, |last| last.address);
    } else if symspecs.needs_locations() {
        locate(&mut functions, |code| lines(binary, debug, code), |_, _| true);
    }
    let mut filters = symspecs.resolve(&functions, binary.has_underscore_prefix(), ranges::as_address_ranges);
    filters.hide_the_runtime(&functions, binary.has_underscore_prefix());
    let total = samples::credit(&mut functions, profile, &filters.flat);
    let table = Table::new(&functions, end);
    let arcs = arcs::arcs(&table, binary, profile, &filters, options.add_static_calls);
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
    let placed = profile
        .blocks
        .iter()
        .filter_map(|(&address, &count)| Some(Block { function: table.at(address)?, address, count }));
    let mut blocks: Vec<_> = placed.collect();
    blocks.sort_by_key(|block| block.function);
    blocks
        .chunk_by(|a, b| a.function == b.function)
        .flat_map(|line| line.iter().take(BLOCKS_PER_LINE))
        .copied()
        .collect()
}
