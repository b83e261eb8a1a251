//! Takes in one process's samples: the runtime's, the kernel's and those of its heap.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cpu_time::Clocks;
use super::heap::Block;
use super::lockstep::Tick;
use super::processes::{Fate, Process, Thread};
use super::shared::SharedMemory;
use super::snapshot::{Snapshot, TickSample};
use super::space::AddressSpace;
use super::tally::Tally;
use super::unwind::{Unwinder, Unwound};
use super::waits::Watcher;
use crate::formats::perf::record::RawSample;
use crate::model::capture::{Activity, Code, Sample, ThreadId};
use crate::model::metric::{MetricId, Metrics};
use crate::model::time::Slice;
use crate::record::layout::{self, Word, heap_event};
use crate::support::stacks::StackId;
use crate::symbols::unwind::word_in;

/// By chance alone, a thread that runs in short bursts hardly ever misses so many ticks in a row.
const LATE_TICKS: u64 = 8;

pub struct Intake<'i> {
    pub memory: &'i SharedMemory,
    pub clocks: Clocks,
    pub unwinder: &'i mut Unwinder,
    pub tally: &'i mut Tally,
    pub watcher: &'i mut Watcher,
}

fn activity(is_in_the_kernel: bool) -> Activity {
    if is_in_the_kernel { Activity::InKernel } else { Activity::Running }
}

impl Intake<'_> {
    /// A time that is missing or damaged is taken for the present.
    fn seconds_at(&self, nanoseconds: Option<u64>) -> f64 {
        nanoseconds.map_or(f64::INFINITY, |time| self.watcher.seconds_at(time)).min(self.watcher.now())
    }

    /// Takes all that the runtime has queued for a process.
    pub fn drain(&mut self, process: &mut Process) {
        let Some(shared) = process.block.and_then(|block| self.memory.block::<layout::Process>(block)) else { return };
        // Whatever the threads have written by now, the modules that it names were listed before.
        let queues: Vec<_> = (process.threads.iter())
            .map(|thread| self.memory.block::<layout::Thread>(thread.block?).map(|it| (it, it.written.load(Acquire))))
            .collect();
        shared.modules.drain(process.fate != Fate::Running, |record| {
            let added = process.space.add_announced(record, self.memory, &mut self.unwinder.modules);
            self.tally.losses.damaged_records += u64::from(added.is_none());
        });
        let first_pause = Some(shared.first_pause.load(Relaxed)).filter(|&time| time != 0);
        for (thread, queue) in process.threads.iter_mut().zip(queues) {
            if let Some((queue, written)) = queue {
                let drained = self.drain_queue(queue, written, first_pause, thread, &mut process.space);
                self.tally.losses.damaged_records += u64::from(drained.is_none());
                queue.read.store(written, Release);
            }
        }
        if let Some(heap) = self.memory.heap_of(shared) {
            self.drain_heap(heap, process);
        }
    }

    /// `None` means that the queue is damaged.
    fn drain_queue(
        &mut self,
        queue: &layout::Thread,
        written: u64,
        first_pause: Option<u64>,
        thread: &mut Thread,
        space: &mut AddressSpace,
    ) -> Option<()> {
        let read = queue.read.load(Relaxed);
        if read == written {
            return Some(());
        }
        let [start, end] = [read, written].map(|words| words.wrapping_sub(queue.origin.load(Relaxed)) as usize);
        let mut words = queue.queue.get(start..end)?;
        if words.len() > layout::QUEUE_WORDS / 8 {
            self.watcher.hurry();
        }
        while !words.is_empty() {
            let sample = TickSample::take(&mut words)?;
            let has_paused = first_pause.is_some_and(|pause| sample.time.is_none_or(|time| time >= pause));
            self.add_tick(&sample, has_paused, thread, space);
        }
        Some(())
    }

    /// The kernel knows nothing of `moncontrol`, so the runtime's samples serve from its first use on.
    fn add_tick(&mut self, sample: &TickSample, has_paused: bool, thread: &mut Thread, space: &mut AddressSpace) {
        let (clocks, seconds, snapshot) = (self.clocks, self.seconds_at(sample.time), &sample.snapshot);
        let is_young = thread.cpu_time.add_ticks(sample.weight, sample.time.map(|_| seconds), clocks);
        let top = (clocks.kernel.filter(|_| !is_young && !has_paused))
            .map(|kernel| {
                self.unwinder.unwind_top(snapshot.registers, &|it| snapshot.word_at(it), kernel.stack_bytes, space)
            })
            .filter(|top| !top.needs_more);
        let is_for_the_kernel = top.is_some();
        let unwound = top.unwrap_or_else(|| self.unwinder.unwind_snapshot(snapshot, space));
        let is_in_the_kernel = thread.cpu_time.was_in_the_kernel(sample) || unwound.is_at_a_system_call;
        let is_used = !is_for_the_kernel || (is_in_the_kernel && clocks.withholds_kernel_time());
        let weight = if is_used { thread.cpu_time.use_ticks(sample.weight, clocks) } else { 0 };
        if unwound.is_in_the_runtime {
            thread.tally.counting_samples += weight;
            return;
        }
        let held = sample.held_locks.into_iter().filter(|&futex| futex != 0);
        let is_needed = weight > 0 || held.clone().next().is_some();
        let Some(stack) = is_needed.then(|| self.tally.stack_of(&unwound.frames)).flatten() else { return };
        thread.watched.note_sample(stack, seconds, held);
        if weight > 0 {
            let caller = self.tally.capture.stacks[stack].caller;
            let variance =
                self.variance_of(sample.weight, &unwound, caller, seconds, thread) * clocks.weight_of_ticks(1).powi(2);
            let taken = Sample::new(ThreadId::new(0), stack, Metrics::CPU, weight as f64);
            thread.tally.add_ending_at(
                Sample { variance, activity: activity(is_in_the_kernel), ..taken },
                seconds,
                clocks.rate(),
            );
            if sample.weight >= LATE_TICKS && !unwound.is_at_a_system_call {
                thread.tally.late_samples += weight;
            }
        }
    }

    /// In ticks.
    fn variance_of(
        &self,
        ticks: u64,
        unwound: &Unwound,
        caller: Option<StackId>,
        seconds: f64,
        thread: &mut Thread,
    ) -> f64 {
        let (rate, weight) = (f64::from(self.clocks.tick_rate), ticks as f64);
        let wake_ups = thread.watched.wake_ups().map(|(count, seconds)| (count, seconds * rate));
        let in_lockstep =
            thread.lockstep.add(Tick { time: seconds * rate, weight, place: (unwound.function, caller), wake_ups });
        // The ticks of one long system call were all spent there. Other missed ticks may have been spent anywhere.
        in_lockstep + if unwound.is_at_a_system_call { weight } else { weight * weight }
    }

    /// `event` is its metric, unless it is a sample of CPU time.
    pub fn add_from_the_kernel(
        &mut self,
        sample: &RawSample,
        time: u64,
        event: Option<MetricId>,
        process: &mut Process,
    ) {
        let (clocks, seconds) = (self.clocks, self.watcher.seconds_at(time));
        let shared = process.block.and_then(|block| self.memory.block::<layout::Process>(block));
        let has_paused = shared.is_some_and(|it| (1..=time).contains(&it.first_pause.load(Relaxed)));
        let unwound = self.unwind_from_the_kernel(sample, &mut process.space);
        let thread = process.thread_or_new(sample.thread.tid, self.watcher, |_| false);
        let has_timer = thread
            .block
            .and_then(|it| self.memory.block::<layout::Thread>(it))
            .is_some_and(|it| it.has_timer.load(Relaxed) != 0);
        let is_ticking = has_timer && shared.is_some_and(|it| time > it.started.load(Relaxed));
        if event.is_none() {
            if has_paused || (is_ticking && (unwound.needs_more || thread.cpu_time.is_too_young_at(seconds, clocks))) {
                return;
            }
            thread.cpu_time.use_kernel_sample();
            thread.tally.counting_samples += u64::from(unwound.is_in_the_runtime);
        }
        let Some(stack) = (!unwound.is_in_the_runtime).then(|| self.tally.stack_of(&unwound.frames)).flatten() else {
            return;
        };
        let taken =
            Sample { slice: Some(Slice::at(seconds)), ..Sample::new(ThreadId::new(0), stack, Metrics::CPU, 1.0) };
        match (event, sample.period.unwrap_or(1) as f64) {
            (Some(metric), weight) => {
                thread.tally.samples.add(Sample { metric, weight, variance: weight * (weight - 1.0), ..taken })
            }
            (None, _) => {
                thread.watched.note_sample(stack, seconds, []);
                thread.tally.samples.add(Sample { activity: activity(sample.is_in_kernel), ..taken });
            }
        }
    }

    /// A process has no stack while the kernel replaces or removes its memory.
    fn unwind_from_the_kernel(&mut self, sample: &RawSample, space: &mut AddressSpace) -> Unwound {
        let has_code = |address: Option<u64>| {
            !sample.is_in_kernel || !sample.stack.is_empty() || address.is_some_and(|it| space.known(it).is_some())
        };
        match sample
            .registers
            .filter(|registers| has_code(registers.instruction_pointer()) && space.program.is_some())
            .zip(self.clocks.kernel)
        {
            Some((registers, kernel)) => {
                let top = registers.stack_pointer().unwrap_or(0);
                let stack = |address| word_in(&sample.stack, top, address);
                let mut unwound = self.unwinder.unwind_top(registers, &stack, kernel.stack_bytes, space);
                if unwound.needs_more {
                    self.unwinder.extend_by_callchain(&mut unwound, sample.chains().1, space);
                }
                unwound
            }
            None => Unwound::only(Code::at(self.unwinder.modules.kernel, 0)),
        }
    }

    fn drain_heap(&mut self, shared: &layout::Heap, process: &mut Process) {
        let (heap, space) = (process.heap.get_or_insert_default(), &mut process.space);
        let mut words = 0;
        shared.events.drain(process.fate != Fate::Running, |record| {
            words += record.len();
            match record {
                [address] => heap.freed(address.load(Relaxed)),
                _ => match self.block_of(record, space) {
                    Some((address, block, live)) => heap.allocated(address, block, live),
                    None => self.tally.losses.damaged_records += 1,
                },
            }
        });
        if words > shared.events.words.len() / 16 {
            self.watcher.hurry();
        }
        heap.add_level(Slice::at(self.watcher.now()), shared.live.load(Relaxed).cast_signed().max(0).cast_unsigned());
    }

    /// With its address, and the bytes that the process then held.
    fn block_of(&mut self, record: &[Word], space: &mut AddressSpace) -> Option<(u64, Block, u64)> {
        let (fields, snapshot) = record.split_first_chunk::<{ heap_event::SNAPSHOT }>()?;
        let field = |index: usize| fields[index].load(Relaxed);
        let frames = self.unwinder.unwind_snapshot(&Snapshot::read(snapshot)?, space).frames;
        let block = Block {
            tid: field(heap_event::TID) as u32,
            stack: self.tally.stack_of(&frames).unwrap_or_else(|| self.tally.labelled(self.unwinder.modules.cut)),
            slice: Slice::at(self.seconds_at(Some(field(heap_event::TIME)).filter(|&time| time != 0))),
            bytes: field(heap_event::BYTES),
            distance: field(heap_event::DISTANCE),
        };
        Some((field(heap_event::ADDRESS), block, field(heap_event::LIVE).cast_signed().max(0).cast_unsigned()))
    }
}
