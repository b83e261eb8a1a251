//! What to call a source function.

use crate::debuginfo::{Definition, Enclosure, SourceLine};
use crate::names::{self, Detail};
use crate::support::text::{file_name, lossy};

/// Symbols are demangled only when they are shown.
#[derive(Clone, Debug)]
pub enum Naming<'a> {
    Symbol(&'a [u8]),
    /// Put together from the scopes around it, as it has no mangled name.
    Qualified(String),
    Lambda {
        scope: String,
        at: SourceLine<'a>,
    },
}

impl<'a> Naming<'a> {
    pub(super) fn new(definition: &Definition<'a>, symbol: &'a [u8], enclosures: &[Enclosure<'a>]) -> Self {
        let scope = || enclosures.iter().filter_map(qualifier).map(|name| name + "::").collect::<String>();
        match (lambda_location(definition, enclosures), definition.name) {
            (Some((at, _)), _) => Self::Lambda { scope: scope(), at },
            (None, Some(name)) if !has_mangled_name(definition) => match scope() {
                scope if scope.is_empty() => Self::Symbol(name),
                scope => Self::Qualified(scope + &lossy(name)),
            },
            _ => Self::Symbol(symbol),
        }
    }

    pub fn full(&self) -> String {
        match self {
            Self::Symbol(symbol) => names::full_text(symbol),
            Self::Qualified(name) => name.clone(),
            Self::Lambda { at, .. } => format!("{{lambda at {}:{}}}", lossy(file_name(at.file)), at.line),
        }
    }

    pub fn short(&self) -> String {
        self.shortened(Detail::Bare)
    }

    pub fn shortened(&self, detail: Detail) -> String {
        match self {
            Self::Symbol(symbol) => names::shortened(symbol, detail),
            Self::Qualified(name) => names::simplified(name, detail),
            Self::Lambda { .. } => self.full(),
        }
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
    let class = enclosures.last().filter(|class| is_lambda(class) && is_call_operator(definition))?;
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
