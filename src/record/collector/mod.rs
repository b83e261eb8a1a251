//! The collector: prepares the runtime, the shared memory and the kernel's sampler for one run, and builds a capture from
//! what they deliver.

mod closing;
mod cpu_time;
mod follow;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod heap;
mod library_calls;
mod lockstep;
mod modules;
mod preload;
mod processes;
mod sampler;
mod samples;
mod shared;
mod snapshot;
mod space;
mod tally;
mod unwind;
mod waits;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::layout::{MEMORY_VARIABLE, option};
use super::recorded::Recorded;
use super::settings::{Access, Settings};
use crate::model::capture::Capture;
use crate::support::error::{Error, Result};
use cpu_time::Clocks;
use follow::Follower;
use modules::Modules;
use preload::Preload;
use sampler::Sampler;
use shared::SharedMemory;

/// gVisor gives this as the time at which its kernel was built.
const GVISOR: &str = "Sun Jan 10 15:06:54 PST 2016";
const GVISOR_TICK_NANOSECONDS: u64 = 10_000_000;

pub struct Collector {
    memory: SharedMemory,
    follower: Follower,
    sampler: Option<Sampler>,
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
        let sampler = match Sampler::open(settings, tick_rate, access) {
            Err(_) if access.preloads() && settings.option_for_the_kernel().is_none() => None,
            opened => Some(opened?),
        };
        let options = [
            (option::COUNTS_LIBRARY_CALLS, settings.counts_library_calls),
            (option::KERNEL_SAMPLES, sampler.is_some()),
            (option::SIGNALS_OUTLAST_EXEC, is_gvisor),
        ];
        let options = options.iter().filter(|(_, is_set)| *is_set).map(|(option, _)| option).sum();
        let failed =
            |error| Error::new(error, "raise that limit, or set TMPDIR to a folder that programs can run from");
        let memory = SharedMemory::new(tick, options).map_err(failed)?;
        let preload = Preload::install(folder, settings.records_heap).map_err(failed)?;
        let clocks = Clocks { tick_rate, kernel: sampler.as_ref().map(|sampler| sampler.clock) };
        let follower = Follower::new(Modules::new(&preload.runtime(), &preload.vdso()), clocks, settings);
        Ok(Self { memory, follower, sampler, preload, access })
    }

    pub fn preload_into(&self, command: &mut Command) {
        if self.access.preloads() {
            self.preload.add_to(command);
            command.env(MEMORY_VARIABLE, self.memory.address());
        }
    }

    /// Makes that moment of the monotonic clock time 0 of the run.
    pub fn start_clock_at(&mut self, nanoseconds: u64) {
        self.follower.watcher.start_clock_at(nanoseconds);
    }

    /// How long the next `collect` can wait.
    pub fn pause(&self) -> Duration {
        self.follower.watcher.pause().min(self.sampler.as_ref().map_or(Duration::MAX, Sampler::pause))
    }

    pub fn collect(&mut self) {
        self.follower.collect(&self.memory, self.sampler.as_mut());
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
        self.follower.finish(&self.memory, self.sampler)
    }
}

/// Timers of CPU time fire only at the kernel's tick. With that period, each count is one sample of its own.
fn tick_nanoseconds() -> u64 {
    let mut tick = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only fills in `tick`. The coarse clock advances once a tick.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick) };
    (tick.tv_nsec as u64).clamp(1_000_000, 10_000_000)
}
