//! The heap's part of a thread's record.

use core::cell::Cell;
use core::num::NonZeroU64;
use core::sync::atomic::Ordering::Relaxed;

use super::sampler::Sampler;
use super::thread_roots::ThreadRoots;
use crate::layout::{Word, option};
use crate::system::Clock;
use crate::{memory, sandbox};

/// In each of the collector's rounds, a thread reads the clock for so many events, and then for one in so many.
const TIMED_EVENTS: u64 = 64;

/// It starts as zeros.
pub struct ThreadState {
    pub sampler: Sampler,
    /// Who called the `operator new` that is running, until its block is counted.
    pub caller_of_new: Cell<Option<NonZeroU64>>,
    /// The address and the size of the last block that it allocated.
    pub latest_block: Cell<[u64; 2]>,
    pub roots: ThreadRoots,
    pub clock: EventClock,
    pub window: [Word; 512],
    pub snapshot: [Word; 66 << 10],
}

/// Spares a busy thread most readings of the clock where every block is recorded.
pub struct EventClock {
    round: Cell<u64>,
    events: Cell<u64>,
    nanoseconds: Cell<u64>,
}

impl EventClock {
    pub fn nanoseconds(&self) -> u64 {
        let round = memory::head().map_or(0, |head| head.rounds.load(Relaxed));
        let events = if self.round.replace(round) == round { self.events.get() + 1 } else { 0 };
        self.events.set(events);
        if events < TIMED_EVENTS || events.is_multiple_of(TIMED_EVENTS) || !memory::has_option(option::EVERY_BLOCK) {
            self.nanoseconds.set(sandbox::nanoseconds(Clock::Monotonic));
        }
        self.nanoseconds.get()
    }
}
