//! Remembers the size of every live block, outside the heap, so that the allocator and its blocks stay as they are.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::entry::{self, BYTES_PER_CELL, Entry, HeapBlock};
use super::reader::Reader;
use super::table::Table;

const MAX_ANCESTORS: usize = 8;

pub type Shadow = Table<BYTES_PER_CELL>;

/// The blocks that count as live.
pub static COUNTED: Shadow = Shadow::new();
/// Those that do not, but may hold pointers to them: first the loader's, and then those inherited at each fork.
static UNCOUNTED: [Shadow; 1 + MAX_ANCESTORS] = [const { Shadow::new() }; 1 + MAX_ANCESTORS];
static ANCESTORS: AtomicUsize = AtomicUsize::new(0);
/// Whether some blocks that may hold pointers are in no shadow.
pub static HAS_UNKNOWN_BLOCKS: AtomicBool = AtomicBool::new(false);

pub fn uncounted() -> impl Iterator<Item = &'static Shadow> {
    UNCOUNTED.iter().take(1 + ANCESTORS.load(Relaxed))
}

#[cold]
pub fn add_uncounted(address: u64, block: HeapBlock) -> Option<()> {
    UNCOUNTED[0].entry(address, true).map(|entry| entry.set(block))
}

#[inline(never)]
pub fn remove_uncounted(address: u64) {
    for shadow in uncounted() {
        shadow.take(address);
    }
}

/// A forked child has its parent's blocks, which are not its allocations. `None` means that they had to be forgotten.
///
/// # Safety
/// The process must have one thread, with no [`Entry`] in use.
pub unsafe fn inherit() -> Option<()> {
    if COUNTED.is_empty() {
        return Some(());
    }
    let Some(inherited) = UNCOUNTED.get(1 + ANCESTORS.load(Relaxed)) else {
        // SAFETY: the caller's promise.
        unsafe { COUNTED.clear() };
        return None;
    };
    COUNTED.move_to(inherited);
    ANCESTORS.fetch_add(1, Relaxed);
    Some(())
}

impl Shadow {
    #[inline(always)]
    pub fn entry(&self, address: u64, may_grow: bool) -> Option<Entry> {
        // SAFETY: a leaf has eight bytes to spare at its end.
        self.cell(address, may_grow).map(|cell| unsafe { Entry::at(cell) })
    }

    #[inline(always)]
    pub fn take(&self, address: u64) -> Option<HeapBlock> {
        self.entry(address, false)?.take()
    }

    /// By rising address. No other thread may run meanwhile.
    pub fn for_each(&self, reader: &Reader, mut visit: impl FnMut(u64, HeapBlock)) {
        for (first_address, cells) in self.leaves() {
            let mut next = cells.start;
            reader.for_each_used_part(cells.clone(), |used| {
                let visit = |cell: u64, block| visit(first_address + (cell - cells.start) * BYTES_PER_CELL, block);
                // SAFETY: the cells are a leaf's, and no entry reaches from an unused page into a used one.
                next = unsafe { entry::for_each_between(next.max(used.start), used.end, visit) };
            });
        }
    }
}
