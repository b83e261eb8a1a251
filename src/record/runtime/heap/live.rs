//! The blocks that are live when the process exits, in a form that finds the block that holds an address.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::entry::{BYTES_PER_CELL, Entry};
use super::reader::{Reader, scratch_words};
use super::shadow::COUNTED;
use super::table::{LEAF_SPAN, Table};
use crate::layout::Word;

/// A pointer into such a block is near its start. The larger ones are few, and are listed.
pub const SMALL_BYTES: u64 = 4096;
/// The addresses that one [`Bits`] stands for.
const BITS_SPAN: u64 = 64 * BYTES_PER_CELL;

/// Each has a bit for every eight bytes.
#[repr(C)]
struct Bits {
    starts: Cell<u64>,
    reached: Cell<u64>,
}

static BITS: Table<{ BITS_SPAN / size_of::<Bits>() as u64 }> = Table::new();

/// Ranges by rising address, in room that is fixed.
pub struct Ranges {
    room: &'static [[Word; 2]],
    count: Cell<usize>,
}

pub struct LiveBlocks {
    pub count: usize,
    /// From the first one's start to the last one's end.
    span: Range<u64>,
    large: Ranges,
    /// The starts of blocks that have yet to be searched for pointers. Unlike a stack, a queue lets the processor fetch
    /// several at once.
    queue: &'static [Word],
    queued: Cell<(usize, usize)>,
}

/// With the bit of that address.
#[inline(always)]
fn bits_at(address: u64, may_grow: bool) -> Option<(&'static Bits, u64)> {
    // SAFETY: the cell of such an address is aligned for it, and only the thread that exits uses the table.
    let bits = unsafe { &*BITS.cell(address & !(BITS_SPAN - 1), may_grow)?.cast() };
    Some((bits, 1 << (address % BITS_SPAN / BYTES_PER_CELL)))
}

impl Ranges {
    pub fn with_room_for(count: usize) -> Option<Self> {
        Some(Self { room: scratch_words(2 * count)?.as_chunks().0, count: Cell::new(0) })
    }

    /// One that finds no room is left out.
    pub fn push(&self, range: Range<u64>) {
        if let Some([start, end]) = self.room.get(self.count.get()) {
            start.store(range.start, Relaxed);
            end.store(range.end, Relaxed);
            self.count.update(|count| count + 1);
        }
    }

    #[inline(always)]
    pub fn find(&self, address: u64) -> Option<Range<u64>> {
        let ranges = self.room.get(..self.count.get())?;
        let [start, end] = ranges.get(ranges.partition_point(|[_, end]| end.load(Relaxed) <= address))?;
        Some(start.load(Relaxed)..end.load(Relaxed)).filter(|range| range.start <= address)
    }
}

impl LiveBlocks {
    /// Only once, and while no other thread runs.
    pub fn list(reader: &Reader) -> Option<Self> {
        let large = Ranges::with_room_for(COUNTED.leaves().count() * (LEAF_SPAN / SMALL_BYTES) as usize)?;
        let (mut count, mut start, mut end, mut has_room) = (0, u64::MAX, 0, true);
        COUNTED.for_each(reader, |address, block| {
            count += 1;
            (start, end) = (start.min(address), end.max(address + block.bytes.max(1)));
            match bits_at(address, true) {
                Some((bits, bit)) => bits.starts.update(|starts| starts | bit),
                None => has_room = false,
            }
            if block.bytes > SMALL_BYTES {
                large.push(address..address + block.bytes);
            }
        });
        let queue = scratch_words(count).filter(|_| has_room)?;
        Some(Self { count, span: start..end, large, queue, queued: Cell::new((0, 0)) })
    }

    pub fn is_start(&self, address: u64) -> bool {
        let is_possible = self.span.contains(&address) && address.is_multiple_of(BYTES_PER_CELL);
        is_possible && bits_at(address, false).is_some_and(|(bits, bit)| bits.starts.get() & bit != 0)
    }

    /// `start` must be that of a block.
    #[inline(always)]
    pub fn range(&self, start: u64) -> Range<u64> {
        start..start + COUNTED.entry(start, false).and_then(Entry::get).map_or(0, |block| block.bytes)
    }

    /// The start of the block that starts at `pointer` or holds it.
    #[inline(always)]
    pub fn find(&self, pointer: u64) -> Option<u64> {
        if !self.span.contains(&pointer) {
            return None;
        }
        match start_shortly_before(pointer) {
            Some(start) => (start == pointer || self.range(start).contains(&pointer)).then_some(start),
            None => self.large.find(pointer).map(|block| block.start),
        }
    }

    /// The first block that starts within `range`.
    pub fn first_in(&self, range: Range<u64>) -> Option<u64> {
        let mut address = range.start.max(self.span.start).next_multiple_of(BYTES_PER_CELL);
        while address < range.end.min(self.span.end) {
            let Some((bits, bit)) = bits_at(address, false) else {
                address = (address + 1).next_multiple_of(LEAF_SPAN);
                continue;
            };
            let first = address & !(BITS_SPAN - 1);
            match bits.starts.get() & !(bit - 1) {
                0 => address = first + BITS_SPAN,
                starts => {
                    let start = first + u64::from(starts.trailing_zeros()) * BYTES_PER_CELL;
                    return (start < range.end).then_some(start);
                }
            }
        }
        None
    }

    pub fn is_reached(&self, start: u64) -> bool {
        bits_at(start, false).is_some_and(|(bits, bit)| bits.reached.get() & bit != 0)
    }

    /// Says whether the block had not been reached before.
    #[inline(always)]
    pub fn reach(&self, start: u64) -> bool {
        bits_at(start, false).is_some_and(|(bits, bit)| bits.reached.replace(bits.reached.get() | bit) & bit == 0)
    }

    /// Later searches no longer find the block.
    pub fn remove(&self, start: u64) {
        if let Some((bits, bit)) = bits_at(start, false) {
            bits.starts.update(|starts| starts & !bit);
        }
    }

    /// Each block may be queued once before the queue is next empty.
    #[inline(always)]
    pub fn push(&self, start: u64) {
        let (first, end) = self.queued.get();
        self.queue[end].store(start, Relaxed);
        self.queued.set((first, end + 1));
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<u64> {
        let (first, end) = Some(self.queued.get()).filter(|(first, end)| first < end)?;
        self.queued.set(if first + 1 == end { (0, 0) } else { (first + 1, end) });
        Some(self.queue[first].load(Relaxed))
    }

    pub fn clear_queue(&self) {
        self.queued.set((0, 0));
    }
}

/// The last start at or before `pointer`, if a small block could reach from there.
#[inline(always)]
fn start_shortly_before(pointer: u64) -> Option<u64> {
    let mut last = pointer;
    for _ in 0..=SMALL_BYTES / BITS_SPAN {
        let first = last & !(BITS_SPAN - 1);
        if let Some((bits, bit)) = bits_at(last, false)
            && let Some(place) = (bits.starts.get() & (bit | (bit - 1))).checked_ilog2()
        {
            return Some(first + u64::from(place) * BYTES_PER_CELL);
        }
        last = first.checked_sub(1)?;
    }
    None
}
