//! The memory that the runtime and the collector share. Both compile this file.
//!
//! It starts with a [`Head`], which lists the blocks that follow. The runtime takes blocks and fills them. The collector
//! reads them, and zeroes and frees them once their thread or process is gone. Everything is made of atomic words, so
//! any bytes are a valid value.

use core::sync::atomic::AtomicU64;

pub type Word = AtomicU64;

/// Holds `PATH:TARGET`: a link in `/proc` that opens the memory, and the start of what that link must read as.
pub const MEMORY_VARIABLE: &str = "GMONR_MEMORY";

pub const PAGE_BYTES: u64 = 4096;
pub const MAX_BLOCKS: usize = 1 << 16;
pub const MAX_MODULES: usize = 1024;
pub const MAX_TABLES: usize = 8;
/// The middle of a deeper stack is left out.
pub const MAX_FRAMES: usize = 2048;
pub const QUEUE_WORDS: usize = 1 << 18;

#[repr(C, align(4096))]
pub struct Head {
    /// The CPU time between two samples of a thread.
    pub period_nanoseconds: Word,
    /// The inode of the collector's PID namespace.
    pub pid_namespace: Word,
    /// The size of the whole memory, and how much of it blocks have taken.
    pub bytes: Word,
    pub used_bytes: Word,
    pub used_blocks: Word,
    /// Numbers the processes in the order of their start. After `exec` a process is a new one.
    pub last_serial: Word,
    /// Threads that got no memory or no timer.
    pub unrecorded_threads: Word,
    /// Whether any process has restricted its own system calls.
    pub has_sandbox: Word,
    pub blocks: [Block; MAX_BLOCKS],
}

#[repr(C)]
pub struct Block {
    /// One of [`state`].
    pub state: Word,
    pub offset: Word,
    pub bytes: Word,
}

pub mod state {
    /// Being filled, or a table, which is reached through its thread.
    pub const TAKEN: u64 = 0;
    pub const FREE: u64 = 1;
    pub const PROCESS: u64 = 2;
    pub const THREAD: u64 = 3;
    /// A thread that is gone while its process lives on.
    pub const ENDED_THREAD: u64 = 4;
}

#[repr(C)]
pub struct Process {
    pub serial: Word,
    /// Zero in another PID namespace, where the number would mean nothing to the collector.
    pub pid: Word,
    /// Its MPI rank plus one, or zero.
    pub rank: Word,
    /// Whether any of its code was built with `-pg`.
    pub counts_calls: Word,
    pub modules: Modules,
}

/// Only grows, and the program comes first. No two modules ever share an address while there is room in it.
#[repr(C)]
pub struct Modules {
    /// Exceeds the room once a module was left out.
    pub count: Word,
    pub list: [Module; MAX_MODULES],
}

#[repr(C)]
pub struct Module {
    pub start: Word,
    /// Written last.
    pub end: Word,
    /// What the loader added to the linker's addresses.
    pub bias: Word,
    /// See [`stamp`].
    pub stamp: Word,
    /// Ends at a zero byte.
    pub path: [Word; 60],
}

/// Tells a file from one that later takes its path.
pub fn stamp(bytes: u64, modified_seconds: u64, modified_nanoseconds: u64) -> u64 {
    bytes.rotate_left(40) ^ modified_seconds.wrapping_mul(1_000_000_000).wrapping_add(modified_nanoseconds)
}

#[repr(C)]
pub struct Thread {
    pub process_serial: Word,
    pub tid: Word,
    pub name: [Word; 2],
    /// The numbers of its tables' blocks plus one, or zero. A full table is followed by a larger one, and they add up.
    pub tables: [Word; MAX_TABLES],
    /// Periods that found the queue full.
    pub lost_samples: Word,
    /// Words ever put in the queue, and ever taken from it.
    pub written: Word,
    pub read: Word,
    /// The value of `written` that the queue's first word stands for. It moves up only while the queue is empty.
    pub origin: Word,
    pub queue: [Word; QUEUE_WORDS],
}

/// A sample in the queue is a row of words with these at its start. Pieces of the stack follow, by rising address:
/// each is its address, its length in words, and those words.
pub mod sample {
    /// Of the whole sample, in words.
    pub const LENGTH: usize = 0;
    /// How many periods it stands for.
    pub const WEIGHT: usize = 1;
    /// In a stack of more than [`super::MAX_FRAMES`], the frame pointer from which it goes on. Otherwise zero.
    pub const OUTER_FRAME: usize = 2;
    /// In the order of DWARF's numbers, which ends with the instruction pointer.
    pub const REGISTERS: usize = 3;
    pub const REGISTER_COUNT: usize = 17;
    pub const PIECES: usize = REGISTERS + REGISTER_COUNT;
}

/// A table of calls is a `Table`, and then a power of two of these, with open addressing.
#[repr(C, align(32))]
pub struct Call {
    /// A return address within the callee's prologue, or zero in an empty entry.
    pub callee: Word,
    pub returns_to: Word,
    pub count: Word,
}

#[repr(C, align(32))]
pub struct Table {
    /// The offset in bytes of the last entry from the first.
    pub mask: Word,
    pub used: Word,
}

pub const fn table_entries(index: usize) -> usize {
    512 << (2 * index)
}
