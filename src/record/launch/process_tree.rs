//! Polls a command's processes in `/proc`, to find those that no runtime reports.

use std::path::PathBuf;
use std::time::Instant;

use procfs::process::{Process, StatFlags};
use rustc_hash::FxHashMap;

use crate::record::clocks::own_cpu_time;
use crate::support::text::first_few;

#[derive(Clone)]
pub struct Member {
    pub pid: u32,
    pub name: String,
    pub executable: Option<PathBuf>,
    /// It has forked, and not called `exec` since.
    pub only_forked: bool,
    /// It has used a measurable amount of CPU time.
    pub has_worked: bool,
}

/// The living descendants of a process.
pub fn members_below(root: u32) -> Vec<Member> {
    let (mut members, mut pending) = (Vec::new(), vec![root]);
    while let Some(pid) = pending.pop() {
        let Ok(process) = Process::new(pid.cast_signed()) else { continue };
        let tasks = process.tasks().into_iter().flatten().flatten();
        pending.extend(tasks.flat_map(|task| task.children().unwrap_or_default()));
        if pid != root
            && let Ok(stat) = process.stat()
        {
            let only_forked = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
            let has_worked = stat.utime + stat.stime > 0;
            members.push(Member { pid, name: stat.comm, executable: process.exe().ok(), only_forked, has_worked });
        }
    }
    members
}

/// Each process as it was at the last poll that found it running.
#[derive(Default)]
pub struct ProcessTree {
    pub seen: FxHashMap<u32, Member>,
    /// After a poll, the next waits this many times as long as it took.
    backoff: u32,
    next_poll: Option<Instant>,
}

impl ProcessTree {
    pub fn new(backoff: u32) -> Self {
        Self { backoff, ..Self::default() }
    }

    pub fn poll_below(&mut self, root: u32) {
        if self.next_poll.is_none_or(|due| Instant::now() >= due) {
            let before = own_cpu_time();
            let running = members_below(root).into_iter().filter(|member| member.executable.is_some());
            self.seen.extend(running.map(|member| (member.pid, member)));
            self.next_poll = Some(Instant::now() + (own_cpu_time() - before) * self.backoff);
        }
    }
}

/// `sleep (4711), cat (4712) and 3 more`.
pub fn list_of(members: &[Member]) -> String {
    first_few(members.iter().map(|member| format!("{} ({})", member.name, member.pid)))
}
