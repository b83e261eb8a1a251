//! Which functions and arcs each part of the report covers.

use super::rows::{Row, RowId, Rows};
use super::symspec::Symspec;

/// The profiling runtime's own functions, which gprof hides.
const RUNTIME_FUNCTIONS: [&str; 6] =
    ["_gprof_mcount", "mcount", "_mcount", "__mcount", "__mcount_internal", "__mcleanup"];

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
