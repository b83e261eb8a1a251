//! The collector: prepares the runtime and the shared memory for one run, and builds a capture from what appears there.

mod follow;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod lockstep;
mod shared;
mod snapshot;
mod space;
mod tally;
mod unwind;
mod waits;

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use procfs::process::{MMapPath, Process};
use tempfile::TempDir;

use super::Recorded;
use super::layout::MEMORY_VARIABLE;
use super::settings::Settings;
use crate::model::capture::Capture;
use follow::Follower;
use shared::SharedMemory;
use space::{Modules, VDSO};

const RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.so"));
const RUNTIME_NAME: &str = "gmonr-runtime.so";

pub struct Collector {
    memory: SharedMemory,
    follower: Follower,
    /// Holds the runtime and a copy of the vdso.
    folder: TempDir,
}

impl Collector {
    /// The runtime goes into `folder` if it can be loaded from there, since other hosts of a job may share that.
    pub fn new(folder: &Path, _settings: &Settings) -> io::Result<Self> {
        let period_nanoseconds = tick_nanoseconds();
        let memory = SharedMemory::new(period_nanoseconds)?;
        let folder =
            install(folder).or_else(|_| install(&std::env::temp_dir())).or_else(|_| install("/dev/shm".as_ref()))?;
        let modules = Modules::new(&folder.path().join(RUNTIME_NAME), &folder.path().join(VDSO));
        let rate = (1e9 / period_nanoseconds as f64).round() as u32;
        Ok(Self { memory, follower: Follower::new(modules, rate), folder })
    }

    pub fn preload_into(&self, command: &mut Command) {
        // The user's libraries stay first, as a sanitizer's must. The runtime of an outer `gmonr run` makes way.
        let mut preloads = OsString::new();
        for library in std::env::var_os("LD_PRELOAD").unwrap_or_default().as_bytes().split(|byte| b": ".contains(byte))
        {
            if !library.is_empty() && !library.ends_with(RUNTIME_NAME.as_bytes()) {
                preloads.extend([std::ffi::OsStr::from_bytes(library), ":".as_ref()]);
            }
        }
        preloads.push(self.folder.path().join(RUNTIME_NAME));
        // AddressSanitizer would refuse to start behind another library. Later options win.
        let mut sanitizer_options = OsString::from("verify_asan_link_order=0:");
        sanitizer_options.extend(std::env::var_os("ASAN_OPTIONS"));
        command.env("LD_PRELOAD", preloads).env("ASAN_OPTIONS", sanitizer_options);
        command.env(MEMORY_VARIABLE, self.memory.address());
    }

    /// Makes that moment of the monotonic clock time 0 of the run.
    pub fn start_clock_at(&mut self, nanoseconds: u64) {
        self.follower.watcher.start_clock_at(nanoseconds);
    }

    /// How long the next `collect` can wait.
    pub fn pause(&self) -> Duration {
        self.follower.pause()
    }

    pub fn collect(&mut self) {
        self.follower.collect(&self.memory);
    }

    /// The executables in which code built with `-pg` has run so far.
    pub fn counting_programs(&self) -> Vec<PathBuf> {
        self.follower.counting_programs().map(Into::into).collect()
    }

    /// A copy of the samples until now, whose modules are the files as they were loaded.
    pub fn so_far(&self) -> Capture {
        self.follower.so_far(&self.memory)
    }

    pub fn finish(self) -> Recorded {
        self.follower.finish(&self.memory)
    }
}

/// Timers of CPU time fire only at the kernel's tick. With that period, each count is one sample of its own.
fn tick_nanoseconds() -> u64 {
    let mut tick = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only fills in `tick`. The coarse clock advances once a tick.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick) };
    (tick.tv_nsec as u64).clamp(1_000_000, 10_000_000)
}

fn install(parent: &Path) -> io::Result<TempDir> {
    let parent = std::path::absolute(parent)?;
    if parent.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot name a path with a space, a colon or a dollar sign"));
    }
    // A process that has changed its user must still be able to load it, or the loader would complain.
    let folder = tempfile::Builder::new().prefix(".gmonr-").tempdir_in(parent)?;
    let runtime = folder.path().join(RUNTIME_NAME);
    fs::write(&runtime, RUNTIME)?;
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
