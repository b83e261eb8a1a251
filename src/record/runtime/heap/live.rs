//! The blocks that are live when the process exits, in a form that finds the block that holds an address.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::entry::{Block, Entry};
use super::reader::{Reader, scratch_words};
use super::shadow::COUNTED;
use super::table::Table;
use crate::layout::Word;

const PAGE_BYTES: u64 = 4096;
/// That many blocks can start in a page, and one more can reach into it.
const MAX_BLOCKS_IN_A_PAGE: usize = 513;
const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// For each page, a `u32`: the index of the first block that overlaps it, plus one.
static FIRST_BLOCKS: Table<{ PAGE_BYTES / 4 }> = Table::new();

#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Flag {
    Reached = 1 << 63,
    Retained = 1 << 62,
    /// Part of it may be unreadable, as is a guard page.
    Protected = 1 << 61,
}

pub struct LiveBlocks {
    /// Their addresses in order, each with its flags.
    blocks: &'static [Word],
    /// From the first one's start to the last one's end.
    span: Range<u64>,
    /// The indices of those that are flagged and not yet searched for pointers.
    pending: &'static [Word],
    pending_count: Cell<usize>,
}

fn first_block_cell(address: u64, may_grow: bool) -> Option<&'static Cell<u32>> {
    // SAFETY: the cell of a page's start is aligned for it, and only the thread that exits uses the table.
    FIRST_BLOCKS.cell(address & !(PAGE_BYTES - 1), may_grow).map(|cell| unsafe { &*cell.cast() })
}

impl LiveBlocks {
    /// Only once, and while no other thread runs.
    pub fn list(reader: &Reader) -> Option<Self> {
        let mut count = 0_usize;
        COUNTED.for_each(reader, |_, _| count += 1);
        u32::try_from(count).ok()?;
        let (blocks, pending) = scratch_words(2 * count)?.split_at(count);
        let (mut listed, mut end, mut has_room) = (0, 0, true);
        COUNTED.for_each(reader, |address, block| {
            let Some(slot) = blocks.get(listed) else { return };
            slot.store(address, Relaxed);
            listed += 1;
            // The pages before `end` have an earlier block.
            let first_page = (address & !(PAGE_BYTES - 1)).max(u64::next_multiple_of(end, PAGE_BYTES));
            end = end.max(address + block.bytes.max(1));
            for page in (first_page..end).step_by(PAGE_BYTES as usize) {
                has_room &= first_block_cell(page, true).map(|cell| cell.set(listed as u32)).is_some();
            }
        });
        let span = blocks.first().map_or(0, |first| first.load(Relaxed))..end;
        has_room.then_some(Self { blocks: &blocks[..listed], span, pending, pending_count: Cell::new(0) })
    }

    pub fn count(&self) -> usize {
        self.blocks.len()
    }

    pub fn address(&self, index: usize) -> u64 {
        self.blocks[index].load(Relaxed) & ADDRESS_MASK
    }

    pub fn block(&self, index: usize) -> Option<Block> {
        COUNTED.entry(self.address(index), false).and_then(Entry::get)
    }

    pub fn range(&self, index: usize) -> Range<u64> {
        self.address(index)..self.address(index) + self.block(index).map_or(0, |block| block.bytes)
    }

    /// The block that starts at `pointer` or holds it.
    #[inline(always)]
    pub fn find(&self, pointer: u64) -> Option<usize> {
        if !self.span.contains(&pointer) {
            return None;
        }
        let first = first_block_cell(pointer, false)?.get().checked_sub(1)? as usize;
        let in_page = &self.blocks[first..self.count().min(first + MAX_BLOCKS_IN_A_PAGE)];
        let index = first + in_page.partition_point(|it| it.load(Relaxed) & ADDRESS_MASK <= pointer).checked_sub(1)?;
        (self.address(index) == pointer || self.range(index).contains(&pointer)).then_some(index)
    }

    pub fn overlapping(&self, range: Range<u64>) -> Range<usize> {
        let count_before = |address| self.blocks.partition_point(|it| it.load(Relaxed) & ADDRESS_MASK < address);
        self.find(range.start).unwrap_or_else(|| count_before(range.start))..count_before(range.end)
    }

    pub fn has(&self, index: usize, flag: Flag) -> bool {
        self.blocks[index].load(Relaxed) & flag as u64 != 0
    }

    pub fn set(&self, index: usize, flag: Flag) {
        self.blocks[index].store(self.blocks[index].load(Relaxed) | flag as u64, Relaxed);
    }

    /// Flags a block and makes it pending, unless it has the flag. Says whether it did.
    pub fn push(&self, index: usize, flag: Flag) -> bool {
        let is_new = !self.has(index, flag);
        if is_new {
            self.set(index, flag);
            self.pending[self.pending_count.replace(self.pending_count.get() + 1)].store(index as u64, Relaxed);
        }
        is_new
    }

    pub fn pop(&self) -> Option<usize> {
        self.pending_count.set(self.pending_count.get().checked_sub(1)?);
        Some(self.pending[self.pending_count.get()].load(Relaxed) as usize)
    }
}
