//! Finds the very files that perf's processes had mapped.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::formats::jit_map;
use crate::formats::perf::record::Mapping;
use crate::replay::{Finder, ModuleFile};
use crate::support::files::{folder_of, last_change};

/// A process may go on naming its code for a while after perf has stopped.
const JIT_MAP_GRACE: Duration = Duration::from_secs(3600);
/// What the kernel calls mappings that have no file.
const MEMORY: [&str; 5] = ["//anon", "/anon_hugepage", "/dev/zero", "[heap]", "[stack]"];

pub struct MappedFiles {
    /// The `perf.data`.
    pub recording: PathBuf,
    /// An executable that the user named.
    pub program: Option<PathBuf>,
}

/// The folder in which `perf record` keeps a copy of the file with this build id.
pub fn folder_in_perfs_cache(build_id: &[u8]) -> Option<PathBuf> {
    let cache = std::env::var_os("PERF_BUILDID_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".debug")))?;
    let hex = hex::encode(build_id);
    let (first, rest) = hex.split_at_checked(2)?;
    Some(cache.join(".build-id").join(first).join(rest))
}

impl MappedFiles {
    /// Without a build id, a file is believed only where it was, and if it is older than the recording.
    fn find(&self, origin: &Path, build_id: Option<&[u8]>) -> Option<ModuleFile> {
        let is_named = |program: &&PathBuf| build_id.is_some() || program.file_name() == origin.file_name();
        let mut paths = Vec::from_iter(self.program.iter().filter(is_named).cloned());
        match build_id {
            Some(id) => {
                paths.extend([origin.into(), folder_of(&self.recording).join(origin.file_name()?)]);
                paths.extend(folder_in_perfs_cache(id).iter().flat_map(|it| [it.join("elf"), it.join("vdso")]));
            }
            None if last_change(&self.recording).is_some_and(|end| last_change(origin) > Some(end)) => {}
            None => paths.push(origin.into()),
        }
        let is_right = |file: &ModuleFile| match (build_id, file.mapped_bytes()) {
            (Some(id), Some(bytes)) => file.segments.has_build_id(bytes, id),
            _ => true,
        };
        let file = paths.iter().filter_map(|path| ModuleFile::open(path, path)).find(is_right)?;
        Some(file.loaded_as(origin))
    }
}

impl Finder for MappedFiles {
    fn file_of(&self, mapping: &Mapping) -> Option<ModuleFile> {
        if MEMORY.iter().any(|name| mapping.path.to_string_lossy().starts_with(name)) {
            return None;
        }
        let found = self.find(&mapping.path, mapping.build_id.as_deref());
        Some(found.unwrap_or_else(|| ModuleFile::absent(&mapping.path)))
    }

    /// A map from much later is that of another process with the same number.
    fn jit_map_of(&self, pid: u32, _: bool) -> Option<ModuleFile> {
        let path = jit_map::path_for(pid);
        let is_too_new = last_change(&self.recording).is_some_and(|end| last_change(&path) > Some(end + JIT_MAP_GRACE));
        ModuleFile::open(&path, &path).filter(|_| !is_too_new)
    }
}
