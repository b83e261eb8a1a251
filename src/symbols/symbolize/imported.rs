//! Gives a library's function the name that its callers use, where those calls were counted.
//!
//! Its own name may be `__libc_malloc`. And `strlen` is only a resolver, which chooses code such as `__strlen_avx2`, so
//! the calls and the time would be in two rows.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::frames::Frames;
use super::placement::Placement;
use crate::model::capture::Capture;
use crate::model::names::without_version;
use crate::model::profile::{Function, FunctionId, Name, Profile, Text};
use crate::support::ranges::span_at;
use crate::symbols::binary::SymbolKind;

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
        let imported_by =
            |imports: &FxHashSet<&[u8]>| aliases.iter().find(|it| imports.contains(without_version(it.name.bytes())));
        let Some((symbol, root)) = imports.iter().find_map(imported_by).zip(root_at(address)) else { continue };
        let (name, id): (Text, _) = (without_version(symbol.name.bytes()).into(), profile.frames[root].function);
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
                let symbols: Vec<_> = functions.iter().map(|&id| profile.functions[id].symbol.clone()).collect();
                let symbol = bstr::join(" | ", &symbols).into();
                profile.functions.push(Function {
                    name: Name::Merged(symbols),
                    symbol,
                    ..profile.functions[functions[0]].clone()
                })
            }
        };
    }
}
