//! The collector: prepares the runtime, the shared memory and the kernel's sampler for one run, and builds a capture from
//! what they deliver.

mod blocks;
pub mod finder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod moment;
mod preload;
mod rounds;
pub mod sampler;
pub mod shared;
pub mod snapshot;
pub mod source;
pub mod task;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::layout::{MEMORY_VARIABLE, option};
use super::recorded::Recorded;
use super::settings::{Access, Settings};
use crate::model::capture::Capture;
use crate::model::metric::Metrics;
use crate::replay::{Builder, Replay};
use crate::support::error::{Error, Result};
use blocks::Blocks;
use finder::OwnFiles;
use preload::Preload;
use rounds::Rounds;
use sampler::Sampler;
use shared::SharedMemory;
use source::Context;

/// gVisor gives this as the time at which its kernel was built.
const GVISOR: &str = "Sun Jan 10 15:06:54 PST 2016";
const GVISOR_TICK_NANOSECONDS: u64 = 10_000_000;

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
        clock.pause().min(sampler.as_ref().map_or(Duration::MAX, Sampler::pause))
    }

    pub fn collect(&mut self) {
        self.rounds.collect();
    }

    /// The executables in which code built with `-pg` has run so far.
    pub fn counting_programs(&self) -> Vec<PathBuf> {
        let Context { programs, replay, .. } = &self.rounds.context;
        let counting = programs.iter().filter(|(_, program)| program.counts_calls);
        counting.map(|(&module, _)| replay.modules.files[module].path.clone()).collect()
    }

    /// A copy of the samples until now, whose modules are the files as they were loaded.
    pub fn so_far(&self) -> Capture {
        self.rounds.so_far()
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
