//! Chooses the blocks that get a stack. Each thread counts down the bytes to its next sample at each call site.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use super::distance;
use crate::layout::{Heap, ThreadHeap, Word, heap_event};

/// Call sites are told apart by the last byte of their address, which is the same in every run.
const SITES: usize = 256;

static SAMPLES_BY_SITE: [Word; SITES] = [const { Word::new(0) }; SITES];
static PROCESS_MEAN: Word = Word::new(0);
static SEEDS: Word = Word::new(0);

/// A thread's. It starts as zeros.
pub struct Sampler {
    sites: [Countdown; SITES],
    random: Cell<u64>,
    /// The thread's allocations and their bytes, as far as it has added them to the process's.
    reported: Cell<[u64; 2]>,
}

struct Countdown {
    mean: Cell<u64>,
    /// Of the distance that was drawn.
    remaining: Cell<u64>,
}

/// For a process that is new or has just forked, with the sampler of its one thread.
pub fn reset(sampler: Option<&Sampler>) {
    for word in SAMPLES_BY_SITE.iter().chain([&PROCESS_MEAN, &SEEDS]) {
        word.store(0, Relaxed);
    }
    if let Some(sampler) = sampler {
        for site in &sampler.sites {
            site.mean.set(0);
            site.remaining.set(0);
        }
        sampler.reported.set([0; 2]);
    }
}

#[inline(always)]
pub fn takes_every_block() -> bool {
    PROCESS_MEAN.load(Relaxed) == 0
}

impl Sampler {
    /// Says whether the countdown of the call site has run out.
    #[inline(always)]
    pub fn count_down(&self, caller: u64, bytes: u64) -> bool {
        let Countdown { mean, remaining } = &self.sites[caller as usize % SITES];
        remaining.set(remaining.get().saturating_sub(heap_event::cost(bytes, mean.get())));
        remaining.get() == 0
    }

    /// For a block whose countdown has run out: the mean distance at which it is sampled. A thread's first block from a
    /// site had no countdown yet, and must stand the same chance as any other.
    pub fn confirm(&self, caller: u64, bytes: u64) -> Option<u64> {
        let mean = &self.sites[caller as usize % SITES].mean;
        if mean.get() == 0 {
            self.start_countdown(caller);
            if !self.count_down(caller, bytes) {
                return None;
            }
        }
        Some(mean.get())
    }

    /// After a sample.
    pub fn restart(&self, caller: u64, snapshot_words: u64, heap: &Heap, counts: &ThreadHeap) {
        let own = [&counts.allocations, &counts.allocated].map(|count| count.load(Relaxed));
        let reported = self.reported.replace(own);
        let report = |total: &Word, index: usize| {
            let more = own[index].wrapping_sub(reported[index]);
            total.fetch_add(more, Relaxed).wrapping_add(more)
        };
        let mean = distance::process_mean(report(&heap.allocations, 0), report(&heap.allocated, 1), snapshot_words);
        PROCESS_MEAN.store(mean, Relaxed);
        SAMPLES_BY_SITE[caller as usize % SITES].fetch_add(1, Relaxed);
        self.start_countdown(caller);
    }

    fn start_countdown(&self, caller: u64) {
        if self.random.get() == 0 {
            self.random.set((SEEDS.fetch_add(1, Relaxed) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        }
        self.random.update(distance::next_random);
        let site = caller as usize % SITES;
        let mean = distance::site_mean(PROCESS_MEAN.load(Relaxed), SAMPLES_BY_SITE[site].load(Relaxed));
        self.sites[site].mean.set(mean);
        self.sites[site].remaining.set(distance::exponential(self.random.get(), mean));
    }
}
