//! Finds the very files that perf's processes had mapped, and turns their addresses into places in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use crate::formats::perf::record::Mapping;
use crate::model::capture::{CUT_STACK, Code, KERNEL, ModuleId, UNKNOWN_CODE};
use crate::support::arena::Arena;
use crate::support::files::folder_of;
use crate::symbols::binary::Segments;
use crate::symbols::unwind::Space;

pub struct MappedFile<'a> {
    /// Where it was when it ran.
    pub origin: PathBuf,
    /// Where it is now, with its contents, unless it is gone or was rebuilt.
    pub found: Option<(PathBuf, &'a [u8])>,
    segments: Segments,
}

pub struct MappedFiles<'a> {
    arena: &'a Arena,
    pub all: IndexVec<ModuleId, MappedFile<'a>>,
    by_origin_and_id: FxHashMap<(PathBuf, Option<Vec<u8>>), ModuleId>,
    /// One that the user named.
    program: Option<PathBuf>,
    pub unknown: ModuleId,
    pub cut: ModuleId,
    pub kernel: ModuleId,
}

/// The folder in which `perf record` keeps a copy of the file with this build id.
pub fn folder_in_perfs_cache(build_id: &[u8]) -> Option<PathBuf> {
    let cache = std::env::var_os("PERF_BUILDID_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".debug")))?;
    let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = hex.split_at_checked(2)?;
    Some(cache.join(".build-id").join(first).join(rest))
}

fn last_change(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|it| it.is_file())?.modified().ok()
}

impl<'a> MappedFiles<'a> {
    pub fn new(arena: &'a Arena, program: Option<&Path>) -> Self {
        let mut all = IndexVec::new();
        let [unknown, cut, kernel] = [UNKNOWN_CODE, CUT_STACK, KERNEL]
            .map(|name| all.push(MappedFile { origin: name.into(), found: None, segments: Segments::default() }));
        Self {
            arena,
            all,
            by_origin_and_id: FxHashMap::default(),
            program: program.map(Into::into),
            unknown,
            cut,
            kernel,
        }
    }

    /// `recording` is the file that names `origin`.
    pub fn module_of(&mut self, origin: &Path, build_id: Option<&[u8]>, recording: &Path) -> ModuleId {
        let is_generated = ["//anon", "[heap]", "[stack]"].iter().any(|name| origin.as_os_str() == *name);
        let key = (origin.to_owned(), build_id.map(Vec::from));
        if is_generated {
            return self.unknown;
        }
        if let Some(&known) = self.by_origin_and_id.get(&key) {
            return known;
        }
        let absent = MappedFile { origin: origin.into(), found: None, segments: Segments::default() };
        let module = self.all.push(self.find(origin, build_id, recording).unwrap_or(absent));
        self.by_origin_and_id.insert(key, module);
        module
    }

    /// Without a build id, a file is believed only where it was, and if it is older than the recording.
    fn find(&self, origin: &Path, build_id: Option<&[u8]>, recording: &Path) -> Option<MappedFile<'a>> {
        let is_named = |program: &&PathBuf| build_id.is_some() || program.file_name() == origin.file_name();
        let mut paths = Vec::from_iter(self.program.iter().filter(is_named).cloned());
        match build_id {
            Some(id) => {
                paths.extend([origin.into(), folder_of(recording).join(origin.file_name()?)]);
                paths.extend(folder_in_perfs_cache(id).iter().flat_map(|it| [it.join("elf"), it.join("vdso")]));
            }
            None if last_change(recording).is_some_and(|end| last_change(origin) > Some(end)) => {}
            None => paths.push(origin.into()),
        }
        paths.into_iter().find_map(|path| {
            let bytes = self.arena.map(&path).ok()?;
            let segments = Segments::of(bytes)?;
            let is_right = build_id.is_none_or(|id| segments.has_build_id(bytes, id));
            is_right.then(|| MappedFile { origin: origin.into(), found: Some((path, bytes)), segments })
        })
    }
}

#[derive(Clone, Copy)]
struct Region {
    end: u64,
    /// What the loader added to the linker's addresses.
    bias: u64,
    module: ModuleId,
}

/// The code of one process, by the start of each region.
#[derive(Clone, Default)]
pub struct Regions(BTreeMap<u64, Region>);

impl Regions {
    /// Of an earlier region, the parts on either side remain.
    pub fn add(&mut self, mapping: &Mapping, module: ModuleId, files: &MappedFiles) {
        let (std::ops::Range { start, end }, offset) = (mapping.addresses.clone(), mapping.file_offset);
        if let Some((_, &last)) = self.0.range(..end).next_back().filter(|(_, last)| last.end > end) {
            self.0.insert(end, last);
        }
        self.0.extract_if(start..end, |_, _| true).for_each(drop);
        if let Some((_, before)) = self.0.range_mut(..start).next_back() {
            before.end = before.end.min(start);
        }
        let linked_at = files.all[module].segments.address_of_code(offset).unwrap_or(offset);
        self.0.insert(start, Region { end, bias: start.wrapping_sub(linked_at), module });
    }
}

impl Space for (&Regions, &MappedFiles<'_>) {
    fn locate(&mut self, address: u64) -> Option<Code> {
        let (_, region) = self.0.0.range(..=address).next_back().filter(|(_, region)| address < region.end)?;
        let has_file = self.1.all[region.module].found.is_some();
        Some(Code::at(region.module, if has_file { address.wrapping_sub(region.bias) } else { 0 }))
    }

    fn file(&self, module: ModuleId) -> Option<(&Path, &[u8])> {
        self.1.all[module].found.as_ref().map(|(path, bytes)| (path.as_path(), *bytes))
    }
}
