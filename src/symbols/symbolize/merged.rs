//! Names a body that several functions share. Compilers and linkers merge functions whose code is the same, and then
//! nothing tells their samples or their calls apart.

use bstr::ByteSlice;
use itertools::Itertools;

use super::frames::Frames;
use super::placement::Placement;
use crate::model::names;
use crate::model::profile::{Function, Name, Profile, Role, Text};
use crate::symbols::binary::{Binary, Binding, Symbol, SymbolKind};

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
        let symbol = bstr::join(" | ", &symbols).into();
        let merged = Function {
            name: Name::Merged(symbols),
            symbol,
            body_symbol: None,
            is_system,
            is_inlined: false,
            ..kept.clone()
        };
        profile.frames[root].function = profile.functions.push(merged);
    }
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
