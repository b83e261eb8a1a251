//! The memory that the runtime and the collector share. Both compile this file.
//!
//! It starts with a [`Head`], which lists the blocks that follow. The runtime takes blocks and fills them. The collector
//! reads them, and zeroes and frees them once their thread or process is gone. Everything is made of atomic words, so
//! any bytes are a valid value. Times are nanoseconds of the monotonic clock.

use core::sync::atomic::AtomicU64;

pub type Word = AtomicU64;

/// Holds `PATH:TARGET`: a link in `/proc` that opens the memory, and the start of what that link must read as.
pub const MEMORY_VARIABLE: &str = "GMONR_MEMORY";
/// What MPI's launchers call the rank. A batch system's variables are inherited by every rank, so they come last.
pub const RANK_VARIABLES: [&str; 7] =
    ["OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID", "PMIX_RANK", "SLURM_PROCID"];

/// Blocks start and end at multiples of the largest page that a processor may use.
pub const BLOCK_ALIGNMENT: u64 = 64 << 10;
pub const MAX_BLOCKS: usize = 1 << 16;
pub const MAX_TABLES: usize = 8;
pub const MAX_WATCHED_LOCKS: usize = 4;
/// The middle of a deeper stack is left out.
pub const MAX_FRAMES: usize = 2048;
pub const QUEUE_WORDS: usize = 1 << 18;

#[repr(C)]
pub struct Head {
    /// The CPU time between two samples of a thread.
    pub period_nanoseconds: Word,
    /// Some of [`option`].
    pub options: Word,
    /// The inode of the collector's PID namespace.
    pub pid_namespace: Word,
    /// Goes on rising for as long as the collector works.
    pub rounds: Word,
    /// The size of the whole memory, and how much of it blocks have taken.
    pub bytes: Word,
    pub used_bytes: Word,
    pub used_blocks: Word,
    /// Numbers the processes in the order of their start. After `exec` a process is a new one.
    pub last_serial: Word,
    /// Threads that got no memory or no timer.
    pub unrecorded_threads: Word,
    /// Modules whose calls into libraries could not be counted.
    pub uncounted_modules: Word,
    /// The wall time in which any thread has waited for room in a [`Log`], and the latest moment of it.
    pub held_up_nanoseconds: Word,
    pub held_up_until: Word,
    /// Whether any process has restricted its own system calls.
    pub has_sandbox: Word,
    /// Rises with each request of a counted thread.
    pub requests: Word,
    /// Whether requests are no longer answered.
    pub has_ended: Word,
    pub blocks: [BlockEntry; MAX_BLOCKS],
}

pub mod option {
    pub const COUNTS_LIBRARY_CALLS: u64 = 1;
    /// The collector also has samples from the kernel.
    pub const KERNEL_SAMPLES: u64 = 2;
    /// The kernel would deliver a timer's pending signal to the program that `exec` starts.
    pub const SIGNALS_OUTLAST_EXEC: u64 = 4;
    pub const COUNTS_INSTRUCTIONS: u64 = 8;
    /// Every block of the heap gets a stack.
    pub const EVERY_BLOCK: u64 = 1 << 8;
}

#[repr(C)]
pub struct BlockEntry {
    /// One of [`state`].
    pub state: Word,
    pub offset: Word,
    pub bytes: Word,
}

pub mod state {
    /// Being filled, or reached through another block.
    pub const TAKEN: u64 = 0;
    pub const FREE: u64 = 1;
    pub const PROCESS: u64 = 2;
    pub const THREAD: u64 = 3;
    /// A thread that is gone while its process lives on.
    pub const ENDED_THREAD: u64 = 4;
    /// A counted thread that waits for an answer.
    pub const ASKING: u64 = 5;
}

/// A ring of records that any thread may add to. Each is a mark, its length and its contents. The mark is written last.
#[repr(C)]
pub struct Log<const WORDS: usize> {
    /// Words ever reserved, and ever taken by the collector.
    pub written: Word,
    pub read: Word,
    /// A record that starts near the end of the ring goes on beyond it.
    pub words: [Word; WORDS],
}

impl<const WORDS: usize> Log<WORDS> {
    pub const RING_WORDS: u64 = (WORDS - WORDS / 8) as u64;
    pub const HEADER_WORDS: u64 = 2;

    /// The mark of the record at a position, which the remains of an earlier record do not have.
    pub fn mark(position: u64) -> u64 {
        position ^ 0x9e37_79b9_7f4a_7c15
    }

    pub fn words_from(&self, position: u64) -> &[Word] {
        &self.words[(position % Self::RING_WORDS) as usize..]
    }
}

#[repr(C)]
pub struct Process {
    pub serial: Word,
    pub started: Word,
    /// Zero in another PID namespace, where the number would mean nothing to the collector.
    pub pid: Word,
    /// Its MPI rank plus one, or zero.
    pub rank: Word,
    /// Whether any of its code was built with `-pg`.
    pub counts_calls: Word,
    /// When it first paused the recording, or zero.
    pub first_pause: Word,
    /// The number of its [`Heap`]'s block plus one, or zero.
    pub heap: Word,
    /// One of [`hidden_heap`], or zero.
    pub hidden_heap: Word,
    /// Written by the collector: the futex of each contended lock, and where that lock names its holder.
    pub watched_locks: [[Word; 2]; MAX_WATCHED_LOCKS],
    /// Of [`module`] records. The program comes first.
    pub modules: Log<{ 1 << 17 }>,
}

pub mod hidden_heap {
    pub const OWN_ALLOCATOR: u64 = 1;
    pub const SANITIZER: u64 = 2;
}

pub mod module {
    pub const START: usize = 0;
    pub const END: usize = 1;
    /// What the loader added to the linker's addresses.
    pub const BIAS: usize = 2;
    /// Of `support/fingerprint.rs`, or [`STUBS`].
    pub const FINGERPRINT: usize = 3;
    /// If its file has been deleted: the number of a block with a copy of it plus one, and that copy's length in words.
    pub const COPY: usize = 4;
    pub const COPY_WORDS: usize = 5;
    /// It ends at a zero byte. A forked child leaves it out, since its parent has named the module.
    pub const PATH: usize = 6;

    /// Marks code that the runtime has generated.
    pub const STUBS: u64 = 0;
}

#[repr(C)]
pub struct Thread {
    pub process_serial: Word,
    pub tid: Word,
    pub name: [Word; 2],
    pub has_timer: Word,
    /// The numbers of its tables' blocks plus one, or zero. A full table is followed by a larger one, and they add up.
    pub tables: [Word; MAX_TABLES],
    pub heap: ThreadHeap,
    /// Periods that found the queue full.
    pub lost_samples: Word,
    /// Words ever put in the queue, and ever taken from it.
    pub written: Word,
    pub read: Word,
    /// The value of `written` that the queue's first word stands for. It moves up only while the queue is empty.
    pub origin: Word,
    pub queue: [Word; QUEUE_WORDS],
}

/// A sample in the queue is a row of words with these at its start.
pub mod sample {
    /// Of the whole sample, in words.
    pub const LENGTH: usize = 0;
    /// How many periods it stands for.
    pub const WEIGHT: usize = 1;
    /// Zero in a sandbox, as are the next two.
    pub const TIME: usize = 2;
    /// The CPU time that the kernel has charged to the thread so far: all of it, and that in user mode.
    pub const CHARGED: usize = 3;
    pub const CHARGED_TO_USER: usize = 4;
    /// The futexes of the watched locks that the thread holds, and zeros.
    pub const HELD_LOCKS: usize = 5;
    /// The low word of each vector register, or zeros where the processor has met no subnormal number or flushes them.
    pub const VECTORS: usize = HELD_LOCKS + super::MAX_WATCHED_LOCKS;
    pub const VECTOR_REGISTERS: usize = 32;
    /// After a system call on a descriptor: the length of its file's name, and then that name. Otherwise zero.
    pub const FILE_LENGTH: usize = VECTORS + VECTOR_REGISTERS;
    pub const FILE: usize = FILE_LENGTH + 1;
    pub const SNAPSHOT: usize = FILE + 32;
}

/// A thread's registers, and then pieces of its stack by rising address: each is its address, its length in words, and
/// those words.
pub mod snapshot {
    /// In a stack of more than [`super::MAX_FRAMES`], the frame pointer from which it goes on. Otherwise zero.
    pub const OUTER_FRAME: usize = 0;
    /// In the order of DWARF's numbers, which ends with the instruction pointer.
    pub const REGISTERS: usize = 1;
    pub const MAX_REGISTERS: usize = 33;
    pub const PIECES: usize = REGISTERS + MAX_REGISTERS;
}

/// A table of calls is a `Table`, and then a power of two of these, with open addressing.
#[repr(C, align(32))]
pub struct Call {
    /// A return address within the callee's prologue, or zero in an empty entry. For a call into a library it is the
    /// address of the callee's name, with [`BY_NAME`] added.
    pub callee: Word,
    pub returns_to: Word,
    pub count: Word,
}

pub const BY_NAME: u64 = 1 << 63;

/// Whether it is one of OpenMP's functions that start a region. Their calls are counted in every run.
pub fn starts_a_region(name: &[u8]) -> bool {
    let begins = |prefix: &[u8]| name.len() >= prefix.len() && name.iter().zip(prefix).all(|(one, other)| one == other);
    (begins(b"GOMP_parallel") && !begins(b"GOMP_parallel_end")) || begins(b"__kmpc_fork_call")
}
/// In place of a return address: the entry only says that some calls of that function may go uncounted.
pub const UNCOUNTED: u64 = 0;

#[repr(C, align(32))]
pub struct Table {
    /// The offset in bytes of the last entry from the first.
    pub mask: Word,
    pub used: Word,
}

pub const fn table_entries(index: usize) -> usize {
    512 << (2 * index)
}

#[repr(C)]
pub struct Heap {
    /// Signed. With the `unsettled` bytes of all threads, it is the size of the live blocks.
    pub live: Word,
    /// The threads' counts as of their latest samples, which set the distance between samples.
    pub allocations: Word,
    pub allocated: Word,
    pub lost_events: Word,
    /// The bytes that no pointer reached at its exit plus one, or zero if that was not found out.
    pub lost: Word,
    /// Some of [`heap_gap`].
    pub gaps: Word,
    /// Of [`heap_event`] records.
    pub events: Log<{ 1 << 20 }>,
    pub frame_rules: FrameRules,
}

/// Written by the collector: return addresses with their rules, as `stack_hash.rs` describes.
#[repr(C)]
pub struct FrameRules(pub [[Word; 2]; 1 << 15]);

/// Why the totals may be wrong.
pub mod heap_gap {
    /// A module calls an allocator's function that the runtime could not wrap.
    pub const BYPASSED: u64 = 1;
    /// An address was given out again although its block had not been seen to be freed.
    pub const UNSEEN_FREE: u64 = 2;
    /// The address space ran out.
    pub const NO_ROOM: u64 = 4;
}

/// Only its own thread writes to it.
#[repr(C)]
pub struct ThreadHeap {
    pub allocations: Word,
    pub allocated: Word,
    /// Signed: the bytes that it has allocated or freed without telling the other threads yet.
    pub unsettled: Word,
    /// The most that it saw the process hold.
    pub peak: Word,
}

/// A sampled block was allocated. The record of a free ends after `TIME`, and that of a lost block after `ADDRESS`.
pub mod heap_event {
    pub const ADDRESS: usize = 0;
    /// Signed: the bytes that the process held afterwards.
    pub const LIVE: usize = 1;
    pub const TIME: usize = 2;
    pub const BYTES: usize = 3;
    /// The mean distance between samples at the time, in the unit of [`cost`]. At zero, every block is sampled.
    pub const DISTANCE: usize = 4;
    pub const TID: usize = 5;
    /// Or zero. The record ends here if an earlier one had the same.
    pub const STACK_HASH: usize = 6;
    pub const SNAPSHOT: usize = 7;

    /// How far a block advances towards the next sample. Small blocks get a share too, as their number is a metric.
    pub fn cost(bytes: u64, distance: u64) -> u64 {
        bytes.saturating_add(distance / 2048 + 1)
    }
}
