//! Reads the kernel's list of the process's mappings.

use core::ops::Range;

use crate::system::{self, syscall};
use crate::{libc, memory};

#[cfg_attr(not(heap), expect(dead_code, reason = "only the search for lost blocks needs more than the range"))]
pub struct Mapping<'l> {
    pub range: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    /// Its start, if it is long.
    pub name: &'l [u8],
}

/// Leaves out the runtime's and the kernel's.
pub fn for_each_program_mapping(mut visit: impl FnMut(&Mapping)) -> Option<()> {
    // The process's own list is empty once the main thread has ended. A thread's came with Linux 3.17.
    let paths = [c"/proc/thread-self/maps", c"/proc/self/maps"];
    let file = paths.iter().find_map(|path| system::open(path.as_ptr().cast(), false))?;
    let (mut chunk, mut line, mut length) = ([0u8; 128], [0u8; 128], 0);
    // SAFETY: the buffer has the size that is passed.
    while let Some(read @ 1..) = unsafe { syscall!(READ, file, chunk.as_mut_ptr(), chunk.len()) } {
        for &byte in chunk.iter().take(read as usize) {
            if byte == b'\n' {
                if let Some(mapping) = parse(&line[..length]).filter(is_the_programs) {
                    visit(&mapping);
                }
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

fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let mut fields = line.split(|&byte| byte == b' ').filter(|field| !field.is_empty());
    let digit = |&byte: &u8| u64::from(char::from(byte).to_digit(16).unwrap_or(0));
    let mut ends =
        fields.next()?.split(|&byte| byte == b'-').map(|it| it.iter().fold(0, |sum, it| sum << 4 | digit(it)));
    let range = ends.next()?..ends.next()?;
    let &[read, write] = fields.next()?.first_chunk()?;
    Some(Mapping { range, is_readable: read == b'r', is_writable: write == b'w', name: fields.nth(3).unwrap_or(&[]) })
}

fn is_the_programs(mapping: &Mapping) -> bool {
    match mapping.name {
        [] => !memory::is_end_of_private(mapping.range.end),
        name => !libc::begins(name, b"/memfd:gmonr-") && !libc::begins(name, b"[v"),
    }
}
