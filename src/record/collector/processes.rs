//! The processes and threads that are being followed. The runtime and the kernel both tell of them, and either may be
//! the only one to.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use procfs::process::Process as Proc;
use rustc_hash::FxHashMap;

use super::cpu_time::CpuTime;
use super::heap::HeapTally;
use super::lockstep::Lockstep;
use super::shared::text_of;
use super::space::AddressSpace;
use super::tally::ThreadTally;
use super::waits::{Task, WatchedThread, Watcher};
use crate::model::capture::{Identity, ModuleId, ThreadId};
use crate::record::layout::{self, RANK_VARIABLES};
use crate::support::text::lossy;

const MAX_COMMAND_BYTES: usize = 4096;

/// Rises with the time of a process's start. After `exec` a process is a new one.
pub type Key = u64;

#[derive(Default)]
pub struct Processes {
    pub all: BTreeMap<Key, Process>,
    pub by_pid: FxHashMap<u32, Key>,
    /// By the runtime's serial number.
    pub by_serial: FxHashMap<u64, Key>,
    last_key: Key,
}

#[derive(Default)]
pub struct Process {
    /// Unknown in another PID namespace.
    pub pid: Option<u32>,
    /// The runtime's, if that has entered it.
    pub block: Option<usize>,
    pub rank: Option<u32>,
    command: Option<Vec<String>>,
    pub space: AddressSpace,
    pub threads: Vec<Thread>,
    /// The latest thread that has each number.
    by_tid: FxHashMap<u32, usize>,
    pub heap: Option<HeapTally>,
    /// What the threads that have ended have become, by their `tid`, if the heap needs to know.
    pub closed: FxHashMap<u32, ThreadId>,
    pub fate: Fate,
    /// Whether it is older than the recording.
    pub was_running: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fate {
    #[default]
    Running,
    /// This round finds all that it ever wrote, as it does for the next.
    Gone,
    Replaced,
}

#[derive(Default)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    /// The runtime's, if that has entered it.
    pub block: Option<usize>,
    /// Whether the kernel has told of its end.
    pub has_exited: bool,
    /// In seconds since the start of the run.
    pub started: f64,
    /// The CPU time that it had used before it was followed.
    pub earlier_seconds: f64,
    pub tally: ThreadTally,
    pub cpu_time: CpuTime,
    pub lockstep: Lockstep,
    pub watched: WatchedThread,
}

impl Processes {
    pub fn with_pid(&mut self, pid: u32) -> Option<&mut Process> {
        self.all.get_mut(self.by_pid.get(&pid)?)
    }

    /// An earlier process with its number has called `exec`, or else is gone.
    pub fn add(&mut self, pid: Option<u32>, space: AddressSpace, earlier_fate: Fate) -> (Key, &mut Process) {
        self.last_key += 1;
        if let Some(earlier) = pid.and_then(|pid| self.all.get_mut(&self.by_pid.insert(pid, self.last_key)?)) {
            earlier.fate = earlier_fate;
        }
        (self.last_key, self.all.entry(self.last_key).or_insert(Process { pid, space, ..Process::default() }))
    }

    pub fn mark_the_gone(&mut self) {
        for process in self.all.values_mut().filter(|process| process.pid.is_some_and(|pid| !exists(pid))) {
            process.fate = Fate::Gone;
        }
    }

    pub fn remove_the_ended(&mut self) {
        self.all.retain(|_, process| process.fate == Fate::Running);
        self.by_pid.retain(|_, key| self.all.contains_key(key));
        self.by_serial.retain(|_, key| self.all.contains_key(key));
    }
}

impl Process {
    pub fn thread(&mut self, tid: u32) -> Option<&mut Thread> {
        self.threads.get_mut(*self.by_tid.get(&tid)?)
    }

    /// The thread with that number, or a new one if there is none or it `is_another`.
    pub fn thread_or_new(
        &mut self,
        tid: u32,
        watcher: &mut Watcher,
        is_another: impl Fn(&Thread) -> bool,
    ) -> &mut Thread {
        if self.thread(tid).is_none_or(|known| is_another(known)) {
            let watched = watcher.watch(self.pid.map(|pid| Task { pid, tid }));
            self.by_tid.insert(tid, self.threads.len());
            self.threads.push(Thread { tid, started: watcher.now(), watched, ..Thread::default() });
        }
        &mut self.threads[self.by_tid[&tid]]
    }

    pub fn take_threads(&mut self, has_ended: impl Fn(&Thread) -> bool) -> Vec<Thread> {
        let ended: Vec<_> = self.threads.extract_if(.., |thread| has_ended(thread)).collect();
        if !ended.is_empty() {
            self.by_tid = self.threads.iter().enumerate().map(|(index, thread)| (thread.tid, index)).collect();
        }
        ended
    }

    /// A process that is over before this is called stays without its command.
    pub fn read_command(&mut self) {
        let (None, Some(pid), Fate::Running) = (&self.command, self.pid, self.fate) else { return };
        let Ok(process) = Proc::new(pid.cast_signed()) else { return };
        let mut bytes = 0;
        let fits = |word: &String| {
            bytes += word.len();
            bytes <= MAX_COMMAND_BYTES
        };
        // It is empty until `exec` has set it up.
        self.command = process
            .cmdline()
            .ok()
            .filter(|words| !words.is_empty())
            .map(|words| words.into_iter().take_while(fits).collect());
        if self.block.is_none() {
            let variables = process.environ().unwrap_or_default();
            let rank = RANK_VARIABLES.iter().find_map(|name| variables.get(std::ffi::OsStr::new(name)));
            self.rank = rank.and_then(|rank| rank.to_str()?.parse().ok());
        }
    }

    pub fn identity_of(&self, thread: &Thread, shared: Option<&layout::Thread>, unknown: ModuleId) -> Identity {
        let from_the_runtime = shared.filter(|_| thread.name.is_empty()).map(|shared| lossy(&text_of(&shared.name)));
        let name = thread.watched.name_while_waiting().map(Into::into).or(from_the_runtime);
        Identity {
            pid: self.pid,
            tid: self.pid.and(Some(thread.tid)),
            name: name.unwrap_or_else(|| thread.name.clone()),
            command: self.command.clone().unwrap_or_default(),
            rank: self.rank,
            ..Identity::of(self.space.program.unwrap_or(unknown))
        }
    }

    pub fn enter(&mut self, block: usize, shared: &layout::Process) {
        self.block = Some(block);
        self.rank = shared.rank.load(Relaxed).checked_sub(1).and_then(|rank| rank.try_into().ok());
    }
}

fn exists(pid: u32) -> bool {
    // SAFETY: signal 0 is not sent.
    let result = unsafe { libc::kill(pid.cast_signed(), 0) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}
