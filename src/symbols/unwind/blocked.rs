//! Finds the callers of a blocked thread, whose frame pointer and link register `/proc` does not tell.
//!
//! Both lead to a frame record on the stack. Local arrays hold stale records from earlier calls, so the first record
//! will not do. Each is tested against the code, and where several could be the true one, a gap is shown.

use std::sync::Arc;

use super::rules::Rule;
use super::shape::Shape;
use super::walk::{Arrival, MAX_FRAMES, Walker};
use crate::arch::{Registers, Target};
use crate::model::capture::Code;

/// How far `alloca` or an array of variable length may have moved the stack pointer.
const SEARCHED_BYTES: u64 = 8 << 20;
const MAX_CANDIDATES: usize = 512;
/// The frames of the C library between a thread's first frame and `main` or the thread's routine.
const STARTING_FRAMES: usize = 2;

/// The callers of the frame at `code`, whose rule needs a register that is unknown.
pub fn callers(walker: &mut Walker, code: Code, registers: Registers) -> Vec<Code> {
    let mut search = Search { walker, registers };
    let instruction = search.walker.instruction(code, false);
    let found = instruction.rule.as_ref().and_then(|rule| match registers.abi.link_register {
        Some(link_register) if !rule.restores(link_register) => search.callers_of_a_leaf(code, rule),
        _ => search.callers_by_frame_pointer(code, rule),
    });
    found.unwrap_or(vec![search.walker.unwinder.cut])
}

/// The frames that two stacks start and end with, and a gap between them.
fn what_both_have(one: &[Code], other: &[Code], cut: Code) -> Vec<Code> {
    if one == other {
        return one.to_vec();
    }
    let inner = one.iter().zip(other).take_while(|(a, b)| a == b && **a != cut).count();
    let from_the_root = one[inner..].iter().rev().zip(other[inner..].iter().rev());
    let outer = from_the_root.take_while(|(a, b)| a == b).count();
    [&one[..inner], &[cut], &one[one.len() - outer..]].concat()
}

struct Search<'s, 'w> {
    walker: &'s mut Walker<'w>,
    registers: Registers,
}

/// A place on the stack that may be a frame record, with the call that its return address follows.
#[derive(Clone, Copy)]
struct Record {
    address: u64,
    call: Code,
    target: Target,
    /// What the loader added to the addresses of the call's module.
    bias: u64,
}

impl Search<'_, '_> {
    /// `None` beyond the end of the stack.
    fn record_at(&mut self, address: u64) -> Option<Option<Record>> {
        let returns_to = (self.walker.stack)(address.checked_add(8)?)? & self.registers.abi.address_mask;
        let bias = |call: Code| returns_to.wrapping_sub(1).wrapping_sub(call.start);
        let call = self.walker.call_returning_to(returns_to);
        Some(call.map(|(call, target)| Record { address, call, target, bias: bias(call) }))
    }

    fn callers_by_frame_pointer(&mut self, code: Code, rule: &Rule) -> Option<Vec<Code>> {
        let function = Code::at(code.module, rule.function.start);
        let shape = self.walker.shape_of(function)?;
        let lowest = self.registers.stack_pointer()?.checked_add(shape.bytes_below_record)?;
        let mut tried = 0;
        for address in (lowest..lowest.saturating_add(SEARCHED_BYTES)).step_by(8) {
            let Some(record) = self.record_at(address)? else { continue };
            // The function's own calls into libraries, as to `mcount`, leave records where its array then lies.
            let is_own_call = record.call.module == code.module && rule.function.contains(&record.call.start);
            let callee = self.resolve(record.call, record.target, record.bias).map(|(callee, _)| callee);
            if !self.can_lead_to(record.call, function) || (is_own_call && callee.is_some_and(|it| it != function)) {
                continue;
            }
            let mut registers = self.registers;
            registers.set(registers.abi.frame_pointer, Some(address));
            let Some(caller) = rule.apply(&registers, self.walker.stack) else { continue };
            let frames = self.walker.walk(caller, Arrival::ByRule);
            let is_named = callee == Some(function);
            if !shape.is_variable && (is_named || address == lowest) {
                return Some(frames);
            }
            if self.is_possible(&frames) && self.is_whole(&frames) {
                return Some(if shape.is_variable && !is_named { self.certain_part(frames, function) } else { frames });
            }
            tried += 1;
            if tried == MAX_CANDIDATES {
                break;
            }
        }
        None
    }

    /// A leaf's return address is nowhere on the stack. Its caller has the next live record, whose call can name that
    /// caller. The size of that one's frame confirms it, unless it has an array of variable length.
    fn callers_of_a_leaf(&mut self, code: Code, rule: &Rule) -> Option<Vec<Code>> {
        let (leaf, cut) = (Code::at(code.module, rule.function.start), self.walker.unwinder.cut);
        let lowest = rule.frame_address(&self.registers, self.walker.stack)?;
        let (mut first, mut beneath_arrays, mut tried) = (None, Vec::new(), 0);
        for address in (lowest..lowest.saturating_add(SEARCHED_BYTES)).step_by(8) {
            let Some(record) = self.record_at(address) else { break };
            let Some(record) = record else { continue };
            tried += 1;
            if tried > MAX_CANDIDATES {
                break;
            }
            let found = self.call_of(leaf, record);
            if found.is_none() && first.is_some() {
                continue;
            }
            let caller = Registers::from_record(self.registers.abi, record.address, self.walker.stack)?;
            let frames = self.walker.walk(caller, Arrival::ByRule);
            if !self.is_possible(&frames) || !self.is_whole(&frames) {
                continue;
            }
            let after = |call: Code| [&[call], &frames[..]].concat();
            match found {
                Some((call, shape)) if shape.is_variable => beneath_arrays.push(after(call)),
                Some((call, shape)) if shape.bytes_below_record == address - lowest => return Some(after(call)),
                _ if address == lowest => {
                    // That function has jumped on, or its calls cannot be read.
                    let called = self.resolve(record.call, record.target, record.bias).map(|(function, _)| function);
                    return Some([cut].into_iter().chain(called).chain(frames).collect());
                }
                _ => _ = first.get_or_insert(after(cut)),
            }
        }
        beneath_arrays.into_iter().reduce(|one, other| what_both_have(&one, &other, cut)).or(first)
    }

    /// Where the function that made `record` calls `leaf`. If it does so in several places, its start stands for them.
    fn call_of(&mut self, leaf: Code, record: Record) -> Option<(Code, Arc<Shape>)> {
        let (function, bias) = self.resolve(record.call, record.target, record.bias)?;
        let shape = self.walker.shape_of(function)?;
        let mut calls =
            shape.calls.iter().filter(|it| self.resolve(function, it.1, bias).is_some_and(|it| it.0 == leaf));
        let (end, _) = calls.next()?;
        let call = if calls.next().is_some() { function } else { Code::at(function.module, end - 1) };
        Some((call, shape.clone()))
    }

    /// The function that a call at `code` leads to, with its module's bias, as `bias` is that of `code`.
    fn resolve(&mut self, code: Code, target: Target, bias: u64) -> Option<(Code, u64)> {
        match target {
            Target::Direct(address) => Some((Code::at(code.module, address), bias)),
            Target::Slot(slot) => {
                let address = (self.walker.stack)(slot.wrapping_add(bias))?;
                self.walker.space.locate_cheaply(address).map(|it| (it, address.wrapping_sub(it.start)))
            }
            Target::Computed => None,
        }
    }

    /// The function that a direct call names.
    fn named_by(&mut self, call: Code) -> Option<Code> {
        match self.walker.instruction(call, true).call? {
            Target::Direct(target) => Some(Code::at(call.module, target)),
            _ => None,
        }
    }

    fn can_lead_to(&mut self, call: Code, function: Code) -> bool {
        let other = self.named_by(call).filter(|&named| named != function);
        other.is_none_or(|other| self.walker.shape_of(other).is_none_or(|shape| shape.jumps_away))
    }

    /// A walk from a stale record joins the live stack at a call that did not lead to the frame beneath it.
    fn is_possible(&mut self, frames: &[Code]) -> bool {
        frames.array_windows().all(|&[callee, call]| {
            let function = self.walker.unwinder.function_of(callee);
            function.is_none_or(|function| self.can_lead_to(call, function))
        })
    }

    fn is_whole(&self, frames: &[Code]) -> bool {
        let is_outermost = |&last: &Code| self.walker.unwinder.is_outermost(last);
        frames.len() >= MAX_FRAMES
            || (frames.last().is_some_and(is_outermost) && !frames.contains(&self.walker.unwinder.cut))
    }

    /// A function that was called through a pointer may as well have been called by a later such call among `frames`,
    /// which makes the frames before that one stale.
    fn certain_part(&mut self, mut frames: Vec<Code>, function: Code) -> Vec<Code> {
        let starting = frames.iter().rev().skip(1).take(STARTING_FRAMES);
        let c_library = starting.clone().next().map(|frame| frame.module);
        let first_starting = frames.len() - 1 - starting.take_while(|it| Some(it.module) == c_library).count();
        let could_be_its_call = |index: &usize| {
            let callee = self.walker.unwinder.function_of(frames[index - 1]);
            let call = self.walker.instruction(frames[*index], true).call;
            callee == Some(function) || (*index < first_starting && call == Some(Target::Computed))
        };
        if let Some(index) = (1..frames.len()).rev().find(could_be_its_call) {
            frames.splice(..index, [self.walker.unwinder.cut]);
        }
        frames
    }
}
