//! Walks a stack, from the instruction that was running out to the first frame of its thread.
//!
//! A frame's caller comes from its unwind table, else from its epilogue, else from the frame pointer. The last can skip
//! frames, and a gap is shown wherever it may have.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::epilogue::Epilogue;
use super::image::{Headers, Image};
use super::rules::{Rule, Stack};
use super::shape::Shape;
use crate::arch::{Registers, Target};
use crate::model::capture::{Code, ModuleId};

/// The middle of a deeper stack is left out.
pub const MAX_FRAMES: usize = 2048;
/// A larger frame is not searched for the return addresses of skipped frames, and gets a gap.
const MAX_CHECKED_BYTES: u64 = 4096;

/// The code of one process.
pub trait Space {
    /// The module that holds `address`, and the address that the linker gave it.
    fn locate(&mut self, address: u64) -> Option<Code>;

    /// As [`Self::locate`], for a word that is most likely no address of code, and so is worth no effort.
    fn locate_cheaply(&mut self, address: u64) -> Option<Code> {
        self.locate(address)
    }

    /// A module's ELF file.
    fn file(&self, module: ModuleId) -> Option<(&Path, &[u8])>;
}

/// What has been learnt about the modules so far. It holds for every process that has them.
pub struct Unwinder {
    unknown: Code,
    pub(super) cut: Code,
    headers: FxHashMap<ModuleId, Option<Headers>>,
    /// With whether the frame is in a call, of which the code is the last byte.
    instructions: FxHashMap<(Code, bool), Arc<Instruction>>,
    /// By the function's start.
    shapes: FxHashMap<Code, Option<Arc<Shape>>>,
    /// Whether the function that holds this code has no instruction to return.
    pub(super) never_returns: FxHashMap<Code, bool>,
}

#[derive(Default)]
pub struct Instruction {
    has_file: bool,
    is_at_a_system_call: bool,
    pub rule: Option<Rule>,
    /// Only where there is no rule.
    epilogues: Vec<Epilogue>,
    /// Where the call leads that ends with this byte, if one can.
    pub call: Option<Target>,
}

/// How the walk came to a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// It was running, or a signal interrupted it.
    Running,
    ByRule,
    ByGuess,
}

pub struct Walker<'w> {
    pub unwinder: &'w mut Unwinder,
    pub stack: Stack<'w>,
    pub space: &'w mut dyn Space,
}

impl Unwinder {
    /// These two modules stand for code that is in no module, and for missing frames.
    pub fn new(unknown: ModuleId, cut: ModuleId) -> Self {
        let (headers, instructions, shapes, never_returns) = Default::default();
        Self { unknown: Code::at(unknown, 0), cut: Code::at(cut, 0), headers, instructions, shapes, never_returns }
    }

    fn rule_at(&self, code: Code) -> Option<&Rule> {
        [true, false].iter().find_map(|&is_in_call| self.instructions.get(&(code, is_in_call)))?.rule.as_ref()
    }

    /// The start of the function of a frame that a walk has met.
    pub fn function_of(&self, frame: Code) -> Option<Code> {
        Some(Code::at(frame.module, self.rule_at(frame)?.function.start))
    }

    /// Whether the innermost frame of a stack has just made a system call, or is about to repeat one.
    pub fn is_at_a_system_call(&self, leaf: Code) -> bool {
        self.instructions.get(&(leaf, false)).is_some_and(|instruction| instruction.is_at_a_system_call)
    }

    pub fn is_outermost(&self, frame: Code) -> bool {
        self.rule_at(frame).is_some_and(|rule| rule.is_outermost)
    }
}

impl Instruction {
    fn read(image: Image, code: Code, is_in_call: bool) -> Self {
        let (abi, resumes_at) = (image.abi(), code.start.wrapping_add(is_in_call.into()));
        let rule = match image.code_from(resumes_at) {
            Some(code) if code.starts_with(abi.signal_return) => Some(Rule::for_signal_return(resumes_at, abi)),
            _ => image.rule_at(code.start),
        };
        let call = if is_in_call { image.call_before(resumes_at) } else { None };
        let needs_epilogues = rule.is_none() && (call.is_some() || !is_in_call);
        let epilogues = if needs_epilogues { Epilogue::all_from(image, resumes_at, is_in_call) } else { Vec::new() };
        let is_system_call = |at| image.code_from(at).is_some_and(|code| code.starts_with(abi.system_call));
        let before = resumes_at.wrapping_sub(abi.system_call.len() as u64);
        let is_at_a_system_call = is_system_call(before) || is_system_call(resumes_at);
        Self { has_file: true, is_at_a_system_call, rule, epilogues, call }
    }

    fn is_signal_frame(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.is_signal_frame)
    }
}

impl Walker<'_> {
    pub fn image(&mut self, module: ModuleId) -> Option<Image<'_>> {
        let (path, bytes) = self.space.file(module)?;
        let headers = self.unwinder.headers.entry(module).or_insert_with(|| Headers::of(bytes)).as_ref()?;
        Some(Image { path, bytes, headers })
    }

    pub fn instruction(&mut self, code: Code, is_in_call: bool) -> Arc<Instruction> {
        if let Some(known) = self.unwinder.instructions.get(&(code, is_in_call)) {
            return known.clone();
        }
        let read = self.image(code.module).map(|image| Instruction::read(image, code, is_in_call));
        self.unwinder.instructions.entry((code, is_in_call)).or_insert(Arc::new(read.unwrap_or_default())).clone()
    }

    pub fn shape_of(&mut self, function: Code) -> Option<Arc<Shape>> {
        if !self.unwinder.shapes.contains_key(&function) {
            let read = |image: Image| Shape::of(image, &image.rule_at(function.start)?.function);
            let shape = self.image(function.module).and_then(read).map(Arc::new);
            self.unwinder.shapes.insert(function, shape);
        }
        self.unwinder.shapes[&function].clone()
    }

    /// The call that returns to `address`, with where it leads, if the word is such an address.
    pub fn call_returning_to(&mut self, address: u64) -> Option<(Code, Target)> {
        let code = self.space.locate_cheaply(address.wrapping_sub(1))?;
        match self.unwinder.instructions.get(&(code, true)) {
            Some(known) => Some((code, known.call?)),
            None => Some((code, self.image(code.module)?.call_before(code.start.wrapping_add(1))?)),
        }
    }

    fn locate(&mut self, address: u64) -> Code {
        self.space.locate(address).unwrap_or(self.unwinder.unknown)
    }

    pub fn walk(&mut self, registers: Registers, arrival: Arrival) -> Vec<Code> {
        let (mut frames, stuck) = self.walk_while_known(registers, arrival);
        frames.extend(stuck.map(|_| self.unwinder.cut));
        frames
    }

    /// Stops at a frame that needs a register which was never known, and then also gives that frame's registers.
    pub fn walk_while_known(
        &mut self,
        mut registers: Registers,
        mut arrival: Arrival,
    ) -> (Vec<Code>, Option<Registers>) {
        let (mut frames, cut) = (Vec::new(), self.unwinder.cut);
        let lacks_frame_pointer = registers.frame_pointer().is_none();
        while frames.len() < MAX_FRAMES
            && let Some(address) = registers.instruction_pointer()
        {
            if address == 0 && arrival == Arrival::ByRule {
                return (frames, None);
            }
            let is_in_call = arrival != Arrival::Running;
            let code = self.locate(address.wrapping_sub(is_in_call.into()));
            let instruction = self.instruction(code, is_in_call);
            // Code without a file has the benefit of the doubt.
            let was_not_called = is_in_call && instruction.has_file && instruction.call.is_none();
            let is_planted = was_not_called && !instruction.is_signal_frame();
            if is_planted && arrival == Arrival::ByGuess {
                break;
            }
            frames.push(if was_not_called { self.locate(address) } else { code });
            // A coroutine starts with a return address that was planted, and nothing lies beyond it.
            if is_planted || instruction.rule.as_ref().is_some_and(|rule| rule.is_outermost) {
                return (frames, None);
            }
            if let Some(caller) = self.caller_of(&instruction, &registers, arrival) {
                (registers, arrival) = caller;
                continue;
            }
            match (&instruction.rule, registers.frame_pointer()) {
                (Some(_), None) if lacks_frame_pointer => return (frames, Some(registers)),
                // The loader's entry point has no rule, and marks itself as the ABI suggests.
                (None, Some(0)) if arrival == Arrival::ByRule && instruction.has_file => return (frames, None),
                (_, Some(record)) if Some(record) >= registers.stack_pointer() => {
                    let Some(caller) = Registers::from_record(registers.abi, record, self.stack) else { break };
                    if instruction.rule.is_some() || self.may_skip_a_frame(&registers, &caller, record) {
                        frames.push(cut);
                    }
                    (registers, arrival) = (caller, Arrival::ByGuess);
                }
                _ => break,
            }
        }
        if frames.last() != Some(&cut) {
            frames.push(cut);
        }
        (frames, None)
    }

    fn caller_of(&mut self, at: &Instruction, registers: &Registers, arrival: Arrival) -> Option<(Registers, Arrival)> {
        let stack = self.stack;
        if let Some(rule) = &at.rule {
            let arrival = if rule.is_signal_frame { Arrival::Running } else { Arrival::ByRule };
            return Some((rule.apply(registers, stack)?, arrival));
        }
        for caller in at.epilogues.iter().filter_map(|epilogue| epilogue.apply(*registers, stack)) {
            let code = self.locate(caller.instruction_pointer()?.wrapping_sub(1));
            let instruction = self.instruction(code, true);
            if instruction.call.is_some() || instruction.is_signal_frame() {
                return Some((caller, Arrival::ByRule));
            }
        }
        // Generated code often has no frame at all. Compiled code can call it only through a pointer.
        let caller = registers.after_a_return(stack).filter(|_| !at.has_file && arrival == Arrival::Running)?;
        let (_, target) = self.call_returning_to(caller.instruction_pointer()?)?;
        (!matches!(target, Target::Direct(_))).then_some((caller, Arrival::ByGuess))
    }

    /// Whether `record` may be another function's. That one's callee would have a return address on the way to it.
    fn may_skip_a_frame(&mut self, registers: &Registers, caller: &Registers, record: u64) -> bool {
        let Some(top) = registers.stack_pointer().filter(|top| record - top <= MAX_CHECKED_BYTES) else { return true };
        let link = registers.abi.link_register.and_then(|register| registers.get(register));
        let words = (top..record).step_by(8).map(self.stack).chain(link.map(Some));
        words.map(|word| Some(word? & registers.abi.address_mask)).any(|word| match word {
            Some(word) => Some(word) != caller.instruction_pointer() && self.call_returning_to(word).is_some(),
            None => true,
        })
    }
}
