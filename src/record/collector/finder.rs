//! Finds the very file that a running process has mapped. Its path may be relative, or lead elsewhere or nowhere by now.

use std::cell::RefCell;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use goblin::elf::Elf;
use goblin::elf::program_header::PT_LOAD;
use procfs::process::{MMPermissions, MMapPath, Process};
use rustc_hash::FxHashMap;

use crate::formats::jit_map;
use crate::formats::perf::record::Mapping;
use crate::model::capture::ModuleId;
use crate::record::layout::module::STUBS;
use crate::replay::{Finder, ModuleFile, Modules};
use crate::support::ranges::span_at;

pub const VDSO: &str = "linux-vdso.so.1";
const DELETED: &str = " (deleted)";
/// Generated code is in no file, and would otherwise have the process's map read for each of its samples.
const RESCAN_BACKOFF: Duration = Duration::from_millis(200);
const ROOM_FOR_COPIES: usize = 128 << 20;

/// The files that gmonr itself has written for a run.
#[derive(Clone, Default)]
pub struct OwnFiles {
    pub runtime: PathBuf,
    /// A copy of the code that the kernel puts in every process.
    pub vdso: PathBuf,
}

/// For the mappings that the kernel reports.
pub struct ProcFinder {
    own: OwnFiles,
    /// In seconds since 1970.
    start_of_run: i64,
    /// When a search of each process's map last failed.
    failed_scans: RefCell<FxHashMap<u32, Instant>>,
}

/// For the modules that the runtime reports.
#[derive(Default)]
pub struct LoadedModules {
    own: OwnFiles,
    by_start_and_fingerprint: FxHashMap<(u64, u64), ModuleId>,
}

pub struct LoadedModule {
    pub addresses: Range<u64>,
    pub bias: u64,
    pub fingerprint: u64,
    /// Empty if the process's parent has reported it.
    pub path: PathBuf,
    /// The contents of a file that has been deleted.
    pub copy: Option<Vec<u8>>,
}

impl OwnFiles {
    /// An empty table of modules, and what fills it from the runtime's reports.
    pub fn modules(self) -> (Modules, LoadedModules) {
        let start_of_run = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let mut modules =
            Modules::new(ProcFinder { own: self.clone(), start_of_run, failed_scans: RefCell::default() });
        modules.runtime = Some(modules.add(ModuleFile::as_it_is(&self.runtime)));
        modules.room_for_copies = ROOM_FOR_COPIES;
        (modules, LoadedModules { own: self, ..LoadedModules::default() })
    }

    fn open(&self, path: &Path) -> Option<ModuleFile> {
        if path == Path::new(VDSO) || path == Path::new("[vdso]") {
            return Some(ModuleFile::as_it_is(&self.vdso).loaded_as(VDSO.as_ref()));
        }
        (path.file_name() == self.runtime.file_name()).then(|| ModuleFile::as_it_is(&self.runtime))
    }
}

impl Finder for ProcFinder {
    fn file_of(&self, mapping: &Mapping) -> Option<ModuleFile> {
        if let Some(own) = self.own.open(&mapping.path) {
            return Some(own);
        }
        let (path, inode) = (without_mark(&mapping.path), mapping.inode.filter(|&inode| inode != 0)?);
        let (pid, Range { start, end }) = (mapping.pid, &mapping.addresses);
        let in_proc = [format!("/proc/{pid}/exe"), format!("/proc/{pid}/map_files/{start:x}-{end:x}")];
        for source in [path.into(), in_root_of(pid, path)].into_iter().chain(in_proc.map(PathBuf::from)) {
            if let Some(file) = ModuleFile::open(path, &source)
                && file.metadata().is_some_and(|it| it.ino() == inode)
            {
                return Some(file);
            }
        }
        // An overlay file system can show another inode than the kernel's record has.
        if let Some(file) = ModuleFile::open(path, path).filter(|_| path == mapping.path)
            && file.metadata().is_some_and(|it| it.ctime() < self.start_of_run)
        {
            return Some(file);
        }
        let is_generated =
            ["/memfd:", "/anon_hugepage", "/dev/"].iter().any(|it| path.to_string_lossy().starts_with(it));
        (!is_generated).then(|| ModuleFile::absent(path))
    }

    fn mapping_at(&self, pid: u32, address: u64) -> Option<Mapping> {
        let mut failed_scans = self.failed_scans.borrow_mut();
        failed_scans.retain(|_, time| time.elapsed() < RESCAN_BACKOFF);
        if failed_scans.contains_key(&pid) {
            return None;
        }
        let found = mappings_of(pid).into_iter().find(|mapping| mapping.addresses.contains(&address));
        if found.is_none() {
            failed_scans.insert(pid, Instant::now());
        }
        found
    }

    /// A map from before the process started is another's.
    fn jit_map_of(&self, pid: u32, was_running: bool) -> Option<ModuleFile> {
        let (path, user) = (jit_map::path_for(pid), rustix::process::geteuid());
        let file = ModuleFile::open(&path, &path)?;
        let metadata = file.metadata()?;
        let is_fresh = was_running || metadata.mtime() >= self.start_of_run - 1;
        let is_trusted = user.is_root() || metadata.uid() == user.as_raw();
        if is_fresh && is_trusted { copy_of(&path, file.bytes()?) } else { None }
    }
}

impl LoadedModules {
    pub fn identify(&mut self, loaded: &LoadedModule, pid: Option<u32>, modules: &mut Modules) -> ModuleId {
        let key = (loaded.addresses.start, loaded.fingerprint);
        if loaded.fingerprint == STUBS {
            return modules.runtime.unwrap_or(modules.unknown);
        }
        if loaded.path.as_os_str().is_empty() {
            return self.by_start_and_fingerprint.get(&key).copied().unwrap_or(modules.unknown);
        }
        let module = modules.find(&loaded.path, loaded.fingerprint).unwrap_or_else(|| {
            if let Some(file) = self.own.open(&loaded.path).or_else(|| file_of(loaded, pid)) {
                return modules.add(file);
            }
            // A file that was overwritten in place keeps its inode, so the kernel's record led to the new contents.
            modules.discard(&loaded.path, |module| !self.by_start_and_fingerprint.values().any(|&it| it == module));
            modules.add(ModuleFile::missed(&loaded.path, loaded.fingerprint))
        });
        self.by_start_and_fingerprint.insert(key, module);
        module
    }
}

/// The files of code in a process's map, as the kernel's sampler would have reported them.
pub fn mappings_of(pid: u32) -> Vec<Mapping> {
    let maps = Process::new(pid.cast_signed()).and_then(|process| process.maps());
    let mut mappings = Vec::new();
    for map in maps.into_iter().flatten().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
        let path = match map.pathname {
            MMapPath::Path(path) => path,
            MMapPath::Vdso => "[vdso]".into(),
            _ => continue,
        };
        let (addresses, inode) = (map.address.0..map.address.1, Some(map.inode));
        mappings.push(Mapping { pid, addresses, file_offset: map.offset, path, inode, ..Mapping::default() });
    }
    mappings
}

/// The program's code as it was mapped at first. The program may have moved it to anonymous memory since.
pub fn mappings_of_program(pid: u32) -> Option<Vec<Mapping>> {
    let (process, source) = (Process::new(pid.cast_signed()).ok()?, PathBuf::from(format!("/proc/{pid}/exe")));
    let (path, file) = (process.exe().ok()?, ModuleFile::open(&source, &source)?);
    let linked_entry = Elf::parse_header(file.mapped_bytes()?).ok()?.e_entry;
    let bias = process.auxv().ok()?.get(&libc::AT_ENTRY)?.wrapping_sub(linked_entry);
    let mut mappings = Vec::new();
    for segment in file.segments.of_type(PT_LOAD).filter(|segment| segment.is_executable()) {
        let addresses = span_at(segment.p_vaddr.wrapping_add(bias), segment.p_filesz);
        let (path, file_offset, inode) = (path.clone(), segment.p_offset, file.metadata().map(|it| it.ino()));
        mappings.push(Mapping { pid, addresses, file_offset, path, inode, ..Mapping::default() });
    }
    Some(mappings)
}

fn without_mark(path: &Path) -> &Path {
    path.to_str().and_then(|path| path.strip_suffix(DELETED)).map_or(path, Path::new)
}

/// In a container, a path means something else to the collector.
fn in_root_of(pid: u32, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

fn copy_of(path: &Path, bytes: &[u8]) -> Option<ModuleFile> {
    let mut file = tempfile::tempfile().ok()?;
    file.write_all(bytes).ok()?;
    ModuleFile::of_file(path, &file)
}

/// It is the first of these with the right fingerprint: the runtime's copy, its path, and what the process's map shows.
fn file_of(module: &LoadedModule, pid: Option<u32>) -> Option<ModuleFile> {
    let checked = |file: Option<ModuleFile>| file.filter(|file| file.fingerprint() == Some(module.fingerprint));
    let in_the_map = || {
        let maps = Process::new(pid?.cast_signed()).ok()?.maps().ok()?;
        let MMapPath::Path(path) = &maps.iter().find(|map| map.address.0 == module.addresses.start)?.pathname else {
            return None;
        };
        checked(ModuleFile::open(without_mark(path), &in_root_of(pid?, path)))
            .or_else(|| checked(ModuleFile::open(without_mark(path), format!("/proc/{}/exe", pid?).as_ref())))
    };
    let copy = module.copy.as_ref().and_then(|bytes| copy_of(&module.path, bytes));
    checked(copy).or_else(|| checked(Some(ModuleFile::as_it_is(&module.path)))).or_else(in_the_map)
}
