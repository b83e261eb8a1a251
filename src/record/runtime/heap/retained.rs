//! Takes the blocks that the C library and the languages' runtimes keep for themselves out of the leaks.
//!
//! Valgrind has the libraries free them, which would disturb threads that still run. Here a block counts as freed at
//! exit if a library asked for it and one's own variables still lead to it.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::blocks::Recorder;
use super::shadow::Entry;
use super::{imports, libraries};
use crate::layout::Word;
use crate::libc::weak;
use crate::{sandbox, system};

const MAX_DEPTH: u32 = 16;
/// A buffer has such a size, and may hold stale pointers to the program's blocks.
const BUFFER_BYTES: u64 = 1024;

weak! {
    /// It leads to the files that the program has left open, which are its own leaks.
    #[allow(non_snake_case)]
    _IO_list_all: &'static Word
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = release_all;

extern "C" fn release_all() {
    let Some(recorder) = Recorder::of_this_thread().filter(|_| !sandbox::is_active()) else { return };
    release_buffers_of_open_files(recorder);
    imports::check_all();
    for variables in libraries::variables() {
        release_within(recorder, variables, 0);
    }
}

fn release_buffers_of_open_files(recorder: Recorder) {
    /// Of `_IO_buf_base` and `_chain` in a `FILE`.
    const BUFFER: u64 = 56;
    const NEXT: u64 = 104;
    const MAX_FILES: usize = 1 << 20;
    let first = _IO_list_all().map(|first| first.load(Relaxed));
    for file in core::iter::successors(first, |file| system::word_at(file.wrapping_add(NEXT))).take(MAX_FILES) {
        release_within(recorder, file.wrapping_add(BUFFER)..file.wrapping_add(BUFFER + 8), MAX_DEPTH);
    }
}

/// The kernel does the reading, since another thread may free the memory meanwhile.
fn release_within(recorder: Recorder, range: Range<u64>, depth: u32) {
    let (chunk, open_files) = ([const { Word::new(0) }; 128], _IO_list_all().map_or(0, |first| first.load(Relaxed)));
    for start in (range.start.next_multiple_of(8)..range.end).step_by(size_of_val(&chunk)) {
        let words = system::read_memory(start, &chunk).min((range.end - start) as usize / 8);
        for address in chunk.iter().take(words).map(|word| word.load(Relaxed)) {
            if address.is_multiple_of(16)
                && address >> 48 == 0
                && address != open_files
                && let Some(entry) = Entry::of(address as usize, false)
                && entry.is_start_of_a_block()
                && let Some(block) = entry.get().filter(|block| block.is_from_a_library)
            {
                entry.take();
                recorder.freed(address as usize, block);
                if depth < MAX_DEPTH && !block.bytes.is_multiple_of(BUFFER_BYTES) {
                    release_within(recorder, address..address + block.bytes, depth + 1);
                }
            }
        }
    }
}
