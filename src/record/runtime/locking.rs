//! Keeps the runtime's memory out of a program's `mlockall`. It would count against the limit on locked memory.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::call;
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
    let rest = match can_choose.then(|| lock_the_programs(flags & MCL_ONFAULT != 0)).flatten() {
        None => flags,
        Some(0) if flags & MCL_FUTURE != 0 => flags & !MCL_CURRENT,
        Some(result) => return libc::with_errno(result as c_int),
    };
    // SAFETY: it takes no pointer.
    unsafe { MLOCKALL.call([rest as usize, 0, 0, 0]) as c_int }
}

/// Gives what the kernel would, or `None` if the mappings cannot be locked one by one.
fn lock_the_programs(is_on_fault: bool) -> Option<i64> {
    let mut result = 0;
    // SAFETY: locking changes no contents. A range without access can be locked, but not brought in.
    unsafe {
        for_each_of_the_programs(|range| {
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

fn for_each_of_the_programs(mut visit: impl FnMut(Range<u64>)) -> Option<()> {
    let file = system::open(c"/proc/self/maps".as_ptr().cast(), false)?;
    let (mut chunk, mut line, mut length) = ([0u8; 128], [0u8; 128], 0);
    // SAFETY: the buffer has the size that is passed.
    while let Some(read @ 1..) = unsafe { syscall!(READ, file, chunk.as_mut_ptr(), chunk.len()) } {
        for &byte in chunk.iter().take(read as usize) {
            if byte == b'\n' {
                programs_range(&line[..length]).into_iter().for_each(&mut visit);
                length = 0;
            } else if length < line.len() {
                line[length] = byte;
                length += 1;
            }
        }
    }
    // SAFETY: the descriptor is the runtime's own.
    unsafe { syscall!(CLOSE, file) };
    Some(())
}

/// The range that a line of the map describes, unless it is the runtime's or the kernel's.
fn programs_range(line: &[u8]) -> Option<Range<u64>> {
    let mut fields = line.split(|&byte| byte == b' ').filter(|field| !field.is_empty());
    let digit = |&byte: &u8| u64::from(char::from(byte).to_digit(16).unwrap_or(0));
    let mut ends =
        fields.next()?.split(|&byte| byte == b'-').map(|it| it.iter().fold(0, |sum, it| sum << 4 | digit(it)));
    let range = ends.next()?..ends.next()?;
    let is_foreign = match fields.nth(4) {
        Some(name) => libc::begins(name, b"/memfd:gmonr-") || libc::begins(name, b"[v"),
        None => memory::is_end_of_private(range.end),
    };
    (!is_foreign).then_some(range)
}
