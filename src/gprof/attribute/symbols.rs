//! The symbols that gprof keeps, and those that `-l` adds: one wherever the function name, the file or the line
//! changes.

use rustc_hash::FxHashMap;

use super::bfd::Lookup;
use crate::gprof::rows::{Role, Row, Rows};
use crate::symbols::binary::{Binary, Binding, Container, Name, Symbol, SymbolKind};
use crate::symbols::debuginfo::DebugInfo;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub by_line: bool,
    pub ignore_static: bool,
    pub ignore_non_functions: bool,
    pub add_static_calls: bool,
}

pub(super) fn functions<'a>(binary: &Binary<'a>, options: Options) -> Rows<'a> {
    let mut names = NameTest::default();
    let mut is_kept = |symbol: &Symbol| match symbol.binding {
        _ if symbol.kind == SymbolKind::Resolver => false,
        Binding::Local if options.ignore_static => false,
        _ if binary.has_external_symbols => true,
        Binding::Global => symbol.in_code,
        Binding::Weak => true,
        // Where the compiler puts `_` before every name, a static one without it is taken for an assembler's label.
        Binding::Local => {
            symbol.in_code
                && (is_function(binary, symbol) || !options.ignore_non_functions)
                && (symbol.name.starts_with("_") || !binary.has_underscore_prefix())
                && names.passes(symbol.name)
        }
        Binding::Other => false,
    };
    let mut functions = Rows::with_capacity(binary.symbols.len());
    let mut rivals: Vec<&Symbol> = Vec::new();
    for aliases in binary.symbols.chunk_by(|a, b| a.address == b.address) {
        rivals.clear();
        rivals.extend(aliases.iter().filter(|symbol| is_kept(symbol)));
        let winner = match rivals[..] {
            [only] => Some(only),
            _ => rivals.iter().copied().min_by_key(|it| {
                (it.binding == Binding::Local, !is_function(binary, it), it.name.leading_underscores())
            }),
        };
        let Some(symbol) = winner else { continue };
        let role = if is_function(binary, symbol) { Role::Function } else { Role::Label };
        let is_static = symbol.binding == Binding::Local;
        functions.push(Row { is_static, ..Row::new(symbol.name, symbol.address, role) });
    }
    functions
}

/// In a PE file, gprof takes only global symbols for functions.
fn is_function(binary: &Binary, symbol: &Symbol) -> bool {
    let is_overlooked =
        binary.container == Container::Pe && symbol.binding == Binding::Local && !binary.has_external_symbols;
    symbol.kind == SymbolKind::Function && !is_overlooked
}

/// gprof's test for a static name. After a suffix it reads on past the terminator, so the next string in the table
/// has to pass as well. Verdicts are remembered, as such chains can be long.
#[derive(Default)]
struct NameTest {
    verdicts: FxHashMap<*const u8, bool>,
}

impl NameTest {
    fn passes(&mut self, name: Name) -> bool {
        let text = name.bytes();
        if text.is_empty() || text.starts_with(b"__gnu_compiled") || text.starts_with(b"___gnu_compiled") {
            return false;
        }
        let (mut link, mut chain) = (name, Vec::new());
        let verdict = loop {
            let text = link.bytes();
            let Some(first) = memchr::memchr2(b'.', b'$', text) else { break true };
            if let Some(&verdict) = self.verdicts.get(&text.as_ptr()) {
                break verdict;
            }
            chain.push(text.as_ptr());
            if !is_run_of_suffixes(&text[first..]) {
                break false;
            }
            link = link.following();
        };
        self.verdicts.extend(chain.into_iter().map(|link| (link, verdict)));
        verdict
    }
}

/// Whether `text` is made of `.N`, `.clone.N` and `.constprop.N`.
fn is_run_of_suffixes(mut text: &[u8]) -> bool {
    while !text.is_empty() {
        let Some(rest) = [".clone.", ".constprop.", "."].iter().find_map(|start| text.strip_prefix(start.as_bytes()))
        else {
            return false;
        };
        match rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => return false,
            digits => text = &rest[digits..],
        }
    }
    true
}

pub(super) fn with_lines<'a>(mut functions: Rows<'a>, binary: &Binary<'a>, debug: &DebugInfo<'a>) -> Rows<'a> {
    let Lookup { lines, scopes, mut owners } = Lookup::new(binary, debug, &binary.code_spans());
    for function in &mut functions {
        function.location = lines.get(function.address).filter(|at| at.line != 0);
        owners.ask(scopes.get(function.address), function.address);
    }
    let mut rows = Rows::with_capacity(functions.len() + lines.entries().len());
    let mut functions = functions.into_iter().peekable();
    let mut previous = None;
    let mut add = |address, location, name: &'a [u8]| {
        if previous.replace((location, name)) == Some((location, name)) {
            return;
        }
        rows.extend(std::iter::from_fn(|| functions.next_if(|function| function.address <= address)));
        let is_static = rows.last().is_some_and(|row| row.is_static);
        let line = Row { location: Some(location), is_static, ..Row::new(Name::new(name), address, Role::Line) };
        match rows.last_mut().filter(|row| row.address == address) {
            None => _ = rows.push(line),
            Some(label)
                if label.role == Role::Label && line.name.leading_underscores() <= label.name.leading_underscores() =>
            {
                *label = line
            }
            Some(_) => {}
        }
    };
    for (span, location) in lines.split(binary.text_span()) {
        for (piece, scope) in scopes.split(span) {
            // gprof asks about every byte, but the answer can change only after the first, or with the symbol.
            let symbols =
                if scope.is_none() { binary.symbols_in(piece.start.saturating_add(2)..piece.end) } else { &[] };
            for address in piece.take(2).chain(symbols.iter().map(|symbol| symbol.address)) {
                if let Some((name, location)) = owners.ask(scope, address).zip(location.filter(|at| at.line != 0)) {
                    add(address, location, name);
                }
            }
        }
    }
    rows.extend(functions);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_makes_the_next_string_count() {
        let passes = |table: &[u8]| NameTest::default().passes(Name::new(table));
        assert!(passes(b"plain\0crt.c\0"));
        assert!(passes(b"hot.constprop.0\0inner.3\0plain\0crt.c\0"));
        assert!(!passes(b"hot.constprop.0\0crt.c\0"));
        assert!(!passes(b"hot.isra.0\0"));
    }
}
