//! Gives a sample its stack: by unwinding where it can, and by the kernel's call chain beyond that.

use std::cell::Cell;
use std::path::Path;

use itertools::Itertools;

use super::address_space::AddressSpace;
use super::builder::Builder;
use super::modules::{ModuleFile, Modules};
use crate::arch::Registers;
use crate::formats::perf::record::{FIRST_MARK, RawSample};
use crate::model::capture::{Capture, Code, ModuleId};
use crate::support::stacks::StackId;
use crate::symbols::unwind::{Space, Stack, Unwinder, word_in};

/// The default of `kernel.perf_event_max_stack`.
const LONGEST_CALLCHAIN: usize = 127;

/// What all the processes of a run share.
pub struct Replay {
    pub modules: Modules,
    pub builder: Builder,
    pub unwinder: Unwinder,
}

pub struct Unwound {
    /// The innermost comes first, and the runtime's are left out. `modules.cut` stands where frames are missing.
    pub frames: Vec<Code>,
    /// The start of the running function.
    pub function: Code,
    pub is_at_a_system_call: bool,
    pub is_in_the_runtime: bool,
    /// Whether frames are missing because the copy of the stack ended.
    pub is_truncated: bool,
}

impl Space for (&mut AddressSpace, &mut Modules) {
    fn locate(&mut self, address: u64) -> Option<Code> {
        Some(self.0.locate(address, self.1))
    }

    fn locate_cheaply(&mut self, address: u64) -> Option<Code> {
        self.0.known(address)
    }

    fn file(&self, module: ModuleId) -> Option<(&Path, &[u8])> {
        let file = &self.1.files[module];
        Some((&file.found_at, file.mapped_bytes()?))
    }
}

impl Replay {
    pub fn new(modules: Modules, builder: Builder) -> Self {
        Self { unwinder: Unwinder::new(modules.unknown, modules.cut), modules, builder }
    }

    /// The stack of a row that only a label names, such as `[kernel]`.
    pub fn labelled(&mut self, label: &str) -> StackId {
        let module = self.modules.add(ModuleFile::absent(label));
        self.builder.stacks.push(None, Code::at(module, 0))
    }

    /// Of the threads that are closed.
    pub fn capture(&self) -> Capture {
        Capture { modules: self.modules.list(), ..self.builder.capture() }
    }

    /// Unwinds as far as `stack` can be read.
    pub fn unwind(&mut self, registers: Registers, stack: Stack, space: &mut AddressSpace) -> Unwound {
        let has_missed_a_word = Cell::new(false);
        let watched = |address| {
            let word = stack(address);
            has_missed_a_word.update(|has_missed| has_missed || word.is_none());
            word
        };
        let frames = self.unwinder.unwind(registers, &watched, &mut (space, &mut self.modules));
        let is_cut = frames.iter().any(|frame| frame.module == self.modules.cut);
        Unwound { is_truncated: has_missed_a_word.get() && is_cut, ..self.describe(frames) }
    }

    /// The addresses of the function that holds `address`, if an unwind table has it.
    #[cfg(can_count)]
    pub fn function_at(&mut self, address: u64, space: &mut AddressSpace) -> Option<std::ops::Range<u64>> {
        let code = space.known(address)?;
        let function = self.unwinder.function_at(code, &mut (space, &mut self.modules))?;
        Some(address - (code.start - function.start)..address.saturating_add(function.end - code.start))
    }

    /// Says what the innermost of these frames was doing, and leaves out the runtime's.
    pub fn describe(&self, mut frames: Vec<Code>) -> Unwound {
        let leaf = frames.first().copied().unwrap_or(Code::at(self.modules.kernel, 0));
        frames.retain(|frame| Some(frame.module) != self.modules.runtime);
        Unwound {
            frames,
            function: self.unwinder.function_of(leaf).unwrap_or(leaf),
            is_at_a_system_call: self.unwinder.is_at_a_system_call(leaf),
            is_in_the_runtime: Some(leaf.module) == self.modules.runtime,
            is_truncated: false,
        }
    }

    /// The frames in user mode that one of the kernel's samples shows by itself. [`Self::stack_of_sample`] completes them.
    pub fn unwind_sample(&mut self, sample: &RawSample, space: &mut AddressSpace) -> Unwound {
        let Some((registers, address)) = sample.registers.and_then(|it| Some((it, it.instruction_pointer()?))) else {
            let frames = self.unwinder.check_callchain(sample.chains().1, &mut (space, &mut self.modules));
            return self.describe(frames);
        };
        // A process has no stack while the kernel replaces or removes its memory.
        let has_memory = space.program.is_some() && (!sample.stack.is_empty() || space.known(address).is_some());
        if sample.is_in_kernel && !has_memory {
            return self.describe(Vec::new());
        }
        let top = registers.stack_pointer().unwrap_or(0);
        self.unwind(registers, &|address| word_in(&sample.stack, top, address), space)
    }

    /// Adds the callers that frame pointers led to, and the kernel's own frames if it told of them.
    pub fn stack_of_sample(&mut self, sample: &RawSample, unwound: Unwound, space: &mut AddressSpace) -> StackId {
        let (mut in_user_mode, (kernel_chain, user_chain)) = (unwound.frames, sample.chains());
        if unwound.is_truncated {
            self.extend_by_callchain(&mut in_user_mode, user_chain, space);
        }
        let mut addresses = kernel_chain.iter().copied().filter(|&entry| entry < FIRST_MARK).collect_vec();
        if addresses.is_empty() && sample.is_in_kernel {
            addresses.extend(sample.address);
        }
        let mut frames = Vec::new();
        for (depth, address) in addresses.into_iter().enumerate() {
            // A caller stands at the last byte of its call.
            frames.push(Code::at(self.modules.kernel, address.wrapping_sub((depth > 0).into())));
        }
        frames.extend(in_user_mode);
        let cut = Code::at(self.modules.cut, 0);
        let lacks_callers = sample.callchain.is_empty() && sample.stack.is_empty() && !frames.is_empty();
        if lacks_callers && frames.last() != Some(&cut) {
            frames.push(cut);
        }
        let only_a_label = if sample.is_in_kernel { Code::at(self.modules.kernel, 0) } else { cut };
        self.builder.stack_of(&frames).unwrap_or_else(|| self.builder.stacks.push(None, only_a_label))
    }

    /// Replaces the gap at the end of `frames` with the rest of the call chain, if the two meet.
    fn extend_by_callchain(&mut self, frames: &mut Vec<Code>, callchain: &[u64], space: &mut AddressSpace) {
        let cut = Code::at(self.modules.cut, 0);
        let chain = self.unwinder.check_callchain(callchain, &mut (space, &mut self.modules));
        let mut chain = self.describe(chain).frames;
        let known = frames.iter().take_while(|&&frame| frame != cut).count();
        let Some(last) = frames[..known].last() else { return };
        // A recursion passes through the same frame many times.
        let repeats = frames[..known - 1].iter().filter(|&frame| frame == last).count();
        let Some(place) = chain.iter().positions(|frame| frame == last).nth(repeats) else { return };
        if place + 1 < chain.len() {
            frames.splice(known.., chain.drain(place + 1..));
            if callchain.len() >= LONGEST_CALLCHAIN && frames.last() != Some(&cut) {
                frames.push(cut);
            }
        }
    }
}
