//! Reads the process's own memory without faults, and without bringing in pages that were never used.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::table;
use crate::layout::{BLOCK_ALIGNMENT, Word};
use crate::libc;
use crate::system::{self, syscall};

/// In an entry of `pagemap`.
const IS_PRESENT_OR_SWAPPED: u64 = 3 << 62;
const BUFFER_WORDS: usize = 4096;
/// A shorter range is read at once, which costs no more than asking for its pages.
const LONG_BYTES: u64 = 64 << 10;

/// Its buffers are not on the stack, since a program may exit on a very small one. So a visitor must not use the
/// method that calls it.
pub struct Reader {
    page_map: Option<u64>,
    page_bytes: u64,
    pages: &'static [Word],
    words: &'static [Word],
}

/// It is never unmapped.
pub fn scratch_words(count: usize) -> Option<&'static [Word]> {
    let address = table::map_zeros((8 * count as u64 + 8).next_multiple_of(BLOCK_ALIGNMENT))?;
    // SAFETY: the mapping has that size.
    Some(unsafe { core::slice::from_raw_parts(address as *const Word, count) })
}

/// Visits what is left of `range` without the pages that are not wanted. It asks about each page in turn, by its address.
pub fn for_each_part(
    range: Range<u64>,
    page_bytes: u64,
    mut is_wanted: impl FnMut(u64) -> bool,
    mut visit: impl FnMut(Range<u64>),
) {
    let mut start = range.start;
    let pages = (range.start & !(page_bytes - 1)..range.end).step_by(page_bytes as usize);
    for end in pages.filter(|&page| !is_wanted(page)).chain([range.end]) {
        if start < end {
            visit(start..end);
        }
        start = end + page_bytes;
    }
}

impl Reader {
    pub fn new() -> Option<Self> {
        let (pages, words) = scratch_words(2 * BUFFER_WORDS)?.split_at(BUFFER_WORDS);
        let page_map = system::open(c"/proc/thread-self/pagemap".as_ptr().cast(), false);
        Some(Self { page_map, page_bytes: libc::page_bytes(), pages, words })
    }

    /// Where the kernel does not tell, all of the range counts as used.
    pub fn for_each_used_part(&self, range: Range<u64>, visit: impl FnMut(Range<u64>)) {
        let (is_long, end) = (range.end - range.start >= LONG_BYTES, range.end.div_ceil(self.page_bytes));
        let mut entries: &[Word] = &[];
        let is_used = |page: u64| {
            if entries.is_empty() && is_long {
                entries = self.entries_of(page / self.page_bytes..end);
            }
            entries.split_off_first().is_none_or(|entry| entry.load(Relaxed) & IS_PRESENT_OR_SWAPPED != 0)
        };
        for_each_part(range, self.page_bytes, is_used, visit);
    }

    /// As many of the first as fit.
    fn entries_of(&self, pages: Range<u64>) -> &[Word] {
        let Some(file) = self.page_map else { return &[] };
        let count = (pages.end - pages.start).min(BUFFER_WORDS as u64);
        // SAFETY: the buffer has room for that many words.
        let bytes = unsafe { syscall!(PREAD, file, self.pages.as_ptr(), 8 * count, 8 * pages.start) };
        &self.pages[..bytes.unwrap_or(0) as usize / 8]
    }

    /// Skips the pages that cannot be read, and stops once `visit` returns false.
    pub fn for_each_word(&self, range: Range<u64>, mut visit: impl FnMut(u64) -> bool) {
        let mut address = range.start.next_multiple_of(8);
        while address + 8 <= range.end {
            let wanted = BUFFER_WORDS.min((range.end - address) as usize / 8);
            let words = &self.words[..system::read_memory(address, &self.words[..wanted])];
            if !words.iter().all(|word| visit(word.load(Relaxed))) {
                return;
            }
            address = match words.len() as u64 {
                0 => (address + 1).next_multiple_of(self.page_bytes),
                count => address + 8 * count,
            };
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(file) = self.page_map {
            // SAFETY: the descriptor is the runtime's own.
            unsafe { syscall!(CLOSE, file) };
        }
    }
}
