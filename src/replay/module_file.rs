//! The files that the program's code came from. Each is mapped when it is first heard of, since a script may replace or
//! remove it before the run ends.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use memmap2::{Mmap, MmapMut};

use crate::support::arena::map_file;
use crate::support::{fingerprint, system};
use crate::symbols::binary::Segments;

#[derive(Default)]
pub struct ModuleFile {
    /// Where it was when it was loaded.
    pub path: PathBuf,
    /// Where it was found, or an empty path.
    pub found_at: PathBuf,
    mapped: Option<(Mmap, Metadata)>,
    pub segments: Segments,
    fingerprint: Option<u64>,
    /// A copy of the bytes that the fingerprint covers.
    start: Vec<u8>,
    /// Whether the contents were copied into memory, where no change to the file reaches them.
    is_copied: bool,
}

/// Tells a file from one that later takes its path.
fn stamp_of(metadata: &Metadata) -> u64 {
    metadata.len().rotate_left(40) ^ modified_at(metadata).as_nanos() as u64
}

/// Since 1970.
fn modified_at(metadata: &Metadata) -> Duration {
    metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default()
}

fn fingerprint_of(bytes: &[u8]) -> u64 {
    let byte_at = |offset| bytes.get(offset).copied().unwrap_or(0);
    fingerprint::of_words(|word| u64::from_le_bytes(std::array::from_fn(|byte| byte_at(8 * word + byte))))
}

impl ModuleFile {
    /// Stands for code that no file holds.
    pub fn absent(name: impl Into<PathBuf>) -> Self {
        Self { path: name.into(), ..Self::default() }
    }

    /// For a file that was overwritten or removed before it could be opened.
    pub fn missed(path: &Path, fingerprint: u64) -> Self {
        Self { fingerprint: Some(fingerprint), ..Self::absent(path) }
    }

    /// The file that was loaded as `path`, and that `source` leads to.
    pub fn open(path: &Path, source: &Path) -> Option<Self> {
        Self::of_file(path, &source.is_file().then(|| File::open(source).ok())??)
    }

    pub fn of_file(path: &Path, file: &File) -> Option<Self> {
        let map = map_file(file).ok()?;
        let segments = Segments::of(&map).unwrap_or_default();
        let start: Vec<_> = map.iter().copied().take(8 * fingerprint::WORDS).collect();
        let (fingerprint, mapped) = (Some(fingerprint_of(&start)), Some((map, file.metadata().ok()?)));
        Some(Self { path: path.into(), found_at: path.into(), mapped, segments, fingerprint, start, is_copied: false })
    }

    /// The file that `path` leads to now.
    pub fn as_it_is(path: &Path) -> Self {
        let real = path.canonicalize().unwrap_or(path.into());
        Self::open(&real, &real).unwrap_or_else(|| Self::absent(real))
    }

    /// Copies the contents into memory if they have at most `most` bytes. Gives the bytes that this takes.
    pub fn copy_into_memory(&mut self, most: usize) -> Option<usize> {
        let bytes = self.bytes().filter(|bytes| bytes.len() <= most)?;
        let mut copy = MmapMut::map_anon(bytes.len()).ok()?;
        copy.copy_from_slice(bytes);
        // It may have been rewritten meanwhile.
        let length = self.bytes()?.len();
        (self.mapped.as_mut()?.0, self.is_copied) = (copy.make_read_only().ok()?, true);
        Some(length)
    }

    /// What the runtime would find for it in memory.
    pub fn fingerprint(&self) -> Option<u64> {
        self.fingerprint
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        self.mapped.as_ref().map(|(_, metadata)| metadata)
    }

    /// The same file, which was loaded from another path.
    pub fn loaded_as(self, path: &Path) -> Self {
        Self { path: path.into(), ..self }
    }

    pub fn stamp(&self) -> Option<u64> {
        self.metadata().map(stamp_of)
    }

    pub fn modified_seconds(&self) -> Option<u64> {
        Some(modified_at(self.metadata()?).as_secs())
    }

    /// Whether its path still leads to the same contents.
    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|now| self.stamp() == Some(stamp_of(&now)))
    }

    /// The contents, unless another build has overwritten them. It is cheap, and may miss a change far into the file.
    pub fn mapped_bytes(&self) -> Option<&[u8]> {
        let (map, _) = self.mapped.as_ref()?;
        map.starts_with(&self.start).then_some(map)
    }

    /// The contents as they were when it was loaded, if they can still be had.
    pub fn bytes(&self) -> Option<&[u8]> {
        let then = self.metadata()?;
        let is_rewritten =
            |now: Metadata| system::inode_of(&now) == system::inode_of(then) && stamp_of(&now) != stamp_of(then);
        self.mapped_bytes().filter(|_| self.is_copied || !fs::metadata(&self.path).is_ok_and(is_rewritten))
    }

    /// The copy keeps the time of the build.
    pub fn copy_to(&self, target: &Path) -> io::Result<()> {
        let (bytes, metadata) = self.bytes().zip(self.metadata()).ok_or(io::ErrorKind::NotFound)?;
        fs::write(target, bytes)?;
        // It may have been rewritten meanwhile.
        self.bytes().ok_or(io::ErrorKind::NotFound)?;
        File::options().write(true).open(target)?.set_modified(metadata.modified()?)?;
        fs::set_permissions(target, system::permissions_for_a_copy(metadata))
    }
}
