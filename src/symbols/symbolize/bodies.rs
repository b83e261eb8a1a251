//! A module's bodies, and the bytes that each one owns.

use bstr::ByteSlice;
use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::profile::TAIL_CALLS;
use crate::support::Address;
use crate::support::ranges::{RangeMap, RangeSet, Span, span_at};
use crate::symbols::binary::{Binary, Binding, Name, Symbol, SymbolKind};
use crate::symbols::debuginfo::{DebugInfo, Keep};

index_vec::define_index_type! { pub struct LinkedBodyId = u32; }

pub type LinkedBodies<'a> = IndexVec<LinkedBodyId, LinkedBody<'a>>;

/// A body as the module's file has it.
#[derive(Clone, Copy, Debug)]
pub struct LinkedBody<'a> {
    pub name: Name<'a>,
    pub address: Address,
    /// As in `Symbol::object_file`.
    pub object_file: u32,
    pub is_static: bool,
}

impl<'a> LinkedBody<'a> {
    fn new(name: Name<'a>, address: Address) -> Self {
        Self { name, address, object_file: 0, is_static: false }
    }

    /// Stands for functions that left by a tail call, where it is not known which they were.
    pub(super) fn gap(address: Address) -> Self {
        Self::new(Name::new(TAIL_CALLS.as_bytes()), address)
    }

    pub(super) fn is_gap(&self) -> bool {
        self.name.is(TAIL_CALLS)
    }

    /// The function that it leads to, if it is a stub of the PLT.
    pub(super) fn stub_for(&self) -> Option<&'a [u8]> {
        self.name.bytes().strip_suffix(b"@plt")
    }
}

/// How well a function's end is known. Where two overlap, the better known one wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    /// Up to the next symbol.
    Guessed,
    FromDwarf,
    Stated,
}

/// A body, or a part of one, with its end.
struct Part<'a> {
    body: LinkedBody<'a>,
    end: u64,
    certainty: Certainty,
}

/// The last body stands for all the code that has no name. `in_use` is the code that the capture mentions.
pub(super) fn find<'a>(
    binary: &Binary<'a>,
    debug: &DebugInfo<'a>,
    in_use: impl Iterator<Item = Span>,
) -> (LinkedBodies<'a>, RangeMap<LinkedBodyId>) {
    let mut parts = from_symbols(binary);
    let mut others = from_plt(binary);
    if debug.is_present() {
        others.extend(from_dwarf(debug, &parts, in_use));
    }
    if !others.is_empty() {
        parts.append(&mut others);
        parts.sort_by_key(|part| part.body.address);
    }
    let parents = parents_of_moved_parts(&parts);
    let mut wholes = LinkedBodies::with_capacity(parts.len() + 1);
    let mut ids = Vec::with_capacity(parts.len());
    for (index, part) in parts.iter().enumerate() {
        ids.push(wholes.next_idx());
        if !parents.contains_key(&index) {
            wholes.push(part.body);
        }
    }
    let spans = parts.iter().enumerate().map(|(index, part)| {
        (part.body.address..part.end, (part.certainty, ids[parents.get(&index).copied().unwrap_or(index)]))
    });
    let owners = RangeMap::layered(spans.collect(), |_, (certainty, _)| certainty).filter_map(|(_, id)| Some(id));
    wholes.push(LinkedBody::new(Name::new(b"<unattributed>"), 0));
    (wholes, owners)
}

fn from_symbols<'a>(binary: &Binary<'a>) -> Vec<Part<'a>> {
    let preference = |it: &&Symbol| {
        (it.size == 0, it.kind != SymbolKind::Function, it.binding == Binding::Local, it.name.leading_underscores())
    };
    let code = binary.code_spans();
    let mut parts: Vec<Part> = Vec::with_capacity(binary.symbols.len());
    for aliases in binary.symbols.chunk_by(|a, b| a.address == b.address) {
        let Some(symbol) = aliases.iter().filter(|symbol| symbol.in_code && !symbol.is_mark()).min_by_key(preference)
        else {
            continue;
        };
        let Some((rest_of_section, ())) =
            code.within(symbol.address..u64::MAX).next().filter(|(span, ())| span.start == symbol.address)
        else {
            continue;
        };
        match parts.last_mut() {
            Some(last) if last.certainty == Certainty::Guessed => last.end = last.end.min(symbol.address),
            Some(last) if symbol.size == 0 && symbol.address < last.end => continue,
            _ => {}
        }
        let (end, certainty) = match symbol.size {
            0 => (rest_of_section.end, Certainty::Guessed),
            size => (span_at(symbol.address, size.into()).end, Certainty::Stated),
        };
        let body = LinkedBody {
            is_static: symbol.binding == Binding::Local,
            object_file: symbol.object_file,
            ..LinkedBody::new(symbol.name, symbol.address)
        };
        parts.push(Part { body, end, certainty });
    }
    parts
}

fn from_plt<'a>(binary: &Binary<'a>) -> Vec<Part<'a>> {
    let part = |span: Span, name, certainty| Part {
        body: LinkedBody::new(Name::new(name), span.start),
        end: span.end,
        certainty,
    };
    let sections = binary.plt_sections().map(|section| part(section.span.clone(), &b"<plt>"[..], Certainty::Guessed));
    let mut parts: Vec<_> = sections.collect();
    for (span, name) in binary.plt_stubs() {
        parts.push(part(span, binary.arena.keep([name.bytes(), b"@plt"].concat()), Certainty::Stated));
    }
    parts
}

/// Functions that lost their symbol, as static ones do to `strip -x`.
fn from_dwarf<'a>(debug: &DebugInfo<'a>, known: &[Part], in_use: impl Iterator<Item = Span>) -> Vec<Part<'a>> {
    let before = |address| known[..known.partition_point(|part| part.body.address <= address)].last();
    let is_named = |span: &Span| {
        before(span.end.saturating_sub(1))
            .is_some_and(|part| part.certainty == Certainty::Stated && span.start < part.end)
    };
    let unnamed: RangeSet = in_use.filter(|span| !is_named(span)).collect();
    let scopes = debug.scopes(&unnamed, Keep::Overlapping);
    let lacks_a_symbol = |span: &Span| before(span.start).is_none_or(|part| part.body.address != span.start);
    let found = scopes.spans_of_bodies().filter(|(span, _)| lacks_a_symbol(span));
    let (spans, entries): (Vec<_>, Vec<_>) = found.map(|(span, scope)| (span, scopes.list[*scope].function)).unzip();
    let parts = spans.into_iter().zip(debug.definitions(&entries)).filter_map(|(span, definition)| {
        let name = Name::new(definition.linkage_name.or(definition.name)?);
        let body = LinkedBody { is_static: !definition.is_external, ..LinkedBody::new(name, span.start) };
        Some(Part { body, end: span.end, certainty: Certainty::FromDwarf })
    });
    parts.collect()
}

/// Compilers move a function's unlikely paths to `NAME.cold`, and clang's `-fbasic-block-sections` makes `NAME.eh` and
/// `NAME.__part.N` too. They are jumped to and never called.
fn name_of_the_whole(part: &[u8]) -> Option<&[u8]> {
    let numberless = part.trim_end_with(|c| c.is_ascii_digit());
    let suffixes = [(part, ".cold"), (part, ".eh"), (numberless, ".cold."), (numberless, ".__part.")];
    suffixes.iter().find_map(|(name, suffix)| name.strip_suffix(suffix.as_bytes()))
}

fn parents_of_moved_parts(parts: &[Part]) -> FxHashMap<usize, usize> {
    let moved: Vec<_> = (parts.iter().enumerate().filter(|(_, part)| part.body.is_static))
        .filter_map(|(index, part)| Some((index, name_of_the_whole(part.body.name.bytes())?, part.body.object_file)))
        .collect();
    if moved.is_empty() {
        return FxHashMap::default();
    }
    let wholes =
        parts.iter().enumerate().filter(|(index, _)| moved.binary_search_by_key(index, |part| part.0).is_err());
    let wanted: FxHashSet<_> = moved.iter().map(|&(_, name, _)| name).collect();
    let mut by_name: FxHashMap<_, _> = FxHashMap::default();
    for (index, part) in wholes {
        let name = part.body.name.bytes();
        if !wanted.contains(name) {
            continue;
        }
        by_name.insert((name, Some(part.body.object_file)), index);
        // The linker makes hidden functions local, and moves them away from their object file's other symbols.
        by_name.entry((name, None)).or_insert(index);
    }
    let parent =
        |name, object_file| [Some(object_file), Some(0), None].iter().find_map(|&file| by_name.get(&(name, file)));
    moved.iter().filter_map(|&(index, name, object_file)| Some((index, *parent(name, object_file)?))).collect()
}
