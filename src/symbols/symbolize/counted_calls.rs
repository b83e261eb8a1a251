//! Turns the calls and jumps of a counted run into the calls that the programmer wrote.
//!
//! A jump to the start of another function is a tail call. A call to a stub of the PLT is a call to the function that the
//! stub jumps to. What the loader does in between is no call of that function.

use rustc_hash::{FxHashMap, FxHashSet};

use super::exits::{CodeReader, Node};
use crate::model::capture::{Call, Capture, Code};
use crate::support::ranges::span_at;
use crate::symbols::binary::SymbolKind;

/// Takes the counted threads' calls out of the capture, and gives what they stand for.
pub(super) fn take_from(capture: &mut Capture, reader: &CodeReader) -> Vec<Call> {
    let threads: FxHashSet<_> = capture.jumps.iter().map(|jump| jump.thread).collect();
    let mut calls: Vec<_> = capture.calls.extract_if(.., |call| threads.contains(&call.thread)).collect();
    let caller_of =
        |call: &Call| reader.node_at(Code::at(call.returns_to.module, call.returns_to.start.wrapping_sub(1)));
    let is_in_plt =
        |code: Code| reader.placement(code.module).binary.plt_sections().any(|it| it.span.contains(&code.start));

    // Processes may bind one stub to different functions.
    let mut bindings = FxHashMap::default();
    for jump in &capture.jumps {
        let Some(from) = caller_of(jump).filter(|&from| Some(from) != reader.node_at(jump.callee)) else { continue };
        if is_in_plt(jump.returns_to) || reader.is_stub(from) {
            if !is_in_plt(jump.callee) && reader.is_stub(from) {
                bindings.extend([((Some(jump.thread), from), jump.callee), ((None, from), jump.callee)]);
            }
        } else if jump.count > 0 && starts_a_body(reader, jump.callee) && !leaves_the_loader(reader, jump) {
            calls.push(*jump);
        }
    }
    for call in &mut calls {
        let bound = |stub: Node| bindings.get(&(Some(call.thread), stub)).or(bindings.get(&(None, stub))).copied();
        call.callee = reader.node_at(call.callee).and_then(bound).unwrap_or(call.callee);
    }
    calls.retain(|call| !is_resolver(reader, call.callee));
    calls
}

fn starts_a_body(reader: &CodeReader, code: Code) -> bool {
    reader.placement(code.module).body_starting_at(code.start).is_some()
}

fn leaves_the_loader(reader: &CodeReader, jump: &Call) -> bool {
    reader.is_loader(jump.returns_to.module) && jump.callee.module != jump.returns_to.module
}

/// It has the name of the function whose code it chooses, such as `strlen`.
fn is_resolver(reader: &CodeReader, code: Code) -> bool {
    let symbols = reader.placement(code.module).binary.symbols_in(span_at(code.start, 1));
    symbols.iter().any(|symbol| symbol.kind == SymbolKind::Resolver)
}
