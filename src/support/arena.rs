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
        // SAFETY: the map is only read, and linkers replace a file rather than rewrite it in place.
        let map = unsafe { Mmap::map(&File::open(path)?)? };
        Ok(self.maps.push_get(Box::new(map)))
    }

    pub fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.push_get(bytes)
    }
}
