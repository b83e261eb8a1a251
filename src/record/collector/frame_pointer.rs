//! Finds the frame pointer of a blocked thread, which `/proc` does not tell.
//!
//! It points at a frame record: the caller's frame pointer, and above that a return address. Local arrays hold stale
//! records from earlier calls, so the first one on the stack will not do.

use super::rules::{Rule, Stack, follows_a_call};
use super::space::{AddressSpace, Modules};
use crate::model::capture::Code;
use crate::record::files::ModuleFile;
use crate::support::Address;

const PROLOGUE_BYTES: usize = 64;
/// How far `alloca` or an array of variable length may have moved the stack pointer.
const SEARCHED_BYTES: u64 = 1 << 20;
const MAX_CANDIDATES: usize = 16;

#[derive(Clone, Copy)]
pub struct Candidate {
    pub address: u64,
    /// Whether the call before its return address names the function.
    pub is_certain: bool,
}

/// Where the frame pointer of the function that `rule` describes may point, the likeliest first.
pub fn candidates(
    (function, rule): (Code, &Rule),
    stack_pointer: u64,
    stack: Stack,
    space: &AddressSpace,
    modules: &Modules,
) -> Vec<Candidate> {
    let prologue = modules.files[function.module].bytes_from(rule.function_start).unwrap_or_default();
    let by_prologue = stack_pointer.saturating_add(rule.pushed_bytes() + bytes_of_locals(prologue));
    let (mut fitting, mut indirect) = (Vec::new(), Vec::new());
    for record in (by_prologue..by_prologue.saturating_add(SEARCHED_BYTES)).step_by(8) {
        let Some(returns_to) = stack(record.saturating_add(8)) else { break };
        let Some(caller) = space.known(returns_to) else { continue };
        let file = &modules.files[caller.module];
        if !follows_a_call(file, caller.start) {
            continue;
        }
        let target = direct_target(file, caller.start);
        if caller.module == function.module && target == Some(rule.function_start) {
            fitting.push(Candidate { address: record, is_certain: true });
            break;
        }
        // A call to another function can have come here by a tail call, but only the prologue vouches for that.
        if record == by_prologue {
            fitting.push(Candidate { address: record, is_certain: false });
        } else if target.is_none() && indirect.len() < MAX_CANDIDATES {
            indirect.push(Candidate { address: record, is_certain: false });
        }
    }
    [fitting, indirect].concat()
}

/// Reads the prologue's `sub rsp, N`.
fn bytes_of_locals(prologue: &[u8]) -> u64 {
    for start in 0..prologue.len().min(PROLOGUE_BYTES) {
        match prologue[start..] {
            [0x48, 0x83, 0xec, bytes @ ..0x80, ..] => return bytes.into(),
            [0x48, 0x83, 0xc4, 0x80, ..] => return 0x80,
            [0x48, 0x81, 0xec, a, b, c, d, ..] => return u32::from_le_bytes([a, b, c, d]).into(),
            // A call ends the prologue.
            [0xe8, ..] | [0xff, 0x15, ..] => break,
            _ => {}
        }
    }
    0
}

/// The function that the call before `returns_to` names, unless it goes through a pointer or a stub.
pub fn direct_target(file: &ModuleFile, returns_to: Address) -> Option<Address> {
    let [0xe8, a, b, c, d, ..] = *file.bytes_from(returns_to.wrapping_sub(5))? else { return None };
    let target = returns_to.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
    let code = file.bytes_from(target)?;
    let after_landing_pad = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
    (!matches!(after_landing_pad, [0xff, 0x25, ..] | [0xf2, 0xff, 0x25, ..])).then_some(target)
}
