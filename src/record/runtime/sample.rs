//! The timers, and the signal handler that copies a thread's registers and stack into its queue.

use core::arch::naked_asm;
use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{MAX_FRAMES, Word, sample};
use crate::system::{self, syscall};
use crate::threads::{self, Thread};
use crate::{memory, modules, process};

/// glibc keeps this signal for itself, to spread `setuid` over threads. So it lets no program block it, wait for it or
/// reset its handler, and glibc's own handler ignores a timer.
const SIGNAL: u64 = 33;
const SIGPROF: u64 = 27;
/// `SA_SIGINFO`, `SA_RESTORER` and `SA_RESTART`.
const HANDLER_FLAGS: u64 = 0x1400_0004;
const SA_ONSTACK: u64 = 0x0800_0000;
const SIG_IGN: usize = 1;
const SI_TIMER: c_int = -2;
const CLOCK_THREAD_CPUTIME_ID: u64 = 3;
const SIGEV_THREAD_ID: u32 = 4;

/// Beyond this much of a stack, only the records that frame pointers link are copied.
const MAX_COPY_WORDS: usize = 32 << 10;
/// Enough for the frames of glibc that call `main` or a thread's routine.
const ROOT_WORDS: usize = 256;
const MAX_WINDOWS: usize = 256;

/// For each of DWARF's register numbers, its place in `gregset_t`.
const GREGS: [usize; sample::REGISTER_COUNT] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
const RBP: usize = 10;
const RSP: usize = 15;
const RIP: usize = 16;

type Handler = extern "C" fn(c_int, &SignalInfo, &Context);

static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The start of a timer's `siginfo_t`.
#[repr(C)]
struct SignalInfo {
    _number_and_errno: [c_int; 2],
    code: c_int,
    _padding_and_timer: [c_int; 2],
    overruns: u32,
}

/// The start of `ucontext_t`.
#[repr(C)]
struct Context {
    _flags_link_and_stack: [u64; 5],
    registers: [u64; 17],
}

fn handler_of(signal: u64) -> usize {
    let mut action = [0; 4];
    // SAFETY: that is the size of the kernel's `sigaction`, which starts with the handler.
    unsafe { syscall!(system::RT_SIGACTION, signal, 0, action.as_mut_ptr(), system::SIGSET_BYTES) };
    action[0]
}

fn set_handler(signal: u64, handler: Handler, flags: u64) {
    #[unsafe(naked)]
    extern "C" fn restore() {
        naked_asm!("mov rax, {}", "syscall", const system::RT_SIGRETURN)
    }
    let action = [handler as usize as u64, HANDLER_FLAGS | flags, restore as *const () as u64, u64::MAX];
    // SAFETY: the handler runs with every signal blocked, and is safe at any point of the program.
    unsafe { syscall!(system::RT_SIGACTION, signal, action.as_ptr(), 0, system::SIGSET_BYTES) };
}

/// Needed again after the first thread is created, when glibc installs its own.
pub fn install_handler() {
    let installed = handler_of(SIGNAL);
    if installed != on_signal as *const () as usize {
        GLIBC_HANDLER.store(installed, Release);
        set_handler(SIGNAL, on_signal, SA_ONSTACK);
    }
}

/// Under glibc's runtime `SIGPROF` has a handler, so programs built with `-pg` feel free to set its timer.
pub fn tolerate_sigprof() {
    extern "C" fn ignore(_: c_int, _: &SignalInfo, _: &Context) {}
    if handler_of(SIGPROF) == 0 {
        set_handler(SIGPROF, ignore, SA_ONSTACK);
    }
}

/// The first expiry comes at the next tick that finds the thread running, or short threads would never be seen.
pub fn start_timer(tid: u64) -> Option<c_int> {
    install_handler();
    let mut event = [0u32; 16];
    [event[2], event[3], event[4]] = [SIGNAL as u32, SIGEV_THREAD_ID, tid as u32];
    let interval_and_first = [0, memory::head()?.period_nanoseconds.load(Relaxed), 0, 1];
    let mut timer: c_int = 0;
    // SAFETY: these are a `sigevent` and an `itimerspec`.
    unsafe {
        syscall!(system::TIMER_CREATE, CLOCK_THREAD_CPUTIME_ID, event.as_ptr(), &raw mut timer)?;
        syscall!(system::TIMER_SETTIME, timer, 0, interval_and_first.as_ptr())?;
    }
    Some(timer)
}

pub fn stop_timer(timer: c_int) {
    // SAFETY: the timer is the runtime's own.
    unsafe { syscall!(system::TIMER_DELETE, timer) };
}

extern "C" fn on_signal(signal: c_int, info: &SignalInfo, context: &Context) {
    let glibc_handler = GLIBC_HANDLER.load(Acquire);
    if info.code != SI_TIMER && glibc_handler > SIG_IGN {
        // SAFETY: it was installed for this signal.
        let glibc_handler: Handler = unsafe { core::mem::transmute(glibc_handler) };
        glibc_handler(signal, info, context);
    } else if process::is_recording()
        && let Some(thread) = threads::current()
    {
        modules::notice(context.registers[RIP]);
        thread.note_name();
        enqueue(thread, &context.registers, 1 + u64::from(info.overruns));
    }
}

fn enqueue(thread: &Thread, registers: &[u64; 17], weight: u64) {
    let Some(shared) = thread.shared() else { return };
    let written = shared.written.load(Relaxed);
    if shared.read.load(Acquire) == written {
        shared.origin.store(written, Relaxed);
    }
    let free = shared.queue.get(written.wrapping_sub(shared.origin.load(Relaxed)) as usize..).unwrap_or_default();
    let Some((start, room)) = free.split_first_chunk::<{ sample::PIECES }>() else {
        shared.lost_samples.fetch_add(weight, Relaxed);
        return;
    };
    for (word, index) in start[sample::REGISTERS..].iter().zip(GREGS) {
        word.store(registers[index], Relaxed);
    }
    // The fuller the queue, the less of it one sample may take.
    let mut pieces = Pieces { room: &room[..room.len() / 4], used: 0, end: 0 };
    pieces.copy_stack(thread, registers[RSP], registers[RBP]);
    let length = (sample::PIECES + pieces.used) as u64;
    start[sample::LENGTH].store(length, Relaxed);
    start[sample::WEIGHT].store(weight, Relaxed);
    shared.written.store(written.wrapping_add(length), Release);
}

/// The pieces of stack in a sample.
struct Pieces<'q> {
    room: &'q [Word],
    used: usize,
    /// The address after the last piece.
    end: u64,
}

/// A copy of the memory at an address.
struct Excerpt<'w>(u64, &'w [Word]);

impl<'w> Excerpt<'w> {
    /// The stack may be a coroutine's and end anywhere, so the kernel does the reading.
    fn of(address: u64, room: &'w [Word]) -> Self {
        Self(address, room.get(..system::read_memory(address, room)).unwrap_or_default())
    }

    /// The caller's frame pointer and the return address.
    fn frame_record(&self, address: u64) -> Option<&'w [Word; 2]> {
        self.1.get((address.checked_sub(self.0)? / 8) as usize..)?.first_chunk()
    }
}

impl<'q> Pieces<'q> {
    fn copy_stack(&mut self, thread: &'q Thread, stack_pointer: u64, frame_pointer: u64) {
        let top = thread.stack_top.get();
        let words = (top.wrapping_sub(stack_pointer) / 8) as usize;
        let wanted = words.min(MAX_COPY_WORDS).min(self.room.len() / 2);
        let copy = self.add(stack_pointer, wanted, |room| Excerpt::of(stack_pointer, room));
        if copy.1.len() < words {
            self.follow_frame_pointers(copy, frame_pointer, &thread.window);
            let root = top.saturating_sub(8 * ROOT_WORDS as u64).max(self.end);
            self.add(root, (top.saturating_sub(root) / 8) as usize, |room| Excerpt::of(root, room));
        }
    }

    fn follow_frame_pointers(&mut self, mut copy: Excerpt<'q>, mut frame: u64, window: &'q [Word]) {
        let mut windows = 0;
        for _ in 0..MAX_FRAMES {
            if copy.frame_record(frame).is_none() && windows < MAX_WINDOWS {
                copy = Excerpt::of(frame, window);
                windows += 1;
            }
            let Some(record) = copy.frame_record(frame) else { return };
            if frame >= self.end {
                self.add(frame, record.len(), |room| {
                    room.iter().zip(record).for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
                    Excerpt(frame, room)
                });
            }
            match record[0].load(Relaxed) {
                caller if caller > frame && caller % 8 == 0 => frame = caller,
                _ => return,
            }
        }
    }

    /// Adds a piece of at most `words`, if there is room.
    fn add(&mut self, address: u64, words: usize, fill: impl FnOnce(&'q [Word]) -> Excerpt<'q>) -> Excerpt<'q> {
        let Some([start, length, room @ ..]) = self.room.get(self.used..self.used + 2 + words) else {
            return Excerpt(address, &[]);
        };
        let copy = fill(room);
        start.store(address, Relaxed);
        length.store(copy.1.len() as u64, Relaxed);
        self.used += 2 + copy.1.len();
        self.end = address.wrapping_add(8 * copy.1.len() as u64);
        copy
    }
}
