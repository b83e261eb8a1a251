//! The buffer in which the kernel leaves one core's records.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use crate::formats::perf::record::{HEADER_BYTES, header_of};

pub struct Ring {
    /// A page of counters, and then the records.
    map: MmapRaw,
    bytes: usize,
}

impl Ring {
    /// `bytes` is a power of two.
    pub fn of(event: &File, bytes: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(procfs::page_size() as usize + bytes).map_raw(event);
        let too_large = |_| io::Error::new(io::ErrorKind::OutOfMemory, "its buffers exceed `ulimit -l`");
        Ok(Self { map: map.map_err(too_large)?, bytes })
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the kernel and this process share the word, which lies within the first page.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// Offers each record, with its header, until `take` declines one.
    pub fn drain(&self, mut take: impl FnMut(&[u8]) -> bool) {
        let head = self.counter(std::mem::offset_of!(perf_event_mmap_page, data_head)).load(Acquire);
        let tail = self.counter(std::mem::offset_of!(perf_event_mmap_page, data_tail));
        // SAFETY: the range is within the map, and the kernel leaves what lies between the tail and the head alone.
        let part = |start: usize, length: usize| unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().add(self.map.len() - self.bytes + start), length)
        };
        while tail.load(Relaxed) < head {
            let start = tail.load(Relaxed) as usize % self.bytes;
            let (_, _, length) = header_of(*part(start, HEADER_BYTES).first_chunk().expect("it has that length"));
            let is_taken = match length.checked_sub(self.bytes - start) {
                Some(wrapped @ 1..) => take(&[part(start, self.bytes - start), part(0, wrapped)].concat()),
                _ => take(part(start, length)),
            };
            if !is_taken || length == 0 {
                return;
            }
            tail.fetch_add(length as u64, Release);
        }
    }
}
