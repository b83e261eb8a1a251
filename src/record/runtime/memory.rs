//! Takes blocks of the shared memory.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{Head, MEMORY_VARIABLE, PAGE_BYTES, state};
use crate::libc;
use crate::system::{self, syscall};

const READ_AND_WRITE_UNTIL_EXEC: u64 = 0o2_000_002;
const MREMAP_MAYMOVE: u64 = 1;
const MADV_DONTDUMP: u64 = 16;

static HEAD: AtomicPtr<Head> = AtomicPtr::new(core::ptr::null_mut());

/// A block as this process has mapped it.
#[derive(Clone, Copy)]
pub struct Mapped {
    pub number: usize,
    pub address: u64,
    bytes: u64,
}

pub fn head() -> Option<&'static Head> {
    // SAFETY: the head is never unmapped.
    unsafe { HEAD.load(Relaxed).as_ref() }
}

/// Fails on another host, where the path is missing or some other process's, and under another user. It also
/// fails under an emulator such as Valgrind, which cannot map blocks.
pub fn open() -> Option<()> {
    let mut parts = libc::variable(MEMORY_VARIABLE)?.splitn(2, |&byte| byte == b':');
    let (link, expected) = (parts.next()?, parts.next()?);
    let (mut path, mut target) = ([0u8; 64], [0u8; 64]);
    for (to, &from) in path[..63].iter_mut().zip(link) {
        // SAFETY: it is a reference. A plain loop would become `memcpy`, which sanitizers replace.
        unsafe { core::ptr::write_volatile(to, from) };
    }
    // SAFETY: the path ends in a zero byte, the buffer has the size that is passed, and the descriptor is ours.
    unsafe {
        syscall!(system::READLINK, path.as_ptr(), target.as_mut_ptr(), target.len())?;
        if !libc::begins(&target, expected) {
            return None;
        }
        let file = syscall!(system::OPEN, path.as_ptr(), READ_AND_WRITE_UNTIL_EXEC)?;
        let address = system::map(0, size_of::<Head>() as u64, system::READ_AND_WRITE, system::MAP_SHARED, file);
        syscall!(system::CLOSE, file);
        let head = address? as *mut Head;
        syscall!(system::MADVISE, head, size_of::<Head>(), MADV_DONTDUMP);
        system::unmap(map(&*head, 0, PAGE_BYTES)?, PAGE_BYTES);
        HEAD.store(head, Relaxed);
    }
    Some(())
}

/// A block of zeros.
pub fn take(bytes: usize) -> Option<Mapped> {
    let (head, bytes) = (head()?, (bytes as u64).next_multiple_of(PAGE_BYTES));
    let number = reuse(head, bytes).or_else(|| add(head, bytes))?;
    let block = head.blocks.get(number)?;
    let Some(address) = map(head, block.offset.load(Relaxed), bytes) else {
        block.state.store(state::FREE, Release);
        return None;
    };
    Some(Mapped { number, address, bytes })
}

fn reuse(head: &Head, bytes: u64) -> Option<usize> {
    head.blocks.iter().take(head.used_blocks.load(Relaxed) as usize).position(|block| {
        block.state.load(Acquire) == state::FREE
            && block.bytes.load(Relaxed) == bytes
            && block.state.compare_exchange(state::FREE, state::TAKEN, Acquire, Relaxed).is_ok()
    })
}

fn add(head: &Head, bytes: u64) -> Option<usize> {
    let grown = |used: u64| used.checked_add(bytes).filter(|&end| end <= head.bytes.load(Relaxed));
    let offset = head.used_bytes.try_update(Relaxed, Relaxed, grown).ok()?;
    let number = head.used_blocks.fetch_add(1, Relaxed) as usize;
    let block = head.blocks.get(number)?;
    block.offset.store(offset, Relaxed);
    block.bytes.store(bytes, Relaxed);
    Some(number)
}

/// From a size of zero, `mremap` maps the same file anew. That needs no descriptor, so it still works once the program
/// has closed them all, or changed its user or its root.
fn map(head: &Head, offset: u64, bytes: u64) -> Option<u64> {
    // SAFETY: the head's own mapping stays, and only the new one is trimmed.
    unsafe {
        let whole = syscall!(system::MREMAP, &raw const *head, 0, offset.checked_add(bytes)?, MREMAP_MAYMOVE)?;
        system::unmap(whole, offset);
        Some(whole + offset)
    }
}

impl Mapped {
    /// # Safety
    /// `T` must be a type of the layout that fits the block, and not be used after [`Self::unmap`].
    pub unsafe fn contents<T>(self) -> &'static T {
        // SAFETY: the caller's promise.
        unsafe { &*(self.address as *const T) }
    }

    /// Tells the collector what the block now is.
    pub fn announce(self, state: u64) {
        if let Some(block) = head().and_then(|head| head.blocks.get(self.number)) {
            block.state.store(state, Release);
        }
    }

    /// # Safety
    /// Nothing may use its contents afterwards.
    pub unsafe fn unmap(self) {
        // SAFETY: the caller's promise.
        unsafe { system::unmap(self.address, self.bytes) }
    }
}

pub fn note_an_unrecorded_thread() {
    if let Some(head) = head() {
        head.unrecorded_threads.fetch_add(1, Relaxed);
    }
}
