//! Knows the pages whose pointers keep no block alive: the allocator's own memory, and the stacks of threads, which
//! stay mapped and full of stale pointers after a thread has ended. All other writable memory holds roots.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::table::{LEAF_SPAN, Table};
use super::{libraries, reader};
use crate::elf::Image;
use crate::layout::Word;
use crate::{libc, system};

const PAGE_BYTES: u64 = 4096;
/// glibc's arenas for threads have this size and alignment.
const ARENA_BYTES: u64 = 64 << 20;

static IS_EXCLUDED: Table<PAGE_BYTES> = Table::new();
/// Where the allocator's own library starts and ends.
static ALLOCATOR: [Word; 2] = [const { Word::new(0) }; 2];

/// Only its whole pages.
pub fn exclude(range: Range<u64>) {
    fill(range.start.next_multiple_of(PAGE_BYTES)..range.end & !(PAGE_BYTES - 1), true);
}

pub fn add_module(image: Image) {
    let span = image.span();
    if !libraries::is_an_allocator(image) || !has_alloc_in_its_name(image) {
        return include(span);
    }
    // It is nothing but an allocator, as are `libjemalloc` and `libtcmalloc_minimal`.
    if ALLOCATOR[1].load(Relaxed) == 0 {
        ALLOCATOR[0].store(span.start, Relaxed);
        ALLOCATOR[1].store(span.end, Relaxed);
    }
    exclude(span);
}

fn has_alloc_in_its_name(image: Image) -> bool {
    let file = image.name().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    file.windows(5).any(|part| libc::begins(part, b"alloc")) && !image.is_one_of(&["libc_malloc_debug"])
}

pub fn note_mapping(range: Range<u64>, caller: u64) {
    let allocator = ALLOCATOR[0].load(Relaxed)..ALLOCATOR[1].load(Relaxed);
    if allocator.contains(&caller) { exclude(range) } else { include(range) }
}

/// For memory of the program's, where something else may have been before.
fn include(range: Range<u64>) {
    fill(range.start & !(PAGE_BYTES - 1)..range.end.next_multiple_of(PAGE_BYTES), false);
}

fn fill(mut pages: Range<u64>, is_excluded: bool) {
    while !pages.is_empty() {
        let end = (pages.start + 1).next_multiple_of(LEAF_SPAN).min(pages.end);
        if let Some(first) = IS_EXCLUDED.cell(pages.start, is_excluded) {
            for index in 0..(end - pages.start) / PAGE_BYTES {
                // SAFETY: all of them are in one leaf. A plain loop would become `memset`, which programs replace.
                unsafe { first.add(index as usize).write_volatile(is_excluded.into()) };
            }
        }
        pages.start = end;
    }
}

/// glibc maps them by itself. Each starts with its arena's address, the previous one, its size and its writable size.
pub fn exclude_arenas_of_glibc(mapping: Range<u64>) {
    for start in (mapping.start.next_multiple_of(ARENA_BYTES)..mapping.end).step_by(ARENA_BYTES as usize) {
        let [arena, previous, bytes, writable] = [0, 8, 16, 24].map(|at| system::word_at(start + at).unwrap_or(0));
        let has_header = (32..=64).contains(&(arena % ARENA_BYTES)) && previous.is_multiple_of(ARENA_BYTES);
        if has_header && (1..=writable).contains(&bytes) && writable <= ARENA_BYTES {
            exclude(start..start + writable);
        }
    }
}

pub fn for_each_included_part(range: Range<u64>, visit: impl FnMut(Range<u64>)) {
    // SAFETY: it is a cell of the table.
    let is_included = |page| IS_EXCLUDED.cell(page, false).is_none_or(|cell| unsafe { cell.read_volatile() } == 0);
    reader::for_each_part(range, PAGE_BYTES, is_included, visit);
}
