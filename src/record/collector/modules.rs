//! Finds the very file that a process has mapped. Its path may be relative, or lead elsewhere or nowhere by now.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use index_vec::IndexVec;
use procfs::process::{MMapPath, Process};
use rustc_hash::FxHashMap;

use crate::formats::perf::record::Mapping;
use crate::model::capture::{CUT_STACK, KERNEL, ModuleId, UNKNOWN_CODE};
use crate::record::layout::module::STUBS;
use crate::replay::ModuleFile;

pub const VDSO: &str = "linux-vdso.so.1";
const DELETED: &str = " (deleted)";

/// The modules of all processes.
pub struct Modules {
    pub files: IndexVec<ModuleId, ModuleFile>,
    /// The fingerprint is missing for a file that only the kernel told of, and that could not be had.
    by_path_and_fingerprint: FxHashMap<(PathBuf, Option<u64>), ModuleId>,
    by_start_and_fingerprint: FxHashMap<(u64, u64), ModuleId>,
    pub unknown: ModuleId,
    pub cut: ModuleId,
    pub kernel: ModuleId,
    pub runtime: ModuleId,
    vdso: ModuleId,
    /// In seconds since 1970.
    start_of_run: i64,
}

/// What the runtime says of a module.
pub struct Announced {
    pub start: u64,
    pub fingerprint: u64,
    /// Empty if it is its parent's.
    pub path: PathBuf,
    /// The contents of a file that has been deleted.
    pub copy: Option<Vec<u8>>,
}

impl Modules {
    /// `vdso` is a copy of the code that the kernel puts in every process.
    pub fn new(runtime: &Path, vdso: &Path) -> Self {
        let mut files = IndexVec::new();
        let [unknown, cut, kernel] = [UNKNOWN_CODE, CUT_STACK, KERNEL].map(|name| files.push(ModuleFile::absent(name)));
        let (vdso, runtime) = (
            files.push(ModuleFile::as_it_is(vdso).loaded_as(VDSO.as_ref())),
            files.push(ModuleFile::as_it_is(runtime)),
        );
        let (by_path_and_fingerprint, by_start_and_fingerprint) = Default::default();
        let start_of_run = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        Self {
            files,
            by_path_and_fingerprint,
            by_start_and_fingerprint,
            unknown,
            cut,
            kernel,
            runtime,
            vdso,
            start_of_run,
        }
    }

    /// A module that only names a row.
    pub fn label(&mut self, name: &str) -> ModuleId {
        self.add(ModuleFile::absent(name))
    }

    fn add(&mut self, file: ModuleFile) -> ModuleId {
        *self
            .by_path_and_fingerprint
            .entry((file.path.clone(), file.fingerprint()))
            .or_insert_with(|| self.files.push(file))
    }

    fn own(&self, path: &Path) -> Option<ModuleId> {
        let is_vdso = path == Path::new(VDSO) || path == Path::new("[vdso]");
        let is_runtime = path.file_name() == self.files[self.runtime].path.file_name();
        is_vdso.then_some(self.vdso).or(is_runtime.then_some(self.runtime))
    }

    pub fn announced(&mut self, module: Announced, pid: Option<u32>) -> ModuleId {
        let key = (module.start, module.fingerprint);
        if module.fingerprint == STUBS {
            return self.runtime;
        }
        if module.path.as_os_str().is_empty() {
            return self.by_start_and_fingerprint.get(&key).copied().unwrap_or(self.unknown);
        }
        let known = self.by_path_and_fingerprint.get(&(module.path.clone(), Some(module.fingerprint))).copied();
        let id = self.own(&module.path).or(known).unwrap_or_else(|| match file_of(&module, pid) {
            Some(file) => self.add(file),
            None => self.add_missed(&module),
        });
        self.by_start_and_fingerprint.insert(key, id);
        id
    }

    /// A file that was overwritten in place keeps its inode, so the kernel's record of it has led to the new contents.
    fn add_missed(&mut self, module: &Announced) -> ModuleId {
        let is_mistaken = |(path, _): &(PathBuf, _), id: &mut ModuleId| {
            *path == module.path && !self.by_start_and_fingerprint.values().any(|announced| announced == id)
        };
        for (_, id) in self.by_path_and_fingerprint.extract_if(is_mistaken) {
            self.files[id] = ModuleFile::absent(&module.path);
        }
        self.add(ModuleFile::missed(&module.path, module.fingerprint))
    }

    /// `None` for memory that is no file's.
    pub fn mapped(&mut self, mapping: &Mapping) -> Option<ModuleId> {
        if let Some(own) = self.own(&mapping.path) {
            return Some(own);
        }
        let (path, inode) = (without_mark(&mapping.path), mapping.inode.filter(|&inode| inode != 0)?);
        let (pid, addresses) = (mapping.pid, &mapping.addresses);
        let has_inode = |file: &ModuleFile| file.metadata().is_some_and(|it| it.ino() == inode);
        // An overlay file system can show another inode than the kernel's record has.
        let is_unchanged = |file: &ModuleFile| {
            path == mapping.path && file.metadata().is_some_and(|it| it.ctime() < self.start_of_run)
        };
        let mut detours = [
            in_root_of(pid, path),
            format!("/proc/{pid}/exe").into(),
            format!("/proc/{pid}/map_files/{:x}-{:x}", addresses.start, addresses.end).into(),
        ]
        .into_iter();
        let file = (ModuleFile::open(path, path).filter(has_inode))
            .or_else(|| detours.find_map(|source| ModuleFile::open(path, &source).filter(has_inode)))
            .or_else(|| ModuleFile::open(path, path).filter(is_unchanged));
        let is_generated = path.to_string_lossy().starts_with("/memfd:") || path.starts_with("/dev");
        Some(self.add(file.or_else(|| (!is_generated).then(|| ModuleFile::absent(path)))?))
    }

    /// Stands for one process's code that is in no file, until [`Self::name_generated`].
    pub fn generated(&mut self) -> ModuleId {
        self.files.push(ModuleFile::absent(UNKNOWN_CODE))
    }

    /// A JIT compiler lists its functions in a file for perf. One from before the process started is another's.
    pub fn name_generated(&mut self, module: ModuleId, pid: u32, was_running: bool) {
        // SAFETY: it cannot fail.
        let user = unsafe { libc::geteuid() };
        let is_its_own = |file: &ModuleFile| {
            let is_fresh = |modified| was_running || modified >= self.start_of_run - 1;
            file.metadata().is_some_and(|it| (it.uid() == user || user == 0) && is_fresh(it.mtime()))
        };
        let path = PathBuf::from(format!("/tmp/perf-{pid}.map"));
        if let Some(file) = ModuleFile::open(&path, &path).filter(is_its_own).and_then(|it| copy_of(&path, it.bytes()?))
        {
            self.files[module] = file;
        }
    }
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

fn file_of(module: &Announced, pid: Option<u32>) -> Option<ModuleFile> {
    let checked = |file: Option<ModuleFile>| file.filter(|file| file.fingerprint() == Some(module.fingerprint));
    let in_the_map = || {
        let maps = Process::new(pid?.cast_signed()).ok()?.maps().ok()?;
        let MMapPath::Path(path) = &maps.iter().find(|map| map.address.0 == module.start)?.pathname else {
            return None;
        };
        checked(ModuleFile::open(without_mark(path), &in_root_of(pid?, path)))
            .or_else(|| checked(ModuleFile::open(without_mark(path), format!("/proc/{}/exe", pid?).as_ref())))
    };
    let copy = module.copy.as_ref().and_then(|bytes| copy_of(&module.path, bytes));
    checked(copy).or_else(|| checked(Some(ModuleFile::as_it_is(&module.path)))).or_else(in_the_map)
}
