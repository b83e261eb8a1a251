//! Counts blocks as they come and go, and samples them at random distances, as jemalloc and tcmalloc do.

use core::cell::Cell;
use core::num::NonZeroU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::entry::Block;
use super::libraries::{self, Owner};
use super::pause::ThreadRoots;
use super::shadow::{self, COUNTED};
use super::{every_block, exit};
use crate::layout::{Heap, Process, ThreadHeap, Word, heap_event, heap_gap, hidden_heap};
use crate::libc::weak;
use crate::state::{self, Countdown, HeapSampler, SITES, Thread};
use crate::{arch, memory, sandbox, snapshot};

/// So many of a process's first allocations are all sampled.
const WHOLE_ALLOCATIONS: u64 = 4096;
/// After them, the distance is this part of all that was allocated, up to a limit.
const SAMPLES_IN_THE_PAST: u64 = 512;
const MAX_DISTANCE_BYTES: u64 = 512 << 10;
/// Where blocks are large, the limit is so many of them instead.
const MAX_DISTANCE_BLOCKS: u64 = 256;
/// A site starts at this distance, which doubles after every few samples. So a rare one is found beside busy ones.
const FIRST_DISTANCE_BYTES: u64 = 16;
const SAMPLES_PER_DOUBLING: u64 = 3;
/// A snapshot of this size costs twice what a small one does.
const COSTLY_WORDS: u64 = 1024;
/// The threads would slow each other down if they shared every change at once.
const MAX_UNSETTLED_BYTES: u64 = 32 << 10;

static SAMPLES_BY_SITE: [Word; SITES] = [const { Word::new(0) }; SITES];
/// That of the busy sites. It is zero while all blocks are sampled.
static USUAL_DISTANCE: Word = Word::new(0);
static SEEDS: Word = Word::new(0);
static HIDDEN: Word = Word::new(0);

weak!(__sanitizer_get_allocated_size: extern "C" fn());

/// `is_first` says whether calls to `malloc` come to the runtime at all.
pub fn prepare(is_first: bool) {
    if __sanitizer_get_allocated_size().is_some() {
        HIDDEN.store(hidden_heap::SANITIZER, Relaxed);
    } else if !is_first {
        HIDDEN.store(hidden_heap::OWN_ALLOCATOR, Relaxed);
    }
    if let (Some(process), reason @ 1..) = (state::process(), HIDDEN.load(Relaxed)) {
        process.hidden_heap.store(reason, Relaxed);
        state::HEAP.store(core::ptr::null_mut(), Relaxed);
    }
}

/// For a process that is new or has just forked.
pub fn start(process: &Process) {
    // SAFETY: it has one thread, which is not within the allocator.
    if unsafe { shadow::inherit() }.is_none() {
        exit::HAS_UNKNOWN_BLOCKS.store(true, Relaxed);
    }
    exit::start();
    every_block::start();
    process.hidden_heap.store(HIDDEN.load(Relaxed), Relaxed);
    SAMPLES_BY_SITE.iter().chain([&USUAL_DISTANCE, &SEEDS]).for_each(|word| word.store(0, Relaxed));
    if let Some(sampler) = state::thread().map(|thread| &thread.heap) {
        for site in &sampler.sites {
            site.distance.set(0);
            site.until_sample.set(0);
        }
        sampler.reported.set([0; 2]);
    }
    if HIDDEN.load(Relaxed) == 0
        && let Some(block) = memory::take(size_of::<Heap>())
    {
        process.heap.store(block.number as u64 + 1, Release);
        state::HEAP.store(block.address as *mut Heap, Release);
    }
}

#[cold]
pub fn note_gap(gap: u64) {
    if let Some(heap) = state::heap() {
        heap.gaps.fetch_or(gap, Relaxed);
    }
}

/// What a thread needs to record its blocks.
#[derive(Clone, Copy)]
pub struct Recorder {
    heap: &'static Heap,
    thread: &'static Thread,
    counts: &'static ThreadHeap,
}

/// Only the thread itself writes to it, so this needs no atomic addition.
#[inline(always)]
fn add(count: &Word, more: u64) -> u64 {
    let sum = count.load(Relaxed).wrapping_add(more);
    count.store(sum, Relaxed);
    sum
}

impl Recorder {
    #[inline(always)]
    pub fn of_this_thread() -> Option<Self> {
        let thread = state::thread().filter(|_| state::mode() != state::NEW)?;
        Some(Self { heap: state::heap()?, thread, counts: &thread.shared()?.heap })
    }

    #[inline(always)]
    pub fn caller_of_new(self) -> &'static Cell<Option<NonZeroU64>> {
        &self.thread.heap.caller_of_new
    }

    #[inline(always)]
    pub fn roots(self) -> &'static ThreadRoots {
        &self.thread.heap.roots
    }

    #[inline(always)]
    pub fn allocations(self) -> u64 {
        self.counts.allocations.load(Relaxed)
    }

    pub fn latest_block_holds(self, address: usize) -> bool {
        let [start, bytes] = self.thread.heap.latest_block.get();
        (address as u64).wrapping_sub(start) <= bytes
    }

    #[inline(always)]
    pub fn allocated(self, address: u64, bytes: u64, caller: u64) {
        let sampler = &self.thread.heap;
        let caller = sampler.caller_of_new.take().map_or(caller, NonZeroU64::get);
        let Some(entry) = COUNTED.entry(address, true) else { return self.note_full_shadow() };
        if let Some(earlier) = entry.take() {
            note_gap(heap_gap::UNSEEN_FREE);
            self.freed(address, earlier);
        }
        sampler.latest_block.set([address, bytes]);
        add(&self.counts.allocations, 1);
        add(&self.counts.allocated, bytes);
        let live = self.heap.live.load(Relaxed).wrapping_add(add(&self.counts.unsettled, bytes));
        if live.cast_signed() > self.counts.peak.load(Relaxed).cast_signed() {
            self.counts.peak.store(live, Relaxed);
        }
        let site = caller as usize % SITES;
        let is_sampled = sampler.sites[site].runs_out(bytes) && self.sample(site, address, bytes, live);
        let owner = libraries::owner_of(caller);
        let block = Block { bytes, is_sampled, is_from_a_library: owner != Owner::Program };
        match owner {
            Owner::System => {
                self.freed(address, block);
                shadow::add_uncounted(address, block).unwrap_or_else(|| self.note_full_shadow());
            }
            Owner::Program | Owner::Library => entry.set(block),
        }
        self.settle_if_due();
    }

    /// For a block whose entry was taken, and which was not freed after all.
    pub fn restore(self, address: u64, block: Block) {
        if let Some(entry) = COUNTED.entry(address, false) {
            entry.set(block);
        }
    }

    /// Call it before the address can be given out again.
    #[inline(always)]
    pub fn freed(self, address: u64, block: Block) {
        add(&self.counts.unsettled, block.bytes.wrapping_neg());
        self.settle_if_due();
        if block.is_sampled {
            self.log_a_free(address);
        }
    }

    #[inline(always)]
    fn settle_if_due(self) {
        let unsettled = self.counts.unsettled.load(Relaxed).cast_signed().unsigned_abs();
        if unsettled > MAX_UNSETTLED_BYTES || USUAL_DISTANCE.load(Relaxed) == 0 {
            self.thread.settle_heap();
        }
    }

    #[cold]
    fn log_a_free(self, address: u64) {
        let live = self.heap.live.load(Relaxed).wrapping_add(self.counts.unsettled.load(Relaxed));
        self.log(&[address, live, self.thread.heap.clock.nanoseconds()], &[]);
    }

    pub fn log_lost_block(self, address: u64) {
        self.log(&[address], &[]);
    }

    pub fn set_lost_bytes(self, bytes: u64) {
        self.heap.lost.store(bytes + 1, Relaxed);
    }

    /// Says whether there was room.
    fn log(self, fields: &[u64], snapshot: &[Word]) -> bool {
        let fill = |record: &[Word]| {
            let values = fields.iter().copied().chain(snapshot.iter().map(|word| word.load(Relaxed)));
            record.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        };
        let append = || self.heap.events.append(fields.len() + snapshot.len(), !sandbox::is_active(), fill);
        let is_logged = self.roots().while_busy(append).is_some();
        if !is_logged {
            self.heap.lost_events.fetch_add(1, Relaxed);
        }
        is_logged
    }

    #[cold]
    fn note_full_shadow(self) {
        exit::HAS_UNKNOWN_BLOCKS.store(true, Relaxed);
        note_gap(heap_gap::NO_ROOM);
    }

    /// Whether the collector will hear of the block.
    #[cold]
    #[inline(never)]
    fn sample(self, site: usize, address: u64, bytes: u64, live: u64) -> bool {
        let (sampler, registers) = (&self.thread.heap, arch::own_registers());
        if every_block::is_on() {
            let hash = every_block::hash_of_stack(&registers, self.thread, self.heap).unwrap_or(0);
            let known = every_block::place_of(hash);
            let is_new = hash == 0 || known.load(Acquire) != hash;
            let snapshot = if is_new { self.snapshot(&registers) } else { &[] };
            let is_logged = self.log_block([address, live, bytes, 0, hash], snapshot);
            if is_new && is_logged {
                known.store(hash, Release);
            }
            return is_logged;
        }
        // A thread's first block from a site must stand the same chance as any other.
        if sampler.sites[site].distance.get() == 0 {
            start_countdown(sampler, site);
            if !sampler.sites[site].runs_out(bytes) {
                return false;
            }
        }
        let snapshot = self.snapshot(&registers);
        let is_logged = self.log_block([address, live, bytes, sampler.sites[site].distance.get(), 0], snapshot);
        USUAL_DISTANCE.store(self.next_distance(1 + snapshot.len() as u64 / COSTLY_WORDS), Relaxed);
        SAMPLES_BY_SITE[site].fetch_add(1, Relaxed);
        start_countdown(sampler, site);
        is_logged
    }

    fn snapshot(self, registers: &[u64]) -> &'static [Word] {
        let HeapSampler { snapshot, window, .. } = &self.thread.heap;
        &snapshot[..snapshot::write(snapshot, self.thread, window, |number| registers[number]).unwrap_or(0)]
    }

    fn log_block(self, [address, live, bytes, distance, hash]: [u64; 5], snapshot: &[Word]) -> bool {
        let time = self.thread.heap.clock.nanoseconds();
        self.log(&[address, live, time, bytes, distance, self.thread.tid.get(), hash], snapshot)
    }

    /// It depends only on what the program has done, so equal runs get equal samples.
    fn next_distance(self, effort: u64) -> u64 {
        let own = [&self.counts.allocations, &self.counts.allocated].map(|count| count.load(Relaxed));
        let reported = self.thread.heap.reported.replace(own);
        let allocations = self.heap.allocations.fetch_add(own[0] - reported[0], Relaxed) + (own[0] - reported[0]);
        let more_bytes = own[1].wrapping_sub(reported[1]);
        let allocated = self.heap.allocated.fetch_add(more_bytes, Relaxed).wrapping_add(more_bytes);
        if allocations * effort.div_ceil(4) < WHOLE_ALLOCATIONS {
            return 0;
        }
        let limit = MAX_DISTANCE_BYTES.max((allocated / allocations).saturating_mul(MAX_DISTANCE_BLOCKS));
        (allocated / SAMPLES_IN_THE_PAST).clamp(1, limit).saturating_mul(effort)
    }
}

impl Countdown {
    #[inline(always)]
    fn runs_out(&self, bytes: u64) -> bool {
        self.until_sample.update(|left| left.saturating_sub(heap_event::cost(bytes, self.distance.get())));
        self.until_sample.get() == 0
    }
}

fn start_countdown(sampler: &HeapSampler, site: usize) {
    let doublings = SAMPLES_BY_SITE[site].load(Relaxed) / SAMPLES_PER_DOUBLING;
    let distance = USUAL_DISTANCE.load(Relaxed).min(FIRST_DISTANCE_BYTES << doublings.min(48));
    sampler.sites[site].distance.set(distance);
    sampler.sites[site].until_sample.set(draw(sampler, distance));
}

/// From the exponential distribution. It does without floating point, whose flags belong to the program.
fn draw(sampler: &HeapSampler, distance: u64) -> u64 {
    const FRACTION_BITS: u32 = 16;
    const LN_2: u128 = 45_426;
    if sampler.random.get() == 0 {
        sampler.random.set((SEEDS.fetch_add(1, Relaxed) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    }
    sampler
        .random
        .update(|state| state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
    let uniform = (sampler.random.get() >> 32) + 1;
    let (mut logarithm, mut mantissa) = (u64::from(uniform.ilog2()), uniform << 31 >> uniform.ilog2());
    for _ in 0..FRACTION_BITS {
        mantissa = (mantissa * mantissa) >> 31;
        let next_bit = mantissa >> 32;
        logarithm = logarithm << 1 | next_bit;
        mantissa >>= next_bit;
    }
    let halvings = u128::from((32 << FRACTION_BITS) - logarithm);
    ((u128::from(distance) * halvings * LN_2) >> (2 * FRACTION_BITS)) as u64
}
