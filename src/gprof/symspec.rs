//! gprof's way of naming functions on the command line.

use std::fmt;
use std::path::Component;

use bstr::ByteSlice;

use super::rows::Row;
use crate::model::names;
use crate::support::text::{as_path, file_name, lossy};

/// `FILE:NAME`, `FILE:LINE` or one part alone, and for arcs two of them as `FROM/TO`.
#[derive(Clone, Debug)]
pub struct Symspec {
    text: Vec<u8>,
    pub from: Pattern,
    pub to: Option<Pattern>,
}

#[derive(Clone, Debug, Default)]
pub struct Pattern {
    file: Option<Vec<u8>>,
    line: Option<u32>,
    pub name: Option<Vec<u8>>,
}

impl Symspec {
    pub fn new(text: &[u8]) -> Self {
        let both = without_drive_and_folders(text);
        let is_divider = |&slash: &usize| !both[..slash].ends_with(b"operator");
        let (from, to) = match both.find_iter("/").find(is_divider) {
            Some(slash) => (&both[..slash], Some(without_drive_and_folders(&both[slash + 1..]))),
            None => (both, None),
        };
        Self { text: text.into(), from: Pattern::new(from), to: to.map(Pattern::new) }
    }

    pub fn names_arcs(&self) -> bool {
        self.to.is_some()
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        std::iter::once(&self.from).chain(&self.to)
    }
}

/// On Windows, the colon and the slashes in `C:/src/app.c:main` divide nothing. Files go by their base name.
fn without_drive_and_folders(text: &[u8]) -> &[u8] {
    let path = as_path(text);
    if !path.is_absolute() || !matches!(path.components().next(), Some(Component::Prefix(_))) {
        return text;
    }
    let path_end = text.find_iter(":").nth(1).unwrap_or(text.len());
    &text[path_end - file_name(&text[..path_end]).len()..]
}

impl fmt::Display for Symspec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&lossy(&self.text))
    }
}

impl Pattern {
    fn new(text: &[u8]) -> Self {
        // `::` belongs to a C++ or Rust name.
        let is_lone = |&colon: &usize| text.get(colon + 1) != Some(&b':') && !text[..colon].ends_with(b":");
        let (file, rest) = match text.rfind_iter(":").find(is_lone) {
            Some(colon) => (&text[..colon], &text[colon + 1..]),
            None if text.contains(&b'.') && !text.contains(&b'(') => (text, &b""[..]),
            None => (&b""[..], text),
        };
        let digits = &rest[..rest.iter().take_while(|byte| byte.is_ascii_digit()).count()];
        Self {
            file: (!file.is_empty()).then(|| file.into()),
            line: lossy(digits).parse().ok().filter(|&line| line != 0),
            name: (digits.is_empty() && !rest.is_empty()).then(|| rest.into()),
        }
    }

    pub fn needs_location(&self) -> bool {
        self.file.is_some() || self.line.is_some()
    }

    fn is_here(&self, function: &Row) -> bool {
        self.file.as_ref().is_none_or(|file| function.location.is_some_and(|at| file_name(at.file) == file))
            && self.line.is_none_or(|line| function.location.is_some_and(|at| at.line == line))
    }

    /// Which functions match. Readable names count only if no symbol has the name, so gprof's matches stay the same.
    pub fn matches(&self, functions: &[Row], underscore_prefix: bool) -> Vec<bool> {
        let each = |is_named: &dyn Fn(&[u8], &[u8]) -> bool| -> Vec<bool> {
            let matches = |function: &Row| {
                let symbol = if underscore_prefix { function.name.without_prefix(b'_') } else { function.name };
                self.is_here(function) && self.name.as_ref().is_none_or(|name| is_named(symbol.bytes(), name))
            };
            functions.iter().map(matches).collect()
        };
        let by_symbol = each(&|symbol, name| symbol == name);
        if by_symbol.contains(&true) {
            return by_symbol;
        }
        each(&|symbol, name| names::is_mangled(symbol) && is_readable_form(symbol, name))
    }
}

/// `ns::f<int>(int)` may be given in full, or as `ns::f<int>` or `ns::f`.
fn is_readable_form(symbol: &[u8], name: &[u8]) -> bool {
    let full = names::full(symbol);
    let Some(at) = full.find(name) else { return name.contains_str("::") && names::short(symbol).as_bytes() == name };
    let (before, after) = (&full[..at], &full[at + name.len()..]);
    let starts_the_name = before.is_empty() || (before.ends_with(b" ") && !before.ends_with(b", "));
    (starts_the_name && matches!(after, [] | [b'(', ..])) || names::short(symbol).as_bytes() == name
}
