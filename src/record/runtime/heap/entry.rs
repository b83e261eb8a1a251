//! How the shadow stores a block. There is one byte for each eight of the address space, and a block's entry lies in
//! the bytes that stand for the block itself, so it needs no lock. A small block's takes one byte, and a larger one's
//! eight.

pub const BYTES_PER_CELL: u64 = 8;

const IS_SAMPLED: u8 = 0x80;
const IS_FROM_A_LIBRARY: u8 = 0x40;
/// The other bits are the size plus one, or this if the next seven bytes have it.
const LARGE: u8 = 0x3f;

#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct HeapBlock {
    pub bytes: u64,
    pub is_sampled: bool,
    /// Whether the C library or a language's runtime asked for it.
    pub is_from_a_library: bool,
}

/// The place of the entry for the block at one address.
#[derive(Clone, Copy)]
pub struct Entry(*mut u8);

impl HeapBlock {
    #[inline(always)]
    fn is_small(self) -> bool {
        self.bytes + 1 < LARGE.into()
    }
}

impl Entry {
    /// # Safety
    /// Eight bytes from `cell` on must stay writable for as long as this is used.
    #[inline(always)]
    pub unsafe fn at(cell: *mut u8) -> Self {
        Self(cell)
    }

    #[inline(always)]
    pub fn get(self) -> Option<HeapBlock> {
        // SAFETY: the promise of `at`.
        unsafe {
            let first = self.0.read();
            let bytes = match first & LARGE {
                0 => return None,
                LARGE => self.0.cast::<u64>().read_unaligned() >> 8,
                small => u64::from(small) - 1,
            };
            Some(HeapBlock {
                bytes,
                is_sampled: first & IS_SAMPLED != 0,
                is_from_a_library: first & IS_FROM_A_LIBRARY != 0,
            })
        }
    }

    #[inline(always)]
    pub fn set(self, block: HeapBlock) {
        let flags = (u8::from(block.is_sampled) * IS_SAMPLED) | (u8::from(block.is_from_a_library) * IS_FROM_A_LIBRARY);
        // SAFETY: as above. A large block covers at least eight cells.
        unsafe {
            if block.is_small() {
                self.0.write(flags | (block.bytes as u8 + 1));
            } else {
                self.0.cast::<u64>().write_unaligned(block.bytes << 8 | u64::from(flags | LARGE));
            }
        }
    }

    #[inline(always)]
    pub fn take(self) -> Option<HeapBlock> {
        let block = self.get()?;
        // SAFETY: as above.
        unsafe { if block.is_small() { self.0.write(0) } else { self.0.cast::<u64>().write_unaligned(0) } }
        Some(block)
    }
}

/// Visits each entry that starts in `first..end`, and gives the cell where the next one can start.
///
/// # Safety
/// `first` must not lie within an entry, and the cells must be as [`Entry::at`] needs them.
pub unsafe fn for_each_between(first: u64, end: u64, mut visit: impl FnMut(u64, HeapBlock)) -> u64 {
    let mut cell = first;
    while cell < end {
        // SAFETY: the caller's promise.
        let (eight_cells, entry) = unsafe { ((cell as *const u64).read_unaligned(), Entry::at(cell as *mut u8)) };
        cell += match entry.get() {
            Some(block) => {
                visit(cell, block);
                if block.is_small() { 1 } else { 8 }
            }
            None => u64::from(eight_cells.trailing_zeros() / 8).max(1),
        };
    }
    cell
}
