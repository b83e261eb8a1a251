//! Follows a run in rounds. Each finds the processes and threads that are new, has every source take their samples,
//! closes those that have ended, and lets the sources poll the rest.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use super::finder::{mappings_of, mappings_of_program};
use super::sampler::Timed;
use super::shared::text_of;
use super::source::{Context, KernelSample, Source};
use super::task::{self, Task};
use crate::formats::perf::record::Record;
use crate::model::capture::{Capture, Identity};
use crate::model::metric::Metrics;
use crate::record::clocks::monotonic_nanoseconds;
use crate::record::recorded::Recorded;
use crate::record::settings::Settings;
use crate::record::sources;
use crate::replay::{ActiveThread, Process, ProcessId, ProcessState, Processes};
use crate::support::text::lossy;

/// From this many threads on, those that ran for less than a second are told apart only by program, name and rank.
const MANY_THREADS: usize = 1024;

pub struct Rounds {
    pub context: Context,
    sources: Vec<Box<dyn Source>>,
    processes: Processes,
}

/// The kernel's samples are held back until the runtime's have been drained, since those decide which are used.
type Held = Vec<(ProcessId, KernelSample)>;

impl Rounds {
    pub fn new(mut context: Context, settings: &Settings) -> Self {
        Self { sources: sources::all(settings, &mut context), context, processes: Processes::default() }
    }

    pub fn collect(&mut self) {
        self.round();
        for source in &mut self.sources {
            source.poll(&mut self.processes, &mut self.context);
        }
        self.context.clock.last_round = self.context.clock.now();
    }

    /// An end is noted before the queues are drained, so a thread or process that is closed can have nothing left in them.
    fn round(&mut self) {
        for process in
            self.processes.all.values_mut().filter(|process| process.pid.is_some_and(|pid| !task::exists(pid)))
        {
            process.state = ProcessState::Exited;
        }
        let ended_blocks = self.context.blocks.of_ended_threads();
        let until = monotonic_nanoseconds();
        let held = self.replay_until(until);
        let Context { blocks, replay, clock, sampler, .. } = &mut self.context;
        // The kernel would have told of a thread that started any earlier.
        let earliest = if sampler.is_some() { clock.seconds_at(until) } else { clock.last_round };
        blocks.add_threads(earliest.midpoint(clock.now()), &mut self.processes, &mut replay.builder);
        let threads = self.processes.all.values().flat_map(|process| &process.threads);
        let ended: FxHashSet<_> = threads
            .filter(|it| blocks.block_of(it.id).map_or(it.exited.is_some(), |block| ended_blocks.contains(&block)))
            .map(|thread| thread.id)
            .collect();

        for process in self.processes.all.values_mut() {
            self.context.load_modules(process);
            for source in &mut self.sources {
                source.drain(process, &mut self.context);
            }
        }
        self.add_kernel_samples(held);

        for process in self.processes.all.values_mut() {
            read_command(process, &self.context);
            let is_over = process.state != ProcessState::Running;
            for thread in process.take_threads(|thread| is_over || ended.contains(&thread.id)) {
                close_thread(&thread, process, &mut self.sources, &mut self.context);
            }
            if is_over {
                close_process(process, &mut self.sources, &mut self.context);
            }
        }
        self.processes.remove_ended();
        self.context.blocks.memory.head().rounds.fetch_add(1, Relaxed);
    }

    /// Goes through the kernel's records and the runtime's new processes in the order of their times.
    fn replay_until(&mut self, until: u64) -> Held {
        if let Some((pid, tids)) = self.context.sampler.as_mut().and_then(|sampler| sampler.attached.take()) {
            self.add_running_process(pid, &tids);
        }
        let sampler = self.context.sampler.as_mut().filter(|_| self.context.blocks.may_free);
        let records = sampler.map_or(Vec::new(), |sampler| sampler.records_before(until));
        let (mut entered, mut held) = (self.context.blocks.new_processes(until).into_iter().peekable(), Held::new());
        for record in records {
            while let Some((_, block)) = entered.next_if(|&(started, _)| started <= record.0) {
                self.context.blocks.add_process(block, &mut self.processes);
            }
            self.replay(record, &mut held);
        }
        for (_, block) in entered {
            self.context.blocks.add_process(block, &mut self.processes);
        }
        held
    }

    fn replay(&mut self, (nanoseconds, event, record): Timed, held: &mut Held) {
        let seconds = self.context.clock.seconds_at(nanoseconds);
        let mut sums_before_exec = None;
        match record {
            Record::Sample(raw) => {
                if let Some(process) = self.processes.with_pid(raw.thread.pid) {
                    let thread = process.thread_or_new(raw.thread.tid, seconds, &mut self.context.replay.builder).id;
                    held.push((process.id, KernelSample { thread, nanoseconds, event, raw }));
                }
                return;
            }
            Record::Mapped(ref mapping) => {
                // The samples so far are of the code that this replaces.
                if let Some(process) = self.processes.with_pid(mapping.pid)
                    && self.context.blocks.process(process.id).is_none()
                    && process.space.has_code_in(mapping.addresses.clone())
                {
                    let id = process.id;
                    self.add_kernel_samples(held.extract_if(.., |(other, _)| *other == id).collect());
                }
            }
            Record::Named { thread, is_exec: true, .. } => {
                let before = self.processes.thread(thread).and_then(|before| self.context.statuses.get(&before.id));
                sums_before_exec = before.map(|before| (thread, before.latest.or(before.earlier)));
            }
            _ => {}
        }
        self.processes.apply(&record, seconds, &mut self.context.replay);
        if let Some((numbers, sums)) = sums_before_exec
            && let Some(thread) = self.processes.thread(numbers)
        {
            self.context.status(thread.id).earlier = sums;
        }
    }

    fn add_kernel_samples(&mut self, held: Held) {
        for (process, sample) in held {
            let Some(process) = self.processes.all.get_mut(&process) else { continue };
            for source in &mut self.sources {
                source.add_kernel_sample(&sample, process, &mut self.context);
            }
        }
    }

    fn add_running_process(&mut self, pid: u32, tids: &[u32]) {
        let (process, context) = (self.processes.add(Some(pid), ProcessState::Exited), &mut self.context);
        process.was_running = true;
        // The first thread may have ended, and its files in /proc are then empty.
        let living = tids.first().copied().unwrap_or(pid);
        for mapping in mappings_of_program(living).into_iter().flatten().chain(mappings_of(living)) {
            process.space.add_mapping(&mapping, &mut context.replay.modules);
        }
        for &tid in tids {
            let thread = process.add_thread(tid, context.clock.now(), &mut context.replay.builder);
            thread.name = Task { pid, tid }.name().unwrap_or_default();
            context.status(thread.id).earlier = Task { pid, tid }.schedule();
        }
    }

    /// A copy of the samples until now, whose modules are the files as they were loaded. It has no counts of calls.
    pub fn so_far(&self) -> Capture {
        let mut capture = Capture { calls: Vec::new(), ..self.context.replay.capture() };
        for process in self.processes.all.values() {
            for thread in &process.threads {
                let pending = self.sources.iter().flat_map(|source| source.pending_samples(thread)).collect();
                let identity = identity_of(thread, process, &self.context);
                self.context.replay.builder.copy_open_thread(thread.id, identity, pending, &mut capture);
            }
        }
        let sampled: FxHashSet<_> = capture.samples.iter().map(|sample| sample.metric).collect();
        capture.retain_metrics(|id, metric| metric.is_time() || sampled.contains(&id));
        capture
    }

    /// Takes what the remaining processes have so far.
    pub fn finish(mut self) -> Recorded {
        self.collect();
        for process in self.processes.all.values_mut() {
            process.state = ProcessState::Exited;
        }
        self.context.blocks.may_free = false;
        self.round();
        for source in &mut self.sources {
            source.finish(&mut self.context);
        }
        let Context { replay, blocks, sampler, programs, mut losses, mut polls, .. } = self.context;
        losses.damaged_records += blocks.damaged_records;
        losses.unrecorded_threads = blocks.memory.head().unrecorded_threads.load(Relaxed);
        polls.held_up_seconds = blocks.memory.head().held_up_nanoseconds.load(Relaxed) as f64 / 1e9;
        let (capture, processor) = (replay.capture(), sampler.and_then(|sampler| sampler.processor?.totals()));
        Recorded { capture, files: replay.modules.files, programs, pids: blocks.pids, losses, polls, processor }
    }
}

fn close_thread(thread: &ActiveThread, process: &mut Process, sources: &mut [Box<dyn Source>], context: &mut Context) {
    let mut identity = identity_of(thread, process, context);
    for source in &mut *sources {
        source.close_thread(thread, process, context);
    }
    // The kernel also tells of a child that only goes on to call `exec`.
    let has_only_forked = (process.state == ProcessState::Replaced || process.space.program.is_none())
        && context.blocks.thread(thread.id).is_none()
        && context.replay.builder.is_empty(thread.id)
        && sources.iter().all(|source| source.pending_samples(thread).is_empty());
    if !has_only_forked {
        let samples = context.replay.builder.total(thread.id, Metrics::CPU).round() as u64;
        let program = context.program_of(process);
        program.samples = program.samples.saturating_add(samples);
        let builder = &mut context.replay.builder;
        if builder.closed_threads() >= MANY_THREADS && samples < builder.rate.into() {
            (identity.pid, identity.tid, identity.command) = (None, None, Vec::new());
        }
        builder.close_thread(thread.id, identity);
    }
    context.statuses.remove(&thread.id);
    context.blocks.free_thread(thread.id);
}

fn close_process(process: &mut Process, sources: &mut [Box<dyn Source>], context: &mut Context) {
    process.space.name_generated_code(process.was_running, &mut context.replay.modules);
    for source in sources {
        source.close_process(process, context);
    }
    if let Some(program) = context.programs.get_mut(&process.space.program.unwrap_or(context.replay.modules.unknown)) {
        if context.blocks.process(process.id).is_some() {
            program.was_entered = true;
        } else if process.state != ProcessState::Replaced {
            program.unentered.extend(process.pid);
        }
    }
    context.blocks.free_process(process.id);
}

fn identity_of(thread: &ActiveThread, process: &Process, context: &Context) -> Identity {
    let mut identity = process.identity_of(thread, &context.replay.modules);
    if let Some(name) = context.statuses.get(&thread.id).and_then(|status| status.name_while_waiting.clone()) {
        identity.name = name;
    } else if let Some(shared) = context.blocks.thread(thread.id).filter(|_| thread.name.is_empty()) {
        identity.name = lossy(&text_of(&shared.name));
    }
    identity
}

/// A process that is over before this is called stays without its command.
fn read_command(process: &mut Process, context: &Context) {
    let (None, Some(pid), ProcessState::Running) = (&process.command, process.pid, process.state) else { return };
    process.command = task::command_of(pid);
    if context.blocks.process(process.id).is_none() {
        process.rank = task::rank_of(pid);
    }
}
