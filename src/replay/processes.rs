//! The processes and threads of a run, through forks, execs and changes of name.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::address_space::AddressSpace;
use super::builder::Builder;
use super::modules::Modules;
use super::stacks::Replay;
use crate::formats::perf::record::{Record, ThreadNumbers};
use crate::model::capture::{Identity, ThreadId};

/// Rises with the time of a process's start. After `exec` a process is a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProcessId(u64);

#[derive(Default)]
pub struct Processes {
    pub all: BTreeMap<ProcessId, Process>,
    /// The latest process that has each number.
    by_pid: FxHashMap<u32, ProcessId>,
    last_id: ProcessId,
}

#[derive(Default)]
pub struct Process {
    pub id: ProcessId,
    /// Unknown in another PID namespace.
    pub pid: Option<u32>,
    pub state: ProcessState,
    /// When it called `exec`, if the kernel has told of that.
    pub replaced: Option<f64>,
    /// Whether it is older than the recording.
    pub was_running: bool,
    pub command: Option<Vec<String>>,
    pub rank: Option<u32>,
    pub space: AddressSpace,
    pub threads: Vec<ActiveThread>,
    /// The place in `threads` of the latest one that has each number.
    by_tid: FxHashMap<u32, usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ProcessState {
    #[default]
    Running,
    Exited,
    /// It has called `exec`.
    Replaced,
}

/// A thread that has not been closed yet.
pub struct ActiveThread {
    pub id: ThreadId,
    pub tid: u32,
    pub name: String,
    /// In seconds since the start of the run.
    pub started: f64,
    /// When it did, if the kernel has told of that.
    pub exited: Option<f64>,
}

impl Processes {
    /// Takes in one of the kernel's records of mappings, threads and names, which came at `seconds`.
    pub fn apply(&mut self, record: &Record, seconds: f64, replay: &mut Replay) {
        match record {
            Record::Mapped(mapping) => {
                self.with_pid_or_new(mapping.pid).space.add_mapping(mapping, &mut replay.modules)
            }
            &Record::Started { thread, parent } => self.start_thread(thread, parent, seconds, &mut replay.builder),
            Record::Named { thread, name, is_exec } => {
                if *is_exec {
                    if let Some(earlier) = self.with_pid(thread.pid) {
                        earlier.replaced = Some(seconds);
                    }
                    self.add(Some(thread.pid), ProcessState::Replaced);
                }
                let process = self.with_pid_or_new(thread.pid);
                process.thread_or_new(thread.tid, seconds, &mut replay.builder).name.clone_from(name);
            }
            &Record::Ended(thread) => {
                if let Some(thread) = self.thread(thread) {
                    thread.exited = Some(seconds);
                }
            }
            _ => {}
        }
    }

    fn start_thread(&mut self, new: ThreadNumbers, parent: ThreadNumbers, seconds: f64, builder: &mut Builder) {
        let name = self.thread(parent).map(|parent| parent.name.clone()).unwrap_or_default();
        if new.pid != parent.pid {
            let inherited = self.with_pid(parent.pid).map(|parent| parent.space.forked(new.pid));
            let child = self.add(Some(new.pid), ProcessState::Exited);
            if let Some(space) = inherited {
                child.space = space;
            }
        }
        let process = self.with_pid_or_new(new.pid);
        // The runtime may have reported the thread already.
        if process.thread(new.tid).is_none_or(|known| known.exited.is_some()) {
            process.add_thread(new.tid, seconds, builder);
        }
        process.thread_or_new(new.tid, seconds, builder).name = name;
    }

    /// An earlier process with the same `pid` is then in `earlier_state`.
    pub fn add(&mut self, pid: Option<u32>, earlier_state: ProcessState) -> &mut Process {
        self.last_id.0 += 1;
        let id = self.last_id;
        if let Some(earlier) = pid.and_then(|pid| self.all.get_mut(&self.by_pid.insert(pid, id)?)) {
            earlier.state = earlier_state;
        }
        self.all.entry(id).or_insert(Process { id, pid, space: AddressSpace::of(pid), ..Process::default() })
    }

    pub fn with_pid(&mut self, pid: u32) -> Option<&mut Process> {
        self.all.get_mut(self.by_pid.get(&pid)?)
    }

    pub fn with_pid_or_new(&mut self, pid: u32) -> &mut Process {
        if !self.by_pid.contains_key(&pid) {
            self.add(Some(pid), ProcessState::Exited);
        }
        self.with_pid(pid).expect("it was just added")
    }

    pub fn thread(&mut self, numbers: ThreadNumbers) -> Option<&mut ActiveThread> {
        self.with_pid(numbers.pid)?.thread(numbers.tid)
    }

    pub fn remove_ended(&mut self) {
        self.all.retain(|_, process| process.state == ProcessState::Running);
        self.by_pid.retain(|_, id| self.all.contains_key(id));
    }
}

impl Process {
    pub fn thread(&mut self, tid: u32) -> Option<&mut ActiveThread> {
        self.threads.get_mut(*self.by_tid.get(&tid)?)
    }

    pub fn add_thread(&mut self, tid: u32, started: f64, builder: &mut Builder) -> &mut ActiveThread {
        self.by_tid.insert(tid, self.threads.len());
        let id = builder.open_thread();
        self.threads.push_mut(ActiveThread { id, tid, name: String::new(), started, exited: None })
    }

    pub fn thread_or_new(&mut self, tid: u32, started: f64, builder: &mut Builder) -> &mut ActiveThread {
        match self.by_tid.get(&tid) {
            Some(&index) => &mut self.threads[index],
            None => self.add_thread(tid, started, builder),
        }
    }

    pub fn take_threads(&mut self, has_ended: impl Fn(&ActiveThread) -> bool) -> Vec<ActiveThread> {
        let ended: Vec<_> = self.threads.extract_if(.., |thread| has_ended(thread)).collect();
        if !ended.is_empty() {
            self.by_tid = self.threads.iter().enumerate().map(|(index, thread)| (thread.tid, index)).collect();
        }
        ended
    }

    pub fn identity_of(&self, thread: &ActiveThread, modules: &Modules) -> Identity {
        Identity {
            pid: self.pid,
            tid: self.pid.and(Some(thread.tid)),
            name: thread.name.clone(),
            command: self.command.clone().unwrap_or_default(),
            rank: self.rank,
            ..Identity::of(self.space.program.unwrap_or(modules.unknown))
        }
    }
}
