//! The symbols that `-l` adds: one wherever the function name, the file or the line changes.

use super::bfd::Lookup;
use crate::gprof::rows::{Role, Row, Rows};
use crate::symbols::binary::{Binary, Name};
use crate::symbols::debuginfo::DebugInfo;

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
