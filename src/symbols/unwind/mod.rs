//! Turns a thread's registers and stack into the places of its callers, whoever took the sample.

mod blocked;
mod epilogue;
mod firmware;
mod image;
mod rules;
mod shape;
#[cfg(test)]
mod tests;
mod walk;

use crate::arch::{Abi, Flow, Registers};
use crate::model::capture::Code;
pub use firmware::{Backtrace, FirmwareUnwinder};
use image::Image;
use rules::Rule;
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

    /// Checks the return addresses that the kernel found by following frame pointers, innermost first. A function that
    /// keeps no frame record drops its caller from such a chain and may send it astray, so a gap follows it.
    pub fn check_callchain(&mut self, addresses: &[u64], space: &mut dyn Space) -> Vec<Code> {
        let walker = &mut Walker { unwinder: self, stack: &|_| None, space };
        let mut frames = Vec::new();
        for (depth, address) in addresses.iter().enumerate() {
            let is_in_call = depth > 0;
            let code = match is_in_call {
                true => walker.space.locate_cheaply(address.wrapping_sub(1)),
                false => walker.space.locate(*address),
            };
            let Some(code) = code else { break };
            let (instruction, abi) =
                (walker.instruction(code, is_in_call), walker.image(code.module).map(|it| it.abi()));
            frames.push(code);
            if let Some((rule, abi)) = instruction.rule.as_ref().zip(abi)
                && !keeps_a_record(rule, abi)
            {
                if rule.is_outermost || (is_in_call && never_returns(walker, code, rule)) {
                    return frames;
                }
                frames.push(walker.unwinder.cut);
            }
        }
        frames
    }
}

/// Reads a word of a copy of the memory at `start`.
pub fn word_in(copy: &[u8], start: u64, address: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*copy.get(address.checked_sub(start)?.try_into().ok()?..)?.first_chunk()?))
}

/// Whether the rule finds the return address in the record that the frame pointer points at.
fn keeps_a_record(rule: &Rule, abi: &'static Abi) -> bool {
    const RECORD: u64 = 1 << 32;
    let mut registers = Registers::unknown(abi);
    registers.set(abi.frame_pointer, Some(RECORD));
    // Where calls push the return address, a function may push the frame pointer just below it and not point at it.
    registers.set(abi.stack_pointer, abi.link_register.is_none().then_some(0));
    rule.apply(&registers, &|address| (RECORD..RECORD + 16).contains(&address).then_some(1)).is_some()
}

/// The C library's functions that call `main` and each thread's routine keep no record, and nothing of note is beyond.
fn never_returns(walker: &mut Walker, code: Code, rule: &Rule) -> bool {
    if let Some(&known) = walker.unwinder.never_returns.get(&code) {
        return known;
    }
    let lacks_a_return = |image: Image| {
        let bytes = image.code_from(rule.function.start).unwrap_or_default();
        let mut steps = image.abi().steps(bytes, rule.function.start).take_while(|it| it.end <= rule.function.end);
        steps.all(|step| step.flow != Flow::Return)
    };
    let found = walker.image(code.module).is_some_and(lacks_a_return);
    *walker.unwinder.never_returns.entry(code).or_insert(found)
}
