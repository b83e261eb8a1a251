//! Counts blocks as they come and go, and sends the collector those that are sampled.

use core::num::NonZeroU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::entry::HeapBlock;
use super::every_block;
use super::libraries::{self, Owner};
use super::sampler;
use super::shadow::{self, COUNTED};
use super::thread::ThreadState;
use crate::layout::{Heap, Process, ThreadHeap, Word, heap_gap, hidden_heap};
use crate::libc::weak;
use crate::state::{self, RecordedThread};
use crate::{arch, memory, sandbox, snapshot, system};

/// The threads would slow each other down if they shared every change at once.
const MAX_UNSETTLED_BYTES: u64 = 32 << 10;

static HIDDEN: Word = Word::new(0);
/// The process whose blocks these are, until it exits. A child of `vfork` shares its memory, and must leave it alone.
pub static PID: Word = Word::new(0);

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
        shadow::HAS_UNKNOWN_BLOCKS.store(true, Relaxed);
    }
    PID.store(system::pid(), Relaxed);
    every_block::start();
    process.hidden_heap.store(HIDDEN.load(Relaxed), Relaxed);
    sampler::reset(state::thread().map(|thread| &thread.heap.sampler));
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
    thread: &'static RecordedThread,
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
    pub fn own(self) -> &'static ThreadState {
        &self.thread.heap
    }

    #[inline(always)]
    pub fn allocations(self) -> u64 {
        self.counts.allocations.load(Relaxed)
    }

    pub fn latest_block_holds(self, address: usize) -> bool {
        let [start, bytes] = self.own().latest_block.get();
        (address as u64).wrapping_sub(start) <= bytes
    }

    #[inline(always)]
    pub fn allocated(self, address: u64, bytes: u64, caller: u64) {
        let own = self.own();
        let caller = own.caller_of_new.take().map_or(caller, NonZeroU64::get);
        let Some(entry) = COUNTED.entry(address, true) else { return self.note_full_shadow() };
        if let Some(earlier) = entry.take() {
            note_gap(heap_gap::UNSEEN_FREE);
            self.freed(address, earlier);
        }
        own.latest_block.set([address, bytes]);
        add(&self.counts.allocations, 1);
        add(&self.counts.allocated, bytes);
        let live = self.heap.live.load(Relaxed).wrapping_add(add(&self.counts.unsettled, bytes));
        if live.cast_signed() > self.counts.peak.load(Relaxed).cast_signed() {
            self.counts.peak.store(live, Relaxed);
        }
        let is_sampled = own.sampler.count_down(caller, bytes) && self.sample(caller, address, bytes, live);
        let owner = libraries::owner_of(caller);
        let block = HeapBlock { bytes, is_sampled, is_from_a_library: owner != Owner::Program };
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
    pub fn restore(self, address: u64, block: HeapBlock) {
        if let Some(entry) = COUNTED.entry(address, false) {
            entry.set(block);
        }
    }

    /// Call it before the address can be given out again.
    #[inline(always)]
    pub fn freed(self, address: u64, block: HeapBlock) {
        add(&self.counts.unsettled, block.bytes.wrapping_neg());
        self.settle_if_due();
        if block.is_sampled {
            self.log_free(address);
        }
    }

    #[inline(always)]
    fn settle_if_due(self) {
        let unsettled = self.counts.unsettled.load(Relaxed).cast_signed().unsigned_abs();
        if unsettled > MAX_UNSETTLED_BYTES || sampler::takes_every_block() {
            self.thread.settle_heap();
        }
    }

    #[cold]
    fn log_free(self, address: u64) {
        let live = self.heap.live.load(Relaxed).wrapping_add(self.counts.unsettled.load(Relaxed));
        self.log(&[address, live, self.own().clock.nanoseconds()], &[]);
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
        let is_logged = self.own().roots.while_busy(append).is_some();
        if !is_logged {
            self.heap.lost_events.fetch_add(1, Relaxed);
        }
        is_logged
    }

    #[cold]
    fn note_full_shadow(self) {
        shadow::HAS_UNKNOWN_BLOCKS.store(true, Relaxed);
        note_gap(heap_gap::NO_ROOM);
    }

    /// Says whether the block was sent to the collector.
    #[cold]
    #[inline(never)]
    fn sample(self, caller: u64, address: u64, bytes: u64, live: u64) -> bool {
        let (sampler, registers) = (&self.own().sampler, arch::own_registers());
        let log_block = |distance: u64, hash: u64, snapshot: &[Word]| {
            let time = self.own().clock.nanoseconds();
            self.log(&[address, live, time, bytes, distance, self.thread.tid.get(), hash], snapshot)
        };
        if every_block::is_on() {
            let hash = every_block::hash_of_stack(&registers, self.thread, self.heap).unwrap_or(0);
            let known = every_block::place_of(hash);
            let is_new = hash == 0 || known.load(Acquire) != hash;
            let is_logged = log_block(0, hash, if is_new { self.snapshot(&registers) } else { &[] });
            if is_new && is_logged {
                known.store(hash, Release);
            }
            return is_logged;
        }
        let Some(distance) = sampler.confirm(caller, bytes) else { return false };
        let snapshot = self.snapshot(&registers);
        let is_logged = log_block(distance, 0, snapshot);
        sampler.restart(caller, snapshot.len() as u64, self.heap, self.counts);
        is_logged
    }

    fn snapshot(self, registers: &[u64]) -> &'static [Word] {
        let ThreadState { snapshot, window, .. } = self.own();
        &snapshot[..snapshot::write(snapshot, self.thread, window, |number| registers[number]).unwrap_or(0)]
    }
}
