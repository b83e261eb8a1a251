//! Gives each thread its block, its timer and a stack for signals, and takes them back.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use crate::attributes::stack_bytes;
use crate::layout::{self, BLOCK_ALIGNMENT, MAX_TABLES, option};
use crate::next::Next;
use crate::state::{self, RecordedThread};
use crate::system::{self, Resource, syscall};
use crate::{arch, libc, memory, sample, signal_stack, timer};

/// The kernel places no other mapping this close to the main thread's stack.
const MAIN_STACK_BYTES: u64 = 120 << 20;
/// More than glibc's record of a thread takes, with a guard page.
const THREAD_RECORD_BYTES: u64 = 8192;
const NO_KEY: u32 = u32::MAX;

/// Its destructor tells when a thread ends.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);
/// Threads that have begun to end. They may still make counted calls, so a later thread cleans up after them.
static EXITING: AtomicPtr<RecordedThread> = AtomicPtr::new(null_mut());

static PTHREAD_KEY_CREATE: Next = Next::new(c"pthread_key_create");
static PTHREAD_SETSPECIFIC: Next = Next::new(c"pthread_setspecific");

/// An old glibc has these functions only once libpthread is loaded, and until then there is one thread.
pub fn prepare() {
    if KEY.load(Relaxed) == NO_KEY && PTHREAD_KEY_CREATE.find() != 0 {
        // SAFETY: the key is only read by threads that start later.
        unsafe { PTHREAD_KEY_CREATE.call([KEY.as_ptr() as usize, end as *const () as usize, 0, 0]) };
    }
}

/// The main thread, or the one that forked, whose block, tables and timer were its parent's.
pub fn start_first_thread() {
    EXITING.store(null_mut(), Relaxed);
    #[cfg(heap)]
    crate::heap::pause::forget_other_threads();
    state::table().set(state::NO_TABLE);
    match state::thread() {
        Some(forked) => begin(forked),
        None => _ = adopt(),
    }
}

/// Starts on a thread that did not come through a wrapper, such as one of glibc's own. Signals must be blocked.
pub fn adopt() -> Option<&'static RecordedThread> {
    let is_main = system::tid() == system::pid();
    let thread = create(if is_main { system::limit(Resource::Stack) } else { stack_bytes(None) })?;
    if is_main {
        thread.stack_top.set(libc::__libc_stack_end().copied().unwrap_or(0));
        thread.stack_bytes.set(MAIN_STACK_BYTES);
    }
    begin(thread);
    Some(thread)
}

/// For a thread whose own stack has that size.
pub fn create(stack_bytes: u64) -> Option<&'static RecordedThread> {
    const ABOVE_THE_STACK: u64 = (size_of::<RecordedThread>() as u64 + 8).next_multiple_of(64);
    let guard = libc::page_bytes();
    let bytes = (guard + signal_stack::bytes_for(stack_bytes) + ABOVE_THE_STACK).next_multiple_of(BLOCK_ALIGNMENT);
    let Some(mapping) = memory::private(bytes) else {
        memory::count_unrecorded_thread();
        return None;
    };
    // SAFETY: the memory is there. Zeros are valid for every field, except that `Option`s must be written.
    unsafe {
        syscall!(MPROTECT, mapping, guard, 0);
        let thread = (mapping + bytes - ABOVE_THE_STACK) as *mut RecordedThread;
        (&raw mut (*thread).timer).write(Cell::new(None));
        (&raw mut (*thread).block).write(Cell::new(None));
        for table in 0..MAX_TABLES {
            (&raw mut (*thread).tables[table]).write(Cell::new(None));
        }
        (*thread).mapping.set((mapping, bytes));
        #[cfg(heap)]
        crate::heap::pause::add(&*thread);
        thread.as_ref()
    }
}

fn begin(thread: &'static RecordedThread) {
    thread.tid.set(system::tid());
    thread.timer.set(None);
    thread.tables.iter().for_each(|table| table.set(None));
    thread.block.set(memory::take(size_of::<layout::Thread>()));
    thread.make_current();
    #[cfg(heap)]
    crate::heap::pause::on_thread_start(thread);
    let (Some(block), Some(shared), Some(process)) = (thread.block.get(), thread.shared(), state::process()) else {
        return memory::count_unrecorded_thread();
    };
    // In another PID namespace the collector cannot tell that the kernel's samples are of this very thread.
    if process.pid.load(Relaxed) != 0 || !memory::has_option(option::KERNEL_SAMPLES) {
        let bottom = thread.mapping.get().0;
        // SAFETY: it is unmapped only by `release`.
        unsafe { signal_stack::offer(bottom, &raw const *thread as u64 - bottom) };
        thread.timer.set(timer::start(thread));
        if thread.timer.get().is_none() {
            memory::count_unrecorded_thread();
        }
    }
    shared.process_serial.store(process.serial.load(Relaxed), Relaxed);
    shared.tid.store(thread.tid.get(), Relaxed);
    shared.has_timer.store(thread.timer.get().is_some().into(), Relaxed);
    sample::note_name(thread);
    block.announce(layout::state::THREAD);
    if KEY.load(Relaxed) != NO_KEY {
        // SAFETY: the key has the destructor `end`.
        unsafe { PTHREAD_SETSPECIFIC.call([KEY.load(Relaxed) as usize, &raw const *thread as usize, 0, 0]) };
    }
}

/// Jumps to the program's routine, so that no frame of the runtime lies in the way of `pthread_exit`.
#[unsafe(naked)]
pub extern "C" fn enter(thread: &'static RecordedThread) {
    extern "C" fn choose(argument: &mut usize) -> usize {
        // SAFETY: it is the argument of `enter`.
        let thread = unsafe { &*(*argument as *const RecordedThread) };
        // The frames of glibc's `start_thread` and `clone` lie above.
        let top = &raw const *argument as u64 + 1024;
        thread.stack_top.set(top);
        // The size that was asked for includes the thread's variables and glibc's record of it.
        let above = libc::pthread_self().wrapping_add(THREAD_RECORD_BYTES).wrapping_sub(top);
        thread.stack_bytes.update(|bytes| bytes.saturating_sub(above));
        // A signal handler may have run first, and made a counted call.
        system::without_signals(|| {
            if state::thread().is_none() {
                begin(thread)
            }
        });
        let routine;
        [routine, *argument] = thread.start.get();
        routine
    }
    arch::detour!(choose)
}

extern "C" fn end(_: *const c_void) {
    // After a fork that has not been noticed, all of it is the parent's.
    let Some(thread) = state::thread().filter(|_| state::mode() != state::NEW) else { return };
    if let Some(timer) = thread.timer.take() {
        timer::stop(timer);
    }
    signal_stack::withdraw(thread.mapping.get().0);
    sample::note_name(thread);
    thread.settle_heap();
    release_ended_threads();
    add_to_exiting(thread);
}

fn add_to_exiting(thread: &RecordedThread) {
    _ = EXITING.try_update(Release, Relaxed, |next| {
        thread.next_exiting.set(next);
        Some((&raw const *thread).cast_mut())
    });
}

fn release_ended_threads() {
    let mut next = EXITING.swap(null_mut(), Acquire);
    // SAFETY: the swap made the list this thread's alone, and each entry is mapped until it is released here.
    while let Some(thread) = unsafe { next.as_ref() } {
        next = thread.next_exiting.get();
        if system::thread_is_gone(thread.tid.get()) {
            // SAFETY: it is gone, and off the list.
            unsafe { release(thread) };
        } else {
            add_to_exiting(thread);
        }
    }
}

/// # Safety
/// The thread must be gone or never have started, and must not be used again.
pub unsafe fn release(thread: &RecordedThread) {
    thread.settle_heap();
    #[cfg(heap)]
    crate::heap::pause::remove(thread);
    // SAFETY: the caller's promise.
    unsafe {
        thread.tables.iter().filter_map(Cell::get).for_each(|table| table.unmap());
        if let Some(block) = thread.block.get() {
            block.unmap();
            block.announce(layout::state::ENDED_THREAD);
        }
        let (mapping, bytes) = thread.mapping.get();
        system::unmap(mapping, bytes);
    }
}
