//! Finds the very files that perf's processes had mapped, and the names of the kernel's code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::formats::jit_map;
use crate::formats::perf::record::Mapping;
use crate::model::capture::KERNEL;
use crate::replay::{Finder, ModuleFile};
use crate::support::Address;
use crate::support::files::{folder_of, last_change, read_bytes};
use crate::support::text::lossy;
use crate::symbols::binary::nm_lines;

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
fn folder_in_perfs_cache(build_id: &[u8]) -> Option<PathBuf> {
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

/// What a recording says about the kernel that it ran on.
#[derive(PartialEq)]
pub struct Kernel {
    pub build_id: Option<Vec<u8>>,
    pub release: Option<String>,
    /// A symbol and its address, since the kernel is placed anew at each boot.
    pub landmark: (String, Address),
}

impl Kernel {
    /// The functions that hold `addresses`, by their starts. There are none if this kernel's symbols are not at hand.
    pub fn functions_at(&self, addresses: impl Iterator<Item = Address>) -> Vec<(Address, String)> {
        let addresses: BTreeSet<_> = addresses.collect();
        if addresses.is_empty() {
            return Vec::new();
        }
        self.functions_in(&self.symbol_table().unwrap_or_default(), &addresses)
    }

    fn functions_in(&self, table: &[u8], addresses: &BTreeSet<Address>) -> Vec<(Address, String)> {
        let mut symbols: Vec<_> = nm_lines(table).filter(|line| b"tTwW".contains(&line.letter)).collect();
        // A user who may not see the addresses reads zeros.
        let landmark = symbols.iter().find(|it| it.name == self.landmark.0.as_bytes() && it.address != 0);
        let Some(shift) = landmark.map(|it| self.landmark.1.wrapping_sub(it.address)) else { return Vec::new() };
        symbols.sort_by_key(|symbol| symbol.address);
        // A table from another boot does not tell where the modules were, since they move by themselves.
        let place_of = |name: &str| symbols.iter().position(|symbol| symbol.name == name.as_bytes());
        if let (Some(start), Some(end), 1..) = (place_of(&self.landmark.0), place_of("_etext"), shift) {
            symbols[end].name = KERNEL.as_bytes();
            symbols.truncate(end + 1);
            symbols.drain(..start.min(end));
        }
        let holder =
            |address: &Address| symbols.partition_point(|it| it.address <= address.wrapping_sub(shift)).checked_sub(1);
        let holders: BTreeSet<_> = addresses.iter().filter_map(holder).collect();
        holders
            .into_iter()
            .map(|index| (symbols[index].address.wrapping_add(shift), lossy(symbols[index].name)))
            .collect()
    }

    fn symbol_table(&self) -> Option<Vec<u8>> {
        let cached = self.build_id.as_deref().and_then(folder_in_perfs_cache).map(|folder| folder.join("kallsyms"));
        let table = cached.and_then(|path| read_bytes(&path).ok());
        table.or_else(|| if self.is_running() { fs::read("/proc/kallsyms").ok() } else { None })
    }

    fn is_running(&self) -> bool {
        let read = |path| fs::read(path).unwrap_or_default();
        match (&self.build_id, &self.release) {
            (Some(id), _) => memchr::memmem::find(&read("/sys/kernel/notes"), id).is_some(),
            (None, Some(release)) => read("/proc/sys/kernel/osrelease").trim_ascii() == release.as_bytes(),
            (None, None) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_modules_names_hold_only_in_the_same_boot() {
        let table = b"100 T _text\n110 T schedule\n200 T _etext\n900 t ext4_read\t[ext4]\n";
        let names = |text_at: Address| {
            let kernel = Kernel { build_id: None, release: None, landmark: ("_text".into(), text_at) };
            let functions = kernel.functions_in(table, &[text_at + 0x11, 0xc00].into());
            functions.into_iter().map(|(_, name)| name).collect::<Vec<_>>()
        };
        assert_eq!([names(0x100), names(0x300)], [["schedule", "ext4_read"], ["schedule", KERNEL]]);
    }
}
