//! What the kernel counts of each process, as `time -v` shows it.
//!
//! The subreaper reads it between `fork` and `exec`, so the reading allocates nothing and takes no lock.

use std::ffi::CStr;
use std::io::Write;

use rustix::fs::{Mode, OFlags, open};

use crate::model::run::Counters;

/// `ru_inblock` and `ru_oublock` count in these.
const BLOCK_BYTES: u64 = 512;

/// Of one process, with the children that it waited for.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Usage {
    pub resources: libc::rusage,
    /// Only its first thread's.
    pub scheduling: Scheduling,
    pub io: IoBytes,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Scheduling {
    pub running_nanoseconds: u64,
    /// Ready to run, with no core.
    pub ready_nanoseconds: u64,
}

/// The bytes that passed through `read`, `write` and their relatives.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct IoBytes {
    read: u64,
    written: u64,
    /// The bytes that reading these counters adds to `read`. It is 0 if the kernel does not count.
    own_read: u64,
}

/// The sums over the processes of a run.
#[derive(Default)]
pub struct Totals {
    pub user_seconds: f64,
    pub system_seconds: f64,
    pub ready_seconds: f64,
    pub counters: Counters,
}

impl Usage {
    pub fn zero() -> Self {
        // SAFETY: it holds only numbers.
        unsafe { std::mem::zeroed() }
    }

    /// Of the calling process, as it will be once that has written `more` bytes.
    pub fn own(more: usize) -> Self {
        let mut usage = Self { scheduling: Scheduling::own(), io: IoBytes::own(), ..Self::zero() };
        usage.io.read += usage.io.own_read;
        usage.io.written += more as u64;
        // SAFETY: it only fills in numbers.
        unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage.resources) };
        usage
    }
}

impl Scheduling {
    pub fn own() -> Self {
        Self::read(c"/proc/self/schedstat")
    }

    /// It can be read until the process is reaped.
    pub fn of(pid: libc::pid_t) -> Self {
        let mut path = [0; 40];
        _ = write!(&mut path[..], "/proc/{pid}/schedstat");
        CStr::from_bytes_until_nul(&path).map_or(Self::default(), Self::read)
    }

    fn read(path: &CStr) -> Self {
        let ([running_nanoseconds, ready_nanoseconds], _) = first_numbers_in(path);
        Self { running_nanoseconds, ready_nanoseconds }
    }

    pub fn sum(&self) -> u64 {
        self.running_nanoseconds + self.ready_nanoseconds
    }
}

impl IoBytes {
    /// They include the bytes of every child that has been reaped.
    pub fn own() -> Self {
        let ([read, written], own_read) = first_numbers_in(c"/proc/self/io");
        Self { read, written, own_read }
    }

    pub fn since(self, before: Self) -> Self {
        let read = self.read.saturating_sub(before.read + before.own_read);
        Self { read, written: self.written.saturating_sub(before.written), ..self }
    }
}

/// The first two numbers in a file, and the bytes that were read. All are 0 for a file that is not there.
fn first_numbers_in(path: &CStr) -> ([u64; 2], u64) {
    let mut text = [0_u8; 128];
    let file = open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut text)).unwrap_or(0);
    let words = str::from_utf8(&text[..length]).unwrap_or_default().split_ascii_whitespace();
    let mut numbers = words.filter_map(|word| word.parse().ok());
    (std::array::from_fn(|_| numbers.next().unwrap_or(0)), length as u64)
}

impl Totals {
    /// Adds a process that has ended. `before` is what it had used when it stopped being a copy of gmonr.
    pub fn add(&mut self, usage: &Usage, before: &Usage) {
        let seconds = |of: fn(&libc::rusage) -> libc::timeval| {
            let [now, then] = [usage, before].map(|it| of(&it.resources));
            ((now.tv_sec - then.tv_sec) as f64 + (now.tv_usec - then.tv_usec) as f64 / 1e6).max(0.0)
        };
        self.user_seconds += seconds(|it| it.ru_utime);
        self.system_seconds += seconds(|it| it.ru_stime);
        let ready = usage.scheduling.ready_nanoseconds.saturating_sub(before.scheduling.ready_nanoseconds);
        self.ready_seconds += ready as f64 / 1e9;

        let count =
            |of: fn(&libc::rusage) -> libc::c_long| (of(&usage.resources) - of(&before.resources)).max(0) as u64;
        let io =
            |of: fn(&IoBytes) -> u64| (usage.io.own_read > 0).then(|| of(&usage.io).saturating_sub(of(&before.io)));
        self.counters.add(&Counters {
            peak_resident_bytes: 1024 * usage.resources.ru_maxrss as u64,
            // `exec` keeps the peak of the copy of gmonr that it replaces. That copy grows a little after `before`.
            peak_is_upper_bound: usage.resources.ru_maxrss <= before.resources.ru_maxrss + 512,
            page_faults: count(|it| it.ru_minflt + it.ru_majflt),
            major_page_faults: count(|it| it.ru_majflt),
            context_switches: count(|it| it.ru_nvcsw + it.ru_nivcsw),
            involuntary_context_switches: count(|it| it.ru_nivcsw),
            read_bytes: io(|it| it.read),
            written_bytes: io(|it| it.written),
            storage_read_bytes: BLOCK_BYTES * count(|it| it.ru_inblock),
            storage_written_bytes: BLOCK_BYTES * count(|it| it.ru_oublock),
            processor: None,
        });
    }
}
