//! Looks at the live blocks at the last moment of a process that exits, by whichever function it does.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use super::blocks::{PID, Recorder};
use super::live::LiveBlocks;
use super::reader::Reader;
use super::shadow::{COUNTED, HAS_UNKNOWN_BLOCKS};
use super::{allocator, calls, imports, lost, pause, retained};
use crate::arch::{self, REGISTER_COUNT, STACK_POINTER};
use crate::libc::weak;
use crate::next::Next;
use crate::{process, sandbox, state, system};

/// `exit` is no longer than this, and no farther up the stack from a handler than the next.
const EXIT_CODE_BYTES: u64 = 64;
const EXIT_FRAMES_BYTES: u64 = 1024;
/// On x86-64, the function that `exit` calls pushes the registers of its callers first.
const SAVED_REGISTERS_BYTES: u64 = 48;

static EXIT: Next = Next::new(c"exit");

type Register = unsafe extern "C" fn(handler: extern "C" fn(), argument: usize, library: usize) -> c_int;
weak!(__cxa_atexit: Register);
weak!(__cxa_at_quick_exit: Register);

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destruct;

pub fn prepare() {
    for next in [&EXIT, &POSIX_EXIT, &C_EXIT] {
        next.find();
    }
    if let Some(register) = __cxa_at_quick_exit() {
        // SAFETY: the runtime is never unloaded.
        unsafe { register(at_the_end, 0, 0) };
    }
}

/// The destructors of libraries run later, and a handler that is registered now runs after them all.
extern "C" fn destruct() {
    if let Some(register) = __cxa_atexit().filter(|_| state::heap().is_some()) {
        if process::can_list_modules() {
            imports::check_all(&allocator::FUNCTIONS);
        }
        // SAFETY: the runtime is never unloaded.
        unsafe { register(at_the_end, 0, 0) };
    }
}

macro_rules! immediate_exit {
    ($name:ident, $next:ident, $text:literal) => {
        static $next: Next = Next::new($text);

        #[unsafe(no_mangle)]
        extern "C" fn $name(status: c_int) {
            at_the_end();
            // SAFETY: it is its own argument.
            unsafe { $next.call([status as usize, 0, 0, 0]) };
        }
    };
}
immediate_exit!(_exit, POSIX_EXIT, c"_exit");
immediate_exit!(_Exit, C_EXIT, c"_Exit");

/// Its frame is small, since stale words in it would pass for pointers.
#[inline(never)]
extern "C" fn at_the_end() {
    if state::heap().is_some() && !sandbox::is_active() {
        inspect_once(&arch::own_registers());
    }
}

#[inline(never)]
fn inspect_once(registers: &[u64; REGISTER_COUNT]) {
    let pid = system::pid();
    if PID.load(Relaxed) != pid {
        return;
    }
    // A signal handler may exit while the runtime was at work beneath it.
    let Some(recorder) = calls::recorder().filter(|recorder| !recorder.own().roots.is_busy()) else { return };
    if PID.compare_exchange(pid, u64::MAX, Relaxed, Relaxed).is_err() {
        return;
    }
    if COUNTED.is_empty() {
        return recorder.set_lost_bytes(0);
    }
    let stack_pointer = above_the_frames_of_exit(registers[STACK_POINTER]);
    recorder.own().roots.save(|number| if number == STACK_POINTER { stack_pointer } else { registers[number] });
    system::without_signals(|| pause::with_others_paused(|| _ = inspect(recorder)));
}

fn inspect(recorder: Recorder) -> Option<()> {
    let reader = Reader::new()?;
    let blocks = LiveBlocks::list(&reader)?;
    if !HAS_UNKNOWN_BLOCKS.load(Relaxed) {
        lost::report(recorder, &blocks, &reader);
    }
    retained::release(recorder, &blocks, &reader);
    Some(())
}

/// The frames within `exit` lie where those of `main` were, and their unused words still hold its pointers.
fn above_the_frames_of_exit(stack_pointer: u64) -> u64 {
    let exit = EXIT.find() as u64;
    let returns_into_exit = |word: u64| (exit + 1..exit + EXIT_CODE_BYTES).contains(&word);
    let mut words = (stack_pointer..stack_pointer + EXIT_FRAMES_BYTES).step_by(8);
    let found = words.find(|&address| system::word_at(address).is_some_and(returns_into_exit));
    found.map_or(stack_pointer, |address| address - SAVED_REGISTERS_BYTES)
}
