//! Keeps a command on one core.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use crate::support::error::{Error, Result};

/// The core that gmonr is on. It is sure to be allowed, and two jobs on one machine are likely to get different ones.
pub fn current_core() -> Result<usize> {
    let core = Some(sched_getcpu()).filter(|&core| core < CpuSet::MAX_CPU);
    core.ok_or_else(|| Error::new("cannot choose a core for the two builds", "leave out --together"))
}

/// The command's threads and children inherit that, and gmonr itself stays free to use the other cores.
pub fn pin(command: &mut Command, core: usize) {
    let mut cores = CpuSet::new();
    cores.set(core);
    // SAFETY: the system call is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &cores)?)) };
}
