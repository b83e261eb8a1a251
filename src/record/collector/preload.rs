//! Puts the runtime where a program can load it, and has the loader do so.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use procfs::process::{MMapPath, Process};

use super::finder::VDSO;
use crate::record::settings::Settings;
use crate::support::scratch::ScratchFolder;

const RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.so"));
const RUNTIME_WITH_HEAP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime-heap.so"));
#[cfg(can_count)]
const COUNTING_RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime-counting.so"));
const RUNTIME_NAME: &str = "gmonr-runtime.so";

pub struct Preload {
    /// Holds the runtime and a copy of the vdso.
    folder: ScratchFolder,
    records_heap: bool,
    counts_instructions: bool,
}

impl Preload {
    pub fn install(preferred: &Path, settings: &Settings) -> io::Result<Self> {
        let Settings { records_heap, counts_instructions, .. } = *settings;
        let runtime = match records_heap {
            #[cfg(can_count)]
            _ if counts_instructions => COUNTING_RUNTIME,
            true => RUNTIME_WITH_HEAP,
            false => RUNTIME,
        };
        let install = |parent: &Path| write_files(parent, runtime);
        let folder =
            install(preferred).or_else(|_| install(&std::env::temp_dir())).or_else(|_| install("/dev/shm".as_ref()))?;
        Ok(Self { folder, records_heap, counts_instructions })
    }

    pub fn runtime(&self) -> PathBuf {
        self.folder.path().join(RUNTIME_NAME)
    }

    pub fn vdso(&self) -> PathBuf {
        self.folder.path().join(VDSO)
    }

    pub fn add_to(&self, command: &mut Command) {
        let (users, runtime) = (std::env::var_os("LD_PRELOAD").unwrap_or_default(), self.runtime());
        // The runtime of an outer `gmonr run` makes way.
        let is_kept = |library: &&[u8]| !library.is_empty() && !library.ends_with(RUNTIME_NAME.as_bytes());
        let mut preloads: Vec<_> = users.as_bytes().split(|byte| b": ".contains(byte)).filter(is_kept).collect();
        // The user's libraries stay first, as a sanitizer's must, unless the runtime has to see an allocator's calls.
        preloads.insert(if self.records_heap { 0 } else { preloads.len() }, runtime.as_os_str().as_bytes());
        // AddressSanitizer would refuse to start behind another library. Later options win.
        let mut sanitizer_options = OsString::from("verify_asan_link_order=0:");
        sanitizer_options.extend(std::env::var_os("ASAN_OPTIONS"));
        command.env("LD_PRELOAD", OsStr::from_bytes(&preloads.join(&b':'))).env("ASAN_OPTIONS", sanitizer_options);
        if self.counts_instructions {
            // The loader would register for restartable sequences before the runtime can refuse them.
            let tunables = std::env::var_os("GLIBC_TUNABLES").into_iter().chain(["glibc.pthread.rseq=0".into()]);
            command.env("GLIBC_TUNABLES", tunables.collect::<Vec<_>>().join(OsStr::new(":")));
        }
    }
}

fn write_files(parent: &Path, runtime_bytes: &[u8]) -> io::Result<ScratchFolder> {
    let parent = std::path::absolute(parent)?;
    if parent.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot name a path with a space, a colon or a dollar sign"));
    }
    // A process that has changed its user must still be able to load it, or the loader would complain.
    let folder = ScratchFolder::create_in(&parent)?;
    let runtime = folder.path().join(RUNTIME_NAME);
    fs::write(&runtime, runtime_bytes)?;
    for path in [folder.path(), &runtime] {
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    // SAFETY: the map is never read. It fails where the folder is mounted `noexec`.
    unsafe { memmap2::MmapOptions::new().map_exec(&File::open(&runtime)?) }?;
    let vdso = folder.path().join(VDSO);
    fs::write(&vdso, own_vdso().unwrap_or_default())?;
    // So each run's copy has the same stamp.
    File::open(vdso)?.set_modified(std::time::UNIX_EPOCH)?;
    Ok(folder)
}

fn own_vdso() -> Option<&'static [u8]> {
    let maps = Process::myself().ok()?.maps().ok()?;
    let (start, end) = maps.iter().find(|map| map.pathname == MMapPath::Vdso)?.address;
    // SAFETY: the kernel keeps it mapped, readable and unchanged.
    Some(unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) })
}
