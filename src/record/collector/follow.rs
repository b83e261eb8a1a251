//! Follows a run in rounds. Each finds the processes and threads that are new, takes in their samples, closes those that
//! have ended, and polls the rest for waits.

use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rustc_hash::FxHashSet;

use super::closing::Closing;
use super::cpu_time::Clocks;
use super::library_calls::Linker;
use super::modules::Modules;
use super::processes::{Fate, Key, Process, Processes, Thread};
use super::sampler::{Sampler, Timed};
use super::samples::Intake;
use super::shared::SharedMemory;
use super::space::{AddressSpace, mappings_of};
use super::tally::Tally;
use super::unwind::Unwinder;
use super::waits::{self, Task, Watcher};
use crate::formats::perf::record::{RawSample, Record, ThreadNumbers};
use crate::model::capture::{Capture, Module, Polls};
use crate::model::metric::{Metric, MetricId, MetricUnit};
use crate::record::clocks::monotonic_nanoseconds;
use crate::record::layout::{self, state};
use crate::record::recorded::Recorded;
use crate::record::settings::Settings;

/// The row for waits on a lock whose holder is not known.
const UNKNOWN_HOLDER: &str = "[unknown holder]";

pub struct Follower {
    clocks: Clocks,
    unwinder: Unwinder,
    linker: Linker,
    tally: Tally,
    pub watcher: Watcher,
    processes: Processes,
    /// The blocks of the processes and threads that are being followed, or that proved to be damaged.
    followed: FxHashSet<usize>,
    /// The metric of each event that the user asked for, and how many of it the samples stand for.
    events: Vec<(MetricId, f64)>,
}

/// One of the kernel's samples, with its process, its time and its event's metric. It waits for the runtime's, which
/// decide whether it is used.
type Pending = (Key, u64, Option<MetricId>, Box<RawSample>);

impl Follower {
    pub fn new(mut modules: Modules, clocks: Clocks, settings: &Settings) -> Self {
        let mut metrics = waits::metrics();
        let events =
            settings.events.iter().map(|it| (metrics.add(Metric::new(&it.name, MetricUnit::Count, &it.name)), 0.0));
        let (events, mut tally) = (events.collect(), Tally::new(clocks.rate(), metrics));
        let watcher = Watcher::new(clocks.rate(), tally.labelled(modules.label(UNKNOWN_HOLDER)));
        let (linker, processes, followed) = Default::default();
        Self { clocks, unwinder: Unwinder::new(modules), linker, tally, watcher, processes, followed, events }
    }

    pub fn collect(&mut self, memory: &SharedMemory, sampler: Option<&mut Sampler>) {
        self.round(memory, sampler, true);
        self.poll_for_waits(memory);
    }

    /// All that happened before the round began has been written down by then, so later things are left for the next.
    fn round(&mut self, memory: &SharedMemory, sampler: Option<&mut Sampler>, may_free: bool) {
        self.processes.mark_the_gone();
        let (began, mut records) = (monotonic_nanoseconds(), Vec::new());
        if let Some(sampler) = sampler {
            sampler.attached.take().into_iter().for_each(|(pid, tids)| self.add_running(pid, &tids));
            records = sampler.records_before(began);
        }
        let pending = self.replay(records, began, memory);
        self.find_threads(memory);
        let has_ended = |block: usize| memory.head().blocks[block].state.load(Acquire) == state::ENDED_THREAD;
        let ended: FxHashSet<usize> = self.followed.iter().copied().filter(|&block| has_ended(block)).collect();

        let Self { clocks, unwinder, linker, tally, watcher, processes, followed, .. } = self;
        let mut closing =
            Closing { intake: Intake { memory, clocks: *clocks, unwinder, tally, watcher }, linker, may_free };
        processes.all.values_mut().for_each(|process| closing.intake.drain(process));
        take_pending(pending, &mut closing.intake, processes);
        for process in processes.all.values_mut() {
            process.read_command();
            note_counted_code(process, &mut closing.intake);
            let is_over = process.fate != Fate::Running;
            for thread in
                process.take_threads(|it| is_over || it.block.map_or(it.has_exited, |block| ended.contains(&block)))
            {
                thread.block.inspect(|block| _ = followed.remove(block));
                closing.close_thread(thread, process);
            }
            if is_over {
                process.block.inspect(|block| _ = followed.remove(block));
                closing.close_process(process);
            }
        }
        processes.remove_the_ended();
        memory.head().rounds.fetch_add(1, Relaxed);
    }

    /// Goes through the kernel's records and the runtime's new processes in the order of their times.
    fn replay(&mut self, records: Vec<Timed>, until: u64, memory: &SharedMemory) -> Vec<Pending> {
        let (mut announced, mut pending) = (self.new_processes(memory, until).into_iter().peekable(), Vec::new());
        for (time, event, record) in records {
            while let Some((_, block, shared)) = announced.next_if(|&(started, ..)| started <= time) {
                self.add_announced(block, shared);
            }
            match record {
                Record::Sample(sample) => {
                    let metric = event.map(|index| self.events[index].0);
                    event.inspect(|&index| self.events[index].1 += sample.period.unwrap_or(1) as f64);
                    pending
                        .extend(self.processes.by_pid.get(&sample.thread.pid).map(|&key| (key, time, metric, sample)));
                }
                Record::Mapped(mapping) => {
                    let Self { clocks, unwinder, tally, watcher, processes, .. } = self;
                    // The earlier samples are of the code that was there.
                    if processes
                        .with_pid(mapping.pid)
                        .is_some_and(|it| it.block.is_none() && it.space.has_any_of(mapping.addresses.clone()))
                    {
                        let own = pending.extract_if(.., |(key, ..)| *key == processes.by_pid[&mapping.pid]).collect();
                        take_pending(own, &mut Intake { memory, clocks: *clocks, unwinder, tally, watcher }, processes);
                    }
                    if let Some(process) = processes.with_pid(mapping.pid) {
                        process.space.add_mapped(&mapping, &mut unwinder.modules);
                    }
                }
                Record::Started { thread, parent } => self.add_started(thread, parent),
                Record::Named { thread, name, is_exec } => self.add_named(thread, name, is_exec),
                Record::Ended(numbers) => self.thread(numbers).into_iter().for_each(|thread| thread.has_exited = true),
                Record::Lost(count) => self.tally.losses.lost_seconds += count as f64 / f64::from(self.clocks.rate()),
                Record::Throttled => self.tally.losses.lost_seconds += 1.0 / f64::from(self.clocks.rate()),
            }
        }
        announced.for_each(|(_, block, shared)| self.add_announced(block, shared));
        pending
    }

    fn thread(&mut self, numbers: ThreadNumbers) -> Option<&mut Thread> {
        self.processes.with_pid(numbers.pid)?.thread(numbers.tid)
    }

    fn add_running(&mut self, pid: u32, tids: &[u32]) {
        let (_, process) = self.processes.add(Some(pid), AddressSpace::of(Some(pid)), Fate::Gone);
        // The first thread may have ended, and its files in /proc are then empty.
        let living = tids.first().copied().unwrap_or(pid);
        let (mut mappings, program) =
            (mappings_of(living), std::fs::read_link(format!("/proc/{living}/exe")).unwrap_or_default());
        mappings.sort_by_key(|mapping| mapping.path != program);
        mappings.iter().for_each(|mapping| process.space.add_mapped(mapping, &mut self.unwinder.modules));
        process.was_running = true;
        for task in tids.iter().map(|&tid| Task { pid, tid }) {
            let thread = process.thread_or_new(task.tid, &mut self.watcher, |_| false);
            (thread.watched, thread.name) = (self.watcher.watch_running(task), task.name().unwrap_or_default());
            thread.earlier_seconds = thread.watched.running_seconds();
        }
    }

    fn add_started(&mut self, new: ThreadNumbers, parent: ThreadNumbers) {
        let name = self.thread(parent).map(|parent| parent.name.clone());
        if new.pid != parent.pid {
            let space = self.processes.with_pid(parent.pid).map(|parent| parent.space.forked(new.pid));
            self.processes.add(Some(new.pid), space.unwrap_or_else(|| AddressSpace::of(Some(new.pid))), Fate::Gone);
        }
        if let Some(process) = self.processes.with_pid(new.pid) {
            process.thread_or_new(new.tid, &mut self.watcher, |known| known.has_exited).name = name.unwrap_or_default();
        }
    }

    fn add_named(&mut self, numbers: ThreadNumbers, name: String, is_exec: bool) {
        if is_exec {
            let earlier_seconds = self.thread(numbers).map_or(0.0, |thread| thread.watched.running_seconds());
            let (_, process) =
                self.processes.add(Some(numbers.pid), AddressSpace::of(Some(numbers.pid)), Fate::Replaced);
            process.thread_or_new(numbers.tid, &mut self.watcher, |_| false).earlier_seconds = earlier_seconds;
        }
        self.thread(numbers).into_iter().for_each(|thread| thread.name.clone_from(&name));
    }

    /// Those that the runtime entered before that time, each with its start and its block, in that order.
    fn new_processes<'m>(&mut self, memory: &'m SharedMemory, until: u64) -> Vec<(u64, usize, &'m layout::Process)> {
        let mut found = Vec::new();
        for (block, _) in memory.blocks().filter(|&(_, state)| state == state::PROCESS) {
            let shared = memory.block::<layout::Process>(block);
            let started = shared.map_or(0, |shared| shared.started.load(Relaxed));
            // A sandbox has no clock, and another time namespace has a different one.
            let started = if (1..=monotonic_nanoseconds()).contains(&started) { started } else { until };
            if started <= until && self.followed.insert(block) {
                self.tally.losses.damaged_records += u64::from(shared.is_none());
                found.extend(shared.map(|shared| (started, block, shared)));
            }
        }
        found.sort_by_key(|&(started, _, shared)| (started, shared.serial.load(Relaxed)));
        found
    }

    fn add_announced(&mut self, block: usize, shared: &layout::Process) {
        let pid = u32::try_from(shared.pid.load(Relaxed)).ok().filter(|&pid| pid.cast_signed() > 0);
        let known = pid
            .and_then(|pid| self.processes.by_pid.get(&pid).copied())
            .filter(|key| self.processes.all[key].block.is_none());
        let key = known.unwrap_or_else(|| self.processes.add(pid, AddressSpace::of(pid), Fate::Replaced).0);
        self.processes.all.entry(key).and_modify(|process| process.enter(block, shared));
        self.tally.pids.extend(pid);
        if self.processes.by_serial.insert(shared.serial.load(Relaxed), key).is_some() {
            self.tally.losses.damaged_records += 1;
        }
    }

    /// A thread whose process appeared only just now is found the next time.
    fn find_threads(&mut self, memory: &SharedMemory) {
        for (block, _) in memory.blocks().filter(|&(_, state)| matches!(state, state::THREAD | state::ENDED_THREAD)) {
            if !self.followed.contains(&block)
                && let Some(shared) = memory.block::<layout::Thread>(block)
                && let Some(key) = self.processes.by_serial.get(&shared.process_serial.load(Relaxed))
                && let Some(process) = self.processes.all.get_mut(key)
            {
                self.followed.insert(block);
                let tid = shared.tid.load(Relaxed) as u32;
                process.thread_or_new(tid, &mut self.watcher, |known| known.block.is_some()).block = Some(block);
            }
        }
    }

    fn poll_for_waits(&mut self, memory: &SharedMemory) {
        let Self { unwinder, tally, watcher, processes, .. } = self;
        let mut due = Vec::new();
        for (&key, process) in &processes.all {
            let threads = process.threads.iter().enumerate();
            due.extend(threads.filter_map(|(index, thread)| Some((thread.watched.due()?, (key, index)))));
        }
        watcher.round(due, |watcher, (key, index)| {
            let Process { space, threads, .. } = processes.all.get_mut(&key).expect("it was just listed");
            watcher.poll(&mut threads[index].watched, &mut |registers, stack| {
                let unwound = unwinder.unwind(registers, stack, space);
                (!unwound.is_in_the_runtime).then(|| tally.stack_of(&unwound.frames))?
            });
        });
        for process in processes.all.values_mut() {
            let mut locks =
                watcher.blame_holders(process.threads.iter_mut().map(|thread| &mut thread.watched)).into_iter();
            let shared = process.block.and_then(|block| memory.block::<layout::Process>(block));
            for [futex, holder] in shared.iter().flat_map(|shared| &shared.watched_locks) {
                let lock = locks.next().unwrap_or_default();
                futex.store(lock.0, Relaxed);
                holder.store(lock.1, Relaxed);
            }
        }
        watcher.note_a_stall(processes.all.values().flat_map(|process| &process.threads).map(|it| &it.watched));
    }

    pub fn so_far(&self, memory: &SharedMemory) -> Capture {
        let modules = &self.unwinder.modules;
        let threads =
            self.processes.all.values().flat_map(|process| process.threads.iter().map(move |it| (process, it)));
        let running = threads.map(|(process, thread)| {
            let identity =
                process.identity_of(thread, thread.block.and_then(|block| memory.block(block)), modules.unknown);
            (
                identity,
                thread.tally.samples.samples().chain(thread.watched.samples_so_far(self.clocks.rate())).collect(),
            )
        });
        let modules = modules.files.iter().map(|file| Module { path: file.path.clone(), origin: file.path.clone() });
        Capture { modules: modules.collect(), ..self.tally.so_far(running) }
    }

    /// Takes what the remaining processes have so far.
    pub fn finish(mut self, memory: &SharedMemory, mut sampler: Option<Sampler>) -> Recorded {
        self.collect(memory, sampler.as_mut());
        self.processes.all.values_mut().for_each(|process| process.fate = Fate::Gone);
        let totals = sampler.as_ref().map_or(Vec::new(), Sampler::event_totals);
        self.round(memory, None, false);
        let mut capture = self.tally.take_capture();
        // The kernel's count is exact, and the periods of the samples are only as good as its forecast of the next.
        for (&(metric, sampled), total) in self.events.iter().zip(totals).filter(|&(_, total)| total > 0.0) {
            for sample in capture.samples.iter_mut().filter(|sample| sample.metric == metric) {
                *sample = sample.scaled(total / sampled);
            }
        }
        let Tally { programs, pids, mut losses, lockstep_samples, brief_samples, .. } = self.tally;
        losses.unrecorded_threads = memory.head().unrecorded_threads.load(Relaxed);
        losses.uncounted_modules = memory.head().uncounted_modules.load(Relaxed);
        let [lockstep_seconds, brief_seconds] =
            [lockstep_samples, brief_samples].map(|it| it / f64::from(capture.rate));
        let polls = Polls { lockstep_seconds, brief_seconds, ..self.watcher.finish() };
        let processor = sampler.and_then(|sampler| sampler.processor_totals());
        Recorded { capture, files: self.unwinder.modules.files, programs, pids, losses, polls, processor }
    }

    /// The file of each program in which code built with `-pg` has run.
    pub fn counting_programs(&self) -> impl Iterator<Item = &Path> {
        let counting = self.tally.programs.iter().filter(|(_, program)| program.counts_calls);
        counting.map(|(&module, _)| self.unwinder.modules.files[module].path.as_path())
    }
}

fn take_pending(pending: Vec<Pending>, intake: &mut Intake, processes: &mut Processes) {
    for (key, time, event, sample) in pending {
        if let Some(process) = processes.all.get_mut(&key) {
            intake.add_from_the_kernel(&sample, time, event, process);
        }
    }
}

fn note_counted_code(process: &Process, intake: &mut Intake) {
    let shared = process.block.and_then(|block| intake.memory.block::<layout::Process>(block));
    if let Some((shared, program)) = shared.zip(process.space.program) {
        intake.tally.programs.entry(program).or_default().counts_calls |= shared.counts_calls.load(Relaxed) != 0;
    }
}
