//! The program's physical functions, and the bytes that each one owns.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::attribute::{Role, Row, RowId, Rows};
use crate::binary::{Binary, Binding, Name, Symbol, SymbolKind};
use crate::debuginfo::{DebugInfo, Keep};
use crate::support::ranges::{RangeMap, RangeSet, Span, span_at};

/// How well a function's end is known. Where two overlap, the better known one wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    /// Up to the next symbol.
    Guessed,
    FromDwarf,
    Stated,
}

struct Body<'a> {
    function: Row<'a>,
    end: u64,
    certainty: Certainty,
}

/// The last function stands for all the code that has no name. `in_use` is the code that the profile mentions.
pub(super) fn find<'a>(
    binary: &Binary<'a>,
    debug: &DebugInfo<'a>,
    in_use: impl Iterator<Item = Span>,
) -> (Rows<'a>, RangeMap<RowId>) {
    let mut bodies = from_symbols(binary);
    let mut others = from_plt(binary);
    if debug.is_present() {
        others.extend(from_dwarf(debug, &bodies, in_use));
    }
    if !others.is_empty() {
        bodies.append(&mut others);
        bodies.sort_by_key(|body| body.function.address);
    }
    let parents = parents_of_cold_parts(&bodies);
    let mut functions = Rows::with_capacity(bodies.len() + 1);
    let ids: Vec<_> = (bodies.iter().enumerate())
        .map(|(index, body)| if parents.contains_key(&index) { RowId::new(0) } else { functions.push(body.function) })
        .collect();
    let spans = bodies.iter().enumerate().map(|(index, body)| {
        (body.function.address..body.end, (body.certainty, ids[parents.get(&index).copied().unwrap_or(index)]))
    });
    let owners = RangeMap::layered(spans.collect(), |_, (certainty, _)| certainty).filter_map(|(_, id)| Some(id));
    functions.push(Row::new(Name::new(b"<unattributed>"), 0, Role::Remainder));
    (functions, owners)
}

fn from_symbols<'a>(binary: &Binary<'a>) -> Vec<Body<'a>> {
    // These are the marks that assemblers leave: ARM's mapping symbols, local labels and PE's section symbols.
    let is_mark = |symbol: &Symbol| {
        symbol.kind == SymbolKind::Label && (symbol.name.starts_with("$") || symbol.name.starts_with("."))
    };
    let preference = |it: &&Symbol| {
        (it.size == 0, it.kind != SymbolKind::Function, it.binding == Binding::Local, it.name.leading_underscores())
    };
    let code = binary.code_spans();
    let mut bodies: Vec<Body> = Vec::with_capacity(binary.symbols.len());
    for aliases in binary.symbols.chunk_by(|a, b| a.address == b.address) {
        let Some(symbol) = aliases.iter().filter(|symbol| symbol.in_code && !is_mark(symbol)).min_by_key(preference)
        else {
            continue;
        };
        let Some((rest_of_section, ())) =
            code.within(symbol.address..u64::MAX).next().filter(|(span, ())| span.start == symbol.address)
        else {
            continue;
        };
        match bodies.last_mut() {
            Some(last) if last.certainty == Certainty::Guessed => last.end = last.end.min(symbol.address),
            Some(last) if symbol.size == 0 && symbol.address < last.end => continue,
            _ => {}
        }
        let (end, certainty) = match symbol.size {
            0 => (rest_of_section.end, Certainty::Guessed),
            size => (span_at(symbol.address, size.into()).end, Certainty::Stated),
        };
        let function = Row {
            is_static: symbol.binding == Binding::Local,
            object_file: symbol.object_file,
            ..Row::new(symbol.name, symbol.address, Role::Function)
        };
        bodies.push(Body { function, end, certainty });
    }
    bodies
}

fn from_plt<'a>(binary: &Binary<'a>) -> Vec<Body<'a>> {
    let body = |span: Span, name, certainty| Body {
        function: Row::new(Name::new(name), span.start, Role::Function),
        end: span.end,
        certainty,
    };
    let sections = binary.plt_sections().map(|section| body(section.span.clone(), &b"<plt>"[..], Certainty::Guessed));
    let stubs = binary.plt_stubs().into_iter();
    sections
        .chain(
            stubs
                .map(|(span, name)| body(span, binary.arena.keep([name.bytes(), b"@plt"].concat()), Certainty::Stated)),
        )
        .collect()
}

/// Functions that lost their symbol, as static ones do to `strip -x`.
fn from_dwarf<'a>(debug: &DebugInfo<'a>, known: &[Body], in_use: impl Iterator<Item = Span>) -> Vec<Body<'a>> {
    let before = |address| known[..known.partition_point(|body| body.function.address <= address)].last();
    let is_named = |span: &Span| {
        before(span.end.saturating_sub(1))
            .is_some_and(|body| body.certainty == Certainty::Stated && span.start < body.end)
    };
    let unnamed: RangeSet = in_use.filter(|span| !is_named(span)).collect();
    let scopes = debug.scopes(&unnamed, Keep::Overlapping);
    let lacks_a_symbol = |span: &Span| before(span.start).is_none_or(|body| body.function.address != span.start);
    let (spans, entries): (Vec<_>, Vec<_>) = (scopes.spans.iter())
        .filter(|(span, scope)| scopes.list[*scope].parent.is_none() && lacks_a_symbol(span))
        .map(|(span, scope)| (span, scopes.list[*scope].function))
        .unzip();
    let bodies = spans.into_iter().zip(debug.definitions(&entries)).filter_map(|(span, definition)| {
        let name = Name::new(definition.linkage_name.or(definition.name)?);
        let function = Row { is_static: !definition.is_external, ..Row::new(name, span.start, Role::Function) };
        Some(Body { function, end: span.end, certainty: Certainty::FromDwarf })
    });
    bodies.collect()
}

/// Compilers move a function's unlikely paths to `NAME.cold`, which is jumped to and never called.
fn parents_of_cold_parts(bodies: &[Body]) -> FxHashMap<usize, usize> {
    let parent_name = |function: &Row<'_>| {
        let name = function.name.bytes();
        let numberless = name.trim_end_with(|c| c.is_ascii_digit());
        (name.strip_suffix(b".cold").or(numberless.strip_suffix(b".cold.")).map(<[u8]>::len))
            .filter(|_| function.is_static)
    };
    let parts: Vec<_> = (bodies.iter().enumerate().filter(|(_, body)| body.function.is_static))
        .filter_map(|(index, body)| {
            Some((index, &body.function.name.bytes()[..parent_name(&body.function)?], body.function.object_file))
        })
        .collect();
    if parts.is_empty() {
        return FxHashMap::default();
    }
    let wholes =
        bodies.iter().enumerate().filter(|(index, _)| parts.binary_search_by_key(index, |part| part.0).is_err());
    let mut by_name: FxHashMap<_, _> = FxHashMap::default();
    for (index, body) in wholes {
        let name = body.function.name.bytes();
        by_name.insert((name, Some(body.function.object_file)), index);
        // The linker makes hidden functions local, and moves them away from their object file's other symbols.
        by_name.entry((name, None)).or_insert(index);
    }
    let parent =
        |name, object_file| [Some(object_file), Some(0), None].iter().find_map(|&file| by_name.get(&(name, file)));
    parts.iter().filter_map(|&(index, name, object_file)| Some((index, *parent(name, object_file)?))).collect()
}
