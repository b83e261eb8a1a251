//! Puts the unwinder to work on the samples of both sources, and on the modules that the collector knows.

use std::cell::Cell;
use std::path::Path;

use itertools::Itertools;

use super::modules::Modules;
use super::snapshot::Snapshot;
use super::space::AddressSpace;
use crate::arch::{Abi, Registers};
use crate::model::capture::{Code, ModuleId};
use crate::record::layout;
use crate::symbols::unwind::{self, Space, Stack};

/// The default of `kernel.perf_event_max_stack`.
const LONGEST_CALLCHAIN: usize = 127;

const _: () = assert!(layout::MAX_FRAMES == unwind::MAX_FRAMES);

pub struct Unwound {
    /// The innermost comes first, and the runtime's are left out. Where frames are missing stands `modules.cut`.
    pub frames: Vec<Code>,
    /// The start of the running function.
    pub function: Code,
    pub is_at_a_system_call: bool,
    pub is_in_the_runtime: bool,
    /// Whether frames are missing that more of the stack might have shown.
    pub needs_more: bool,
}

impl Unwound {
    pub fn only(frame: Code) -> Self {
        Self {
            frames: vec![frame],
            function: frame,
            is_at_a_system_call: false,
            is_in_the_runtime: false,
            needs_more: false,
        }
    }
}

pub struct Unwinder {
    inner: unwind::Unwinder,
    pub modules: Modules,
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
        Some((&file.path, file.bytes()?))
    }
}

impl Unwinder {
    pub fn new(modules: Modules) -> Self {
        Self { inner: unwind::Unwinder::new(modules.unknown, modules.cut), modules }
    }

    pub fn unwind(&mut self, registers: Registers, stack: Stack, space: &mut AddressSpace) -> Unwound {
        let frames = self.inner.unwind(registers, stack, &mut (space, &mut self.modules));
        self.describe(frames)
    }

    /// Reads only so many bytes from the stack pointer on, which is what the kernel copies.
    pub fn unwind_top(&mut self, registers: Registers, stack: Stack, bytes: u64, space: &mut AddressSpace) -> Unwound {
        let (top, has_read_beyond) = (registers.stack_pointer().unwrap_or(0), Cell::new(false));
        let within = |address: u64| {
            let word = (address.wrapping_sub(top) <= bytes - 8).then(|| stack(address)).flatten();
            has_read_beyond.update(|has| has || word.is_none());
            word
        };
        let unwound = self.unwind(registers, &within, space);
        let is_cut = unwound.frames.iter().any(|frame| frame.module == self.modules.cut);
        Unwound { needs_more: has_read_beyond.get() && is_cut, ..unwound }
    }

    /// Replaces the gap at the end of the frames with the callers that frame pointers led to, if they meet the frames.
    pub fn extend_by_callchain(&mut self, unwound: &mut Unwound, callchain: &[u64], space: &mut AddressSpace) {
        let (cut, runtime) = (self.modules.cut, self.modules.runtime);
        let mut chain = self.inner.check_callchain(callchain, &mut (space, &mut self.modules));
        chain.retain(|frame| frame.module != runtime);
        let known = unwound.frames.iter().take_while(|frame| frame.module != cut).count();
        let Some(last) = unwound.frames[..known].last() else { return };
        // A recursion passes through the same frame many times.
        let repeats = unwound.frames[..known - 1].iter().filter(|&frame| frame == last).count();
        let Some(place) = chain.iter().positions(|frame| frame == last).nth(repeats) else { return };
        if place + 1 < chain.len() {
            unwound.frames.splice(known.., chain.drain(place + 1..));
            if callchain.len() >= LONGEST_CALLCHAIN && unwound.frames.last().is_some_and(|frame| frame.module != cut) {
                unwound.frames.push(Code::at(cut, 0));
            }
        }
    }

    /// A deep recursion keeps its first callers, beyond a gap.
    pub fn unwind_snapshot(&mut self, snapshot: &Snapshot, space: &mut AddressSpace) -> Unwound {
        let (stack, cut) = (|address| snapshot.word_at(address), self.modules.cut);
        let space = &mut (space, &mut self.modules);
        let mut frames = self.inner.unwind(snapshot.registers, &stack, space);
        if frames.last().is_some_and(|frame| frame.module == cut) {
            frames.extend(self.inner.unwind_from(Abi::HOST, snapshot.outer_frame, &stack, space));
            frames.dedup_by(|outer, inner| outer.module == cut && inner.module == cut);
        }
        self.describe(frames)
    }

    fn describe(&self, mut frames: Vec<Code>) -> Unwound {
        let (leaf, runtime) = (frames[0], self.modules.runtime);
        frames.retain(|frame| frame.module != runtime);
        Unwound {
            frames,
            function: self.inner.function_of(leaf),
            is_at_a_system_call: self.inner.is_at_a_system_call(leaf),
            is_in_the_runtime: leaf.module == runtime,
            needs_more: false,
        }
    }
}
