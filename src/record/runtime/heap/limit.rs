//! Keeps the shadow from making an allocation fail under `ulimit -v`.

use core::sync::atomic::Ordering::Relaxed;

use super::blocks::note_gap;
use super::pause;
use super::shadow::{COUNTED, HAS_UNKNOWN_BLOCKS};
use crate::layout::heap_gap;
use crate::system::{self, Resource};
use crate::{sandbox, state};

/// For an allocation that has failed. If the shadow is to blame, the recording of the heap ends and its room is given
/// back. Says whether it was.
#[cold]
pub fn make_room_for(bytes: u64) -> bool {
    if sandbox::is_active() || system::limit(Resource::AddressSpace) == u64::MAX || !would_fit_alone(bytes) {
        return false;
    }
    note_gap(heap_gap::NO_ROOM);
    // Another thread could be using the shadow.
    if !pause::is_alone() {
        return false;
    }
    HAS_UNKNOWN_BLOCKS.store(true, Relaxed);
    state::HEAP.store(core::ptr::null_mut(), Relaxed);
    // SAFETY: this is the only thread, and no entry is kept while the allocator runs.
    system::without_signals(|| unsafe { COUNTED.clear() });
    true
}

fn would_fit_alone(bytes: u64) -> bool {
    let Some(beyond_the_shadow @ 1..) = bytes.checked_sub(COUNTED.mapped_bytes()) else { return true };
    let Some(trial) = system::map(beyond_the_shadow, 0, system::MAP_FRESH, system::NO_FILE) else { return false };
    // SAFETY: the mapping is new.
    unsafe { system::unmap(trial, beyond_the_shadow) };
    true
}
