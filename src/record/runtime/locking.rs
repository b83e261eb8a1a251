//! Keeps the runtime's memory out of a program's `mlockall`. It would count against the limit on locked memory.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::call;
use crate::maps::{self, Mapping};
use crate::memory;
use crate::system::{self, syscall};

const MCL_CURRENT: c_int = 1;
const MCL_FUTURE: c_int = 2;
const MCL_ONFAULT: c_int = 4;
const MLOCK_ONFAULT: u64 = 1;
const ENOMEM: i64 = 12;
const ENOSYS: i64 = 38;

/// Gives the flags that are left for the kernel's `mlockall`, or else the call's result.
pub fn lock_current_mappings(flags: c_int, can_choose: bool) -> Result<c_int, i64> {
    memory::LOCKS_NEW_MAPPINGS.store(flags & MCL_FUTURE != 0, Relaxed);
    let is_for_all = flags & MCL_CURRENT != 0 && flags & !(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0;
    match (is_for_all && can_choose).then(|| lock_program_mappings(flags & MCL_ONFAULT != 0)).flatten() {
        None => Ok(flags),
        Some(0) if flags & MCL_FUTURE != 0 => Ok(flags & !MCL_CURRENT),
        Some(result) => Err(result),
    }
}

/// Gives what the kernel would, or `None` if the mappings cannot be locked one by one.
fn lock_program_mappings(is_on_fault: bool) -> Option<i64> {
    let mut result = 0;
    // SAFETY: locking changes no contents. A range without access can be locked, but not brought in.
    unsafe {
        maps::for_each_program_mapping(|Mapping { range, .. }| {
            let bytes = range.end - range.start;
            if result == 0 {
                result = system::call_for_error(call::MLOCK2, &[range.start, bytes, MLOCK_ONFAULT]);
            }
            // The limit is not to blame if the range has no access, or another thread has unmapped it.
            if result == -ENOMEM && is_locked_or_gone(range.start) {
                result = 0;
            }
            if result == 0 && !is_on_fault {
                syscall!(MLOCK, range.start, bytes);
            }
        })?;
        if result != 0 {
            syscall!(MUNLOCKALL);
        }
    }
    (result != -ENOSYS).then_some(result)
}

/// The kernel refuses this advice for locked pages.
fn is_locked_or_gone(address: u64) -> bool {
    const MADV_COLD: u64 = 20;
    // SAFETY: it is only advice, and changes no contents.
    unsafe { syscall!(MADVISE, address, 1, MADV_COLD) }.is_none()
}
