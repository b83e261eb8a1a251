//! Records one call of an allocator's function. The allocator that would have run still does the work.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Acquire;

use super::blocks::{self, Recorder};
use super::entry::HeapBlock;
use super::shadow::{self, COUNTED};
use super::{libraries, limit};
use crate::layout::heap_gap;
use crate::libc::{self, weak};
use crate::{process, state, system, threads};

/// Until the runtime is prepared, calls are only passed on.
pub static IS_READY: AtomicBool = AtomicBool::new(false);

weak!(__lsan_ignore_object: extern "C" fn(address: usize));

#[inline(always)]
pub fn recorder() -> Option<Recorder> {
    IS_READY.load(Acquire).then(|| Recorder::of_this_thread().or_else(start_recorder))?
}

/// For a child that has just forked, and for a thread that glibc has started.
#[cold]
fn start_recorder() -> Option<Recorder> {
    if state::table().get() == state::GAVE_UP {
        return None;
    }
    process::start();
    if state::heap().is_some()
        && system::without_signals(|| state::thread().or_else(threads::adopt)?.shared()).is_none()
    {
        state::table().set(state::GAVE_UP);
        blocks::note_gap(heap_gap::NO_ROOM);
    }
    Recorder::of_this_thread()
}

/// `call` gives the new block's address or zero, and `bytes_at` its size, or for zero the size that was wanted.
#[inline(always)]
pub fn allocate(caller: u64, call: impl Fn() -> usize, bytes_at: impl Fn(usize) -> usize) -> usize {
    let Some(recorder) = recorder() else {
        let address = call();
        if address != 0 {
            note_uncounted(address, bytes_at(address), caller);
        }
        return address;
    };
    let earlier = recorder.allocations();
    let address = call();
    if address == 0 {
        // A `realloc` to no bytes gives no block, and has freed the old one.
        let bytes = bytes_at(0) as u64;
        return if bytes != 0 && limit::make_room_for(bytes) { call() } else { 0 };
    }
    // One function may call another, as a simple `calloc` calls `malloc`.
    if recorder.allocations() == earlier || !recorder.latest_block_holds(address) {
        recorder.allocated(address as u64, bytes_at(address) as u64, caller);
    }
    address
}

/// For a block that the thread cannot record.
#[cold]
fn note_uncounted(address: usize, bytes: usize, caller: u64) {
    // LeakSanitizer passes over the loader's blocks, but tells them by their caller, which is now the runtime.
    if let Some(ignore) = __lsan_ignore_object().filter(|_| libraries::is_in_the_loader(caller)) {
        ignore(address);
    }
    if state::heap().is_some() {
        shadow::add_uncounted(
            address as u64,
            HeapBlock { bytes: bytes as u64, is_sampled: false, is_from_a_library: false },
        );
    }
}

/// For a function like `posix_memalign`, which stores the address at `result` and returns zero.
///
/// # Safety
/// `result` must be readable once `call` has succeeded.
pub unsafe fn allocate_into(result: usize, bytes: usize, caller: u64, call: impl Fn() -> usize) -> usize {
    // SAFETY: the caller's promise.
    let address_after = |error| if error as u32 == 0 { unsafe { *(result as *const usize) } } else { 0 };
    with_result(call, address_after, |call| allocate(caller, call, |_| bytes))
}

/// Has `record` make a call whose result is not the block's address, and gives that result.
pub fn with_result(
    call: impl Fn() -> usize,
    address_after: impl Fn(usize) -> usize,
    record: impl FnOnce(&dyn Fn() -> usize) -> usize,
) -> usize {
    let result = core::cell::Cell::new(0);
    record(&|| {
        result.set(call());
        address_after(result.get())
    });
    result.get()
}

/// As in Valgrind, it counts as a free and an allocation. The old block stays if it fails.
#[inline(always)]
pub fn reallocate(old: usize, bytes: usize, caller: u64, call: impl Fn() -> usize) -> usize {
    let Some(recorder) = recorder() else { return allocate(caller, call, |_| bytes) };
    let resize = || {
        // The allocator may give the old address to another thread before it returns.
        let block = take(old as u64);
        let new = call();
        match block {
            Some(block) if new == 0 && bytes != 0 => recorder.restore(old as u64, block),
            Some(block) => recorder.freed(old as u64, block),
            None => {}
        }
        new
    };
    recorder.own().roots.while_busy(|| allocate(caller, resize, |_| bytes))
}

/// Call it before the allocator frees the block. A second call does nothing.
#[inline(always)]
pub fn forget(address: usize) {
    if address != 0
        && let Some(recorder) = recorder()
        && let Some(block) = take(address as u64)
    {
        recorder.freed(address as u64, block);
    }
}

/// Gives the block if it counts.
#[inline(always)]
fn take(address: u64) -> Option<HeapBlock> {
    let block = COUNTED.take(address);
    if block.is_none() && address != 0 {
        shadow::remove_uncounted(address);
    }
    block
}

pub fn whole_pages(bytes: usize) -> usize {
    bytes.next_multiple_of(libc::page_bytes() as usize)
}
