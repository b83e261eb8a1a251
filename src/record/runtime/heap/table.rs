//! A byte for each piece of the address space, which takes memory only where it is used.

use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::layout::{BLOCK_ALIGNMENT, Word};
use crate::memory;
use crate::system::{self, syscall};

/// A tree of three levels covers the 48 bits of an address.
const FANOUT: u64 = 1 << 12;
/// The addresses that one leaf stands for.
pub const LEAF_SPAN: u64 = 1 << 24;

/// Each byte stands for `PIECE` bytes. A leaf has at least eight to spare at its end.
pub struct Table<const PIECE: u64> {
    branches: [Word; FANOUT as usize],
}

/// Zeros for the runtime's own use. The advice also keeps the kernel from joining them to a mapping of the program's.
pub fn map_zeros(bytes: u64) -> Option<u64> {
    let address = memory::private(bytes)?;
    // SAFETY: the mapping is new.
    unsafe { syscall!(MADVISE, address, bytes, memory::MADV_DONTDUMP) };
    Some(address)
}

#[inline(always)]
fn child(link: &Word, bytes: u64, may_grow: bool) -> Option<u64> {
    match link.load(Acquire) {
        0 if may_grow => grow(link, bytes),
        0 => None,
        address => Some(address),
    }
}

#[cold]
fn grow(link: &Word, bytes: u64) -> Option<u64> {
    let address = map_zeros(bytes)?;
    let Err(earlier) = link.compare_exchange(0, address, AcqRel, Acquire) else { return Some(address) };
    // SAFETY: no other thread has seen it.
    unsafe { system::unmap(address, bytes) };
    Some(earlier)
}

fn links_of(branch: u64) -> &'static [Word] {
    // SAFETY: a branch has room for that many words.
    unsafe { core::slice::from_raw_parts(branch as *const Word, FANOUT as usize) }
}

/// The links that are set, each with its index.
fn children(links: &[Word]) -> impl Iterator<Item = (u64, u64)> {
    (0..).zip(links).map(|(index, link)| (index, link.load(Acquire))).filter(|&(_, address)| address != 0)
}

impl<const PIECE: u64> Table<PIECE> {
    const LEAF_BYTES: u64 = (LEAF_SPAN / PIECE + 16).next_multiple_of(BLOCK_ALIGNMENT);

    pub const fn new() -> Self {
        Self { branches: [const { Word::new(0) }; FANOUT as usize] }
    }

    /// Tags in the top byte of an address are ignored.
    #[inline(always)]
    pub fn cell(&self, address: u64, may_grow: bool) -> Option<*mut u8> {
        let number = address / LEAF_SPAN;
        let branch = child(&self.branches[(number / FANOUT % FANOUT) as usize], BLOCK_ALIGNMENT, may_grow)?;
        let leaf = child(&links_of(branch)[(number % FANOUT) as usize], Self::LEAF_BYTES, may_grow)?;
        Some((leaf + address % LEAF_SPAN / PIECE) as *mut u8)
    }

    /// By rising address: the first address that each leaf stands for, and where its bytes lie.
    pub fn leaves(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        children(&self.branches).flat_map(|(upper, branch)| {
            children(links_of(branch))
                .map(move |(lower, leaf)| ((upper * FANOUT + lower) * LEAF_SPAN, leaf..leaf + LEAF_SPAN / PIECE))
        })
    }

    /// Whether it has never had a cell.
    pub fn is_empty(&self) -> bool {
        children(&self.branches).next().is_none()
    }

    pub fn mapped_bytes(&self) -> u64 {
        self.leaves().count() as u64 * Self::LEAF_BYTES
    }

    /// No other thread may use either table meanwhile.
    pub fn move_to(&self, empty: &Self) {
        for (index, _) in children(&self.branches) {
            empty.branches[index as usize].store(self.branches[index as usize].swap(0, Relaxed), Relaxed);
        }
    }

    /// # Safety
    /// No other thread may use it meanwhile, and no cell may be used afterwards.
    pub unsafe fn clear(&self) {
        for (index, branch) in children(&self.branches) {
            self.branches[index as usize].store(0, Relaxed);
            // SAFETY: the caller's promise.
            unsafe {
                children(links_of(branch)).for_each(|(_, leaf)| system::unmap(leaf, Self::LEAF_BYTES));
                system::unmap(branch, BLOCK_ALIGNMENT);
            }
        }
    }
}
