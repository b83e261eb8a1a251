//! Names the file of a system call that a sample has interrupted. A moment later its descriptor may be another file's.

use crate::arch::Context;
use crate::layout::Word;
use crate::sandbox;
use crate::system::{AT_FDCWD, syscall};

const FOLDER: &[u8; 14] = b"/proc/self/fd/";
const MAX_DIGITS: usize = 7;

/// Writes as much of the name as fits, and gives its length.
pub fn write_name(context: &Context, room: &[Word]) -> Option<u64> {
    let (first_argument, result) = context.finished_system_call().filter(|_| !sandbox::is_active())?;
    // That is `open`, whose descriptor is its result.
    let descriptor = if first_argument as i32 == AT_FDCWD as i32 { result } else { first_argument };
    if descriptor >= 10u64.pow(MAX_DIGITS as u32) {
        return None;
    }
    let mut path = [0; FOLDER.len() + MAX_DIGITS + 1];
    let (folder, digits) = path.split_first_chunk_mut::<14>()?;
    *folder = *FOLDER;
    let (mut rest, count) = (descriptor, descriptor.checked_ilog10().unwrap_or(0) as usize + 1);
    for digit in digits.iter_mut().take(count).rev() {
        (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    // SAFETY: the path ends in a zero, and the room has the size that is passed.
    unsafe { syscall!(READLINKAT, AT_FDCWD, path.as_ptr(), room.as_ptr(), size_of_val(room)) }
}
