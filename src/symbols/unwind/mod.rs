//! Turns a thread's registers and stack into the places of its callers, whoever took the sample.

mod blocked;
mod callchain;
mod epilogue;
mod firmware;
mod image;
mod rules;
mod shape;
#[cfg(test)]
mod tests;
mod walk;

use crate::arch::{Abi, Registers};
use crate::model::capture::Code;
pub use firmware::{Backtrace, FirmwareUnwinder};
pub use rules::{SimpleRule, Stack};
use walk::{Arrival, Walker};
pub use walk::{MAX_FRAMES, Space, Unwinder};

impl Unwinder {
    /// The innermost frame comes first. Registers that a blocked thread does not reveal are searched for on its stack.
    pub fn unwind(&mut self, registers: Registers, stack: Stack, space: &mut dyn Space) -> Vec<Code> {
        let mut walker = Walker { unwinder: self, stack, space };
        let (mut frames, stuck) = walker.walk_while_known(registers, Arrival::Running);
        if let Some(registers) = stuck {
            frames.extend(blocked::callers(&mut walker, frames[frames.len() - 1], registers));
        }
        frames
    }

    /// The frames of a chain of return addresses that starts with the running instruction.
    pub fn check_callchain(&mut self, addresses: &[u64], space: &mut dyn Space) -> Vec<Code> {
        callchain::check(&mut Walker { unwinder: self, stack: &|_| None, space }, addresses)
    }

    /// The callers of the frame whose record is at `record`.
    pub fn unwind_from(&mut self, abi: &'static Abi, record: u64, stack: Stack, space: &mut dyn Space) -> Vec<Code> {
        let mut walker = Walker { unwinder: self, stack, space };
        Registers::from_record(abi, record, stack).map_or(Vec::new(), |caller| walker.walk(caller, Arrival::ByGuess))
    }

    /// For the frame that a call returns to at `address`.
    pub fn simple_rule(&mut self, abi: &Abi, address: u64, space: &mut dyn Space) -> Option<SimpleRule> {
        let code = space.locate(address.wrapping_sub(1))?;
        let mut walker = Walker { unwinder: self, stack: &|_| None, space };
        walker.instruction(code, true).rule.as_ref()?.simplified(abi)
    }

    /// The function that holds `code`, if the module's index of unwind tables has it.
    #[cfg(can_count)]
    pub fn function_at(&mut self, code: Code, space: &mut dyn Space) -> Option<crate::support::ranges::Span> {
        let mut walker = Walker { unwinder: self, stack: &|_| None, space };
        Some(walker.image(code.module)?.indexed_rule_at(code.start)?.function)
    }
}

/// Reads a word of a copy of the memory at `start`.
pub fn word_in(copy: &[u8], start: u64, address: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*copy.get(address.checked_sub(start)?.try_into().ok()?..)?.first_chunk()?))
}
