//! Recognises call instructions on x86 and AArch64, without disassembling.

use super::{Binary, Machine};
use crate::support::Address;
use crate::support::ranges::{Span, length};

const X86_CALL: u8 = 0xe8;
const X86_CALL_BYTES: u64 = 5;

pub struct DirectCall {
    pub at: Address,
    pub target: Address,
}

impl Binary<'_> {
    pub fn can_find_calls(&self) -> bool {
        matches!(self.machine, Machine::X86 | Machine::X86_64 | Machine::Aarch64)
    }

    /// Everything that starts in `span` and reads as a direct call (on AArch64, also a jump).
    /// On x86 some of these are parts of other instructions, so check the target.
    pub fn direct_calls(&self, span: Span) -> Vec<DirectCall> {
        let code = self.code_from(span.start).unwrap_or_default();
        let scanned = &code[..code.len().min(length(&span) as usize)];
        let word_at = |offset: usize| code.get(offset..)?.first_chunk().map(|bytes| i32::from_le_bytes(*bytes));
        let call = |offset: usize, distance: i64| {
            let at = span.start + offset as u64;
            DirectCall { at, target: at.wrapping_add_signed(distance) }
        };
        match self.machine {
            Machine::X86 | Machine::X86_64 => memchr::memchr_iter(X86_CALL, scanned)
                .filter_map(|offset| Some(call(offset, i64::from(word_at(offset + 1)?) + X86_CALL_BYTES as i64)))
                .collect(),
            Machine::Aarch64 => ((span.start.wrapping_neg() % 4) as usize..scanned.len())
                .step_by(4)
                .filter_map(|offset| {
                    let branch = word_at(offset).filter(|word| word & 0x7c00_0000 == 0x1400_0000)?;
                    Some(call(offset, (branch << 6 >> 4).into()))
                })
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The direct call to `target` that returns to somewhere in `returns`.
    pub fn call_returning_to(&self, returns: Span, target: Address) -> Option<Address> {
        let size = if self.machine == Machine::Aarch64 { 4 } else { X86_CALL_BYTES };
        let calls = self.direct_calls(returns.start.saturating_sub(size)..returns.end.saturating_sub(size));
        calls.iter().find(|call| call.target == target).map(|call| call.at)
    }

    /// Whether a call can end just before `address`. `None` if the code is missing or of another machine.
    pub fn follows_a_call(&self, address: Address) -> Option<bool> {
        let before: [u8; 6] = *self.code_from(address.checked_sub(6)?)?.first_chunk()?;
        match self.machine {
            Machine::X86 | Machine::X86_64 => Some(matches!(
                before,
                [_, X86_CALL, ..] | [0xff, 0x15 | 0x90..=0x97, ..] | [.., 0xff, 0xd0..=0xd7] | [X86_CALL, .., 0x90]
            )),
            Machine::Aarch64 => Some(before[5] & 0xfc == 0x94 || before[4..] == [0x3f, 0xd6]),
            _ => None,
        }
    }
}
