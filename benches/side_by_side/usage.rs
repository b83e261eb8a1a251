//! The CPU time and memory of commands, alone or side by side.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

const ROUNDS: usize = 5;
/// Sharing one core, two commands meet the same drift.
pub const ONE_CORE: &str = "taskset -c 0";

pub struct Usage {
    /// With those of its children.
    pub seconds: f64,
    /// The peak of the largest process.
    pub megabytes: f64,
}

pub fn usage_of(folder: &Path, command: &str) -> Usage {
    wait_for(start(folder, command))
}

/// The CPU time of one command over that of another, which runs at the same time.
pub fn ratio(folder: &Path, pinning: &str, of: &str, to: &str) -> f64 {
    median((0..ROUNDS).map(|_| {
        let [of, to] = [of, to].map(|command| start(folder, &format!("{pinning} {command}")));
        wait_for(of).seconds / wait_for(to).seconds
    }))
}

fn start(folder: &Path, command: &str) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec {command}")]).current_dir(folder).env("XDG_CACHE_HOME", folder.join("cache"));
    shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn wait_for(child: Child) -> Usage {
    // SAFETY: these are plain numbers, which `wait4` only fills in.
    let (status, usage) = unsafe {
        let (mut status, mut usage): (_, libc::rusage) = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0, "a command of the benchmark failed");
    let seconds = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    Usage { seconds: seconds[0] + seconds[1], megabytes: usage.ru_maxrss as f64 / 1024.0 }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn bytes_in(path: &Path) -> f64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len() as f64,
    }
}
