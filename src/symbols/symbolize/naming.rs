//! What a function is called: by its debugging entry, by the others that share its body, or by its callers.

use bstr::ByteSlice;
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::frames::Frames;
use super::placement::Placement;
use crate::model::capture::Capture;
use crate::model::names;
use crate::model::profile::{self, Function, FunctionId, Name, Profile, Role, Text};
use crate::support::ranges::span_at;
use crate::support::text::lossy;
use crate::symbols::binary::{Binary, Binding, Symbol, SymbolKind};
use crate::symbols::debuginfo::{Definition, Enclosure, SourceLine};

/// Puts the name together from the entry and the scopes around it.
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

/// Compilers and linkers merge functions whose code is the same, and then nothing tells their samples or calls apart.
/// Such a body gets a function of its own, so that no inlined copy shares its name. In a library, several names at one
/// address are nearly always aliases of one function.
pub(super) fn name_merged_bodies(profile: &mut Profile, placement: &Placement, frames: &Frames) {
    if profile.modules[placement.module].role != Role::Users {
        return;
    }
    for aliases in placement.binary.symbols.chunk_by(|a, b| a.address == b.address).filter(|it| it.len() > 1) {
        let Some(body) = placement.body_starting_at(aliases[0].address).and_then(|body| frames.body(body)) else {
            continue;
        };
        let (symbols, root) = (distinct_functions(placement.binary, aliases), profile.bodies[body].frame);
        let kept = profile.function_of(root);
        if symbols.len() < 2 || (kept.is_system && kept.line.is_none() && !names::is_mangled(&kept.symbol)) {
            continue;
        }
        let is_system = kept.is_system && symbols.iter().all(|symbol| names::is_in_a_standard_library(symbol));
        let merged = Function { body_symbol: None, is_system, is_inlined: false, ..merged(symbols, kept) };
        profile.frames[root].function = profile.functions.push(merged);
    }
}

/// One function that has all these symbols, and is otherwise like `kept`.
fn merged(symbols: Vec<Text>, kept: &Function) -> Function {
    Function { symbol: bstr::join(" | ", &symbols).into(), name: Name::Merged(symbols), ..kept.clone() }
}

/// Leaves out what is only another name for one of them: a constructor's variants, and weak or internal aliases.
fn distinct_functions(binary: &Binary, aliases: &[Symbol]) -> Vec<Text> {
    let mut symbols: Vec<&[u8]> = Vec::new();
    for alias in aliases.iter().filter(|alias| alias.kind == SymbolKind::Function) {
        let symbol = names::without_clone_suffix(binary.undecorated(alias.name).bytes());
        let is_internal = symbol.starts_with(b"_") && !symbol.contains_str("_MOD_");
        let is_alias = !names::is_mangled(symbol) && (alias.binding == Binding::Weak || is_internal);
        if !is_alias && !symbols.first().is_some_and(|first| names::are_variants(first, symbol)) {
            symbols.push(symbol);
        }
    }
    if symbols.len() < 2 {
        return Vec::new();
    }
    symbols.into_iter().sorted().unique_by(|symbol| names::canonical(symbol)).map(Text::from).collect()
}

/// Gives a library's function the name that its callers use, where those calls were counted. Its own name may be
/// `__libc_malloc`. And `strlen` only chooses code such as `__strlen_avx2`, so calls and time would be in two rows.
pub(super) fn name_as_imported(
    profile: &mut Profile,
    capture: &Capture,
    placements: &[Placement],
    callee: &Placement,
    frames: &Frames,
) {
    let called: FxHashSet<_> =
        capture.calls.iter().filter(|call| call.callee.module == callee.module).map(|call| call.callee.start).collect();
    if called.is_empty() || !profile.modules[callee.module].is_foreign {
        return;
    }
    let imports: Vec<FxHashSet<_>> =
        placements.iter().map(|it| it.binary.slots().map(|(_, name)| name.bytes()).collect()).collect();
    let root_at = |address| Some(frames.roots[callee.body_starting_at(address)?]?.1);
    let mut choosers: IndexMap<_, Vec<FunctionId>> = IndexMap::new();
    for address in itertools::sorted(called) {
        let aliases = callee.binary.symbols_in(span_at(address, 1));
        let imported_by = |imports: &FxHashSet<&[u8]>| {
            aliases.iter().find(|it| imports.contains(names::without_version(it.name.bytes())))
        };
        let Some((symbol, root)) = imports.iter().find_map(imported_by).zip(root_at(address)) else { continue };
        let (name, id): (Text, _) = (names::without_version(symbol.name.bytes()).into(), profile.frames[root].function);
        let function = &mut profile.functions[id];
        (function.name, function.symbol, function.body_symbol) = (Name::Symbol(name.clone()), name, None);
        if symbol.kind == SymbolKind::Resolver {
            (function.line, function.object_file, function.is_inlined) = (None, None, false);
            let choices: FxHashSet<_> =
                callee.binary.choices_of(symbol).filter_map(root_at).filter(|&it| it != root).collect();
            itertools::sorted(choices).for_each(|choice| choosers.entry(choice).or_default().push(id));
        }
    }
    for (choice, functions) in choosers {
        profile.frames[choice].function = match functions[..] {
            [only] => only,
            // `memcpy` and `memmove` choose the same code.
            _ => {
                let symbols = functions.iter().map(|&id| profile.functions[id].symbol.clone()).collect();
                profile.functions.push(merged(symbols, &profile.functions[functions[0]]))
            }
        };
    }
}
