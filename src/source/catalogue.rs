//! Decides which bodies and inlined copies are one source function.

use std::borrow::Cow;
use std::cell::OnceCell;

use bstr::ByteSlice;
use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::naming::{lambda_location, needs_enclosures};
use super::{Naming, Paths, SourceFunction, SourceId};
use crate::attribute::Row;
use crate::binary::{Binary, Binding};
use crate::debuginfo::{DebugInfo, Definition, Enclosure, EntryId, SourceLine};
use crate::names;

#[derive(PartialEq, Eq, Hash)]
struct Identity<'a> {
    name: Cow<'a, [u8]>,
    home: Home<'a>,
}

/// What keeps functions of one name apart.
#[derive(PartialEq, Eq, Hash)]
enum Home<'a> {
    Program,
    Written(SourceLine<'a>, u32),
    ObjectFile(u32),
}

pub(super) struct Catalogue<'c, 'a> {
    pub functions: IndexVec<SourceId, SourceFunction<'a>>,
    pub paths: Paths<'a>,
    binary: &'c Binary<'a>,
    /// In the order of `functions`.
    identities: IndexSet<Identity<'a>, FxBuildHasher>,
    /// Every unit repeats the inline functions that it uses, but the linker keeps one copy of each name.
    by_symbol_text: FxHashMap<*const u8, SourceId>,
    global_names: OnceCell<FxHashSet<&'a [u8]>>,
}

impl<'c, 'a> Catalogue<'c, 'a> {
    pub fn new(binary: &'c Binary<'a>) -> Self {
        Self {
            functions: IndexVec::new(),
            binary,
            identities: IndexSet::default(),
            paths: Paths::new(binary.arena),
            by_symbol_text: FxHashMap::default(),
            global_names: OnceCell::new(),
        }
    }

    /// The function that each debugging entry stands for, with the entry's own symbol, unless it has no name.
    pub fn add_entries(&mut self, debug: &DebugInfo<'a>, entries: &[EntryId]) -> Vec<Option<(SourceId, &'a [u8])>> {
        let mut definitions = debug.definitions(entries);
        let hosts = enclosures_of(debug, &definitions, is_parallel_region);
        for definition in definitions.iter_mut().filter(|definition| is_parallel_region(definition)) {
            let host =
                hosts[&definition.declaration].iter().rfind(|it| it.is_function && !is_parallel_region(&it.definition));
            *definition = host.map_or(*definition, |host| host.definition);
        }
        let enclosures = enclosures_of(debug, &definitions, needs_enclosures);
        definitions
            .iter()
            .map(|it| self.add_definition(it, enclosures.get(&it.declaration).map_or(&[], Vec::as_slice)))
            .collect()
    }

    fn add_definition(
        &mut self,
        definition: &Definition<'a>,
        enclosures: &[Enclosure<'a>],
    ) -> Option<(SourceId, &'a [u8])> {
        let symbol = definition.linkage_name.or(definition.name).filter(|_| !is_parallel_region(definition))?;
        if let Some(&id) = self.by_symbol_text.get(&symbol.as_ptr()).filter(|_| definition.is_external) {
            return Some((id, symbol));
        }
        let written = lambda_location(definition, enclosures).or(definition.location.map(|at| (at, definition.column)));
        let is_system = written.is_some_and(|(at, _)| self.paths.is_system(at));
        let written = written.map(|(at, column)| (self.paths.tidy(at), column));
        // Rust's symbols lose what makes them unique when their hash is dropped.
        let is_unique = definition.is_external
            && (definition.linkage_name.is_some() || enclosures.is_empty())
            && !names::is_rust(symbol);
        let home = written.filter(|_| !is_unique).map_or(Home::Program, |(at, column)| Home::Written(at, column));
        let id = self.intern(Identity { name: canonical(symbol), home }, || SourceFunction {
            location: written.map(|(at, _)| at),
            column: written.map_or(0, |(_, column)| column),
            is_system,
            ..SourceFunction::new(Naming::new(definition, symbol, enclosures), symbol)
        });
        if is_unique && definition.linkage_name.is_some() {
            self.by_symbol_text.insert(symbol.as_ptr(), id);
        }
        Some((id, symbol))
    }

    /// A body that DWARF does not describe.
    pub fn add_symbol(&mut self, function: &Row<'a>) -> SourceId {
        let whole = self.binary.undecorated(function.name).bytes();
        let symbol = names::without_clone_suffix(whole);
        // Clones are local, even those of a global function.
        let is_global = !function.is_static || (symbol != whole && self.global_names().contains(symbol));
        let object_file = if is_global { 0 } else { function.object_file };
        let home = if object_file == 0 { Home::Program } else { Home::ObjectFile(object_file) };
        let object_file = self.binary.object_file(object_file).map(|name| name.bytes()).filter(|name| !name.is_empty());
        self.intern(Identity { name: canonical(symbol), home }, || SourceFunction {
            object_file,
            ..SourceFunction::new(Naming::Symbol(symbol), symbol)
        })
    }

    fn intern(&mut self, identity: Identity<'a>, new: impl FnOnce() -> SourceFunction<'a>) -> SourceId {
        let (index, is_new) = self.identities.insert_full(identity);
        if is_new { self.functions.push(new()) } else { SourceId::new(index) }
    }

    fn global_names(&self) -> &FxHashSet<&'a [u8]> {
        let globals = self.binary.symbols.iter().filter(|symbol| symbol.binding != Binding::Local);
        self.global_names.get_or_init(|| globals.map(|symbol| self.binary.undecorated(symbol.name).bytes()).collect())
    }
}

impl<'a> SourceFunction<'a> {
    fn new(name: Naming<'a>, symbol: &'a [u8]) -> Self {
        Self {
            name,
            symbol,
            body_symbol: None,
            location: None,
            column: 0,
            object_file: None,
            is_system: false,
            has_body: false,
            is_inlined: false,
            own: 0.0,
            counted_calls: None,
        }
    }

    /// A name that other builds of the function share. Lambdas in one function share it too.
    pub fn key(&self) -> Cow<'_, [u8]> {
        match &self.name {
            Naming::Symbol(symbol) => canonical(symbol),
            Naming::Qualified(name) | Naming::Lambda { scope: name, .. } => name.as_bytes().into(),
        }
    }

    /// Like `key`, but shared with builds that have no debug information.
    pub fn symbol_key(&self) -> Cow<'_, [u8]> {
        canonical(self.body_symbol.unwrap_or(self.symbol))
    }
}

fn enclosures_of<'a>(
    debug: &DebugInfo<'a>,
    definitions: &[Definition<'a>],
    is_wanted: fn(&Definition) -> bool,
) -> FxHashMap<EntryId, Vec<Enclosure<'a>>> {
    let mut entries: Vec<_> = definitions.iter().filter(|it| is_wanted(it)).map(|it| it.declaration).collect();
    entries.sort_unstable();
    entries.dedup();
    let enclosures = debug.enclosures(&entries);
    entries.into_iter().zip(enclosures).collect()
}

/// GCC outlines an OpenMP region as `NAME._omp_fn.N`, and describes it inside the function that it came from.
fn is_parallel_region(definition: &Definition) -> bool {
    definition.is_artificial && definition.name.or(definition.linkage_name).is_some_and(is_parallel_body)
}

pub(super) fn is_parallel_body(symbol: &[u8]) -> bool {
    symbol.contains_str("._omp_fn.")
}

/// A constructor or destructor has several symbols (`C1`, `C2`, `C4`; `D0` to `D4`), and a Rust function one for each
/// hash. They demangle alike.
fn canonical(symbol: &[u8]) -> Cow<'_, [u8]> {
    let has_variant = || {
        let mut marks = memchr::memchr2_iter(b'C', b'D', symbol);
        marks.any(|at| matches!(symbol[at + 1..], [b'0'..=b'5', b'E' | b'I' | b'B', ..] | [b'I', b'1'..=b'5', ..]))
    };
    if names::is_mangled(symbol) && (has_variant() || names::is_rust(symbol)) {
        names::full(symbol)
    } else {
        symbol.into()
    }
}
