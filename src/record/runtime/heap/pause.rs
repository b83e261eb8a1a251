//! Pauses the other threads when the process exits, so that their registers can be read and no pointer moves.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::roots;
use super::thread_roots::{IS_PAUSING, SI_QUEUE, stay_paused};
use crate::arch::STACK_POINTER;
use crate::state::{self, RecordedThread};
use crate::system::{self, syscall};
use crate::{libc, timer};

const MAX_THREADS: usize = 1 << 15;
const PAUSE_TIMEOUT_MILLISECONDS: u32 = 2000;

/// Each is here from before its start until its memory is released.
static THREADS: [AtomicPtr<RecordedThread>; MAX_THREADS] = [const { AtomicPtr::new(null_mut()) }; MAX_THREADS];
static USED_SLOTS: AtomicUsize = AtomicUsize::new(0);

pub fn all_threads() -> impl Iterator<Item = &'static RecordedThread> {
    // SAFETY: a thread leaves the list before its memory is released, and that waits while the list is in use.
    THREADS.iter().take(USED_SLOTS.load(SeqCst)).filter_map(|slot| unsafe { slot.load(SeqCst).as_ref() })
}

/// Whether the calling thread is the only one that has not been released.
pub fn is_alone() -> bool {
    THREADS.iter().take(USED_SLOTS.load(SeqCst)).filter(|slot| !slot.load(SeqCst).is_null()).count() == 1
}

pub fn add(thread: &'static RecordedThread) {
    let pointer = (&raw const *thread).cast_mut();
    let claim = |slot: &AtomicPtr<RecordedThread>| {
        slot.load(Relaxed).is_null() && slot.compare_exchange(null_mut(), pointer, SeqCst, Relaxed).is_ok()
    };
    let slot = THREADS.iter().position(claim).unwrap_or(MAX_THREADS);
    USED_SLOTS.fetch_max(slot + 1, SeqCst);
    thread.heap.roots.slot.set(slot);
}

pub fn remove(thread: &RecordedThread) {
    if let Some(slot) = THREADS.get(thread.heap.roots.slot.get()) {
        slot.store(null_mut(), SeqCst);
    }
    while IS_PAUSING.load(SeqCst) {
        system::sleep_a_millisecond();
    }
}

/// A forked child has only the thread that forked.
pub fn forget_other_threads() {
    for slot in THREADS.iter().take(USED_SLOTS.swap(0, Relaxed)) {
        slot.store(null_mut(), Relaxed);
    }
    IS_PAUSING.store(false, Relaxed);
    state::thread().into_iter().for_each(add);
}

/// For a thread that has just got its `tid`, before any of the program's code runs in it.
pub fn on_thread_start(thread: &RecordedThread) {
    let own = &thread.heap.roots;
    let (top, bytes) = (thread.stack_top.get(), thread.stack_bytes.get());
    if own.stack.get() != [0; 2] {
        return;
    }
    // glibc's record of a thread lies in the last page of its stack's mapping.
    let end = (libc::pthread_self() + 1).next_multiple_of(libc::page_bytes());
    if thread.tid.get() == system::pid() {
        own.stack.set([top.saturating_sub(bytes), top]);
    } else if top == 0 {
        own.stack.set([end.saturating_sub(crate::attributes::stack_bytes(None)), end]);
    } else {
        own.stack.set([top - bytes, end]);
        roots::exclude(top - bytes..end);
    }
    core::sync::atomic::fence(SeqCst);
    if IS_PAUSING.load(SeqCst) {
        own.save(|number| if number == STACK_POINTER { top } else { 0 });
        stay_paused();
    }
}

/// Runs `work` if all other threads could be paused. The calling one must have saved its registers.
pub fn with_others_paused(work: impl FnOnce()) {
    IS_PAUSING.store(true, SeqCst);
    if USED_SLOTS.load(SeqCst) <= MAX_THREADS && wait_for_all() {
        work();
    }
    IS_PAUSING.store(false, SeqCst);
}

fn wait_for_all() -> bool {
    for _ in 0..PAUSE_TIMEOUT_MILLISECONDS {
        let running = all_threads().filter(|thread| !thread.heap.roots.is_paused.load(Acquire));
        // One without a `tid` pauses by itself as it starts.
        if running.filter(|thread| thread.tid.get() != 0 && ask_to_pause(thread)).count() == 0 {
            return true;
        }
        system::sleep_a_millisecond();
    }
    false
}

/// Says whether the thread is still there. A main thread that has ended takes signals, but has no memory any more.
fn ask_to_pause(thread: &RecordedThread) -> bool {
    let (tid, mut word, mut info) = (thread.tid.get(), 0_u64, [0_u64; 16]);
    let one_word = [&raw mut word as u64, 8];
    [info[0], info[1], info[3]] = [timer::SIGNAL, SI_QUEUE.cast_unsigned().into(), &raw const thread.heap.roots as u64];
    timer::install_handler();
    // SAFETY: it copies the word onto itself, and that is a `siginfo_t`.
    unsafe {
        let has_memory = syscall!(PROCESS_VM_READV, tid, one_word.as_ptr(), 1, one_word.as_ptr(), 1).is_some();
        if has_memory {
            syscall!(RT_TGSIGQUEUEINFO, system::pid(), tid, timer::SIGNAL, info.as_ptr());
        }
        has_memory && !system::thread_is_gone(tid)
    }
}
