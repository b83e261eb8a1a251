//! Which function each byte of code belongs to, and through which inlined calls.

use index_vec::{IndexVec, index_vec};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::entries::{Attributes, Entry, Walk};
use super::reader::DebugInfo;
use super::unit::Unit;
use super::unit::{EntryId, SourceLine};
use crate::support::ranges::{RangeMap, RangeSet, Span};

/// Code inlined deeper than this counts as the function at this level. Real programs stay below a hundred.
const MAX_DEPTH: usize = 2000;

index_vec::define_index_type! { pub struct ScopeId = u32; }

/// A function's body, or one inlined copy of a function.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    /// What it was inlined into. It comes earlier in the list.
    pub parent: Option<ScopeId>,
    pub function: EntryId,
    pub call_site: Option<SourceLine<'a>>,
    pub call_column: u32,
}

#[derive(Default)]
pub struct Scopes<'a> {
    pub list: IndexVec<ScopeId, Scope<'a>>,
    /// The code of each scope, which includes the code inlined into it.
    pub spans: Vec<(Span, ScopeId)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// Only scopes with some of the wanted code.
    Overlapping,
    /// Also those that were inlined there and optimised down to no code.
    Everything,
}

#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// Skips all that is not wanted.
    Quick,
    /// Looks inside unwanted functions too. GCC puts lambdas, OpenMP bodies and Fortran's `contains` there.
    Nested,
}

impl Scopes<'_> {
    /// The most deeply inlined scope at each wanted byte.
    pub fn innermost(&self, wanted: &RangeSet) -> RangeMap<ScopeId> {
        let mut bodies: IndexVec<ScopeId, ScopeId> = IndexVec::with_capacity(self.list.len());
        for (id, scope) in self.list.iter_enumerated() {
            bodies.push(scope.parent.map_or(id, |parent| bodies[parent]));
        }
        // Most bodies hold nothing that is wanted, and then neither does the code inlined into them.
        let (mut overlapping, mut is_wanted) = (Vec::new(), index_vec![false; self.list.len()]);
        for (span, scope) in &self.spans {
            if (bodies[*scope] == *scope || is_wanted[bodies[*scope]]) && wanted.overlaps(span.clone()) {
                is_wanted[*scope] = true;
                overlapping.push((span.clone(), *scope));
            }
        }
        RangeMap::layered(overlapping, |_, scope| scope)
    }

    /// The scopes' functions, sorted, and each scope's place among them.
    pub fn distinct_functions(&self) -> (Vec<EntryId>, IndexVec<ScopeId, usize>) {
        let mut met: IndexSet<EntryId, FxBuildHasher> = IndexSet::default();
        let mut places: IndexVec<ScopeId, usize> = self.list.iter().map(|it| met.insert_full(it.function).0).collect();
        let mut sorted: Vec<_> = met.into_iter().zip(0..).collect();
        sorted.sort_unstable();
        let mut moved_to = vec![0; sorted.len()];
        for (&(_, old), new) in sorted.iter().zip(0..) {
            moved_to[old] = new;
        }
        for place in &mut places {
            *place = moved_to[*place];
        }
        (sorted.into_iter().map(|(function, _)| function).collect(), places)
    }

    fn append(&mut self, other: Self) {
        let base = self.list.len();
        self.list
            .extend(other.list.into_iter().map(|scope| Scope { parent: scope.parent.map(|id| id + base), ..scope }));
        self.spans.extend(other.spans.into_iter().map(|(span, id)| (span, id + base)));
    }

    fn cover(&self, wanted: &RangeSet) -> bool {
        let bodies = self.spans.iter().filter(|(_, scope)| self.list[*scope].parent.is_none());
        let bodies: RangeSet = bodies.map(|(span, _)| span.clone()).collect();
        wanted.entries().iter().all(|(span, ())| bodies.overlaps(span.clone()))
    }
}

impl<'a> DebugInfo<'a> {
    pub fn scopes(&self, wanted: &RangeSet, keep: Keep) -> Scopes<'a> {
        let found = self.in_units(wanted, |unit, wanted| {
            let search = |search| {
                let mut finder =
                    Finder { debug: self, unit, wanted, keep, search, found: Scopes::default(), spans_read: 0 };
                self.tolerate(".debug_info", finder.run());
                finder.found
            };
            if keep == Keep::Overlapping {
                let quick = search(Search::Quick);
                if quick.cover(wanted) {
                    return quick;
                }
            }
            search(Search::Nested)
        });
        let mut all = Scopes::default();
        all.list.reserve(found.iter().map(|scopes| scopes.list.len()).sum());
        all.spans.reserve(found.iter().map(|scopes| scopes.spans.len()).sum());
        found.into_iter().for_each(|scopes| all.append(scopes));
        all
    }
}

struct Finder<'f, 'a> {
    debug: &'f DebugInfo<'a>,
    unit: &'f Unit<'a>,
    wanted: &'f RangeSet,
    keep: Keep,
    search: Search,
    found: Scopes<'a>,
    spans_read: usize,
}

impl<'a> Finder<'_, 'a> {
    fn run(&mut self) -> gimli::Result<()> {
        let mut walk = Walk::new(self.debug.entries_of(self.unit).reference(), None)?;
        // The functions around the current entry, with their depth and, if they are wanted, their scope.
        let mut open: Vec<(isize, Option<ScopeId>)> = Vec::new();
        while let Some(entry) = walk.next()? {
            while open.pop_if(|(depth, _)| *depth >= entry.depth).is_some() {}
            match entry.abbreviation.tag() {
                gimli::DW_TAG_subprogram if !entry.has_code() => {
                    open.push((entry.depth, None));
                    let sibling = walk.read_sibling(&entry)?;
                    walk.skip_children(&entry, sibling.filter(|_| self.search == Search::Quick))?;
                }
                gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine => {
                    let attributes = walk.read(&entry)?;
                    let mut around = open.last().and_then(|&(_, scope)| scope);
                    if open.len() >= MAX_DEPTH {
                        let fault = format_args!("inlining is more than {MAX_DEPTH} levels deep");
                        self.debug.note_damage(".debug_info", fault);
                        around = None;
                    }
                    let scope = self.add(&entry, &attributes, around)?;
                    open.push((entry.depth, scope));
                    if scope.is_none() && self.search == Search::Quick {
                        walk.skip_children(&entry, attributes.sibling)?;
                    }
                }
                gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                    if open.is_empty() =>
                {
                    let sibling = walk.read_sibling(&entry)?;
                    walk.skip_children(&entry, sibling)?;
                }
                _ => walk.pass(&entry)?,
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        entry: &Entry,
        attributes: &Attributes<'a>,
        around: Option<ScopeId>,
    ) -> gimli::Result<Option<ScopeId>> {
        let is_inlined = entry.abbreviation.tag() == gimli::DW_TAG_inlined_subroutine;
        if is_inlined && around.is_none() {
            return Ok(None);
        }
        let part = self.debug.entries_of(self.unit);
        let (id, spans_before) = (self.found.list.next_idx(), self.found.spans.len());
        attributes
            .each_span(part.reference(), |span| {
                self.spans_read += 1;
                // Entries that all point at one long list must not multiply it.
                if self.spans_read > 16 * part.unit.length_including_self() {
                    return Err(gimli::Error::TooManyIterations);
                }
                if self.wanted.overlaps(span.clone()) && (is_inlined || self.debug.was_kept(&span)) {
                    self.found.spans.push((span, id));
                }
                Ok(())
            })
            .inspect_err(|_| self.found.spans.truncate(spans_before))?;
        if self.found.spans.len() == spans_before && !(is_inlined && self.keep == Keep::Everything) {
            return Ok(None);
        }
        let itself = EntryId { unit: self.unit.index, offset: entry.offset as u32 };
        let scope = match around.filter(|_| is_inlined) {
            Some(parent) => Scope {
                parent: Some(parent),
                function: attributes.origin.and_then(|origin| self.debug.resolve(itself, origin)).unwrap_or(itself),
                call_site: attributes
                    .file
                    .and_then(|file| Some(SourceLine { file: self.unit.path(file)?, line: attributes.line? })),
                call_column: attributes.column,
            },
            None => Scope { parent: None, function: itself, call_site: None, call_column: 0 },
        };
        Ok(Some(self.found.list.push(scope)))
    }
}
