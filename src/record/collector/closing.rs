//! Takes the last of a thread or a process that has ended, and frees its blocks.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::heap::UNSAMPLED;
use super::library_calls::Linker;
use super::processes::{Fate, Process, Thread};
use super::samples::Intake;
use crate::model::capture::{Activity, Sample, ThreadId};
use crate::model::metric::Metrics;
use crate::model::time::Slice;
use crate::record::layout::{self, BY_NAME, hidden_heap};

pub struct Closing<'c> {
    pub intake: Intake<'c>,
    pub linker: &'c mut Linker,
    /// Processes that outlive the recording go on using their blocks.
    pub may_free: bool,
}

impl Closing<'_> {
    fn free<T: ?Sized>(&self, block: usize, contents: &T) {
        if self.may_free {
            self.intake.memory.free(block, contents);
        }
    }

    pub fn close_thread(&mut self, mut thread: Thread, process: &mut Process) {
        let shared = thread.block.and_then(|block| self.intake.memory.block::<layout::Thread>(block));
        let identity = process.identity_of(&thread, shared, self.intake.unwinder.modules.unknown);
        self.add_withheld_time(&mut thread);
        if let Some((block, shared)) = thread.block.zip(shared) {
            let lost_ticks = shared.lost_samples.load(Relaxed);
            thread.tally.lost_samples = self.intake.clocks.weight_of_ticks(lost_ticks) as u64;
            process.heap.iter_mut().for_each(|heap| heap.add_counts(&shared.heap));
            self.take_calls(shared, &mut thread, process);
            self.free(block, shared);
        }
        let Intake { tally, watcher, clocks, .. } = &mut self.intake;
        let off_cpu = watcher.close(thread.watched);
        // The kernel also tells of a child that only goes on to call `exec`.
        let is_empty = shared.is_none() && off_cpu.is_empty() && thread.tally.samples.samples().next().is_none();
        if is_empty && (process.fate == Fate::Replaced || process.space.program.is_none()) {
            return;
        }
        tally.lockstep_samples += thread.lockstep.notable_weight * clocks.weight_of_ticks(1);
        tally.brief_samples += thread.cpu_time.brief_life(shared.is_some(), *clocks).unwrap_or(0.0);
        let id = tally.add_thread(identity, thread.tally, off_cpu);
        if process.heap.is_some() {
            process.closed.insert(thread.tid, id);
        }
    }

    fn add_withheld_time(&mut self, thread: &mut Thread) {
        let Intake { tally, watcher, clocks, unwinder, .. } = &mut self.intake;
        if let Some(weight) =
            thread.cpu_time.withheld(thread.watched.running_seconds() - thread.earlier_seconds, *clocks)
        {
            let sample = Sample::new(ThreadId::new(0), tally.labelled(unwinder.modules.kernel), Metrics::CPU, weight);
            thread
                .tally
                .samples
                .add_over(Sample { activity: Activity::InKernel, ..sample }, thread.started..watcher.now());
        }
    }

    fn take_calls(&mut self, shared: &layout::Thread, thread: &mut Thread, process: &mut Process) {
        for (index, block) in shared.tables.iter().enumerate() {
            let Some(block) = (block.load(Acquire) as usize).checked_sub(1) else { return };
            let Some(table) = self.intake.memory.table(block, index) else {
                self.intake.tally.losses.damaged_records += 1;
                return;
            };
            let (space, modules) = (&mut process.space, &mut self.intake.unwinder.modules);
            for call in table[1..].iter().filter(|call| call.callee.load(Acquire) != 0) {
                let returns_to = space.locate_counted(call.returns_to.load(Relaxed), modules);
                let callee = call.callee.load(Relaxed);
                let found = Some(space.locate_counted(callee & !BY_NAME, modules));
                let found = if callee & BY_NAME == 0 {
                    found
                } else {
                    found.and_then(|name| self.linker.callee_named_at(name, space, modules))
                };
                thread.tally.calls.extend(found.map(|callee| (returns_to, callee, call.count.load(Relaxed))));
            }
            self.free(block, table);
        }
    }

    /// Its threads must have been closed.
    pub fn close_process(&mut self, process: &mut Process) {
        let Intake { tally, unwinder, memory, .. } = &mut self.intake;
        if let Some((generated, pid)) = process.space.generated.zip(process.pid) {
            unwinder.modules.name_generated(generated, pid, process.was_running);
        }
        let Some(program) = tally.programs.get_mut(&process.space.program.unwrap_or(unwinder.modules.unknown)) else {
            return;
        };
        let Some((block, shared)) =
            process.block.and_then(|block| Some((block, memory.block::<layout::Process>(block)?)))
        else {
            return program.unentered.extend(process.pid.filter(|_| process.fate != Fate::Replaced));
        };
        program.was_entered = true;
        let hidden = match shared.hidden_heap.load(Relaxed) {
            hidden_heap::OWN_ALLOCATOR => Some("it has a malloc of its own"),
            hidden_heap::SANITIZER => Some("it runs under a sanitizer"),
            _ => None,
        };
        program.hidden_heap = program.hidden_heap.or(hidden);
        if let Some(heap) = memory.heap_of(shared) {
            program.has_heap |= hidden.is_none();
            if hidden.is_none() {
                self.add_heap(heap, process);
            }
            self.free(shared.heap.load(Relaxed).wrapping_sub(1) as usize, heap);
        }
        self.free(block, shared);
    }

    fn add_heap(&mut self, shared: &layout::Heap, process: &mut Process) {
        let Intake { tally, unwinder, watcher, .. } = &mut self.intake;
        let Some((heap, &first)) = process.heap.take().zip(process.closed.values().min()) else { return };
        tally.losses.lost_heap_events = tally.losses.lost_heap_events.saturating_add(shared.lost_events.load(Relaxed));
        let levels = heap.levels(first, &mut tally.capture.metrics);
        tally.capture.levels.extend(levels);
        let settled = (process.fate != Fate::Replaced).then(|| shared.live.load(Relaxed));
        let unsampled = tally.labelled(unwinder.modules.label(UNSAMPLED));
        for sample in heap.into_samples(settled, Slice::at(watcher.now()), unsampled, &mut tally.capture.metrics) {
            let thread = process.closed.get(&sample.thread.raw()).copied().unwrap_or(first);
            tally.samples.add(Sample { thread, ..sample });
        }
    }
}
