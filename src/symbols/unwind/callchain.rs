//! Checks the return addresses that the kernel found by following frame pointers, as for `perf record -g`.
//!
//! A function that keeps no frame record drops its caller from such a chain, and may send it astray.

use super::image::Image;
use super::rules::Rule;
use super::walk::Walker;
use crate::arch::{Abi, Flow, Registers};
use crate::model::capture::Code;

/// The innermost frame comes first, and a gap stands wherever a caller is missing.
pub fn check(walker: &mut Walker, addresses: &[u64]) -> Vec<Code> {
    let mut frames = Vec::new();
    for (depth, address) in addresses.iter().enumerate() {
        let is_in_call = depth > 0;
        let code = match is_in_call {
            true => walker.space.locate_cheaply(address.wrapping_sub(1)),
            false => walker.space.locate(*address),
        };
        let Some(code) = code else { break };
        let (instruction, abi) = (walker.instruction(code, is_in_call), walker.image(code.module).map(|it| it.abi()));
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
