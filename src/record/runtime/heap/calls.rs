//! Records one call of an allocator's function. The allocator that would have run still does the work.

use super::blocks::Recorder;
use super::libraries;
use super::shadow::Entry;
use crate::libc::weak;
use crate::{process, state, system, threads};

weak!(__lsan_ignore_object: extern "C" fn(address: usize));

#[inline(always)]
pub fn recorder() -> Option<Recorder> {
    super::is_ready().then(|| Recorder::of_this_thread().or_else(start_recorder))?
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
    }
    Recorder::of_this_thread()
}

/// `call` gives the new block's address or zero, and `bytes_at` its size.
#[inline(always)]
pub fn allocate(caller: u64, call: impl Fn() -> usize, bytes_at: impl Fn(usize) -> usize) -> usize {
    let Some(recorder) = recorder() else { return ignore_loader_allocation(call(), caller) };
    let earlier = recorder.allocations();
    let address = call();
    // One function may call another, as a simple `calloc` calls `malloc`.
    if address != 0 && (recorder.allocations() == earlier || !recorder.latest_block_holds(address)) {
        recorder.allocated(address, bytes_at(address) as u64, caller);
    }
    address
}

/// LeakSanitizer passes over the loader's blocks, but tells them by their caller, which is now the runtime.
#[cold]
fn ignore_loader_allocation(address: usize, caller: u64) -> usize {
    if let Some(ignore) = __lsan_ignore_object().filter(|_| address != 0 && libraries::is_in_the_loader(caller)) {
        ignore(address);
    }
    address
}

/// For a function like `posix_memalign`, which stores the address at `result` and returns zero.
///
/// # Safety
/// `result` must be readable once `call` has succeeded.
pub unsafe fn allocate_into(result: usize, bytes: usize, caller: u64, call: impl Fn() -> usize) -> usize {
    let error = core::cell::Cell::new(0);
    let call = || {
        error.set(call());
        // SAFETY: the caller's promise.
        if error.get() as u32 == 0 { unsafe { *(result as *const usize) } } else { 0 }
    };
    allocate(caller, call, |_| bytes);
    error.get()
}

/// As in Valgrind, it counts as a free and an allocation. The old block stays if it fails.
#[inline(always)]
pub fn reallocate(old: usize, bytes: usize, caller: u64, call: impl Fn() -> usize) -> usize {
    let Some(recorder) = recorder() else { return ignore_loader_allocation(call(), caller) };
    let resize = || {
        let block = Entry::of(old, false).and_then(Entry::take);
        // The allocator may give the old address to another thread before this returns.
        let new = call();
        match block {
            Some(block) if new == 0 && bytes != 0 => recorder.restore(old, block),
            Some(block) => recorder.freed(old, block),
            None => {}
        }
        new
    };
    allocate(caller, resize, |_| bytes)
}

/// Call it before the allocator frees the block. A second call does nothing.
#[inline(always)]
pub fn forget(address: usize) {
    if address != 0
        && let Some(recorder) = recorder()
        && let Some(block) = Entry::of(address, false).and_then(Entry::take)
    {
        recorder.freed(address, block);
    }
}
