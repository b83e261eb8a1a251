//! Names the file of a system call that a sample has interrupted. A moment later its descriptor may be another file's.

use crate::arch::Context;
use crate::layout::Word;
use crate::system::{AT_FDCWD, syscall};
use crate::{libc, sandbox};

/// Writes as much of the name as fits, and gives its length.
pub fn write_name(context: &Context, room: &[Word]) -> Option<u64> {
    let (first_argument, result) = context.finished_system_call().filter(|_| !sandbox::is_active())?;
    // That is `open`, whose descriptor is its result.
    let descriptor = if first_argument as i32 == AT_FDCWD as i32 { result } else { first_argument };
    let descriptor = Some(descriptor).filter(|&it| it < 10_000_000)?;
    let mut path = [0; 24];
    libc::copy_bytes(&mut path, b"/proc/self/fd/".iter().copied().chain(libc::digits::<10>(descriptor)));
    // SAFETY: the path ends in a zero, and the room has the size that is passed.
    unsafe { syscall!(READLINKAT, AT_FDCWD, path.as_ptr(), room.as_ptr(), size_of_val(room)) }
}
