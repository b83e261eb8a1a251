//! What the runtime knows of this process and of each of its threads.

use core::cell::Cell;
use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use crate::arch;
use crate::layout::{self, Heap, MAX_TABLES, Process, Word};
use crate::memory::Mapped;
use crate::next::Next;

/// The recording has not started, or this is a child that has just forked.
pub const NEW: u32 = 0;
pub const RECORDING: u32 = 1;
/// The shared memory is out of reach, so glibc's runtime does the work.
pub const LEFT_TO_GLIBC: u32 = 2;
/// Starting, paused, or out of memory.
pub const IDLE: u32 = 3;

/// In place of a table of calls: the thread has none yet, or can get none.
pub const NO_TABLE: u64 = 0;
pub const GAVE_UP: u64 = 1;

/// Alone in a page that the kernel zeroes in a child, so that even a fork behind glibc's back is noticed.
#[repr(C)]
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(align(65536)))]
pub struct Mode(pub AtomicU32);

pub static MODE: Mode = Mode(AtomicU32::new(NEW));
pub static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());
pub static HEAP: AtomicPtr<Heap> = AtomicPtr::new(null_mut());
pub static COUNTS_CALLS: AtomicBool = AtomicBool::new(false);
/// glibc's hooks.
pub static MCOUNT: Next = Next::new(c"_mcount");
#[cfg(target_arch = "x86_64")]
pub static FENTRY: Next = Next::new(c"__fentry__");

/// What only this process knows of a thread. It lies just above the thread's stack for signals, and starts as zeros.
pub struct RecordedThread {
    /// The routine that it starts with, and the argument.
    pub start: Cell<[usize; 2]>,
    pub tid: Cell<u64>,
    pub timer: Cell<Option<c_int>>,
    pub block: Cell<Option<Mapped>>,
    pub next_exiting: Cell<*mut RecordedThread>,
    pub tables: [Cell<Option<Mapped>>; MAX_TABLES],
    /// The mapping that holds this and the stack for signals: its address and its size.
    pub mapping: Cell<(u64, u64)>,
    /// No frame lies above this address. Zero if it is not known.
    pub stack_top: Cell<u64>,
    /// So many bytes beneath `stack_top` belong to this stack, if they are mapped at all.
    pub stack_bytes: Cell<u64>,
    /// Room for the signal handler, which may be on a small stack of the program's.
    pub window: [Word; 512],
    #[cfg(target_arch = "x86_64")]
    pub vector_room: arch::VectorRoom,
    #[cfg(heap)]
    pub heap: crate::heap::thread::ThreadState,
}

pub fn process() -> Option<&'static Process> {
    // SAFETY: a process's block is never unmapped.
    unsafe { PROCESS.load(Acquire).as_ref() }
}

#[inline(always)]
pub fn heap() -> Option<&'static Heap> {
    // SAFETY: a heap's block is never unmapped.
    unsafe { HEAP.load(Relaxed).as_ref() }
}

#[inline(always)]
pub fn mode() -> u32 {
    MODE.0.load(Acquire)
}

pub fn note_counted_code() {
    if !COUNTS_CALLS.load(Relaxed) {
        COUNTS_CALLS.store(true, Relaxed);
        if let Some(process) = process() {
            process.counts_calls.store(1, Relaxed);
        }
    }
}

/// The address of the table that this thread counts its calls in.
pub fn table() -> &'static Cell<u64> {
    &arch::thread_words()[0]
}

#[inline(always)]
pub fn thread() -> Option<&'static RecordedThread> {
    // SAFETY: the word is null or this thread's own `RecordedThread`, which outlives it.
    unsafe { (arch::thread_words()[1].get() as *const RecordedThread).as_ref() }
}

impl RecordedThread {
    pub fn make_current(&'static self) {
        arch::thread_words()[1].set(&raw const *self as u64);
    }

    #[inline(always)]
    pub fn shared(&self) -> Option<&'static layout::Thread> {
        // SAFETY: the block has that size, and stays until the thread is gone.
        self.block.get().map(|block| unsafe { block.contents() })
    }

    /// Tells the other threads of the bytes that it has allocated or freed.
    pub fn settle_heap(&self) {
        if let (Some(heap), Some(shared)) = (heap(), self.shared()) {
            heap.live.fetch_add(shared.heap.unsettled.load(Relaxed), Relaxed);
            shared.heap.unsettled.store(0, Relaxed);
        }
    }
}
