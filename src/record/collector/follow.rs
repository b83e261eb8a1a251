//! Follows the processes and threads in the shared memory: drains their samples as they run, and takes their counts and
//! frees their blocks once they are gone.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::shared::{SharedMemory, text_of};
use super::snapshot::Snapshot;
use super::space::{AddressSpace, Modules};
use super::tally::{Tally, ThreadTally};
use super::unwind::Unwinder;
use super::waits::{Task, Watcher};
use crate::model::capture::{Capture, Code, Identity, Module, ModuleId};
use crate::record::Recorded;
use crate::record::files::ModuleFile;
use crate::record::layout::{self, state};
use crate::support::text::lossy;

/// The row for waits on a lock whose holder is not known.
const UNKNOWN_HOLDER: &str = "[unknown holder]";

pub struct Follower {
    modules: Modules,
    unwinder: Unwinder,
    tally: Tally,
    pub watcher: Watcher,
    /// By their serial numbers.
    processes: BTreeMap<u64, Process>,
    /// The blocks of the processes and threads that are being followed, or that proved to be damaged.
    followed: FxHashSet<usize>,
}

struct Process {
    block: usize,
    /// Unknown in another PID namespace.
    pid: Option<u32>,
    rank: Option<u32>,
    space: AddressSpace,
    /// By their blocks.
    threads: BTreeMap<usize, ThreadTally>,
    /// One more look at the memory finds all that it ever wrote.
    is_gone: bool,
}

impl Follower {
    pub fn new(mut modules: Modules, rate: u32) -> Self {
        let (unwinder, processes, followed) = Default::default();
        let (mut tally, label) = (Tally::new(rate), modules.files.push(ModuleFile::absent(UNKNOWN_HOLDER)));
        let watcher = Watcher::new(rate, tally.stack_of(&[Code::at(label, 0)]).expect("it has a frame"));
        Self { modules, unwinder, tally, watcher, processes, followed }
    }

    pub fn pause(&self) -> Duration {
        self.watcher.pause()
    }

    pub fn collect(&mut self, memory: &SharedMemory) {
        self.mark_the_gone();
        self.find_processes(memory);
        self.find_threads(memory);
        for (serial, mut process) in std::mem::take(&mut self.processes) {
            self.collect_from(&mut process, memory, true);
            if !process.is_gone {
                self.processes.insert(serial, process);
            }
        }
        self.poll_for_waits();
    }

    fn poll_for_waits(&mut self) {
        let Self { modules, unwinder, tally, watcher, processes, .. } = self;
        let (mut due, mut later) = (Vec::new(), FxHashSet::default());
        // After `exec`, a number belongs to the later process.
        for (&serial, process) in processes.iter().rev().filter(|(_, process)| later.insert(process.pid)) {
            due.extend(process.threads.iter().filter_map(|(&block, it)| Some((it.watched.due()?, (serial, block)))));
        }
        watcher.round(due, |watcher, (serial, block)| {
            let Process { space, threads, .. } = processes.get_mut(&serial).expect("it was just listed");
            let thread = threads.get_mut(&block).expect("it was just listed");
            watcher.poll(&mut thread.watched, &mut |registers, stack| {
                let mut frames = unwinder.unwind(registers, stack, space, modules);
                frames.retain(|frame| frame.module != modules.runtime);
                tally.stack_of(&frames)
            });
        });
        for process in processes.values_mut() {
            watcher.blame_holders(process.threads.values_mut().map(|thread| &mut thread.watched));
        }
        watcher.note_a_stall(processes.values().flat_map(|process| process.threads.values()).map(|it| &it.watched));
    }

    pub fn so_far(&self, memory: &SharedMemory) -> Capture {
        let running = self.processes.values().flat_map(|process| {
            let program = process.space.program.unwrap_or(self.modules.unknown);
            let threads = process.threads.iter();
            threads.filter_map(move |(&block, tally)| Some((process.identity_of(memory.block(block)?, program), tally)))
        });
        let modules =
            self.modules.files.iter().map(|file| Module { path: file.path.clone(), origin: file.path.clone() });
        Capture { modules: modules.collect(), ..self.tally.so_far(running) }
    }

    /// Takes what the remaining processes have so far. They may run on, so their blocks stay.
    pub fn finish(mut self, memory: &SharedMemory) -> Recorded {
        self.collect(memory);
        for mut process in std::mem::take(&mut self.processes).into_values() {
            process.is_gone = true;
            self.collect_from(&mut process, memory, false);
        }
        self.tally.losses.unrecorded_threads = memory.head().unrecorded_threads.load(Relaxed);
        self.tally.finish(self.modules.files, self.watcher.finish())
    }

    /// The file of each program in which code built with `-pg` has run.
    pub fn counting_programs(&self) -> impl Iterator<Item = &std::path::Path> {
        let counting = self.tally.programs.iter().filter(|(_, program)| program.counts_calls);
        counting.map(|(&module, _)| self.modules.files[module].path.as_path())
    }

    /// A process is also gone when a later one has its number, as after `exec`.
    fn mark_the_gone(&mut self) {
        let mut later = FxHashSet::default();
        for process in self.processes.values_mut().rev() {
            process.is_gone = process.pid.is_some_and(|pid| !later.insert(pid) || !exists(pid));
        }
    }

    fn find_processes(&mut self, memory: &SharedMemory) {
        for (block, _) in memory.blocks().filter(|&(_, state)| state == state::PROCESS) {
            if !self.followed.insert(block) {
                continue;
            }
            let Some(shared) = memory.block::<layout::Process>(block) else {
                self.tally.losses.damaged_records += 1;
                continue;
            };
            let pid = i32::try_from(shared.pid.load(Relaxed)).ok().filter(|&pid| pid > 0);
            let process = Process {
                block,
                pid: pid.map(i32::cast_unsigned),
                rank: shared.rank.load(Relaxed).checked_sub(1).and_then(|rank| rank.try_into().ok()),
                space: AddressSpace::of(pid),
                threads: BTreeMap::new(),
                is_gone: false,
            };
            self.tally.pids.extend(process.pid);
            if self.processes.insert(shared.serial.load(Relaxed), process).is_some() {
                self.tally.losses.damaged_records += 1;
            }
        }
    }

    /// A thread whose process appeared only just now is found the next time.
    fn find_threads(&mut self, memory: &SharedMemory) {
        for (block, _) in memory.blocks().filter(|&(_, state)| matches!(state, state::THREAD | state::ENDED_THREAD)) {
            if !self.followed.contains(&block)
                && let Some(shared) = memory.block::<layout::Thread>(block)
                && let Some(process) = self.processes.get_mut(&shared.process_serial.load(Relaxed))
            {
                self.followed.insert(block);
                let task = process.pid.map(|pid| Task { pid, tid: shared.tid.load(Relaxed) as u32 });
                process.threads.insert(block, ThreadTally::new(self.watcher.watch(task)));
            }
        }
    }

    fn collect_from(&mut self, process: &mut Process, memory: &SharedMemory, may_free: bool) {
        let Some(shared) = memory.block::<layout::Process>(process.block) else {
            self.tally.losses.damaged_records += 1;
            process.is_gone = true;
            return;
        };
        process.space.update(&shared.modules, &mut self.modules);
        let program = process.space.program.unwrap_or(self.modules.unknown);
        self.tally.programs.entry(program).or_default().counts_calls |= shared.counts_calls.load(Relaxed) != 0;
        let mut ended = Vec::new();
        process.threads.retain(|&block, tally| {
            let Some(thread) = memory.block::<layout::Thread>(block) else {
                self.tally.losses.damaged_records += 1;
                return false;
            };
            let has_ended = process.is_gone || memory.head().blocks[block].state.load(Acquire) == state::ENDED_THREAD;
            // Whatever the thread has written by now, the modules that it names were listed before.
            let written = thread.written.load(Acquire);
            process.space.update(&shared.modules, &mut self.modules);
            if self.drain(thread, written, &mut process.space, tally).is_none() {
                self.tally.losses.damaged_records += 1;
            }
            thread.read.store(written, Release);
            if has_ended {
                ended.push((block, thread, std::mem::take(tally)));
            }
            !has_ended
        });
        for (block, thread, mut tally) in ended {
            self.take_calls(thread, memory, &mut process.space, &mut tally, may_free);
            self.close_thread(process.identity_of(thread, program), thread, tally);
            if may_free {
                self.free(memory, block, thread);
            }
        }
        if process.is_gone && may_free {
            self.free(memory, process.block, shared);
        }
    }

    fn close_thread(&mut self, mut identity: Identity, thread: &layout::Thread, mut tally: ThreadTally) {
        tally.lost_samples = thread.lost_samples.load(Relaxed);
        if let Some(name) = tally.watched.name_while_waiting() {
            identity.name = name.into();
        }
        let waits = self.watcher.close(std::mem::take(&mut tally.watched));
        self.tally.add_thread(identity, tally, waits);
    }

    fn free<T>(&mut self, memory: &SharedMemory, block: usize, contents: &T) {
        self.followed.remove(&block);
        memory.free(block, contents);
    }

    /// `None` means that the queue is damaged.
    fn drain(
        &mut self,
        thread: &layout::Thread,
        written: u64,
        space: &mut AddressSpace,
        tally: &mut ThreadTally,
    ) -> Option<()> {
        let read = thread.read.load(Relaxed);
        if read == written {
            return Some(());
        }
        let [start, end] = [read, written].map(|words| words.wrapping_sub(thread.origin.load(Relaxed)) as usize);
        let mut queue = thread.queue.get(start..end)?;
        if queue.len() > layout::QUEUE_WORDS / 8 {
            self.watcher.hurry();
        }
        while !queue.is_empty() {
            let snapshot = Snapshot::take(&mut queue)?;
            let mut unwound = self.unwinder.unwind_sample(&snapshot, space, &mut self.modules);
            if unwound.frames.first().is_some_and(|leaf| leaf.module == self.modules.runtime) {
                tally.counting_samples += snapshot.weight;
            } else {
                unwound.frames.retain(|frame| frame.module != self.modules.runtime);
                self.tally.add_sample(tally, &unwound, snapshot.weight, self.watcher.now());
            }
        }
        Some(())
    }

    fn take_calls(
        &mut self,
        thread: &layout::Thread,
        memory: &SharedMemory,
        space: &mut AddressSpace,
        tally: &mut ThreadTally,
        may_free: bool,
    ) {
        for (index, block) in thread.tables.iter().enumerate() {
            let Some(block) = (block.load(Acquire) as usize).checked_sub(1) else { return };
            let Some(table) = memory.table(block, index) else {
                self.tally.losses.damaged_records += 1;
                return;
            };
            for call in table[1..].iter().filter(|call| call.callee.load(Acquire) != 0) {
                let [returns_to, callee] =
                    [&call.returns_to, &call.callee].map(|end| space.locate(end.load(Relaxed), &mut self.modules));
                tally.calls.push((returns_to, callee, call.count.load(Relaxed)));
            }
            if may_free {
                memory.free(block, table);
            }
        }
    }
}

impl Process {
    fn identity_of(&self, thread: &layout::Thread, program: ModuleId) -> Identity {
        Identity {
            command: Vec::new(),
            program,
            pid: self.pid,
            tid: self.pid.and(thread.tid.load(Relaxed).try_into().ok()),
            name: lossy(&text_of(&thread.name)),
            rank: self.rank,
            folder: 0,
        }
    }
}

fn exists(pid: u32) -> bool {
    // SAFETY: signal 0 is not sent.
    let result = unsafe { libc::kill(pid.cast_signed(), 0) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}
