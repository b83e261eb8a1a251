//! Which function each byte of code belongs to, and through which inlined calls.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::entries::{Attributes, Entry, Walk};
use super::reader::DebugInfo;
use super::unit::{EntryId, SourceLine, Unit};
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

#[derive(Clone, Copy)]
pub enum Keep<'k> {
    /// Only scopes with some of the wanted code.
    Overlapping,
    /// Also those that were inlined there and optimised down to no code.
    Everything,
    /// Every body, and the inlined copies with some of this code. The other copies are most of a large program's
    /// scopes. They get no code, and only enough of them stay to tell what was inlined into what.
    CopiesIn(&'k RangeSet),
}

#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// Skips all that is not wanted.
    Quick,
    /// Looks inside unwanted functions too. GCC puts lambdas, OpenMP bodies and Fortran's `contains` there.
    Nested,
}

impl Scopes<'_> {
    /// The code of the scopes that were not inlined.
    pub fn spans_of_bodies(&self) -> impl Iterator<Item = &(Span, ScopeId)> {
        self.spans.iter().filter(|(_, scope)| self.list[*scope].parent.is_none())
    }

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
        let bodies: RangeSet = self.spans_of_bodies().map(|(span, _)| span.clone()).collect();
        wanted.entries().iter().all(|(span, ())| bodies.overlaps(span.clone()))
    }
}

impl<'a> DebugInfo<'a> {
    pub fn scopes(&self, wanted: &RangeSet, keep: Keep) -> Scopes<'a> {
        let found = self.in_units(wanted, |unit, wanted| {
            let search = |search| {
                let (found, spans_read, open, inlinings) = Default::default();
                let mut finder = Finder { debug: self, unit, wanted, keep, search, found, spans_read, open, inlinings };
                self.tolerate(".debug_info", finder.run());
                finder.found
            };
            if matches!(keep, Keep::Overlapping) {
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
    keep: Keep<'f>,
    search: Search,
    found: Scopes<'a>,
    spans_read: usize,
    /// The functions around the current entry.
    open: Vec<Open>,
    /// Each function that has a copy without code, with the one that it was inlined into.
    inlinings: FxHashSet<(EntryId, EntryId)>,
}

#[derive(Clone, Copy)]
struct Open {
    depth: isize,
    /// If it is wanted.
    scope: Option<ScopeId>,
    /// Whether the code of the copies within it is of interest.
    has_wanted_copies: bool,
}

impl Open {
    fn unwanted(entry: &Entry) -> Self {
        Self { depth: entry.depth, scope: None, has_wanted_copies: false }
    }
}

impl<'a> Finder<'_, 'a> {
    fn run(&mut self) -> gimli::Result<()> {
        let mut walk = Walk::new(self.debug.entries_of(self.unit).reference(), None)?;
        while let Some(entry) = walk.next()? {
            while let Some(closed) = self.open.pop_if(|open| open.depth >= entry.depth) {
                self.drop_if_it_tells_nothing(closed);
            }
            match entry.abbreviation.tag() {
                gimli::DW_TAG_subprogram if !entry.has_code() => {
                    self.open.push(Open::unwanted(&entry));
                    let sibling = walk.read_sibling(&entry)?;
                    walk.skip_children(&entry, sibling.filter(|_| self.search == Search::Quick))?;
                }
                gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine => {
                    let attributes = walk.read(&entry)?;
                    let open = match entry.abbreviation.tag() {
                        gimli::DW_TAG_subprogram => self.add_body(&entry, &attributes)?,
                        _ => self.add_copy(&entry, &attributes)?,
                    };
                    self.open.push(open);
                    if open.scope.is_none() && self.search == Search::Quick {
                        walk.skip_children(&entry, attributes.sibling)?;
                    }
                }
                gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                    if self.open.is_empty() =>
                {
                    let sibling = walk.read_sibling(&entry)?;
                    walk.skip_children(&entry, sibling)?;
                }
                _ => walk.pass(&entry)?,
            }
        }
        Ok(())
    }

    fn add_body(&mut self, entry: &Entry, attributes: &Attributes<'a>) -> gimli::Result<Open> {
        let (debug, wanted) = (self.debug, self.wanted);
        let spans = self.add_spans(attributes, |span| wanted.overlaps(span.clone()) && debug.was_kept(span))?;
        if spans.is_empty() {
            return Ok(Open::unwanted(entry));
        }
        let has_wanted_copies = match self.keep {
            Keep::CopiesIn(code) => self.found.spans[spans].iter().any(|(span, _)| code.overlaps(span.clone())),
            _ => true,
        };
        let body = Scope { parent: None, function: self.id_of(entry), call_site: None, call_column: 0 };
        Ok(Open { depth: entry.depth, scope: Some(self.found.list.push(body)), has_wanted_copies })
    }

    fn add_copy(&mut self, entry: &Entry, attributes: &Attributes<'a>) -> gimli::Result<Open> {
        if self.open.len() >= MAX_DEPTH {
            self.debug.note_damage(".debug_info", format_args!("inlining is more than {MAX_DEPTH} levels deep"));
            return Ok(Open::unwanted(entry));
        }
        let Some(&Open { scope: parent @ Some(_), has_wanted_copies, .. }) = self.open.last() else {
            return Ok(Open::unwanted(entry));
        };
        if has_wanted_copies {
            let wanted = if let Keep::CopiesIn(code) = self.keep { code } else { self.wanted };
            let spans = self.add_spans(attributes, |span| wanted.overlaps(span.clone()))?;
            if spans.is_empty() && matches!(self.keep, Keep::Overlapping) {
                return Ok(Open::unwanted(entry));
            }
        }
        let itself = self.id_of(entry);
        let function = attributes.origin.and_then(|origin| self.debug.resolve(itself, origin)).unwrap_or(itself);
        let file = attributes.file.and_then(|file| self.unit.path(file));
        let call_site = file.zip(attributes.line).map(|(file, line)| SourceLine { file, line });
        let copy = Scope { parent, function, call_site, call_column: attributes.column };
        Ok(Open { depth: entry.depth, scope: Some(self.found.list.push(copy)), has_wanted_copies })
    }

    /// Gives the next scope its wanted code, and returns the places of that among the spans.
    fn add_spans(
        &mut self,
        attributes: &Attributes<'a>,
        is_wanted: impl Fn(&Span) -> bool,
    ) -> gimli::Result<Range<usize>> {
        let part = self.debug.entries_of(self.unit);
        let (id, start) = (self.found.list.next_idx(), self.found.spans.len());
        let read = attributes.each_span(part.reference(), |span| {
            self.spans_read += 1;
            // Entries that all point at one long list must not multiply it.
            if self.spans_read > 16 * part.unit.length_including_self() {
                return Err(gimli::Error::TooManyIterations);
            }
            if is_wanted(&span) {
                self.found.spans.push((span, id));
            }
            Ok(())
        });
        read.inspect_err(|_| self.found.spans.truncate(start))?;
        Ok(start..self.found.spans.len())
    }

    /// That is a copy with no code and no scope within it, of an inlining that is known already.
    fn drop_if_it_tells_nothing(&mut self, closed: Open) {
        let Scopes { list, spans } = &mut self.found;
        let (Keep::CopiesIn(_), Some(id)) = (self.keep, closed.scope) else { return };
        let is_empty = id == list.last_idx() && spans.last().is_none_or(|&(_, scope)| scope != id);
        if is_empty
            && let Some(parent) = list[id].parent
            && !self.inlinings.insert((list[id].function, list[parent].function))
        {
            list.pop();
        }
    }

    fn id_of(&self, entry: &Entry) -> EntryId {
        EntryId { unit: self.unit.index, offset: entry.offset as u32 }
    }
}
