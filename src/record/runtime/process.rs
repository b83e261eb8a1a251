//! Starts the recording of a process, again after a fork, and replaces glibc's control of profiling.

use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::layout::{self, Process, RANK_VARIABLES};
use crate::next::{self, Next};
use crate::state::{self, COUNTS_CALLS, IDLE, LEFT_TO_GLIBC, MODE, NEW, PROCESS, RECORDING};
use crate::system::{self, Clock, syscall};
use crate::{arch, libc, memory, modules, sandbox, threads, timer};

static ANNOUNCED_PID: AtomicU64 = AtomicU64::new(0);
// A forked child inherits these.
static ATTACHED_PID: AtomicU64 = AtomicU64::new(0);
static RANK: AtomicU64 = AtomicU64::new(0);
static IS_PAUSED: AtomicBool = AtomicBool::new(false);
static IS_IN_OTHER_NAMESPACE: AtomicBool = AtomicBool::new(false);

/// The arguments of a `__monstartup` that came before glibc had started, as when the first library to be initialised
/// does not need glibc. They are passed on if glibc's runtime takes over.
static EARLY_RANGE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

static MONSTARTUP: Next = Next::new(c"__monstartup");
static MONCONTROL: Next = Next::new(c"moncontrol");
static MCLEANUP: Next = Next::new(c"_mcleanup");

/// Other libraries' constructors may run first, so every way into the runtime calls this.
pub fn start() {
    let is_before_libc = memory::head().is_none() && !libc::has_started();
    if !is_before_libc && MODE.0.compare_exchange(NEW, IDLE, Acquire, Relaxed).is_ok() {
        system::without_signals(|| {
            let is_attached = memory::head().is_some() || attach().is_some();
            MODE.0.store(if is_attached { announce() } else { LEFT_TO_GLIBC }, Release);
        });
        let [low, high] = EARLY_RANGE.each_ref().map(|end| end.swap(0, Relaxed));
        if high != 0 {
            forward_to_glibc(&MONSTARTUP, low, high);
        }
    }
}

/// Before Linux 4.14 there is no `MADV_WIPEONFORK`, and only this handler detects a fork.
extern "C" fn start_in_child() {
    // The program's own handler may have run first, and made a counted call.
    if ANNOUNCED_PID.load(Relaxed) != system::pid() {
        MODE.0.store(NEW, Relaxed);
    }
    start();
}

fn attach() -> Option<()> {
    arch::prepare();
    state::MCOUNT.find();
    #[cfg(target_arch = "x86_64")]
    state::FENTRY.find();
    // Only glibc has it.
    let on_fork = libc::__register_atfork().filter(|_| next::program_uses_the_c_library())?;
    memory::open()?;
    // SAFETY: the page holds only `MODE`, and the handler lives as long as the process.
    unsafe {
        syscall!(MADVISE, &raw const MODE, size_of_val(&MODE), memory::MADV_WIPEONFORK);
        on_fork(0, 0, start_in_child, 0);
    }
    ATTACHED_PID.store(system::pid(), Relaxed);
    RANK.store(rank().map_or(0, |rank| rank + 1), Relaxed);
    sandbox::prepare();
    threads::prepare();
    Some(())
}

fn rank() -> Option<u64> {
    let text = RANK_VARIABLES.iter().find_map(|name| libc::variable(name))?;
    str::from_utf8(text).ok()?.parse::<u32>().ok().map(u64::from)
}

/// Tells the collector of this process and its one thread, and returns the mode to go on in.
fn announce() -> u32 {
    PROCESS.store(null_mut(), Relaxed);
    state::HEAP.store(null_mut(), Relaxed);
    timer::forget_watchdog();
    let has_forked = ANNOUNCED_PID.swap(system::pid(), Relaxed) != 0;
    let (Some(head), Some(block)) = (memory::head(), memory::take(size_of::<Process>())) else {
        memory::count_unrecorded_thread();
        return IDLE;
    };
    if let Some(namespace) = system::inode_of(c"/proc/self/ns/pid".as_ptr().cast()) {
        IS_IN_OTHER_NAMESPACE.store(namespace != head.pid_namespace.load(Relaxed), Relaxed);
    }
    // SAFETY: the block has that size, and is never unmapped.
    let process: &Process = unsafe { block.contents() };
    process.serial.store(head.last_serial.fetch_add(1, Relaxed) + 1, Relaxed);
    process.pid.store(if IS_IN_OTHER_NAMESPACE.load(Relaxed) { 0 } else { system::pid() }, Relaxed);
    process.rank.store(RANK.load(Relaxed), Relaxed);
    process.counts_calls.store(COUNTS_CALLS.load(Relaxed).into(), Relaxed);
    process.started.store(sandbox::nanoseconds(Clock::Monotonic), Relaxed);
    process.first_pause.store(IS_PAUSED.load(Relaxed).into(), Relaxed);
    block.announce(layout::state::PROCESS);
    PROCESS.store(block.address as *mut Process, Release);
    if has_forked {
        modules::announce_again();
    } else {
        modules::list_all();
    }
    threads::start_first_thread();
    timer::start_watchdog();
    #[cfg(heap)]
    crate::heap::blocks::start(process);
    running_mode()
}

fn running_mode() -> u32 {
    if IS_PAUSED.load(Relaxed) { IDLE } else { RECORDING }
}

/// Calls glibc's function if glibc does the profiling, and says whether it does.
fn forward_to_glibc(function: &Next, first: usize, second: usize) -> bool {
    start();
    let is_left = MODE.0.load(Acquire) == LEFT_TO_GLIBC;
    if is_left {
        // SAFETY: each caller passes on its own arguments.
        unsafe { function.call([first, second, 0, 0]) };
    }
    is_left
}

/// A program linked with `-pg` calls this before `main`.
#[unsafe(no_mangle)]
extern "C" fn __monstartup(low: usize, high: usize) {
    if !forward_to_glibc(&MONSTARTUP, low, high) {
        if MODE.0.load(Relaxed) == NEW {
            EARLY_RANGE[0].store(low, Relaxed);
            EARLY_RANGE[1].store(high, Relaxed);
        }
        state::note_counted_code();
        timer::ignore_sigprof();
        moncontrol(1);
    }
}

#[unsafe(no_mangle)]
extern "C" fn monstartup(low: usize, high: usize) {
    __monstartup(low, high);
}

#[unsafe(no_mangle)]
extern "C" fn moncontrol(is_on: c_int) {
    if !forward_to_glibc(&MONCONTROL, is_on as usize, 0)
        && let Some(process) = state::process()
    {
        IS_PAUSED.store(is_on == 0, Relaxed);
        if is_on == 0 && process.first_pause.load(Relaxed) == 0 {
            process.first_pause.store(sandbox::nanoseconds(Clock::Monotonic).max(1), Relaxed);
        }
        MODE.0.store(running_mode(), Release);
    }
}

/// In a forked child, the lock on the list of modules may be held by a thread that is no more.
pub fn can_list_modules() -> bool {
    !sandbox::is_active() && ATTACHED_PID.load(Relaxed) == system::pid()
}

/// This is where glibc writes `gmon.out`. The collector has everything already, except plug-ins under an older glibc.
#[unsafe(no_mangle)]
extern "C" fn _mcleanup() {
    if !forward_to_glibc(&MCLEANUP, 0, 0) && can_list_modules() {
        modules::list_all();
    }
}
