//! Gives each thread its block, its timer and a stack for signals, and takes them back.

use core::arch::{asm, global_asm, naked_asm};
use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use crate::layout::{self, MAX_TABLES, Word, state};
use crate::libc::{self, Next, ThreadAttributes};
use crate::memory::{self, Mapped};
use crate::system::{self, syscall};
use crate::{count, process, sandbox, signal_stack, timer};

const SEAT_BYTES: u64 = signal_stack::BYTES + size_of::<Thread>() as u64;
/// The kernel places no other mapping this close to the main thread's stack.
const MAIN_STACK_BYTES: u64 = 120 << 20;
/// More than glibc's record of a thread takes, with a guard page.
const THREAD_RECORD_BYTES: u64 = 8192;
const PR_GET_NAME: u64 = 16;

global_asm!(
    ".section .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl gmonr_thread",
    ".hidden gmonr_thread",
    "gmonr_thread: .zero 8",
    ".text",
);

static PTHREAD_CREATE: Next = Next::new(c"pthread_create");
static THRD_CREATE: Next = Next::new(c"thrd_create");
/// Its destructor tells when a thread ends.
static KEY: AtomicU32 = AtomicU32::new(u32::MAX);
/// Threads that have begun to end. They may still make counted calls, so a later thread cleans up after them.
static ENDING: AtomicPtr<Thread> = AtomicPtr::new(null_mut());

/// What only this process knows of a thread. It lies just above the thread's stack for signals, and starts as zeros.
pub struct Thread {
    start: Cell<Start>,
    tid: Cell<u64>,
    timer: Cell<Option<c_int>>,
    block: Cell<Option<Mapped>>,
    next_ending: Cell<*mut Thread>,
    pub tables: [Cell<Option<Mapped>>; MAX_TABLES],
    /// No frame lies above this address. Zero if it is not known.
    pub stack_top: Cell<u64>,
    /// So many bytes beneath `stack_top` belong to this stack, if they are mapped at all.
    pub stack_bytes: Cell<u64>,
    /// Room for the signal handler, which may be on a small stack of the program's.
    pub window: [Word; 512],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Start {
    routine: usize,
    argument: usize,
}

/// Looking a function up takes the loader's lock, which is best done before there are threads.
pub fn find_functions() {
    PTHREAD_CREATE.find();
}

pub fn prepare() {
    // SAFETY: the key is only read by threads that start later.
    unsafe { libc::pthread_key_create(KEY.as_ptr(), end) };
}

pub fn current() -> Option<&'static Thread> {
    let thread: *const Thread;
    // SAFETY: the word is null or this thread's own `Thread`, which outlives it.
    unsafe {
        asm!("mov {0}, [rip + gmonr_thread@GOTTPOFF]", "mov {0}, fs:[{0}]", out(reg) thread, options(nostack));
        thread.as_ref()
    }
}

/// The main thread, or the one that forked, whose block, tables and timer were its parent's.
pub fn start_the_first() {
    ENDING.store(null_mut(), Relaxed);
    count::forget_table();
    match current() {
        Some(forked) => forked.begin(),
        None => _ = adopt(),
    }
}

/// Starts on a thread that did not come through the wrappers below, such as one of glibc's own.
pub fn adopt() -> Option<&'static Thread> {
    let thread = Thread::new()?;
    if system::tid() == system::pid() {
        thread.stack_top.set(libc::__libc_stack_end().copied().unwrap_or(0));
        thread.stack_bytes.set(MAIN_STACK_BYTES);
    }
    thread.begin();
    Some(thread)
}

impl Thread {
    fn new() -> Option<&'static Self> {
        let Some(seat) = system::map(0, SEAT_BYTES, system::READ_AND_WRITE, system::MAP_FRESH, system::NO_FILE) else {
            memory::note_an_unrecorded_thread();
            return None;
        };
        // SAFETY: the memory is there. Zeros are valid for every field, except that `Option`s must be written.
        unsafe {
            let thread = (seat + signal_stack::BYTES) as *mut Self;
            (&raw mut (*thread).timer).write(Cell::new(None));
            (&raw mut (*thread).block).write(Cell::new(None));
            for table in 0..MAX_TABLES {
                (&raw mut (*thread).tables[table]).write(Cell::new(None));
            }
            thread.as_ref()
        }
    }

    fn signal_stack(&self) -> u64 {
        &raw const *self as u64 - signal_stack::BYTES
    }

    pub fn shared(&self) -> Option<&'static layout::Thread> {
        // SAFETY: the block has that size, and stays until the thread is gone.
        self.block.get().map(|block| unsafe { block.contents() })
    }

    fn begin(&'static self) {
        // SAFETY: the word is this thread's own, and the key has the destructor `end`.
        unsafe {
            asm!("mov {0}, [rip + gmonr_thread@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) self);
            libc::pthread_setspecific(KEY.load(Relaxed), (&raw const *self).cast());
        }
        self.tid.set(system::tid());
        self.timer.set(None);
        self.tables.iter().for_each(|table| table.set(None));
        self.block.set(memory::take(size_of::<layout::Thread>()));
        if let (Some(block), Some(shared), Some(process)) = (self.block.get(), self.shared(), process::current()) {
            shared.process_serial.store(process.serial.load(Relaxed), Relaxed);
            shared.tid.store(self.tid.get(), Relaxed);
            self.note_name();
            block.announce(state::THREAD);
            // SAFETY: it is unmapped only by `release`.
            unsafe { signal_stack::offer(self.signal_stack()) };
            self.timer.set(timer::start(self.tid.get()));
        }
        if self.timer.get().is_none() {
            memory::note_an_unrecorded_thread();
        }
    }

    pub fn note_name(&self) {
        if let Some(shared) = self.shared()
            && !sandbox::is_active()
        {
            // SAFETY: a name has at most 16 bytes.
            unsafe { syscall!(system::PRCTL, PR_GET_NAME, shared.name.as_ptr()) };
        }
    }

    fn add_to_ending(&self) {
        _ = ENDING.try_update(Release, Relaxed, |next| {
            self.next_ending.set(next);
            Some((&raw const *self).cast_mut())
        });
    }

    /// # Safety
    /// The thread must be gone or never have started, and `self` must not be used again.
    unsafe fn release(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.tables.iter().filter_map(Cell::get).for_each(|table| table.unmap());
            if let Some(block) = self.block.get() {
                block.unmap();
                block.announce(state::ENDED_THREAD);
            }
            system::unmap(self.signal_stack(), SEAT_BYTES);
        }
    }
}

extern "C" fn end(_: *const c_void) {
    process::start();
    let Some(thread) = current() else { return };
    if let Some(timer) = thread.timer.take() {
        timer::stop(timer);
    }
    signal_stack::withdraw(thread.signal_stack());
    thread.note_name();
    release_the_ended();
    thread.add_to_ending();
}

fn release_the_ended() {
    let mut next = ENDING.swap(null_mut(), Acquire);
    // SAFETY: the swap made the list this thread's alone, and each entry is mapped until it is released here.
    while let Some(thread) = unsafe { next.as_ref() } {
        next = thread.next_ending.get();
        if system::thread_is_gone(thread.tid.get()) {
            // SAFETY: it is gone, and off the list.
            unsafe { thread.release() };
        } else {
            thread.add_to_ending();
        }
    }
}

/// Jumps to the program's routine, so that no frame of the runtime lies in the way of `pthread_exit`.
#[unsafe(naked)]
extern "C" fn enter(thread: &'static Thread) {
    extern "C" fn begin(thread: &'static Thread, stack_pointer: u64) -> Start {
        // The frames of glibc's `start_thread` and `clone` lie above.
        let top = stack_pointer + 1024;
        thread.stack_top.set(top);
        // The size that was asked for includes the thread's variables and glibc's record of it.
        let above = libc::pthread_self().wrapping_add(THREAD_RECORD_BYTES).wrapping_sub(top);
        thread.stack_bytes.update(|bytes| bytes.saturating_sub(above));
        system::without_signals(|| thread.begin());
        thread.start.get()
    }
    naked_asm!(
        ".cfi_startproc",
        "mov rsi, rsp",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {begin}",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rdx",
        "jmp rax",
        ".cfi_endproc",
        begin = sym begin,
    )
}

/// `create` is given the routine and the argument to start with, and returns zero if it succeeds.
fn create_recorded(
    start: Start,
    attributes: Option<&ThreadAttributes>,
    create: impl FnOnce(usize, usize) -> c_int,
) -> c_int {
    process::start();
    let Some(thread) = process::current().and_then(|_| Thread::new()) else {
        return create(start.routine, start.argument);
    };
    thread.start.set(start);
    thread.stack_bytes.set(libc::stack_bytes(attributes));
    let result = create(enter as *const () as usize, &raw const *thread as usize);
    timer::install_handler();
    if result != 0 {
        // SAFETY: it never started.
        unsafe { thread.release() };
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(
    id: usize,
    attributes: Option<&ThreadAttributes>,
    routine: usize,
    argument: usize,
) -> c_int {
    let address = attributes.map_or(0, |attributes| &raw const *attributes as usize);
    // SAFETY: these are its arguments.
    create_recorded(Start { routine, argument }, attributes, |routine, argument| unsafe {
        PTHREAD_CREATE.call([id, address, routine, argument])
    })
}

#[unsafe(no_mangle)]
extern "C" fn thrd_create(id: usize, routine: usize, argument: usize) -> c_int {
    // SAFETY: these are its arguments.
    create_recorded(Start { routine, argument }, None, |routine, argument| unsafe {
        THRD_CREATE.call([id, routine, argument, 0])
    })
}
