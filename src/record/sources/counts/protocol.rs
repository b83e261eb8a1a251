//! The blocks of the shared memory through which a counted program asks for translations. Both sides compile this file.
//!
//! A thread fills in its [`Mailbox`], gives its block the state `ASKING`, raises the head's `requests`, and waits.

use core::sync::atomic::AtomicU64 as Word;

use crate::arch::translation::layout::{CODE_BYTES, MAX_BLOCKS, MAX_POINTS, POINT_WORDS, TABLE_SLOTS};

pub const MAX_MAPPINGS: usize = 4096;
/// As many as fill the room that an area has for its mailbox.
pub const MAX_INTERRUPTIONS: usize = 4000;
/// Marks an interruption after which the block went on after all.
pub const RESUMED: u64 = 1 << 32;

/// One address space. A forked child starts with an empty one.
#[repr(C)]
pub struct Process {
    pub table: [Word; TABLE_SLOTS],
    pub code: [Word; CODE_BYTES / 8],
    pub points: [Word; MAX_POINTS * POINT_WORDS],
    pub point_count: Word,
    /// One of [`stop`], once the process goes on without being counted.
    pub stop: Word,
    /// The start and end of each mapping that has translations, or zeros.
    pub mappings: [[Word; 2]; MAX_MAPPINGS],
    pub used_mappings: Word,
}

#[repr(C)]
pub struct ThreadCounts {
    pub mailbox: Mailbox,
    pub countdowns: [Word; MAX_BLOCKS],
    pub credits: [Word; MAX_BLOCKS],
}

#[repr(C, align(4096))]
pub struct Mailbox {
    /// One of [`request`], and zero once it is answered.
    pub request: Word,
    pub arguments: [Word; 5],
    /// Zero if the process must stop being counted.
    pub answer: Word,
    pub name: [Word; 2],
    /// The program's, in the order of DWARF's numbers.
    pub registers: [Word; 17],
    /// Written by gmonr: about how many instructions lie between two stacks, and whether each region gets one at first.
    pub period: Word,
    pub samples_regions: Word,
    /// Written by gmonr: the block that got its first stack along with its translation.
    pub sampled_block: Word,
    /// Blocks that a signal has interrupted, each with the address of its next instruction. gmonr empties the list.
    pub interruption_count: Word,
    pub interruptions: [[Word; 2]; MAX_INTERRUPTIONS],
}

pub mod request {
    /// The block of the process, the addresses of its cache and of the program's headers, the pid and the tid. The pid is
    /// zero in another namespace.
    pub const START_THREAD: u64 = 1;
    /// The block of this thread, or of a child of `vfork` that is gone.
    pub const END_THREAD: u64 = 2;
    /// The exit, the target, and the slot of a lookup. The answer is the copy's address, or [`super::FAULTS`].
    pub const TRANSLATE: u64 = 3;
    /// The block that is about to run.
    pub const SAMPLE: u64 = 4;
    /// The start and end of memory whose mapping has changed, and whether only its protection has.
    pub const FORGET: u64 = 5;
    /// The address of the path that is about to be run.
    pub const EXEC: u64 = 6;
    pub const TAKE_INTERRUPTIONS: u64 = 7;
}

/// The target is no code, so going there raises a signal.
pub const FAULTS: u64 = 1;

pub mod stop {
    pub const INSTRUCTION: u64 = 1;
    pub const FULL: u64 = 2;
    pub const NO_MEMORY: u64 = 3;
    pub const SANDBOX: u64 = 4;
    pub const UNREADABLE: u64 = 5;
    pub const NO_ANSWER: u64 = 6;
    pub const SHADOW_STACK: u64 = 7;
    pub const EARLY_THREADS: u64 = 8;
}
