//! Walks a copied stack, from the instruction that was running out to the first frame of its thread.

use rustc_hash::FxHashMap;

use super::frame_pointer;
use super::rules::{Rule, Stack, follows_a_call};
use super::snapshot::{FRAME_POINTER, INSTRUCTION_POINTER, Registers, STACK_POINTER, Snapshot};
use super::space::{AddressSpace, Modules};
use crate::model::capture::Code;
use crate::record::layout::MAX_FRAMES;

/// What is known of an instruction holds for every process that has its module.
#[derive(Default)]
pub struct Unwinder {
    instructions: FxHashMap<Code, Instruction>,
}

struct Instruction {
    rule: Option<Rule>,
    /// Whether a call can end with this byte. Code without a file has the benefit of the doubt.
    ends_a_call: bool,
}

/// How the walk came to a frame.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    /// It was running, or a signal interrupted it.
    Running,
    ByRule,
    ByGuess,
}

impl Unwinder {
    /// A deep recursion keeps its first callers, beyond a gap.
    pub fn unwind_sample(&mut self, sample: &Snapshot, space: &mut AddressSpace, modules: &mut Modules) -> Vec<Code> {
        let stack = |address| sample.word_at(address);
        let mut frames = self.unwind(sample.registers, &stack, space, modules);
        let mut beyond_the_gap = Registers::default();
        beyond_the_gap[FRAME_POINTER] = Some(sample.outer_frame);
        if frames.last().is_some_and(|frame| frame.module == modules.cut)
            && let Some(caller) = by_frame_pointer(&beyond_the_gap, &stack)
        {
            frames.extend(self.walk((caller, Arrival::ByGuess), &stack, space, modules));
            frames.dedup_by(|outer, inner| outer.module == modules.cut && inner.module == modules.cut);
        }
        frames
    }

    /// The innermost frame comes first. Where frames are missing stands the code of `modules.cut`.
    pub fn unwind(
        &mut self,
        registers: Registers,
        stack: Stack,
        space: &mut AddressSpace,
        modules: &mut Modules,
    ) -> Vec<Code> {
        self.walk((registers, Arrival::Running), stack, space, modules)
    }

    fn walk(
        &mut self,
        (mut registers, mut arrival): (Registers, Arrival),
        stack: Stack,
        space: &mut AddressSpace,
        modules: &mut Modules,
    ) -> Vec<Code> {
        let cut = Code::at(modules.cut, 0);
        let (mut frames, lacks_frame_pointer) = (Vec::new(), registers[FRAME_POINTER].is_none());
        while frames.len() < MAX_FRAMES
            && let Some(address) = registers[INSTRUCTION_POINTER]
        {
            if address == 0 && arrival == Arrival::ByRule {
                return frames;
            }
            let code = space.locate(address.wrapping_sub((arrival != Arrival::Running).into()), modules);
            let Instruction { rule, ends_a_call } = self.instruction(code, modules);
            let is_signal_frame = rule.as_ref().is_some_and(|rule| rule.is_signal_frame);
            let was_not_called = arrival != Arrival::Running && !ends_a_call;
            if was_not_called && arrival == Arrival::ByGuess && !is_signal_frame {
                break;
            }
            frames.push(if was_not_called { space.locate(address, modules) } else { code });
            // A coroutine starts with a return address that was planted, and nothing lies beyond it.
            if (was_not_called && !is_signal_frame) || rule.as_ref().is_some_and(|rule| rule.is_outermost) {
                return frames;
            }
            let (caller, how) = match rule.as_ref().map(|rule| rule.apply(&registers, stack)) {
                Some(Some(caller)) => (Some(caller), if is_signal_frame { Arrival::Running } else { Arrival::ByRule }),
                Some(None) if lacks_frame_pointer && registers[FRAME_POINTER].is_none() => {
                    frames.extend(self.walk_by_search(code, registers, stack, space, modules).unwrap_or(vec![cut]));
                    return frames;
                }
                Some(None) => {
                    frames.push(cut);
                    (by_frame_pointer(&registers, stack), Arrival::ByGuess)
                }
                // The loader's entry point has no rule, and marks itself as the ABI suggests.
                None if registers[FRAME_POINTER] == Some(0) && arrival == Arrival::ByRule => return frames,
                None => {
                    let as_leaf = if arrival == Arrival::Running {
                        self.as_leaf(&registers, stack, space, modules)
                    } else {
                        None
                    };
                    (as_leaf.or_else(|| by_frame_pointer(&registers, stack)), Arrival::ByGuess)
                }
            };
            let Some(caller) = caller else { break };
            (registers, arrival) = (caller, how);
        }
        if frames.last() != Some(&cut) {
            frames.push(cut);
        }
        frames
    }

    /// The callers of a frame whose frame pointer is unknown, by the first candidate that holds up.
    fn walk_by_search(
        &mut self,
        code: Code,
        mut registers: Registers,
        stack: Stack,
        space: &mut AddressSpace,
        modules: &mut Modules,
    ) -> Option<Vec<Code>> {
        let rule = self.instruction(code, modules).rule.as_ref()?;
        let function = Code::at(code.module, rule.function_start);
        let mut starts = Vec::new();
        for candidate in frame_pointer::candidates((code, rule), registers[STACK_POINTER]?, stack, space, modules) {
            registers[FRAME_POINTER] = Some(candidate.address);
            let caller = rule.apply(&registers, stack).filter(|caller| caller[FRAME_POINTER].is_some());
            starts.extend(caller.map(|caller| (caller, candidate.is_certain)));
        }
        starts.into_iter().find_map(|(caller, is_certain)| {
            let frames = self.walk((caller, Arrival::ByRule), stack, space, modules);
            (is_certain || self.could_have_called(function, &frames, modules)).then_some(frames)
        })
    }

    /// A walk from a stale record breaks off, or joins the live stack at the call to `function` with another beneath it.
    fn could_have_called(&mut self, function: Code, frames: &[Code], modules: &Modules) -> bool {
        for &[callee, caller] in frames.array_windows() {
            let target = frame_pointer::direct_target(&modules.files[caller.module], caller.start.wrapping_add(1));
            let start = self.instruction(callee, modules).rule.as_ref().map(|rule| rule.function_start);
            if caller.module == function.module && target == Some(function.start) && start != target {
                return false;
            }
        }
        let last = frames.last().and_then(|&last| self.instruction(last, modules).rule.as_ref());
        frames.len() >= MAX_FRAMES || last.is_some_and(|rule| rule.is_outermost)
    }

    fn instruction(&mut self, code: Code, modules: &Modules) -> &Instruction {
        let file = &modules.files[code.module];
        self.instructions.entry(code).or_insert_with(|| Instruction {
            rule: Rule::find(file, code.start),
            ends_a_call: file.bytes().is_none() || follows_a_call(file, code.start.wrapping_add(1)),
        })
    }

    /// Assembly without tables often has no frame at all, and then its return address is on top of the stack.
    fn as_leaf(
        &mut self,
        registers: &Registers,
        stack: Stack,
        space: &mut AddressSpace,
        modules: &mut Modules,
    ) -> Option<Registers> {
        let stack_pointer = registers[STACK_POINTER]?;
        let returns_to = stack(stack_pointer)?;
        let code = space.locate(returns_to.wrapping_sub(1), modules);
        let Instruction { rule: Some(_), ends_a_call: true } = self.instruction(code, modules) else { return None };
        let mut caller = *registers;
        [caller[STACK_POINTER], caller[INSTRUCTION_POINTER]] = [stack_pointer.checked_add(8), Some(returns_to)];
        Some(caller)
    }
}

fn by_frame_pointer(registers: &Registers, stack: Stack) -> Option<Registers> {
    let frame = registers[FRAME_POINTER].filter(|&frame| Some(frame) >= registers[STACK_POINTER])?;
    let mut caller = Registers::default();
    caller[FRAME_POINTER] = stack(frame);
    caller[INSTRUCTION_POINTER] = Some(stack(frame.checked_add(8)?)?);
    caller[STACK_POINTER] = frame.checked_add(16);
    Some(caller)
}
