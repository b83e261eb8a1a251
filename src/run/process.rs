//! Runs the command once, with the clocks read before and after.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::forks::ForkFlags;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Outcome {
    pub status: ExitStatus,
    pub pid: u32,
    pub wall_seconds: f64,
    pub user_seconds: f64,
    pub system_seconds: f64,
    pub fork_flags: ForkFlags,
}

/// glibc writes each process's profile to `prefix.PID`.
pub(super) fn run(command: &[OsString], prefix: &Path, divert_output: bool) -> io::Result<Outcome> {
    let output = if divert_output { io::stderr().into() } else { Stdio::inherit() };
    let (before, start) = (children_cpu_seconds(), Instant::now());
    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .env("GMON_OUT_PREFIX", std::path::absolute(prefix)?)
        .stdout(output)
        .spawn()?;
    // Ctrl-C reaches the program too. Outliving it lets gmonr say what happened and clean up.
    // SAFETY: ignoring a signal involves no handler, and the old disposition is put back below.
    let on_interrupt = unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    let (pid, has_ended) = (child.id(), AtomicBool::new(false));
    let mut fork_flags = ForkFlags::default();
    let (status, wall) = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            while !has_ended.load(Ordering::Relaxed) {
                fork_flags.look_below(pid);
                thread::park_timeout(POLL_INTERVAL);
            }
        });
        let ended = (child.wait(), start.elapsed());
        has_ended.store(true, Ordering::Relaxed);
        watcher.thread().unpark();
        ended
    });
    // SAFETY: as above.
    unsafe { libc::signal(libc::SIGINT, on_interrupt) };
    let after = children_cpu_seconds();
    Ok(Outcome {
        status: status?,
        pid,
        wall_seconds: wall.as_secs_f64(),
        user_seconds: after[0] - before[0],
        system_seconds: after[1] - before[1],
        fork_flags,
    })
}

/// User and system time of all the processes that have been waited for.
fn children_cpu_seconds() -> [f64; 2] {
    // SAFETY: `rusage` is plain numbers, and `getrusage` only fills it in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
}
