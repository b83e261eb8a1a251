//! Lines and function names as gprof gets them from GNU's BFD library, which misreads some DWARF.

use std::cmp::Reverse;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::stabs::{StabsLine, stabs_lines};
use crate::support::ranges::{RangeMap, RangeSet, Span, length};
use crate::support::{Address, parallel};
use crate::symbols::binary::{Binary, Binding, Container, Symbol, SymbolKind};
use crate::symbols::debuginfo::{DebugInfo, Keep, Reading, Scope, ScopeId, SourceLine};

const DWARF_PER_BYTE_OF_CODE: usize = 8;
const MAX_MARKS_IN_A_ROW: usize = 256;

/// The line of each wanted byte.
pub fn lines<'a>(binary: &Binary<'a>, debug: &DebugInfo<'a>, wanted: &RangeSet) -> RangeMap<SourceLine<'a>> {
    match binary.container {
        Container::Elf => with_stabs(debug.lines_by(Reading::Bfd, &readable(debug, wanted)), &stabs_lines(binary)),
        Container::Pe => Lookup::new(binary, debug, wanted).lines,
    }
}

/// STABS hide what DWARF says.
fn with_stabs<'a>(lines: RangeMap<SourceLine<'a>>, stabs: &RangeMap<StabsLine<'a>>) -> RangeMap<SourceLine<'a>> {
    if stabs.entries().is_empty() {
        return lines;
    }
    let from_stabs = stabs.entries().iter().map(|(span, it)| (span.clone(), (it.line, true)));
    let from_dwarf = lines.entries().iter().map(|(span, line)| (span.clone(), (*line, false)));
    let all = RangeMap::layered(from_stabs.chain(from_dwarf).collect(), |_, (_, is_stabs)| is_stabs);
    all.filter_map(|(line, _)| Some(line))
}

/// BFD reads no further than a unit whose range list holds address indices, as GCC's do under `-gsplit-dwarf`.
fn readable(debug: &DebugInfo, wanted: &RangeSet) -> RangeSet {
    let unreadable = debug.code_from_indexed_ranges_on(wanted);
    let pieces = wanted.spans().flat_map(|span| unreadable.split(span));
    pieces.filter(|(_, inside)| inside.is_none()).map(|(span, _)| span).collect()
}

struct Owner<'a> {
    name: Option<&'a [u8]>,
    start: Option<Address>,
    /// Whether it lacks a linkage name and BFD has not been asked about it yet.
    is_unsettled: bool,
}

pub(super) struct Lookup<'l, 'a> {
    pub lines: RangeMap<SourceLine<'a>>,
    /// The function of each byte: the one with the smallest range, and never one from a `.dwo` file.
    pub scopes: RangeMap<ScopeId>,
    pub owners: Owners<'l, 'a>,
}

pub(super) struct Owners<'l, 'a> {
    binary: &'l Binary<'a>,
    list: IndexVec<ScopeId, Owner<'a>>,
    stabs: RangeMap<StabsLine<'a>>,
}

impl<'l, 'a> Lookup<'l, 'a> {
    pub fn new(binary: &'l Binary<'a>, debug: &DebugInfo<'a>, wanted: &RangeSet) -> Self {
        let shift = if binary.container == Container::Pe { supposed_rebase(binary, debug) } else { 0 };
        let shifted = |span: Span| span.start.wrapping_add(shift)..span.end.wrapping_add(shift);
        let needed = readable(debug, &wanted.spans().chain(wanted.spans().map(shifted)).collect());
        let (lines, (scopes, list)) = parallel::join(
            (needed.bytes() as usize).saturating_mul(DWARF_PER_BYTE_OF_CODE),
            || debug.lines_by(Reading::Bfd, &needed),
            || functions(debug, &needed),
        );
        let mut lookup = Self { lines, scopes, owners: Owners { binary, list, stabs: stabs_lines(binary) } };
        if binary.container == Container::Pe {
            lookup.apply_pe_rules(wanted, shift);
        }
        lookup.lines = with_stabs(lookup.lines, &lookup.owners.stabs);
        lookup
    }

    /// An address that DWARF does not cover is looked up again, `shift` further on. A line counts only with a function.
    fn apply_pe_rules(&mut self, wanted: &RangeSet, shift: Address) {
        let (mut lines, mut scopes) = (Vec::new(), Vec::new());
        for (span, line) in wanted.spans().flat_map(|span| self.lines.split(span)) {
            let shift = if line.is_some() { 0 } else { shift };
            for (piece, line) in self.lines.within(span.start.wrapping_add(shift)..span.end.wrapping_add(shift)) {
                for (piece, scope) in self.scopes.within(piece) {
                    let piece = piece.start.wrapping_sub(shift)..piece.end.wrapping_sub(shift);
                    lines.push((piece.clone(), line));
                    scopes.push((piece, scope));
                }
            }
        }
        (self.lines, self.scopes) = (RangeMap::layered(lines, |_, _| ()), RangeMap::layered(scopes, |_, _| ()));
    }
}

impl<'a> Owners<'_, 'a> {
    /// Asked for the first time about a function without a linkage name, BFD answers with the symbol around it.
    /// It keeps that name only if the two start together.
    pub fn ask(&mut self, scope: Option<ScopeId>, address: Address) -> Option<&'a [u8]> {
        if let Some(stab) = self.stabs.get(address) {
            return Some(stab.function);
        }
        let symbol = || symbol_before(self.binary, address);
        let Some(owner) = scope.map(|scope| &mut self.list[scope]) else {
            return symbol().map(|symbol| symbol.name.bytes());
        };
        let is_first_time = std::mem::take(&mut owner.is_unsettled);
        let Some(symbol) = is_first_time.then(symbol).flatten() else { return owner.name };
        if owner.start == Some(symbol.address) {
            owner.name = Some(symbol.name.bytes());
        }
        Some(symbol.name.bytes())
    }
}

/// What BFD names where DWARF has no function: the nearest symbol, be it only a label, and of aliases the largest.
fn symbol_before<'b, 'a>(binary: &'b Binary<'a>, address: Address) -> Option<&'b Symbol<'a>> {
    if binary.container != Container::Elf {
        return None;
    }
    let before = binary.symbols_in(0..address.saturating_add(1)).iter().rev().take(MAX_MARKS_IN_A_ROW);
    let mut named = before.filter(|symbol| symbol.in_code && !symbol.is_mark()).peekable();
    let nearest = named.peek()?.address;
    let aliases = named.take_while(|symbol| symbol.address == nearest);
    aliases.max_by_key(|symbol| (symbol.kind == SymbolKind::Function, symbol.size))
}

fn functions<'a>(debug: &DebugInfo<'a>, wanted: &RangeSet) -> (RangeMap<ScopeId>, IndexVec<ScopeId, Owner<'a>>) {
    let mut scopes = debug.scopes(wanted, Keep::Everything);
    let (entries, entry_of) = scopes.distinct_functions();
    let definitions = debug.definitions(&entries);
    let owner = |(scope, &entry): (&Scope, &usize)| {
        let it = &definitions[entry];
        // BFD follows one abstract origin, and an inlined copy's own is that one.
        let origins = it.origins_followed + u8::from(scope.parent.is_some());
        let name = if origins <= 1 { it.linkage_name.or(it.name) } else { None };
        Owner { name, start: None, is_unsettled: name.is_none() || (it.linkage_name.is_none() && !it.is_unmangled) }
    };
    let mut owners: IndexVec<ScopeId, _> = scopes.list.iter().zip(&entry_of).map(owner).collect();
    scopes.spans.retain(|(_, scope)| !definitions[entry_of[*scope]].is_split);
    scopes.spans.iter().for_each(|(span, scope)| _ = owners[*scope].start.get_or_insert(span.start));
    (RangeMap::layered(scopes.spans, |span, scope| (Reverse(length(span)), scope)), owners)
}

/// BFD checks whether a PE file was rebased by comparing the last function in its DWARF with the symbol of that name.
/// If that is an inlined copy, as in MinGW's own profiling runtime, it finds a distance where there is none.
fn supposed_rebase(binary: &Binary, debug: &DebugInfo) -> Address {
    let globals =
        binary.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function && symbol.binding != Binding::Local);
    let addresses: FxHashMap<_, _> = globals.map(|symbol| (symbol.name.bytes(), symbol.address)).collect();
    let distance = |code: RangeSet| {
        let (_, owners) = functions(debug, &code);
        owners.iter().rev().find_map(|owner| Some(owner.start?.wrapping_sub(*addresses.get(owner.name?)?)))
    };
    debug.code_by_unit().into_iter().rev().find_map(distance).unwrap_or(0)
}
