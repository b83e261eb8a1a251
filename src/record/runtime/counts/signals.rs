//! Runs the program's signal handlers from the cache, and shows them the program's own addresses and registers.

use core::ptr::null;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::process;
use super::protocol::stop;
use super::thread::CountedThread;
use crate::arch::translation::layout::traits;
use crate::arch::{self, Hidden, Interrupted, MAX_HANDLERS, Registers, SignalFrame, call};
use crate::system::{self, SIGSET_BYTES, syscall};

const EFAULT: i64 = 14;
const SIG_BLOCK: u64 = 0;
const SIG_IGN: u64 = 1;
const LAST_SIGNAL: u64 = 64;

/// The kernel's `struct sigaction`, which starts with the handler.
type Action = [u64; 4];

/// Every handler that the program has had. The kernel knows each by an entry that has its number, so which signal has
/// which handler stays the kernel's affair, also in a child of `vfork`.
static HANDLERS: [AtomicU64; MAX_HANDLERS] = [const { AtomicU64::new(0) }; MAX_HANDLERS];

/// `None` if there are too many.
fn entry_for(handler: u64) -> Option<u64> {
    if handler <= SIG_IGN {
        return Some(handler);
    }
    let has_or_takes =
        |it: &AtomicU64| it.compare_exchange(0, handler, Relaxed, Relaxed).err().is_none_or(|it| it == handler);
    HANDLERS.iter().position(has_or_takes).map(arch::handler_entry)
}

fn handler_behind(entry: u64) -> u64 {
    arch::handler_number(entry).and_then(|number| HANDLERS.get(number)).map_or(entry, |handler| handler.load(Relaxed))
}

/// Does the work of `rt_sigaction`.
///
/// # Safety
/// The arguments must be what that asks for.
pub unsafe fn set_action([signal, new, old, set_bytes, ..]: [u64; 6]) -> Option<i64> {
    // SAFETY: the caller's promise.
    unsafe {
        // All signals are blocked already, so this only asks whether the kernel can read the word.
        let is_readable = |word: u64| syscall!(RT_SIGPROCMASK, SIG_BLOCK, word, 0, SIGSET_BYTES).is_some();
        if new != 0 && !(is_readable(new) && is_readable(new + 24)) {
            return Some(-EFAULT);
        }
        let mut action = (new != 0).then(|| (new as *const Action).read_unaligned());
        if let Some([handler, ..]) = &mut action {
            *handler = entry_for(*handler)?;
        }
        let new = action.as_ref().map_or(null(), |action| action.as_ptr());
        let result = system::call_for_error(call::RT_SIGACTION, &[signal, new as u64, old, set_bytes]);
        if result == 0 && old != 0 {
            (old as *mut u64).write_unaligned(handler_behind((old as *const u64).read_unaligned()));
        }
        Some(result)
    }
}

fn replace_handlers(replacement: impl Fn(u64) -> u64) {
    for signal in 1..=LAST_SIGNAL {
        let mut action: Action = [0; 4];
        // SAFETY: that is the kernel's `sigaction`, and only its handler changes.
        unsafe {
            system::call_for_error(call::RT_SIGACTION, &[signal, 0, action.as_mut_ptr() as u64, SIGSET_BYTES]);
            let handler = replacement(action[0]);
            if core::mem::replace(&mut action[0], handler) != handler {
                system::call_for_error(call::RT_SIGACTION, &[signal, action.as_ptr() as u64, 0, SIGSET_BYTES]);
            }
        }
    }
}

/// For those that were set before counting began.
pub fn take_over_handlers() {
    replace_handlers(|handler| entry_for(handler).unwrap_or(handler));
}

/// The program gets its own handlers back. Its other threads leave the cache at their next exit.
pub fn stop_counting(reason: u64) {
    process::note_stop(reason);
    replace_handlers(handler_behind);
}

pub extern "C" fn on_signal(thread: &mut CountedThread, handler: usize, signal: u64, frame: &mut SignalFrame) {
    thread.processor.registers = enter_handler(thread, handler, signal, frame);
}

/// Gives the real registers with which the handler starts.
fn enter_handler(thread: &mut CountedThread, handler: usize, signal: u64, frame: &mut SignalFrame) -> Registers {
    let mut real = frame.registers();
    match thread.processor.settle(&mut real) {
        Interrupted::Handler(handler, signal) => {
            // SAFETY: the kernel has set up that handler, and it has not touched its stack.
            real = enter_handler(thread, handler, signal, unsafe { SignalFrame::of(&real, false) });
        }
        Interrupted::Exit => {
            let offset = process::point(thread.processor.exit as usize).map_or(0, |point| point.offset);
            real.next = process::code() + u64::from(offset);
        }
        Interrupted::Code => {}
    }
    let program = show_program_state(thread, real, frame);
    let program = program.entering_handler(handler_behind(arch::handler_entry(handler)), signal, frame);
    // Each step would end in added code and leave the program where it was.
    if real.is_single_stepping() {
        stop_counting(stop::INSTRUCTION);
        return program;
    }
    thread.processor.dispatching(&program, process::code())
}

fn show_program_state(thread: &CountedThread, mut real: Registers, frame: &mut SignalFrame) -> Registers {
    let Some((point, bytes_past)) = process::point_at(real.next) else {
        frame.hidden = Hidden::default();
        frame.set_registers(&real);
        return real;
    };
    let program = thread.processor.program_state(&real, &point, bytes_past);
    if frame.address == real.next {
        frame.address = program.next;
    }
    // The handler's own exits will overwrite this one's number.
    if point.has(traits::EXITS) {
        real.next -= bytes_past;
    }
    frame.hidden = real.hide(&point, &program, process::GENERATION.load(Relaxed));
    frame.set_registers(&program);
    thread.note_interruption(point.block, program.next, false);
    program
}

/// Does the work of `rt_sigreturn`. The interrupted code goes on where it was, unless the handler has chosen otherwise.
pub fn leave_handler(thread: &mut CountedThread) -> ! {
    // SAFETY: the program is about to pass that frame to the kernel.
    let frame = unsafe { SignalFrame::of(&thread.processor.registers, true) };
    let (program, hidden) = (frame.registers(), frame.hidden);
    let [next, stack_pointer] = hidden.shown;
    let is_unchanged = (next, stack_pointer) == (program.next, program.stack_pointer())
        && hidden.generation == process::GENERATION.load(Relaxed);
    let real = match process::point_at(hidden.next).filter(|_| is_unchanged) {
        Some((point, _)) => {
            thread.note_interruption(point.block, program.next, true);
            thread.processor.real_state(&program, &point, &hidden)
        }
        None => thread.processor.dispatching(&program, process::code()),
    };
    frame.set_registers(&real);
    frame.return_from_it()
}
