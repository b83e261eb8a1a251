//! The one table of the modules of all processes, and the files that their code came from.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use index_vec::IndexVec;
use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;

use crate::formats::perf::record::Mapping;
use crate::model::capture::{CUT_STACK, KERNEL, Module, ModuleId, UNKNOWN_CODE};
use crate::support::arena::map_file;
use crate::support::{fingerprint, system};
use crate::symbols::binary::Segments;

/// Copying more at once would hold up the collector.
const LARGEST_COPY: usize = 16 << 20;

/// Finds the very file that a process had mapped. Its path may lead elsewhere or nowhere by now.
pub trait Finder: Send {
    /// `None` for memory that belongs to no file. A file that cannot be found is [`ModuleFile::absent`].
    fn file_of(&self, mapping: &Mapping) -> Option<ModuleFile>;

    /// Asks a process that still runs what it has mapped at an address.
    fn mapping_at(&self, _pid: u32, _address: u64) -> Option<Mapping> {
        None
    }

    /// The file in which a process's JIT compiler has named its code. `was_running` tells of a process that is older
    /// than the recording.
    fn jit_map_of(&self, _pid: u32, _was_running: bool) -> Option<ModuleFile> {
        None
    }
}

pub struct Modules {
    pub files: IndexVec<ModuleId, ModuleFile>,
    pub finder: Box<dyn Finder>,
    by_path_and_fingerprint: FxHashMap<(PathBuf, Option<u64>), ModuleId>,
    pub unknown: ModuleId,
    pub cut: ModuleId,
    pub kernel: ModuleId,
    /// gmonr's own runtime, whose frames are left out of stacks.
    pub runtime: Option<ModuleId>,
    /// The bytes that are left for copies of libraries, which a program that still runs may overwrite in place.
    pub room_for_copies: usize,
}

impl Modules {
    pub fn new(finder: impl Finder + 'static) -> Self {
        let (mut files, mut by_path_and_fingerprint) = (IndexVec::new(), FxHashMap::default());
        let [unknown, cut, kernel] = [UNKNOWN_CODE, CUT_STACK, KERNEL].map(|name| {
            let module = files.push(ModuleFile::absent(name));
            by_path_and_fingerprint.insert((name.into(), None), module);
            module
        });
        let finder = Box::new(finder);
        Self { files, finder, by_path_and_fingerprint, unknown, cut, kernel, runtime: None, room_for_copies: 0 }
    }

    /// A file that is in the table already keeps its number.
    pub fn add(&mut self, mut file: ModuleFile) -> ModuleId {
        let key = (file.path.clone(), file.fingerprint());
        *self.by_path_and_fingerprint.entry(key).or_insert_with(|| {
            if may_be_overwritten(&file.path) {
                self.room_for_copies -= file.copy_into_memory(self.room_for_copies.min(LARGEST_COPY)).unwrap_or(0);
            }
            self.files.push(file)
        })
    }

    pub fn find(&self, path: &Path, fingerprint: u64) -> Option<ModuleId> {
        self.by_path_and_fingerprint.get(&(path.into(), Some(fingerprint))).copied()
    }

    /// Drops the contents of the files at `path` that turn out not to be the ones that were loaded.
    pub fn discard(&mut self, path: &Path, is_wrong: impl Fn(ModuleId) -> bool) {
        for (_, module) in self.by_path_and_fingerprint.extract_if(|(other, _), id| other == path && is_wrong(*id)) {
            self.files[module] = ModuleFile::absent(path);
        }
    }

    /// A module of its own for one process's generated code, which a JIT map may name when the process ends.
    pub fn add_generated(&mut self) -> ModuleId {
        self.files.push(ModuleFile::absent(UNKNOWN_CODE))
    }

    /// As a capture lists them. The path of a file that was not found is empty.
    pub fn list(&self) -> IndexVec<ModuleId, Module> {
        self.files.iter().map(|file| Module { path: file.found_at.clone(), origin: file.path.clone() }).collect()
    }
}

/// The kernel guards a running executable, and package managers replace their files.
fn may_be_overwritten(path: &Path) -> bool {
    let is_library = path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    is_library && !["/usr", "/lib", "/lib64"].iter().any(|folder| path.starts_with(folder))
}

/// It is mapped when it is first heard of, since a script may replace or remove it before the run ends.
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
        if source.is_file() { Self::of_file(path, &File::open(source).ok()?) } else { None }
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
