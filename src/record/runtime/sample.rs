//! Puts a sample in a thread's queue. This runs in a signal handler.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::arch::{Context, REGISTER_COUNT};
use crate::layout::{Word, sample};
use crate::state::{self, RecordedThread};
use crate::system::{self, Clock, syscall};
use crate::{descriptor, modules, sandbox, snapshot};

const PR_GET_NAME: u64 = 16;

/// `weight` is the number of periods that the sample stands for.
pub fn take(thread: &RecordedThread, mut context: &Context, weight: u64) {
    // A signal that comes at the same tick, such as the program's own `SIGPROF`, is set up first.
    while let Some(earlier) = context.before_pending_handler() {
        context = earlier;
    }
    modules::notice(context.register(REGISTER_COUNT - 1));
    note_name(thread);
    let Some(shared) = thread.shared() else { return };
    let written = shared.written.load(Relaxed);
    if shared.read.load(Acquire) == written {
        shared.origin.store(written, Relaxed);
    }
    let free = shared.queue.get(written.wrapping_sub(shared.origin.load(Relaxed)) as usize..).unwrap_or_default();
    // The fuller the queue, the less of it one sample may take.
    match write(&free[..free.len() / 4], thread, context, weight) {
        Some(length) => shared.written.store(written.wrapping_add(length), Release),
        None => _ = shared.lost_samples.fetch_add(weight, Relaxed),
    }
}

/// Gives the sample's length.
fn write(room: &[Word], thread: &RecordedThread, context: &Context, weight: u64) -> Option<u64> {
    let (start, room) = room.split_first_chunk::<{ sample::SNAPSHOT }>()?;
    let length = sample::SNAPSHOT + snapshot::write(room, thread, &thread.window, |number| context.register(number))?;
    start[sample::LENGTH].store(length as u64, Relaxed);
    start[sample::WEIGHT].store(weight, Relaxed);
    start[sample::TIME].store(sandbox::nanoseconds(Clock::Monotonic), Relaxed);
    start[sample::CHARGED].store(sandbox::nanoseconds(Clock::Charged), Relaxed);
    start[sample::CHARGED_TO_USER].store(sandbox::nanoseconds(Clock::ChargedToUser), Relaxed);
    for (held, [futex, holder]) in start[sample::HELD_LOCKS..].iter().zip(&state::process()?.watched_locks) {
        let (futex, holder) = (futex.load(Relaxed), holder.load(Relaxed));
        let is_own = |word: u64| word as u32 == thread.tid.get() as u32;
        let is_held = futex != 0 && !sandbox::is_active() && system::word_at(holder).is_some_and(is_own);
        held.store(if is_held { futex } else { 0 }, Relaxed);
    }
    for (number, word) in start[sample::VECTORS..sample::FILE_LENGTH].iter().enumerate() {
        word.store(context.vector_if_subnormals_count(number), Relaxed);
    }
    start[sample::FILE_LENGTH].store(descriptor::write_name(context, &start[sample::FILE..]).unwrap_or(0), Relaxed);
    Some(length as u64)
}

pub fn note_name(thread: &RecordedThread) {
    if let Some(shared) = thread.shared()
        && !sandbox::is_active()
    {
        // SAFETY: a name has at most 16 bytes.
        unsafe { syscall!(PRCTL, PR_GET_NAME, shared.name.as_ptr()) };
    }
}
