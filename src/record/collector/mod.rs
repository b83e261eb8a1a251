//! The collector: prepares the runtime, the shared memory and the kernel's sampler for one run, and builds a capture
//! from what they deliver.

mod blocks;
pub mod finder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod rounds;
pub mod sampler;
pub mod shared;
pub mod snapshot;
pub mod source;
pub mod task;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use procfs::process::{MMapPath, Process};

use super::layout::{MEMORY_VARIABLE, option};
use super::live::Tap;
use super::recorded::Recorded;
use super::settings::{Access, Settings};
use crate::model::metric::Metrics;
use crate::replay::{Builder, Replay};
use crate::support::error::{Error, Result};
use crate::support::scratch::ScratchFolder;
use blocks::Blocks;
use finder::{OwnFiles, VDSO};
use rounds::Rounds;
use sampler::Sampler;
use shared::SharedMemory;
use source::Context;

/// gVisor gives this as the time at which its kernel was built.
const GVISOR: &str = "Sun Jan 10 15:06:54 PST 2016";
const GVISOR_TICK_NANOSECONDS: u64 = 10_000_000;
const RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.so"));
const RUNTIME_WITH_HEAP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime-heap.so"));
#[cfg(can_count)]
const COUNTING_RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime-counting.so"));
const RUNTIME_NAME: &str = "gmonr-runtime.so";

pub struct Collector {
    rounds: Rounds,
    preload: Preload,
    access: Access,
}

impl Collector {
    /// The runtime goes into `folder` if it can be loaded from there, since other hosts of a job may share that.
    ///
    /// The kernel samples the processes that this very thread goes on to start.
    pub fn new(folder: &Path, settings: &Settings, access: Access) -> Result<Self> {
        let is_gvisor = fs::read_to_string("/proc/version").is_ok_and(|version| version.contains(GVISOR));
        let tick = if is_gvisor { GVISOR_TICK_NANOSECONDS } else { tick_nanoseconds() };
        let tick_rate = (1e9 / tick as f64).round() as u32;
        let sampler = match (!settings.counts_instructions).then(|| Sampler::open(settings, tick_rate, access)) {
            Some(Err(_)) if access.preloads() && settings.option_for_the_kernel().is_none() => None,
            opened => opened.transpose()?,
        };
        let options = [
            (option::KERNEL_SAMPLES, sampler.is_some()),
            (option::SIGNALS_OUTLAST_EXEC, is_gvisor),
            (option::COUNTS_INSTRUCTIONS, settings.counts_instructions),
        ];
        let options = options.iter().filter(|(_, is_set)| *is_set).map(|(option, _)| option).sum();
        let failed =
            |error| Error::new(error, "raise that limit, or set TMPDIR to a folder that programs can run from");
        let memory = SharedMemory::new(tick, options).map_err(failed)?;
        let preload = Preload::install(folder, settings).map_err(failed)?;
        let (modules, loaded) = OwnFiles { runtime: preload.runtime(), vdso: preload.vdso() }.modules();
        let rate = sampler.as_ref().map_or(tick_rate, |sampler| sampler.clock.rate);
        let replay = Replay::new(modules, Builder::new(rate, Metrics::of_recording()));
        let context = Context::new(replay, Blocks::new(memory, loaded), sampler, tick_rate);
        Ok(Self { rounds: Rounds::new(context, settings), preload, access })
    }

    pub fn preload_into(&self, command: &mut Command) {
        if self.access.preloads() {
            self.preload.add_to(command);
            command.env(MEMORY_VARIABLE, self.rounds.context.blocks.memory.address());
        }
    }

    /// Makes that moment of the monotonic clock time 0 of the run.
    pub fn start_clock_at(&mut self, nanoseconds: u64) {
        self.rounds.context.clock.start_nanoseconds = nanoseconds;
    }

    /// How long the next `collect` can wait.
    pub fn pause(&self) -> Duration {
        let Context { clock, sampler, .. } = &self.rounds.context;
        clock.random_pause().min(sampler.as_ref().map_or(Duration::MAX, Sampler::pause))
    }

    /// `tap` is offered a copy of the samples until now.
    pub fn collect(&mut self, tap: &Tap) {
        self.rounds.collect();
        tap.offer(|| self.rounds.so_far());
    }

    /// The executables in which code built with `-pg` has run so far.
    pub fn counting_programs(&self) -> Vec<PathBuf> {
        let Context { programs, replay, .. } = &self.rounds.context;
        let counting = programs.iter().filter(|(_, program)| program.counts_calls);
        counting.map(|(&module, _)| replay.modules.files[module].path.clone()).collect()
    }

    pub fn finish(self) -> Recorded {
        self.rounds.finish()
    }
}

/// Timers of CPU time fire only at the kernel's tick. With that period, each count is one sample of its own.
fn tick_nanoseconds() -> u64 {
    // The coarse clock advances once a tick.
    let tick = rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse);
    (tick.tv_nsec as u64).clamp(1_000_000, 10_000_000)
}

/// Puts the runtime where a program can load it, and has the loader do so.
struct Preload {
    /// Holds the runtime and a copy of the vdso.
    folder: ScratchFolder,
    records_heap: bool,
    counts_instructions: bool,
}

impl Preload {
    fn install(preferred: &Path, settings: &Settings) -> io::Result<Self> {
        let Settings { records_heap, counts_instructions, .. } = *settings;
        let runtime = if records_heap { RUNTIME_WITH_HEAP } else { RUNTIME };
        #[cfg(can_count)]
        let runtime = if counts_instructions { COUNTING_RUNTIME } else { runtime };
        let install = |parent: &Path| write_files(parent, runtime);
        let folder =
            install(preferred).or_else(|_| install(&std::env::temp_dir())).or_else(|_| install("/dev/shm".as_ref()))?;
        Ok(Self { folder, records_heap, counts_instructions })
    }

    fn runtime(&self) -> PathBuf {
        self.folder.path().join(RUNTIME_NAME)
    }

    fn vdso(&self) -> PathBuf {
        self.folder.path().join(VDSO)
    }

    fn add_to(&self, command: &mut Command) {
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
