//! The files that the program's code came from. Each is mapped when it is first heard of, since a script may replace or
//! remove it before the run ends.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use crate::support::fingerprint;
use crate::symbols::binary::Segments;

pub struct ModuleFile {
    pub path: PathBuf,
    mapped: Option<(Mmap, Metadata)>,
    pub segments: Segments,
    fingerprint: Option<u64>,
}

/// Tells a file from one that later takes its path.
fn stamp_of(metadata: &Metadata) -> u64 {
    let modified = metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec());
    metadata.len().rotate_left(40) ^ modified.cast_unsigned()
}

fn fingerprint_of(bytes: &[u8]) -> u64 {
    let byte_at = |offset| bytes.get(offset).copied().unwrap_or(0);
    fingerprint::of_words(|word| u64::from_le_bytes(std::array::from_fn(|byte| byte_at(8 * word + byte))))
}

impl ModuleFile {
    /// Stands for code that no file holds.
    pub fn absent(name: impl Into<PathBuf>) -> Self {
        Self { path: name.into(), mapped: None, segments: Segments::default(), fingerprint: None }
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
        // SAFETY: the map is only read, and `bytes` refuses it once the file has been rewritten in place. Until then, a
        // part that was cut off reads as zeros.
        let map = unsafe { Mmap::map(file) }.ok()?;
        let segments = Segments::of(&map).unwrap_or_default();
        let fingerprint = Some(fingerprint_of(&map));
        Some(Self { path: path.into(), segments, fingerprint, mapped: Some((map, file.metadata().ok()?)) })
    }

    /// The file that `path` leads to now.
    pub fn as_it_is(path: &Path) -> Self {
        let real = path.canonicalize().unwrap_or(path.into());
        Self::open(&real, &real).unwrap_or_else(|| Self::absent(real))
    }

    /// What the runtime would find for it in memory.
    pub fn fingerprint(&self) -> Option<u64> {
        self.fingerprint
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        self.mapped.as_ref().map(|(_, metadata)| metadata)
    }

    /// For a file of gmonr's own that will be removed soon.
    pub fn passing(self) -> Self {
        Self { path: self.path.file_name().unwrap_or_default().into(), ..self }
    }

    pub fn stamp(&self) -> Option<u64> {
        self.mapped.as_ref().map(|(_, metadata)| stamp_of(metadata))
    }

    pub fn modified_seconds(&self) -> Option<u64> {
        self.mapped.as_ref()?.1.mtime().try_into().ok()
    }

    /// Whether its path still leads to the same contents.
    pub fn is_in_place(&self) -> bool {
        let now = fs::metadata(&self.path).ok();
        self.mapped.as_ref().zip(now).is_some_and(|((_, then), now)| stamp_of(then) == stamp_of(&now))
    }

    /// The contents as they were when it was loaded, if they can still be had.
    pub fn bytes(&self) -> Option<&[u8]> {
        let (map, then) = self.mapped.as_ref()?;
        let is_rewritten = |now: Metadata| now.ino() == then.ino() && stamp_of(&now) != stamp_of(then);
        let is_intact =
            !fs::metadata(&self.path).is_ok_and(is_rewritten) && Some(fingerprint_of(map)) == self.fingerprint;
        is_intact.then_some(map)
    }

    /// The copy keeps the time of the build.
    pub fn copy_to(&self, target: &Path) -> io::Result<()> {
        let (Some(bytes), Some((_, metadata))) = (self.bytes(), &self.mapped) else {
            return Err(io::ErrorKind::NotFound.into());
        };
        fs::write(target, bytes)?;
        // It may have been rewritten meanwhile.
        self.bytes().ok_or(io::ErrorKind::NotFound)?;
        File::open(target)?.set_modified(metadata.modified()?)?;
        fs::set_permissions(target, std::os::unix::fs::PermissionsExt::from_mode(metadata.mode() & 0o777))
    }
}
