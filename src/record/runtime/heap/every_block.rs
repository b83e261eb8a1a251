//! What makes it affordable to take the stack of every block.

use core::sync::atomic::Ordering::Relaxed;

use super::libraries;
use super::reader::scratch_words;
use crate::arch::{FRAME_POINTER, REGISTER_COUNT, STACK_POINTER};
use crate::layout::{Heap, Word, option};
use crate::memory;
use crate::stack_hash::{self, Frame};
use crate::state::{self, RecordedThread};

const KNOWN_STACKS: usize = 1 << 18;

/// The address of a table of the hashes that the collector has a stack for, or zero unless every block is recorded.
static KNOWN: Word = Word::new(0);

pub fn start() {
    if memory::has_option(option::EVERY_BLOCK) && !is_on() {
        KNOWN.store(scratch_words(KNOWN_STACKS).map_or(0, |words| words.as_ptr() as u64), Relaxed);
    }
}

#[inline(always)]
pub fn is_on() -> bool {
    KNOWN.load(Relaxed) != 0
}

/// It holds `hash` once the collector has been sent that stack. Only if [`is_on`].
pub fn place_of(hash: u64) -> &'static Word {
    // SAFETY: the table has that many words.
    unsafe { &*(KNOWN.load(Relaxed) as *const Word).add((hash >> 32) as usize % KNOWN_STACKS) }
}

/// `None` on a stack that is not the thread's own, and while the collector has yet to give a rule.
#[inline(always)]
pub fn hash_of_stack(registers: &[u64; REGISTER_COUNT], thread: &RecordedThread, heap: &Heap) -> Option<u64> {
    let [address, stack_pointer, frame_pointer] =
        [REGISTER_COUNT - 1, STACK_POINTER, FRAME_POINTER].map(|it| registers[it]);
    let in_use =
        Some(thread.stack_top.get().wrapping_sub(stack_pointer)).filter(|&it| it < thread.stack_bytes.get())?;
    let word_at = |address: u64| {
        let is_in_use = address.wrapping_sub(stack_pointer) < in_use && address.is_multiple_of(8);
        // SAFETY: the word is aligned, and within a frame of this thread that has not returned.
        is_in_use.then(|| unsafe { (address as *const u64).read_volatile() })
    };
    // A forked child is new to the collector, and a plug-in may lie where another was.
    let seed = state::process()?.serial.load(Relaxed) << 32 | libraries::LOADS.load(Relaxed);
    stack_hash::hash(Frame { address, stack_pointer, frame_pointer }, seed, |it| heap.frame_rules.get(it), word_at)
}
