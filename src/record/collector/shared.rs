//! The collector's side of the shared memory. The program can write all over it, so nothing in it is trusted.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::process::{Resource, getrlimit};

use crate::record::layout::{self, BLOCK_ALIGNMENT, Call, Head, Log, Table, Word, option, state};

/// Only the pages that are written to take memory.
const MAX_BYTES: u64 = 64 << 30;
/// Each counted process reserves room for its translations.
const MAX_BYTES_WHILE_COUNTING: u64 = 4 << 40;
const HEAD_BYTES: u64 = (size_of::<Head>() as u64).next_multiple_of(BLOCK_ALIGNMENT);
/// Enough for one process with one thread, and a megabyte for its tables of calls.
const MIN_BYTES: u64 = HEAD_BYTES + (size_of::<layout::Process>() + size_of::<layout::Thread>()) as u64 + (1 << 20);

/// A file without a name, so it needs no disk and cannot be left behind.
pub struct SharedMemory {
    file: File,
    name: String,
    map: MmapRaw,
}

/// # Safety
/// Only for the layout's types, which any bytes are valid for and which may change at any time.
pub unsafe trait Shared {}
// SAFETY: each is made of atomic words.
unsafe impl Shared for layout::Process {}
// SAFETY: as above.
unsafe impl Shared for layout::Thread {}
// SAFETY: as above.
unsafe impl Shared for layout::Heap {}
// SAFETY: as above.
unsafe impl Shared for Call {}
// SAFETY: as above.
unsafe impl Shared for Word {}

impl SharedMemory {
    pub fn new(period_nanoseconds: u64, options: u64) -> io::Result<Self> {
        let most = if options & option::COUNTS_INSTRUCTIONS == 0 { MAX_BYTES } else { MAX_BYTES_WHILE_COUNTING };
        let limit = |resource| getrlimit(resource).current.unwrap_or(u64::MAX);
        let bytes = most.min(limit(Resource::Fsize)).min(limit(Resource::As) / 8);
        if bytes < MIN_BYTES {
            return Err(io::Error::other("`ulimit -f` or `ulimit -v` is too low"));
        }
        let name = format!("gmonr-{:016x}", RandomState::new().hash_one(0));
        let file = File::from(memfd_create(&name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_len(bytes)?;
        // The seal keeps the program from shrinking the file under the collector's map.
        _ = fcntl_add_seals(&file, SealFlags::SHRINK);
        let memory = Self { map: MmapOptions::new().map_raw(&file)?, file, name };
        let head = memory.head();
        head.period_nanoseconds.store(period_nanoseconds, Relaxed);
        head.options.store(options, Relaxed);
        head.pid_namespace.store(fs::metadata("/proc/self/ns/pid")?.ino(), Relaxed);
        head.bytes.store(bytes, Relaxed);
        head.used_bytes.store(HEAD_BYTES, Relaxed);
        Ok(memory)
    }

    #[cfg(any(test, fuzzing))]
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { map: MmapOptions::new().map_raw(&self.file)?, file: self.file.try_clone()?, name: self.name.clone() })
    }

    /// The value of [`layout::MEMORY_VARIABLE`].
    pub fn address(&self) -> String {
        format!("/proc/{}/fd/{}:/memfd:{}", std::process::id(), self.file.as_raw_fd(), self.name)
    }

    pub fn head(&self) -> &Head {
        // SAFETY: the map is larger, and starts at a page.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// The number and state of each block.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, u64)> {
        let used = self.head().blocks.iter().take(self.head().used_blocks.load(Relaxed) as usize);
        used.map(|block| block.state.load(Acquire)).enumerate()
    }

    /// Where a block starts, if it has the size that is expected of it.
    fn offset_of(&self, number: usize, bytes: usize) -> Option<usize> {
        let block = self.head().blocks.get(number)?;
        let (offset, bytes) = (block.offset.load(Relaxed), (bytes as u64).checked_next_multiple_of(BLOCK_ALIGNMENT)?);
        let is_inside = offset >= HEAD_BYTES && offset.checked_add(bytes)? <= self.map.len() as u64;
        (is_inside && offset % BLOCK_ALIGNMENT == 0 && block.bytes.load(Relaxed) == bytes).then_some(offset as usize)
    }

    pub fn slice<T: Shared>(&self, number: usize, count: usize) -> Option<&[T]> {
        let offset = self.offset_of(number, count.checked_mul(size_of::<T>())?)?;
        // SAFETY: the range is within the map, and starts at a page.
        Some(unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(offset).cast(), count) })
    }

    pub fn block<T: Shared>(&self, number: usize) -> Option<&T> {
        self.slice(number, 1)?.first()
    }

    pub fn heap_of(&self, process: &layout::Process) -> Option<&layout::Heap> {
        self.block((process.heap.load(Acquire) as usize).checked_sub(1)?)
    }

    /// A table's block as entries, the first of which is its header.
    pub fn table(&self, number: usize, index: usize) -> Option<&[Call]> {
        const { assert!(size_of::<Table>() == size_of::<Call>()) };
        self.slice(number, 1 + layout::table_entries(index))
    }

    /// Zeroes a block that held `contents`, and offers it for use again.
    pub fn free<T: ?Sized>(&self, number: usize, contents: &T) {
        let Some(offset) = self.offset_of(number, size_of_val(contents)) else { return };
        let bytes = size_of_val(contents).next_multiple_of(BLOCK_ALIGNMENT as usize);
        // SAFETY: the memory is only ever seen as atomic words, which may change at any time.
        let zeroed = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::Remove, offset, bytes) };
        self.head().blocks[number].state.store(if zeroed.is_ok() { state::FREE } else { state::TAKEN }, Release);
    }
}

impl<const WORDS: usize> Log<WORDS> {
    /// Takes the records that are complete. Once its process `is_gone`, those that it left unfinished are skipped.
    pub fn drain(&self, is_gone: bool, mut take: impl FnMut(&[Word])) {
        let (mut position, written) = (self.read.load(Relaxed), self.written.load(Relaxed));
        while (1..=Self::RING_WORDS).contains(&written.wrapping_sub(position)) {
            let words = self.words_from(position);
            let is_complete = words[0].load(Acquire) == Self::mark(position);
            let length = words[1].load(Relaxed);
            match words.get(Self::HEADER_WORDS as usize..length as usize) {
                Some(record) if is_complete => take(record),
                Some(_) if is_gone => {}
                _ => break,
            }
            position = position.wrapping_add(length);
            // Each store takes the cache line away from the threads that write records.
            if position % 4096 < length {
                self.read.store(position, Release);
            }
        }
        self.read.store(position, Release);
    }
}

/// The bytes of some words, up to the first zero.
pub fn text_of(words: &[Word]) -> Vec<u8> {
    words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take_while(|&byte| byte != 0).collect()
}
