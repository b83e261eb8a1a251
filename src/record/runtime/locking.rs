//! Keeps the runtime's memory out of a program's `mlockall`. It would count against the limit on locked memory.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::call;
use crate::maps::{self, Mapping};
use crate::next::Next;
use crate::system::{self, syscall};
use crate::{libc, memory, sandbox};

const MCL_CURRENT: c_int = 1;
const MCL_FUTURE: c_int = 2;
const MCL_ONFAULT: c_int = 4;
const MLOCK_ONFAULT: u64 = 1;
const ENOMEM: i64 = 12;
const ENOSYS: i64 = 38;

static MLOCKALL: Next = Next::new(c"mlockall");

#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    memory::LOCKS_NEW_MAPPINGS.store(flags & MCL_FUTURE != 0, Relaxed);
    let is_for_all = flags & MCL_CURRENT != 0 && flags & !(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0;
    // A sanitizer's does nothing, since it could never lock its terabytes of shadow memory.
    let can_choose = is_for_all && memory::head().is_some() && !sandbox::is_active() && MLOCKALL.is_glibcs();
    let rest = match can_choose.then(|| lock_program_mappings(flags & MCL_ONFAULT != 0)).flatten() {
        None => flags,
        Some(0) if flags & MCL_FUTURE != 0 => flags & !MCL_CURRENT,
        Some(result) => return libc::with_errno(result as c_int),
    };
    // SAFETY: it takes no pointer.
    unsafe { MLOCKALL.call([rest as usize, 0, 0, 0]) as c_int }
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
