//! Remembers the size of every live block, outside the heap, so that the allocator and its blocks stay as they are.
//!
//! There is one byte for each eight of the address space. A block's entry lies in the bytes that stand for the block
//! itself, so it needs no lock. A small block's takes one byte, and a larger one's eight.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::layout::{BLOCK_ALIGNMENT, Word};
use crate::memory;
use crate::system::{self, syscall};

/// A tree of three levels covers the 48 bits of an address.
const FANOUT: usize = 1 << 12;
const LEAF_BITS: u32 = 24;
const LEAF_BYTES: u64 = (1 << LEAF_BITS) / 8 + BLOCK_ALIGNMENT;

const IS_SAMPLED: u8 = 0x80;
const IS_FROM_A_LIBRARY: u8 = 0x40;
/// The other bits are the size plus one, or this if the next seven bytes have it.
const LARGE: u8 = 0x3f;

static ROOT: [Word; FANOUT] = [const { Word::new(0) }; FANOUT];

#[derive(Clone, Copy)]
pub struct Block {
    pub bytes: u64,
    pub is_sampled: bool,
    /// Whether the C library or a language's runtime asked for it.
    pub is_from_a_library: bool,
}

/// The place of the entry for the block at one address.
#[derive(Clone, Copy)]
pub struct Entry(*mut u8);

/// A forked child has its parent's blocks, which are not its allocations.
pub fn clear() {
    for branch in ROOT.iter().filter(|branch| branch.load(Relaxed) != 0) {
        branch.store(0, Relaxed);
    }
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
    let address = memory::private(bytes)?;
    // SAFETY: the mapping is new, and is given back only if no other thread can have seen it.
    unsafe {
        syscall!(MADVISE, address, bytes, memory::MADV_WIPEONFORK);
        let earlier = link.compare_exchange(0, address, AcqRel, Acquire).err();
        Some(earlier.inspect(|_| system::unmap(address, bytes)).unwrap_or(address))
    }
}

impl Entry {
    /// Tags in the top byte of an address are ignored.
    #[inline(always)]
    pub fn of(address: usize, may_grow: bool) -> Option<Self> {
        let branch = child(&ROOT[(address >> LEAF_BITS) / FANOUT % FANOUT], BLOCK_ALIGNMENT, may_grow)?;
        // SAFETY: a branch has room for that many words.
        let link = unsafe { &*(branch as *const Word).add((address >> LEAF_BITS) % FANOUT) };
        Some(Self((child(link, LEAF_BYTES, may_grow)? as usize + address % (1 << LEAF_BITS) / 8) as *mut u8))
    }

    #[inline(always)]
    pub fn get(self) -> Option<Block> {
        // SAFETY: a leaf has eight bytes to spare at its end.
        unsafe {
            let first = self.0.read();
            let bytes = match first & LARGE {
                0 => return None,
                LARGE => self.0.cast::<u64>().read_unaligned() >> 8,
                small => u64::from(small) - 1,
            };
            Some(Block {
                bytes,
                is_sampled: first & IS_SAMPLED != 0,
                is_from_a_library: first & IS_FROM_A_LIBRARY != 0,
            })
        }
    }

    /// For an address that may lie within a large block, where the bytes of its size could pass for an entry.
    pub fn is_start_of_a_block(self) -> bool {
        let earlier = (1..8).take_while(|&back| back <= self.0 as usize % 4096);
        // SAFETY: they are in the same page.
        !earlier.map(|back| unsafe { self.0.sub(back).read() }).any(|first| first & LARGE == LARGE)
    }

    #[inline(always)]
    pub fn set(self, block: Block) {
        let flags = (u8::from(block.is_sampled) * IS_SAMPLED) | (u8::from(block.is_from_a_library) * IS_FROM_A_LIBRARY);
        // SAFETY: as above. A large block covers at least eight bytes of the leaf.
        unsafe {
            if block.bytes + 1 < LARGE.into() {
                self.0.write(flags | (block.bytes as u8 + 1));
            } else {
                self.0.cast::<u64>().write_unaligned(block.bytes << 8 | u64::from(flags | LARGE));
            }
        }
    }

    #[inline(always)]
    pub fn take(self) -> Option<Block> {
        let block = self.get()?;
        // SAFETY: as above.
        unsafe {
            if block.bytes + 1 < LARGE.into() { self.0.write(0) } else { self.0.cast::<u64>().write_unaligned(0) }
        }
        Some(block)
    }
}
