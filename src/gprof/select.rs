//! gprof's way of naming functions on the command line, and which functions and arcs each listing then has.

use std::fmt;
use std::path::Component;

use bstr::ByteSlice;

use super::rows::{Row, RowId, Rows};
use crate::model::names;
use crate::support::text::{as_path, file_name, lossy};

/// The profiling runtime's own functions, which gprof hides.
const RUNTIME_FUNCTIONS: [&str; 6] =
    ["_gprof_mcount", "mcount", "_mcount", "__mcount", "__mcount_internal", "__mcleanup"];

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

#[derive(Clone, Debug, Default)]
pub struct Symspecs {
    pub include: Vec<Symspec>,
    pub exclude: Vec<Symspec>,
}

/// The symspecs of a command line, by what they select for.
#[derive(Clone, Debug, Default)]
pub struct SymspecsByListing {
    pub flat: Symspecs,
    pub graph: Symspecs,
    pub time: Symspecs,
    pub counts: Symspecs,
    pub annotation: Symspecs,
    pub arcs: Symspecs,
}

/// Symspecs resolved against a program. An empty list stands for no function at all.
#[derive(Clone, Default)]
pub struct RowFilter {
    included: Vec<bool>,
    excluded: Vec<bool>,
}

/// The functions that an arc may leave and reach.
pub type ArcPattern = (Vec<bool>, Vec<bool>);

/// Adjusts the matches of one list of symspecs.
type Adjust = fn(&[Row], &mut [ArcPattern]);

#[derive(Default)]
pub struct Filters {
    pub flat: RowFilter,
    pub graph: RowFilter,
    pub time: RowFilter,
    pub counts: RowFilter,
    pub annotation: RowFilter,
    included_arcs: Vec<ArcPattern>,
    excluded_arcs: Vec<ArcPattern>,
    /// The symspecs that select nothing, each with the name it looked for.
    pub misses: Vec<(Symspec, Option<Vec<u8>>)>,
}

fn holds(set: &[bool], function: RowId) -> bool {
    set.get(function.index()) == Some(&true)
}

impl RowFilter {
    /// Inclusion beats exclusion, and leaves out all that it does not name.
    pub fn admits(&self, function: RowId) -> bool {
        holds(&self.included, function) || (self.included.is_empty() && !holds(&self.excluded, function))
    }

    pub fn rejects(&self, function: RowId) -> bool {
        holds(&self.excluded, function) && !holds(&self.included, function)
    }
}

impl Filters {
    pub fn admit_arc(&self, caller: RowId, callee: RowId) -> bool {
        let any = |patterns: &[ArcPattern]| patterns.iter().any(|(from, to)| holds(from, caller) && holds(to, callee));
        any(&self.included_arcs) || (self.included_arcs.is_empty() && !any(&self.excluded_arcs))
    }

    pub fn hide_the_runtime(&mut self, functions: &Rows, underscore_prefix: bool) {
        let is_runtime = |function: &Row| {
            let name = if underscore_prefix { function.name.without_prefix(b'_') } else { function.name };
            RUNTIME_FUNCTIONS.iter().any(|hidden| name.starts_with(hidden) && name.bytes().len() == hidden.len())
        };
        for (id, _) in functions.iter_enumerated().filter(|(_, function)| is_runtime(function)) {
            for filter in [&mut self.flat, &mut self.graph, &mut self.time] {
                filter.excluded.resize(functions.len(), false);
                filter.excluded[id.index()] = true;
            }
        }
    }
}

impl SymspecsByListing {
    fn all(&self) -> impl Iterator<Item = &Symspec> {
        let lists = [&self.flat, &self.graph, &self.time, &self.counts, &self.annotation, &self.arcs];
        lists.into_iter().flat_map(|specs| specs.include.iter().chain(&specs.exclude))
    }

    pub fn needs_locations(&self) -> bool {
        self.all().flat_map(Symspec::patterns).any(|pattern| pattern.needs_location())
    }

    pub fn resolve(&self, functions: &Rows, underscore_prefix: bool, adjust: Adjust) -> Filters {
        let mut resolver = Resolver { functions: &functions.raw, underscore_prefix, adjust, misses: Vec::new() };
        Filters {
            flat: resolver.filter(&self.flat),
            graph: resolver.filter(&self.graph),
            time: resolver.filter(&self.time),
            counts: resolver.filter(&self.counts),
            annotation: resolver.filter(&self.annotation),
            included_arcs: resolver.ends(&self.arcs.include),
            excluded_arcs: resolver.ends(&self.arcs.exclude),
            misses: resolver.misses,
        }
    }
}

struct Resolver<'r, 'a> {
    functions: &'r [Row<'a>],
    underscore_prefix: bool,
    adjust: Adjust,
    misses: Vec<(Symspec, Option<Vec<u8>>)>,
}

impl Resolver<'_, '_> {
    /// As in gprof, a symspec that matches nothing is as if it had not been given.
    fn ends(&mut self, specs: &[Symspec]) -> Vec<ArcPattern> {
        let mut resolve = |spec: &Symspec| {
            let mut ends = spec.patterns().map(|pattern| {
                let matches = pattern.matches(self.functions, self.underscore_prefix);
                if !matches.contains(&true) {
                    self.misses.push((spec.clone(), pattern.name.clone()));
                }
                matches
            });
            (ends.next().unwrap_or_default(), ends.next().unwrap_or_default())
        };
        let mut patterns: Vec<_> = specs.iter().map(&mut resolve).filter(|(from, _)| from.contains(&true)).collect();
        (self.adjust)(self.functions, &mut patterns);
        patterns
    }

    fn filter(&mut self, specs: &Symspecs) -> RowFilter {
        let mut union = |specs| {
            let sets = self.ends(specs).into_iter().map(|(from, _)| from);
            sets.reduce(|all, set| all.iter().zip(set).map(|(a, b)| a | b).collect()).unwrap_or_default()
        };
        RowFilter { included: union(&specs.include), excluded: union(&specs.exclude) }
    }
}
