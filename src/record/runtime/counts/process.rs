//! This process's cache of translated code.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use super::protocol::Process;
use crate::arch::translation::layout::{CODE_BYTES, POINT_WORDS, Point};
use crate::layout::BLOCK_ALIGNMENT;
use crate::system::{self, EXECUTE, MREMAP_MAYMOVE, READ, syscall};
use crate::{libc, memory};

const AT_PHDR: u64 = 3;
const MADV_DONTFORK: u64 = 10;
const MREMAP_FIXED: u64 = 2;
/// The program's heap grows above it, and this far below it the cache still reaches its data.
const DISTANCE_BELOW_THE_PROGRAM: u64 = 2 * CODE_BYTES as u64;

static SHARED: AtomicPtr<Process> = AtomicPtr::new(null_mut());
pub static BLOCK: AtomicU64 = AtomicU64::new(0);
/// The address of the program's ELF headers.
pub static HEADERS: AtomicU64 = AtomicU64::new(0);
static CODE: AtomicU64 = AtomicU64::new(0);
/// Rises with each fork.
pub static GENERATION: AtomicU64 = AtomicU64::new(0);
static IS_IN_OTHER_NAMESPACE: AtomicBool = AtomicBool::new(false);

pub fn shared() -> Option<&'static Process> {
    // SAFETY: the block stays mapped, and a forked child forgets it first of all.
    unsafe { SHARED.load(Relaxed).as_ref() }
}

pub fn code() -> u64 {
    CODE.load(Relaxed)
}

/// As gmonr knows it, or zero.
pub fn pid() -> u64 {
    if IS_IN_OTHER_NAMESPACE.load(Relaxed) { 0 } else { system::pid() }
}

/// An operand that is relative to the instruction pointer is cheapest if the copy can reach it.
pub fn choose_place() {
    HEADERS.store(libc::getauxval(AT_PHDR), Relaxed);
    CODE.store(HEADERS.load(Relaxed).saturating_sub(DISTANCE_BELOW_THE_PROGRAM) & !(BLOCK_ALIGNMENT - 1), Relaxed);
}

/// Maps `bytes` of a block at `to`, where a forked child will not have them. They stay at `from` too, unless they `move`.
///
/// # Safety
/// The range at `to` must be the runtime's, and unused.
pub unsafe fn map_again(from: u64, bytes: u64, to: u64, moves: bool) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        syscall!(MREMAP, from, if moves { bytes } else { 0 }, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to)?;
        syscall!(MADVISE, to, bytes, MADV_DONTFORK).map(drop)
    }
}

/// Takes an empty cache.
pub fn start() -> Option<()> {
    SHARED.store(null_mut(), Relaxed);
    GENERATION.fetch_add(1, Relaxed);
    if let Some(namespace) = system::inode_of(c"/proc/self/ns/pid".as_ptr().cast()) {
        IS_IN_OTHER_NAMESPACE.store(namespace != memory::head()?.pid_namespace.load(Relaxed), Relaxed);
    }
    let block = memory::take(size_of::<Process>())?;
    let near = Some(code()).filter(|&place| place != 0).and_then(|place| system::map_at(place, CODE_BYTES as u64, 0));
    // SAFETY: the block has that size, and nothing here reads its code. The range that is `near` has just been reserved.
    unsafe {
        let in_block = block.contents::<Process>().code.as_ptr() as u64;
        syscall!(MADVISE, block.address, size_of::<Process>(), MADV_DONTFORK)?;
        syscall!(MPROTECT, in_block, CODE_BYTES, READ | EXECUTE)?;
        let near = near.filter(|&near| map_again(in_block, CODE_BYTES as u64, near, true).is_some());
        CODE.store(near.unwrap_or(in_block), Relaxed);
    }
    BLOCK.store(block.number as u64, Relaxed);
    SHARED.store(block.address as *mut Process, Relaxed);
    Some(())
}

pub fn point(number: usize) -> Option<Point> {
    let words = shared()?.points.as_chunks::<POINT_WORDS>().0.get(number)?;
    Some(Point::from_words(words.each_ref().map(|word| word.load(Relaxed))))
}

/// The point that holds at an address, if that is in the cache, and how many bytes past it the address is.
pub fn point_at(address: u64) -> Option<(Point, u64)> {
    let offset = Some(address.wrapping_sub(code())).filter(|&offset| offset < CODE_BYTES as u64)?;
    let (mut low, mut high) = (0, shared()?.point_count.load(Acquire) as usize);
    while high - low > 1 {
        let middle = low.midpoint(high);
        if u64::from(point(middle)?.offset) <= offset { low = middle } else { high = middle }
    }
    point(low).map(|point| (point, offset - u64::from(point.offset)))
}

pub fn has_translations_in(start: u64, end: u64) -> bool {
    let Some(process) = shared() else { return false };
    let mut mappings = process.mappings.iter().take(process.used_mappings.load(Acquire) as usize);
    mappings.any(|[first, last]| first.load(Relaxed) < end && start < last.load(Relaxed))
}

pub fn has_stopped() -> bool {
    shared().is_none_or(|process| process.stop.load(Relaxed) != 0)
}

/// The first reason stands.
pub fn note_stop(reason: u64) {
    if let Some(process) = shared() {
        _ = process.stop.compare_exchange(0, reason, Relaxed, Relaxed);
    }
}
