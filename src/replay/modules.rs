//! The one table of the modules of all processes.

use std::path::{Path, PathBuf};

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::module_file::ModuleFile;
use crate::formats::perf::record::Mapping;
use crate::model::capture::{CUT_STACK, KERNEL, Module, ModuleId, UNKNOWN_CODE};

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
            *by_path_and_fingerprint.entry((name.into(), None)).or_insert(files.push(ModuleFile::absent(name)))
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
