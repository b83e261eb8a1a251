//! Decides which bodies and inlined copies of a module are one function.

use std::borrow::Cow;
use std::cell::OnceCell;

use bstr::ByteSlice;
use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::bodies::LinkedBody;
use super::naming::{lambda_location, name_of, needs_enclosures};
use super::ownership::Paths;
use super::placement::Placement;
use crate::formats::jit_map;
use crate::model::names;
use crate::model::profile::{Function, FunctionId, ModuleId, Name, SourceLine, Text};
use crate::support::parallel;
use crate::support::ranges::span_at;
use crate::support::text::lossy;
use crate::symbols::binary::{Binary, Binding};
use crate::symbols::debuginfo::{DebugInfo, Definition, Enclosure, EntryId};

#[derive(PartialEq, Eq, Hash)]
struct Identity<'a> {
    name: Cow<'a, [u8]>,
    home: Home,
}

/// What keeps functions of one name apart.
#[derive(PartialEq, Eq, Hash)]
enum Home {
    Module,
    Written(SourceLine, u32),
    ObjectFile(u32),
}

pub(super) struct Catalogue<'c, 'a> {
    module: ModuleId,
    binary: &'c Binary<'a>,
    debug: &'c DebugInfo<'a>,
    functions: &'c mut IndexVec<FunctionId, Function>,
    /// In the order of `functions`, from `first` on.
    identities: IndexSet<Identity<'a>, FxBuildHasher>,
    first: FunctionId,
    paths: Paths,
    /// Every unit repeats the inline functions that it uses, but the linker keeps one copy of each name.
    by_symbol_text: FxHashMap<*const u8, FunctionId>,
    /// Worked out ahead, on all cores, by the address of the symbol's text.
    canonical_names: FxHashMap<*const u8, Cow<'a, [u8]>>,
    has_static_libc: bool,
    global_names: OnceCell<FxHashSet<&'a [u8]>>,
}

impl<'c, 'a> Catalogue<'c, 'a> {
    pub fn new(placement: &Placement<'c, 'a>, functions: &'c mut IndexVec<FunctionId, Function>) -> Self {
        Self {
            module: placement.module,
            binary: placement.binary,
            debug: placement.debug,
            first: functions.next_idx(),
            functions,
            identities: IndexSet::default(),
            paths: Paths::default(),
            by_symbol_text: FxHashMap::default(),
            canonical_names: FxHashMap::default(),
            has_static_libc: !placement.binary.has_imports() && placement.binary.is_a_linux_program(),
            global_names: OnceCell::new(),
        }
    }

    /// The function that each debugging entry stands for, with the entry's own symbol, unless it has no name.
    pub fn add_entries(&mut self, entries: &[EntryId]) -> Vec<Option<(FunctionId, &'a [u8])>> {
        let mut definitions = self.debug.definitions(entries);
        self.give_regions_to_their_holders(&mut definitions);
        let enclosures = enclosures_of(self.debug, &definitions, needs_enclosures);
        self.canonical_names = canonical_names(&definitions);
        let around = |definition: &Definition| enclosures.get(&definition.declaration).map_or(&[][..], Vec::as_slice);
        definitions.iter().map(|definition| self.add_definition(definition, around(definition))).collect()
    }

    fn give_regions_to_their_holders(&self, definitions: &mut [Definition<'a>]) {
        let enclosures = enclosures_of(self.debug, definitions, describes_a_region);
        for definition in definitions.iter_mut().filter(|definition| describes_a_region(definition)) {
            let around = &enclosures[&definition.declaration];
            if let Some(holder) = around.iter().rfind(|it| it.is_function && !describes_a_region(&it.definition)) {
                *definition = holder.definition;
            }
        }
    }

    fn add_definition(
        &mut self,
        definition: &Definition<'a>,
        enclosures: &[Enclosure<'a>],
    ) -> Option<(FunctionId, &'a [u8])> {
        if describes_a_region(definition) {
            return None;
        }
        let symbol = definition.linkage_name.or(definition.name)?;
        if definition.is_external
            && let Some(&id) = self.by_symbol_text.get(&symbol.as_ptr())
        {
            return Some((id, symbol));
        }
        let written = lambda_location(definition, enclosures).or(definition.location.map(|at| (at, definition.column)));
        let is_system =
            written.map_or_else(|| names::is_in_a_standard_library(symbol), |(at, _)| self.paths.is_system(at));
        let (line, column) = (written.map(|(at, _)| self.paths.tidy(at)), written.map_or(0, |(_, column)| column));
        // Rust's symbols lose what makes them unique when their hash is dropped.
        let is_unique = definition.is_external
            && (definition.linkage_name.is_some() || enclosures.is_empty())
            && !names::is_rust(symbol);
        let home = match &line {
            Some(line) if !is_unique => Home::Written(line.clone(), column),
            _ => Home::Module,
        };
        let name = self.canonical_names.remove(&symbol.as_ptr()).unwrap_or_else(|| names::canonical(symbol));
        let id = self.intern(symbol, Identity { name, home }, |module, symbol| {
            let name = name_of(definition, &symbol, enclosures);
            Function { line, column, is_system, ..Function::new(module, name, symbol) }
        });
        if is_unique && definition.linkage_name.is_some() {
            self.by_symbol_text.insert(symbol.as_ptr(), id);
        }
        Some((id, symbol))
    }

    /// A body that DWARF does not describe.
    pub fn add_symbol(&mut self, body: &LinkedBody<'a>) -> FunctionId {
        let whole = self.binary.undecorated(body.name).bytes();
        if jit_map::is_one(&self.binary.path) && !names::is_mangled(whole) {
            let identity = Identity { name: whole.into(), home: Home::Module };
            return self
                .intern(whole, identity, |module, symbol| Function::new(module, Name::Verbatim(lossy(whole)), symbol));
        }
        let symbol = names::without_clone_suffix(whole);
        // Clones are local, even those of a global function.
        let is_global = !body.is_static || (symbol != whole && self.global_names().contains(symbol));
        let object_file = if is_global { 0 } else { body.object_file };
        let home = if object_file == 0 { Home::Module } else { Home::ObjectFile(object_file) };
        let file = self.binary.object_file(object_file).map(|name| name.bytes()).filter(|name| !name.is_empty());
        let is_system = names::is_in_a_standard_library(symbol) || body.is_gap() || self.is_in_a_static_libc(body);
        self.intern(symbol, Identity { name: names::canonical(symbol), home }, |module, symbol| Function {
            is_system,
            object_file: file.map(|file| SourceLine { file: file.into(), line: 0 }),
            ..Function::new(module, Name::Symbol(symbol.clone()), symbol)
        })
    }

    /// Nearly every function of the C library has a name of the kind that C reserves for it, if only as an alias.
    fn is_in_a_static_libc(&self, body: &LinkedBody) -> bool {
        let is_reserved = |name: &[u8]| {
            let is_made_by_a_compiler =
                names::is_mangled(name) || name.starts_with(b"_GLOBAL_") || name.contains_str("_MOD_");
            name.starts_with(b"_") && !is_made_by_a_compiler
        };
        let aliases = || self.binary.symbols_in(span_at(body.address, 1)).iter().filter(|it| it.size > 0);
        self.has_static_libc && aliases().any(|symbol| is_reserved(symbol.name.bytes()))
    }

    fn intern(
        &mut self,
        symbol: &'a [u8],
        identity: Identity<'a>,
        new: impl FnOnce(ModuleId, Text) -> Function,
    ) -> FunctionId {
        let (index, is_new) = self.identities.insert_full(identity);
        if is_new { self.functions.push(new(self.module, symbol.into())) } else { self.first + index }
    }

    fn global_names(&self) -> &FxHashSet<&'a [u8]> {
        let globals = self.binary.symbols.iter().filter(|symbol| symbol.binding != Binding::Local);
        self.global_names.get_or_init(|| globals.map(|symbol| self.binary.undecorated(symbol.name).bytes()).collect())
    }
}

fn canonical_names<'a>(definitions: &[Definition<'a>]) -> FxHashMap<*const u8, Cow<'a, [u8]>> {
    let mut seen = FxHashSet::default();
    let symbols = definitions.iter().filter_map(|definition| definition.linkage_name);
    let symbols: Vec<_> = symbols.filter(|symbol| seen.insert(symbol.as_ptr())).collect();
    let names = parallel::map(&symbols, symbols.len() * names::BYTES_PER_NAME, |symbol| names::canonical(symbol));
    symbols.iter().map(|symbol| symbol.as_ptr()).zip(names).collect()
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

/// GCC describes an OpenMP region inside the function that it came from.
fn describes_a_region(definition: &Definition) -> bool {
    definition.is_artificial && definition.name.or(definition.linkage_name).is_some_and(names::is_gcc_region)
}
