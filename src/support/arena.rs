//! Owns the bytes that everything else borrows.

use std::fs::File;
use std::io;
use std::path::Path;

use elsa::sync::FrozenVec;
use memmap2::Mmap;

#[derive(Default)]
pub struct Arena {
    maps: FrozenVec<Box<Mmap>>,
    buffers: FrozenVec<Vec<u8>>,
}

impl Arena {
    pub fn map(&self, path: &Path) -> io::Result<&[u8]> {
        // Opening a pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Ok(self.maps.push_get(Box::new(map_file(&File::open(path)?)?)))
    }

    pub fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.push_get(bytes)
    }
}

pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is only read, and linkers replace a file rather than rewrite it in place. While gmonr records, a
    // part that was cut off reads as zeros, and `ModuleFile` notices the change.
    unsafe { Mmap::map(file) }
}
