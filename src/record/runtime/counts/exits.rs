//! Starts counting, serves the exits from the cache, and lets the program go on alone if it cannot be counted further.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::protocol::{FAULTS, request, stop};
use super::thread::CountedThread;
use super::{process, signals, system_calls};
use crate::arch::translation::layout::{Point, traits};
use crate::arch::{self, Registers};
use crate::system::{self, syscall};
use crate::{libc, memory};

const SIG_SETMASK: u64 = 2;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Says whether the thread is to go on in the cache.
pub extern "C" fn start(returns_to: u64) -> bool {
    if HAS_STARTED.load(Relaxed) || !libc::has_started() {
        return false;
    }
    HAS_STARTED.store(true, Relaxed);
    let Some(thread) = first_thread() else { return false };
    let (all, before) = (u64::MAX, &raw mut thread.processor.signal_mask);
    // SAFETY: both sets have the size that is passed.
    unsafe { syscall!(RT_SIGPROCMASK, SIG_SETMASK, &raw const all, before, system::SIGSET_BYTES) };
    signals::take_over_handlers();
    thread.processor.registers.next = returns_to;
    dispatch(thread);
    true
}

/// gmonr notices a program that never announces itself.
fn first_thread() -> Option<&'static mut CountedThread> {
    memory::open()?;
    process::choose_place();
    process::start()?;
    let thread = CountedThread::create()?;
    thread.announce()?;
    if arch::has_shadow_stack() {
        process::note_stop(stop::SHADOW_STACK);
        return None;
    }
    // SAFETY: an area stays mapped.
    unsafe { thread.processor.make_current() }.then_some(thread)
}

/// The thread's registers are the program's, and it is to go on in the cache.
fn dispatch(thread: &mut CountedThread) {
    let program = thread.processor.registers;
    thread.processor.registers = thread.processor.dispatching(&program, process::code());
}

pub extern "C" fn on_child(thread: &mut CountedThread) {
    if thread.has_forked && thread.start_process_after_fork().is_none() {
        memory::count_unrecorded_thread();
        return signals::stop_counting(stop::NO_MEMORY);
    }
    match thread.announce() {
        Some(_) => dispatch(thread),
        None => signals::stop_counting(stop::NO_ANSWER),
    }
}

pub extern "C" fn on_exit(thread: &mut CountedThread) {
    let real = thread.processor.registers;
    let Some(point) = process::point(thread.processor.exit as usize) else { arch::trap() };
    let program = thread.processor.program_state(&real, &point, 0);
    let served = serve(thread, &point, real, program);
    thread.processor.registers = served.inspect_err(|&reason| signals::stop_counting(reason)).unwrap_or(program);
}

/// Gives the registers to go on with, or a reason to stop.
fn serve(
    thread: &mut CountedThread,
    point: &Point,
    mut real: Registers,
    mut program: Registers,
) -> Result<Registers, u64> {
    if process::has_stopped() {
        return Err(stop::NO_ANSWER);
    }
    if point.has(traits::TRANSLATE) {
        let arguments = [thread.processor.exit.into(), program.next, real.slot()];
        let answer = ask_with_stack(thread, &program, request::TRANSLATE, &arguments).ok_or(stop::NO_ANSWER)?;
        if answer != FAULTS {
            program.next = answer;
        }
        return Ok(program);
    }
    real.next = process::code() + u64::from(point.resume);
    if point.has(traits::REFILL) {
        refill(thread, point, &program).ok_or(stop::NO_ANSWER)?;
        return Ok(real);
    }
    Ok(system_calls::intercept(thread, &program)?.map_or(real, |result| real.after_system_call(result)))
}

fn ask_with_stack(thread: &CountedThread, program: &Registers, request: u64, arguments: &[u64]) -> Option<u64> {
    let words = thread.shared().mailbox.registers.iter();
    words.zip(program.in_dwarf_order()).for_each(|(word, value)| word.store(value, Relaxed));
    thread.ask(request, arguments)
}

/// Each block takes a stack whenever it has run about a period's worth of instructions. The distances vary, but depend
/// only on the block and its count, so equal runs take equal stacks.
fn refill(thread: &CountedThread, point: &Point, program: &Registers) -> Option<()> {
    let (shared, block) = (thread.shared(), point.block as usize);
    let (mailbox, countdown, credit) = (&shared.mailbox, shared.countdowns.get(block)?, shared.credits.get(block)?);
    let (left, given) = (countdown.load(Relaxed), credit.load(Relaxed));
    // A signal handler has run the same block meanwhile.
    if left.cast_signed() >= 0 {
        return Some(());
    }
    let starts_region = point.has(traits::STARTS_REGION) && mailbox.samples_regions.load(Relaxed) != 0;
    if given != 0 || (starts_region && mailbox.sampled_block.load(Relaxed) != block as u64) {
        ask_with_stack(thread, program, request::SAMPLE, &[block as u64])?;
    }
    let mean = mailbox.period.load(Relaxed).checked_div(point.instructions.into())?.max(1);
    let random = (given << 12 | point.address & 0xfff).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24;
    let more = 1 + random % mean + if given == 0 { 0 } else { mean / 2 };
    countdown.store(left.wrapping_add(more), Relaxed);
    credit.store(given + more, Relaxed);
    Some(())
}
