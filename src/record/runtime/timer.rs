//! The timers of CPU time, and the handler of their signal.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use crate::arch::{self, Context};
use crate::state::{self, RecordedThread};
use crate::system::{self, syscall};
use crate::{memory, sample, sandbox};

/// glibc keeps this signal for itself, to spread `setuid` over threads. So it lets no program block it, wait for it or
/// reset its handler, and glibc's own handler ignores a timer.
pub const SIGNAL: u64 = 33;
/// The other signal that glibc keeps. It installs a handler only to cancel a thread, and that too ignores a timer.
const WATCHDOG_SIGNAL: u64 = 32;
const WATCHDOG_PERIODS: u64 = 4;
const NO_TIMER: c_int = -1;
/// Longer than any `exec` takes.
const POSTPONEMENT_NANOSECONDS: u64 = 250_000_000;
const SIGPROF: u64 = 27;
const SA_SIGINFO: u64 = 4;
const SA_RESTORER: u64 = 0x0400_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_ONSTACK: u64 = 0x0800_0000;
const SIG_IGN: usize = 1;
const SI_TIMER: c_int = -2;
const CLOCK_THREAD_CPUTIME_ID: u64 = 3;
const SIGEV_THREAD_ID: u32 = 4;

type Handler = extern "C" fn(c_int, &SignalInfo, &Context);

static FLAGS: AtomicU64 = AtomicU64::new(SA_SIGINFO | SA_RESTORER | SA_RESTART | SA_ONSTACK);
static WATCHDOG_TIMER: AtomicI32 = AtomicI32::new(NO_TIMER);
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The start of a timer's `siginfo_t`.
#[repr(C)]
struct SignalInfo {
    _number_and_errno: [c_int; 2],
    code: c_int,
    _padding_and_timer: [c_int; 2],
    overruns: u32,
    value: u64,
}

fn handler_of(signal: u64) -> usize {
    let mut action = [0; 4];
    // SAFETY: that is the size of the kernel's `sigaction`, which starts with the handler.
    unsafe { syscall!(RT_SIGACTION, signal, 0, action.as_mut_ptr(), system::SIGSET_BYTES) };
    action[0]
}

fn set_handler(signal: u64, handler: Handler) {
    let restore = arch::return_from_signal;
    let action = [handler as usize as u64, FLAGS.load(Relaxed), restore as *const () as u64, u64::MAX];
    // SAFETY: the handler runs with every signal blocked, and is safe at any point of the program.
    unsafe { syscall!(RT_SIGACTION, signal, action.as_ptr(), 0, system::SIGSET_BYTES) };
}

/// Needed again after the first thread is created, when glibc installs its own.
pub fn install_handler() {
    let installed = handler_of(SIGNAL);
    if installed != on_signal as *const () as usize {
        GLIBC_HANDLER.store(installed, Release);
        set_handler(SIGNAL, on_signal);
    }
    // Once a thread is cancelled, the watchdog would go to glibc's handler, and on whatever small stack is in use.
    if wraps_glibc_handler() && WATCHDOG_TIMER.load(Relaxed) != NO_TIMER {
        stop(WATCHDOG_TIMER.swap(NO_TIMER, Relaxed));
    }
}

/// From now on samples are taken on each thread's own stack, as glibc takes them.
pub fn avoid_signal_stacks() {
    FLAGS.fetch_and(!SA_ONSTACK, Relaxed);
    for (signal, handler) in [(SIGNAL, on_signal as Handler), (WATCHDOG_SIGNAL, on_watchdog), (SIGPROF, ignore)] {
        if handler_of(signal) == handler as usize {
            set_handler(signal, handler);
        }
    }
}

extern "C" fn ignore(_: c_int, _: &SignalInfo, _: &Context) {}

/// Under glibc's runtime `SIGPROF` has a handler, so programs built with `-pg` feel free to set its timer.
pub fn ignore_sigprof() {
    if handler_of(SIGPROF) == 0 {
        set_handler(SIGPROF, ignore);
    }
}

/// glibc replaces the handler when it creates its first thread, and no wrapper sees one for `aio_read` or `SIGEV_THREAD`.
/// So until then, a slower timer in the first thread puts the handler back.
pub fn start_watchdog() {
    if handler_of(WATCHDOG_SIGNAL) <= SIG_IGN {
        set_handler(WATCHDOG_SIGNAL, on_watchdog);
    }
    if !wraps_glibc_handler() {
        WATCHDOG_TIMER.store(create(WATCHDOG_SIGNAL, system::tid(), WATCHDOG_PERIODS, 0).unwrap_or(NO_TIMER), Relaxed);
    }
}

extern "C" fn on_watchdog(_: c_int, _: &SignalInfo, _: &Context) {
    restore_handler();
}

pub fn restore_handler() {
    if state::process().is_some() && !wraps_glibc_handler() && !sandbox::is_active() {
        install_handler();
    }
}

fn wraps_glibc_handler() -> bool {
    GLIBC_HANDLER.load(Relaxed) > SIG_IGN
}

/// A forked child has none of its parent's timers, and their numbers will be given out again.
pub fn forget_watchdog() {
    WATCHDOG_TIMER.store(NO_TIMER, Relaxed);
}

/// The signal carries the thread, since a program may have changed its thread pointer when that arrives.
pub fn start(thread: &'static RecordedThread) -> Option<c_int> {
    install_handler();
    create(SIGNAL, thread.tid.get(), 1, &raw const *thread as u64)
}

/// The first expiry comes at the next tick that finds the thread running, or short threads would never be seen.
fn create(signal: u64, tid: u64, periods: u64, value: u64) -> Option<c_int> {
    let mut event = [0u32; 16];
    [event[0], event[1]] = [value as u32, (value >> 32) as u32];
    [event[2], event[3], event[4]] = [signal as u32, SIGEV_THREAD_ID, tid as u32];
    let mut timer: c_int = 0;
    // SAFETY: that is a `sigevent`.
    unsafe { syscall!(TIMER_CREATE, CLOCK_THREAD_CPUTIME_ID, event.as_ptr(), &raw mut timer) }?;
    set(timer, periods, 1)?;
    Some(timer)
}

fn set(timer: c_int, periods: u64, first_nanoseconds: u64) -> Option<u64> {
    let interval_and_first = [0, periods * memory::head()?.period_nanoseconds.load(Relaxed), 0, first_nanoseconds];
    // SAFETY: that is an `itimerspec`.
    unsafe { syscall!(TIMER_SETTIME, timer, 0, interval_and_first.as_ptr()) }
}

/// Keeps this thread's timers from expiring during an `exec`. If that fails, they go on by themselves.
pub fn postpone() {
    if let Some(timer) = state::thread().and_then(|thread| thread.timer.get()) {
        set(timer, 1, POSTPONEMENT_NANOSECONDS);
    }
    set(WATCHDOG_TIMER.load(Relaxed), WATCHDOG_PERIODS, POSTPONEMENT_NANOSECONDS);
}

pub fn stop(timer: c_int) {
    // SAFETY: the timer is the runtime's own.
    unsafe { syscall!(TIMER_DELETE, timer) };
}

extern "C" fn on_signal(signal: c_int, info: &SignalInfo, context: &Context) {
    #[cfg(heap)]
    if info.code == crate::heap::thread_roots::SI_QUEUE {
        return crate::heap::thread_roots::on_signal(info.value, context);
    }
    let glibc_handler = GLIBC_HANDLER.load(Acquire);
    if info.code != SI_TIMER && glibc_handler > SIG_IGN {
        // SAFETY: it was installed for this signal.
        let glibc_handler: Handler = unsafe { core::mem::transmute(glibc_handler) };
        glibc_handler(signal, info, context);
    } else if info.code == SI_TIMER && state::mode() == state::RECORDING {
        // SAFETY: `start` gave the timer its thread, whose record outlives it.
        let thread = unsafe { &*(info.value as *const RecordedThread) };
        sample::take(thread, context, 1 + u64::from(info.overruns));
    }
}
