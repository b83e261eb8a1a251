//! The runtime's samples, and its copies of a thread's registers and stack. Any part of them may be damaged.

use std::sync::atomic::Ordering::Relaxed;

use crate::arch::{Abi, Registers};
use crate::record::layout::{self, MAX_WATCHED_LOCKS, Word, sample, snapshot};
use crate::replay::{AddressSpace, Replay, Unwound};
use crate::support::text::lossy;
use crate::symbols::unwind;

const _: () = assert!(layout::MAX_FRAMES == unwind::MAX_FRAMES);

/// More periods than this in one sample would be hours within one system call.
const MAX_WEIGHT: u64 = 1 << 24;

pub struct Snapshot<'q> {
    pub registers: Registers,
    /// The frame pointer from which a stack that is too deep goes on.
    pub outer_frame: u64,
    /// By rising address.
    pieces: Vec<(u64, &'q [Word])>,
}

/// A sample that the runtime took at the kernel's tick. `layout::sample` explains the fields.
pub struct TickSample<'q> {
    pub weight: u64,
    pub time: Option<u64>,
    /// All of it, and that in user mode.
    pub charged: [u64; 2],
    pub held_locks: [u64; MAX_WATCHED_LOCKS],
    pub vectors: [u64; sample::VECTOR_REGISTERS],
    pub file: Option<String>,
    pub snapshot: Snapshot<'q>,
}

impl<'q> Snapshot<'q> {
    pub fn read(words: &'q [Word]) -> Option<Self> {
        let (start, mut rest) = words.split_first_chunk::<{ snapshot::PIECES }>()?;
        let mut pieces = Vec::new();
        while let Some([address, length]) = rest.split_off(..2) {
            pieces.push((address.load(Relaxed), rest.split_off(..length.load(Relaxed) as usize)?));
        }
        let registers = Registers::new(Abi::HOST, |number| Some(start[snapshot::REGISTERS + number].load(Relaxed)));
        Some(Self { registers, outer_frame: start[snapshot::OUTER_FRAME].load(Relaxed), pieces })
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        let (start, words) = self.pieces[..self.pieces.partition_point(|&(start, _)| start <= address)].last()?;
        let offset = address.checked_sub(*start).filter(|offset| offset % 8 == 0)?;
        Some(words.get((offset / 8) as usize)?.load(Relaxed))
    }

    /// A deep recursion keeps its first callers, beyond a gap.
    pub fn unwind(&self, space: &mut AddressSpace, replay: &mut Replay) -> Unwound {
        let (stack, cut) = (|address| self.word_at(address), replay.modules.cut);
        let space = &mut (space, &mut replay.modules);
        let mut frames = replay.unwinder.unwind(self.registers, &stack, space);
        if frames.last().is_some_and(|frame| frame.module == cut) {
            frames.extend(replay.unwinder.unwind_from(Abi::HOST, self.outer_frame, &stack, space));
            frames.dedup_by(|outer, inner| outer.module == cut && inner.module == cut);
        }
        replay.describe(frames)
    }
}

impl<'q> TickSample<'q> {
    /// Takes the first one off `queue`.
    pub fn take(queue: &mut &'q [Word]) -> Option<Self> {
        let length = queue.get(sample::LENGTH)?.load(Relaxed) as usize;
        let (start, rest) = queue.split_off(..length)?.split_first_chunk::<{ sample::SNAPSHOT }>()?;
        let field = |index: usize| start[index].load(Relaxed);
        let file = (sample::FILE..sample::SNAPSHOT).flat_map(|index| field(index).to_ne_bytes());
        let file = file.take(field(sample::FILE_LENGTH) as usize);
        Some(Self {
            weight: Some(field(sample::WEIGHT)).filter(|weight| (1..=MAX_WEIGHT).contains(weight))?,
            time: Some(field(sample::TIME)).filter(|&time| time != 0),
            charged: [sample::CHARGED, sample::CHARGED_TO_USER].map(field),
            held_locks: std::array::from_fn(|index| field(sample::HELD_LOCKS + index)),
            vectors: std::array::from_fn(|index| field(sample::VECTORS + index)),
            file: Some(lossy(&file.collect::<Vec<_>>())).filter(|name| !name.is_empty()),
            snapshot: Snapshot::read(rest)?,
        })
    }
}
