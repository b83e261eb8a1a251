//! A thread's registers and pieces of its stack, as the runtime queued them.

use std::sync::atomic::Ordering::Relaxed;

use crate::arch::{Abi, Registers};
use crate::record::layout::{Word, sample};

/// More periods than this in one sample would be hours within one system call.
const MAX_WEIGHT: u64 = 1 << 24;

pub struct Snapshot<'q> {
    pub weight: u64,
    pub registers: Registers,
    /// The frame pointer from which a stack that is too deep goes on.
    pub outer_frame: u64,
    /// By rising address.
    pieces: Vec<(u64, &'q [Word])>,
}

impl<'q> Snapshot<'q> {
    /// Takes the first sample off `queue`. `None` means that it is damaged.
    pub fn take(queue: &mut &'q [Word]) -> Option<Self> {
        let length = queue.get(sample::LENGTH)?.load(Relaxed) as usize;
        let (start, mut rest) = queue.split_off(..length)?.split_first_chunk::<{ sample::PIECES }>()?;
        let mut pieces = Vec::new();
        while let Some([address, length]) = rest.split_off(..2) {
            pieces.push((address.load(Relaxed), rest.split_off(..length.load(Relaxed) as usize)?));
        }
        let weight = start[sample::WEIGHT].load(Relaxed);
        let registers = Registers::new(Abi::HOST, |number| Some(start[sample::REGISTERS + number].load(Relaxed)));
        let outer_frame = start[sample::OUTER_FRAME].load(Relaxed);
        (1..=MAX_WEIGHT).contains(&weight).then_some(Self { weight, registers, outer_frame, pieces })
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        let (start, words) = self.pieces[..self.pieces.partition_point(|&(start, _)| start <= address)].last()?;
        let offset = address.checked_sub(*start).filter(|offset| offset % 8 == 0)?;
        Some(words.get((offset / 8) as usize)?.load(Relaxed))
    }
}
