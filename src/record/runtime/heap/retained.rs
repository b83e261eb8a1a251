//! Takes the blocks that the C library and the languages' runtimes keep for themselves out of the leaks.
//!
//! Valgrind has the libraries free them, which would disturb threads that still run. Here a block counts as freed at
//! exit if a library asked for it and one's own variables still lead to it.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::blocks::Recorder;
use super::entry::Entry;
use super::libraries;
use super::live::LiveBlocks;
use super::reader::Reader;
use super::shadow::COUNTED;
use crate::layout::Word;
use crate::libc::weak;
use crate::system;

/// A buffer has such a size, and may hold stale pointers to the program's blocks.
const BUFFER_BYTES: u64 = 1024;
/// Of `_IO_buf_base` and `_chain` in a `FILE`.
const BUFFER_OF_A_FILE: u64 = 56;
const NEXT_FILE: u64 = 104;
const MAX_FILES: usize = 1 << 20;

weak! {
    /// It leads to the files that the program has left open, which are its own leaks.
    #[allow(non_snake_case)]
    _IO_list_all: &'static Word
}

/// The other threads must be paused.
pub fn release(recorder: Recorder, blocks: &LiveBlocks, reader: &Reader) {
    blocks.clear_queue();
    let first_file = _IO_list_all().map(|first| first.load(Relaxed));
    let retain_from = |range: Range<u64>| {
        reader.for_each_word(range, |pointer| {
            if blocks.is_start(pointer)
                && Some(pointer) != first_file
                && COUNTED.entry(pointer, false).and_then(Entry::get).is_some_and(|block| block.is_from_a_library)
            {
                blocks.remove(pointer);
                blocks.push(pointer);
            }
            true
        });
    };
    let next_file = |file: &u64| system::word_at(file.wrapping_add(NEXT_FILE)).filter(|&next| next != 0);
    for file in core::iter::successors(first_file, next_file).take(MAX_FILES) {
        retain_from(file + BUFFER_OF_A_FILE..file + BUFFER_OF_A_FILE + 8);
    }
    libraries::variables().for_each(retain_from);
    while let Some(address) = blocks.pop() {
        let Some(block) = COUNTED.take(address) else { continue };
        recorder.freed(address, block);
        if !block.bytes.is_multiple_of(BUFFER_BYTES) {
            retain_from(address..address + block.bytes);
        }
    }
}
