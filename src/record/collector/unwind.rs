//! Puts the unwinder to work on the runtime's samples and on the modules that the collector knows.

use std::path::Path;

use super::snapshot::Snapshot;
use super::space::{AddressSpace, Modules};
use crate::arch::{Abi, Registers};
use crate::model::capture::{Code, ModuleId};
use crate::record::layout;
use crate::symbols::unwind::{self, Space, Stack};

const _: () = assert!(layout::MAX_FRAMES == unwind::MAX_FRAMES);

/// By chance alone, a thread that runs in short bursts hardly ever misses so many ticks in a row.
const LATE_WEIGHT: u64 = 8;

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

    /// Whether a sample stands for a long stretch that may have been spent elsewhere. One long system call was not.
    pub fn is_late(&self, sample: &Snapshot, frames: &[Code]) -> bool {
        let unwinder_and_leaf = self.0.as_ref().zip(frames.first());
        sample.weight >= LATE_WEIGHT && !unwinder_and_leaf.is_some_and(|(it, &leaf)| it.is_at_a_system_call(leaf))
    }

    /// A deep recursion keeps its first callers, beyond a gap.
    pub fn unwind_sample(&mut self, sample: &Snapshot, space: &mut AddressSpace, modules: &mut Modules) -> Vec<Code> {
        let (stack, cut) = (|address| sample.word_at(address), modules.cut);
        let mut frames = self.unwind(sample.registers, &stack, space, modules);
        if frames.last().is_some_and(|frame| frame.module == cut) {
            frames.extend(self.of(modules).unwind_from(Abi::HOST, sample.outer_frame, &stack, &mut (space, modules)));
            frames.dedup_by(|outer, inner| outer.module == cut && inner.module == cut);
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
        self.of(modules).unwind(registers, stack, &mut (space, modules))
    }
}
