//! Puts a function's name together from its debugging entry and the scopes around that.

use crate::model::names;
use crate::model::profile::{self, Name, Text};
use crate::support::text::lossy;
use crate::symbols::debuginfo::{Definition, Enclosure, SourceLine};

pub(super) fn name_of(definition: &Definition, symbol: &Text, enclosures: &[Enclosure]) -> Name {
    let scope = || enclosures.iter().filter_map(qualifier).map(|name| name + "::").collect::<String>();
    if let Some((at, _)) = lambda_location(definition, enclosures) {
        return Name::Lambda { scope: scope().into(), at: profile::SourceLine { file: at.file.into(), line: at.line } };
    }
    match definition.name {
        Some(name) if !has_mangled_name(definition) => match scope() {
            scope if scope.is_empty() => Name::Symbol(shared_with(symbol, name)),
            scope => Name::Qualified(scope + &lossy(name)),
        },
        _ => Name::Symbol(symbol.clone()),
    }
}

fn has_mangled_name(definition: &Definition) -> bool {
    definition.linkage_name.is_some_and(names::is_mangled)
}

fn is_call_operator(definition: &Definition) -> bool {
    definition.name.is_some_and(|name| name.starts_with(b"operator()"))
}

pub(super) fn needs_enclosures(definition: &Definition) -> bool {
    !definition.is_unmangled && (!has_mangled_name(definition) || is_call_operator(definition))
}

/// A lambda is a nameless class.
fn is_lambda(enclosure: &Enclosure) -> bool {
    enclosure.is_type && enclosure.definition.name.is_none_or(|name| name.starts_with(b"<lambda"))
}

/// The line and column of a lambda. GCC gives them to the class and clang to its call operator.
pub(super) fn lambda_location<'a>(
    definition: &Definition<'a>,
    enclosures: &[Enclosure<'a>],
) -> Option<(SourceLine<'a>, u32)> {
    let class = enclosures.last()?;
    if !is_lambda(class) || !is_call_operator(definition) {
        return None;
    }
    [&class.definition, definition].iter().find_map(|it| Some((it.location?, it.column)))
}

fn qualifier(enclosure: &Enclosure) -> Option<String> {
    match enclosure.definition.name {
        _ if is_lambda(enclosure) => Some("{lambda}".into()),
        _ if is_call_operator(&enclosure.definition) => None,
        None => Some("(anonymous namespace)".into()),
        Some(name) => Some(lossy(name)),
    }
}

/// Most of a function's names are the same, and can be stored once.
pub(super) fn shared_with(known: &Text, text: &[u8]) -> Text {
    if **known == *text { known.clone() } else { text.into() }
}
