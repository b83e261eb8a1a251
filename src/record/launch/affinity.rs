//! Keeps a command on one core.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::error::{Error, Result};

/// gmonr is allowed to use this one, and two jobs on one machine are likely to get different ones.
pub fn current_core() -> Result<usize> {
    // SAFETY: it touches no memory.
    let core = unsafe { libc::sched_getcpu() };
    if !(0..libc::CPU_SETSIZE).contains(&core) {
        return Err(Error::new("cannot choose a core for the two builds", "leave out --together"));
    }
    Ok(core as usize)
}

/// The command's threads and children inherit that, and gmonr itself stays free to use the other cores.
pub fn pin(command: &mut Command, core: usize) {
    // SAFETY: the set is plain numbers, and the system call is safe between fork and exec.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(core, &mut cores);
        command.pre_exec(move || match libc::sched_setaffinity(0, size_of_val(&cores), &cores) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        });
    }
}
