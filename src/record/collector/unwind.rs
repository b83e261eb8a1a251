//! Puts the unwinder to work on the runtime's samples and on the modules that the collector knows.

use std::path::Path;

use super::snapshot::Snapshot;
use super::space::{AddressSpace, Modules};
use crate::arch::{Abi, Registers};
use crate::model::capture::{Code, ModuleId};
use crate::record::layout;
use crate::symbols::unwind::{self, Space, Stack};

const _: () = assert!(layout::MAX_FRAMES == unwind::MAX_FRAMES);

/// The stack of a running thread.
pub struct Unwound {
    /// The innermost comes first.
    pub frames: Vec<Code>,
    /// The start of the running function.
    pub function: Code,
    pub is_at_a_system_call: bool,
}

#[derive(Default)]
pub struct Unwinder(Option<unwind::Unwinder>);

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
    fn of(&mut self, modules: &Modules) -> &mut unwind::Unwinder {
        self.0.get_or_insert_with(|| unwind::Unwinder::new(modules.unknown, modules.cut))
    }

    /// A deep recursion keeps its first callers, beyond a gap.
    pub fn unwind_sample(&mut self, sample: &Snapshot, space: &mut AddressSpace, modules: &mut Modules) -> Unwound {
        let (stack, cut) = (|address| sample.word_at(address), modules.cut);
        let mut frames = self.unwind(sample.registers, &stack, space, modules);
        if frames.last().is_some_and(|frame| frame.module == cut) {
            let unwinder = self.of(modules);
            frames.extend(unwinder.unwind_from(Abi::HOST, sample.outer_frame, &stack, &mut (space, &mut *modules)));
            frames.dedup_by(|outer, inner| outer.module == cut && inner.module == cut);
        }
        let (unwinder, leaf) = (self.of(modules), frames[0]);
        Unwound {
            function: unwinder.function_of(leaf),
            is_at_a_system_call: unwinder.is_at_a_system_call(leaf),
            frames,
        }
    }

    /// The innermost frame comes first. Where frames are missing stands the code of `modules.cut`.
    pub fn unwind(
        &mut self,
        registers: Registers,
        stack: Stack,
        space: &mut AddressSpace,
        modules: &mut Modules,
    ) -> Vec<Code> {
        self.of(modules).unwind(registers, stack, &mut (space, modules))
    }
}
