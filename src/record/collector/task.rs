//! What `/proc` tells a parent about a thread, without stopping or waking it.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use procfs::FromRead;
use procfs::process::{Process, Schedstat, Stat, StatFlags, Status};
use rustc_hash::FxHashMap;

use crate::record::layout::RANK_VARIABLES;

/// Memory is read in pieces that no processor's pages are smaller than.
pub const PAGE_BYTES: u64 = 4096;
const MAX_COMMAND_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

/// The scheduler's sums. They are exact while the thread is blocked, and lag while it runs or waits for a core.
#[derive(Clone, Copy, PartialEq)]
pub struct Schedule {
    pub running_seconds: f64,
    pub run_queue_seconds: f64,
    pub turns: u64,
}

/// What the program's own data knows a thread by.
#[derive(Clone, Copy)]
pub struct ThreadMarks {
    /// In its own PID namespace.
    pub own_tid: u32,
    /// Zero until the thread has told the kernel of it.
    pub robust_list: u64,
}

/// A process's memory, read a page at a time.
pub struct Memory {
    pub file: File,
    pages: RefCell<FxHashMap<u64, Option<Vec<u8>>>>,
}

pub fn exists(pid: u32) -> bool {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed());
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

/// A process has none until `exec` has set it up.
pub fn command_of(pid: u32) -> Option<Vec<String>> {
    let words = Process::new(pid.cast_signed()).ok()?.cmdline().ok().filter(|words| !words.is_empty())?;
    let mut bytes = 0;
    let fits = |word: &String| {
        bytes += word.len();
        bytes <= MAX_COMMAND_BYTES
    };
    Some(words.into_iter().take_while(fits).collect())
}

/// Its MPI rank.
pub fn rank_of(pid: u32) -> Option<u32> {
    let variables = Process::new(pid.cast_signed()).ok()?.environ().ok()?;
    RANK_VARIABLES.iter().find_map(|name| variables.get(OsStr::new(name)))?.to_str()?.parse().ok()
}

impl Task {
    fn open(self, name: &str) -> io::Result<File> {
        File::open(format!("/proc/{}/task/{}/{name}", self.pid, self.tid))
    }

    /// These files are one short line, which the kernel makes anew for each read.
    pub fn line(self, name: &str) -> io::Result<String> {
        let mut line = [0; 256];
        let length = self.open(name)?.read(&mut line)?;
        Ok(String::from_utf8_lossy(&line[..length]).trim_end().into())
    }

    /// A kernel that keeps no sums has no such file, or zeros in it.
    pub fn schedule(self) -> Option<Schedule> {
        let sums = Schedstat::from_read(self.line("schedstat").ok()?.as_bytes()).ok()?;
        let [running_seconds, run_queue_seconds] = [sums.sum_exec_runtime, sums.run_delay].map(|ns| ns as f64 / 1e9);
        (sums.pcount > 0).then_some(Schedule { running_seconds, run_queue_seconds, turns: sums.pcount })
    }

    /// How often it has gone to sleep so far. `None` if it sleeps now.
    pub fn past_sleeps(self) -> Option<u64> {
        // procfs would parse all sixty lines, at every poll.
        let mut status = Vec::with_capacity(PAGE_BYTES as usize);
        self.open("status").ok()?.read_to_end(&mut status).ok()?;
        let status = String::from_utf8_lossy(&status);
        let (before, after) = status.split_once("\nvoluntary_ctxt_switches:\t")?;
        after.lines().next()?.parse().ok().filter(|_| before.contains("\nState:\tR"))
    }

    pub fn name(self) -> io::Result<String> {
        self.line("comm")
    }

    pub fn has_children(self) -> bool {
        self.line("children").is_ok_and(|children| !children.is_empty())
    }

    fn stat(self) -> Option<Stat> {
        Stat::from_read(self.open("stat").ok()?).ok()
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some_and(|stat| stat.flags & StatFlags::PF_EXITING.bits() == 0)
    }

    /// One that `/proc` only hides is neither alive nor dead.
    #[cfg(can_count)]
    pub fn is_dead(self) -> bool {
        self.stat().is_some_and(|stat| stat.flags & StatFlags::PF_EXITING.bits() != 0) || !exists(self.pid)
    }

    pub fn system_seconds(self) -> Option<f64> {
        Some(self.stat()?.stime as f64 / procfs::ticks_per_second() as f64)
    }

    pub fn marks(self) -> Option<ThreadMarks> {
        let numbers = Status::from_read(self.open("status").ok()?).ok()?.nspid.unwrap_or_default();
        let (mut robust_list, mut length) = (0_u64, 0_usize);
        // SAFETY: it only fills in the two numbers.
        unsafe { libc::syscall(libc::SYS_get_robust_list, self.tid, &raw mut robust_list, &raw mut length) };
        Some(ThreadMarks { own_tid: numbers.last().map_or(self.tid, |&tid| tid.cast_unsigned()), robust_list })
    }

    pub fn memory(self) -> io::Result<Memory> {
        Ok(Memory { file: self.open("mem")?, pages: RefCell::default() })
    }
}

impl Memory {
    /// The process has run since they were read.
    #[cfg(can_count)]
    pub fn forget_pages(&self) {
        self.pages.borrow_mut().clear();
    }

    pub fn half_word_at(&self, address: u64) -> Option<u32> {
        Some((self.word_at(address & !7)? >> (address % 8 * 8)) as u32)
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        let (start, offset) = (address - address % PAGE_BYTES, (address % PAGE_BYTES) as usize);
        let mut pages = self.pages.borrow_mut();
        let page = pages.entry(start).or_insert_with(|| {
            let mut page = vec![0; PAGE_BYTES as usize];
            self.file.read_exact_at(&mut page, start).is_ok().then_some(page)
        });
        Some(u64::from_le_bytes(*page.as_ref()?[offset..].first_chunk()?))
    }
}
