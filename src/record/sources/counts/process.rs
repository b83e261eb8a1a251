//! One counted address space: its translations, and where in the modules each of its blocks is.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

use super::code::ProgramCode;
use super::protocol::{self, FAULTS, stop};
use super::tally::{PlacedBlock, Regions};
use crate::arch::translation::{Memory, Obstacle, Source, Translator};
use crate::arch::{Abi, Registers};
use crate::model::capture::{Code, Identity};
use crate::record::collector::task;
use crate::replay::{AddressSpace, Replay};
use crate::support::Address;
use crate::support::ranges::Span;
use crate::support::stacks::StackId;

pub struct Process<'m> {
    pub shared: &'m protocol::Process,
    pub code: ProgramCode<'m>,
    translator: Translator<'m>,
    pub space: AddressSpace,
    /// What its threads have in common.
    pub identity: Identity,
    /// By their numbers.
    pub blocks: Vec<PlacedBlock>,
    pub regions: Regions,
    /// The blocks of shared memory that its threads have had.
    pub thread_blocks: BTreeSet<usize>,
}

/// A word that a jump has gone through. If that is a stub's slot, the loader may be about to bind it.
pub struct Slot {
    /// The end of the jump.
    site: Code,
    address: Address,
    target: Address,
}

impl<'m> Process<'m> {
    /// It takes the addresses of the process's cache and of its program's headers. `None` if it cannot be read.
    pub fn open(
        shared: &'m protocol::Process,
        pid: u32,
        cache: Address,
        headers: Address,
        replay: &mut Replay,
    ) -> Option<Self> {
        let (mut code, mut space) = (ProgramCode::open(pid, shared).ok()?, AddressSpace::of(Some(pid)));
        space.add_mapping(&code.program(headers)?, &mut replay.modules);
        let (command, rank) = (task::command_of(pid).unwrap_or_default(), task::rank_of(pid));
        let identity = Identity { command, rank, ..Identity::of(space.program.unwrap_or(replay.modules.unknown)) };
        let (blocks, regions, thread_blocks) = Default::default();
        let protocol::Process { table, point_count, points, .. } = shared;
        let translator = Translator::new(Memory { table, point_count, points, code: &shared.code }, cache);
        Some(Self { shared, code, translator, space, identity, blocks, regions, thread_blocks })
    }

    /// Gives the answer to the request, or a reason to stop.
    pub fn translate(&mut self, arguments: [u64; 5], replay: &mut Replay) -> Result<(Address, Option<Slot>), u64> {
        let [exit, target, slot, ..] = arguments;
        if self.code.known_mapping(target).is_none()
            && let Some(mapping) = self.code.add_mapping(target)?
        {
            self.space.add_mapping(&mapping, &mut replay.modules);
        }
        let Some(mapping) = self.code.known_mapping(target).cloned() else { return Ok((FAULTS, None)) };
        let function = match replay.function_at(target, &mut self.space) {
            Some(function) => function.start.max(mapping.span.start)..function.end.min(mapping.span.end),
            None => mapping.span.clone(),
        };
        let read = &mut |address, buffer: &mut [u8]| self.code.read(&mapping, address, buffer);
        let source = &mut Source { mapping: mapping.span.clone(), function, can_change: mapping.can_change, read };
        let translation = match self.translator.follow(source, exit as u32, target, slot) {
            Ok(translation) => translation,
            Err(Obstacle::Instruction) => return Err(stop::INSTRUCTION),
            Err(Obstacle::Full) => return Err(stop::FULL),
        };

        let first = self.blocks.len();
        for block in translation.blocks {
            let mut locate = |address| self.space.locate(address, &mut replay.modules);
            let (code, target) = (locate(block.address), block.ending.target().map(locate));
            self.blocks.push(PlacedBlock { block, code, target, region: first as u32 });
        }
        let slot = translation.through.map(|address| Slot { site: self.blocks[first].code, address, target });
        Ok((translation.address, slot))
    }

    pub fn forget(&mut self, changed: Span, stays_mapped: bool) {
        for mapping in self.code.remove_mappings(changed, stays_mapped) {
            self.translator.forget(mapping);
        }
    }

    /// The jump and its new target, if the slot has one by now.
    pub fn binding_of(&mut self, slot: &Slot, replay: &mut Replay) -> Option<(Code, Code)> {
        let mut word = [0; 8];
        self.code.memory.file.read_exact_at(&mut word, slot.address).ok()?;
        let target = Some(u64::from_le_bytes(word)).filter(|&target| target != slot.target)?;
        Some((slot.site, self.space.locate(target, &mut replay.modules)))
    }

    /// Of a thread that waits for its answer.
    pub fn callers(&mut self, mailbox: &protocol::Mailbox, replay: &mut Replay) -> Option<StackId> {
        let registers = Registers::new(Abi::HOST, |number| Some(mailbox.registers[number].load(Relaxed)));
        let unwound = replay.unwind(registers, &|address| self.code.memory.word_at(address), &mut self.space);
        self.code.memory.forget_pages();
        replay.builder.stack_of(unwound.frames.get(1..)?)
    }
}
