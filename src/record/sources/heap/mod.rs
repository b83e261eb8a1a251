//! The heap. It reads each process's sampled blocks and exact counts from the runtime.

mod block;
mod history;
mod stacks;
mod tally;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::model::capture::{ThreadId, UNSAMPLED};
use crate::model::metric::{Metric, MetricId};
use crate::record::collector::source::{Context, Source};
use crate::record::layout::{self, Word, heap_event, heap_gap, hidden_heap, option};
use crate::record::settings::Settings;
use crate::replay::{ActiveThread, Process, ProcessId, ProcessState, Replay};
use block::{SampledBlock, chance_of_a_sample};
use stacks::BlockStacks;
use tally::{ByMetric, Tally};

struct Heap {
    metrics: ByMetric<MetricId>,
    records_every_block: bool,
    processes: FxHashMap<ProcessId, ProcessHeap>,
}

struct ProcessHeap {
    tally: Tally,
    stacks: BlockStacks,
    /// By their `tid`. A record waits behind any unfinished one, and so may come after its thread has been closed.
    closed_threads: FxHashMap<u32, ThreadId>,
}

pub fn start(settings: &Settings, context: &mut Context) -> Option<Box<dyn Source>> {
    if !settings.records_heap {
        return None;
    }
    if settings.records_every_block {
        context.blocks.memory.head().options.fetch_or(option::EVERY_BLOCK, Relaxed);
    }
    let [allocations, allocated, peak, leaked, lost] =
        Metric::of_heap().map(|it| context.replay.builder.metrics.add(it));
    let metrics = ByMetric { allocations, allocated, peak, leaked, lost };
    Some(Box::new(Heap { metrics, records_every_block: settings.records_every_block, processes: FxHashMap::default() }))
}

impl Source for Heap {
    fn drain(&mut self, process: &mut Process, context: &mut Context) {
        let Context { blocks, replay, clock, losses, .. } = context;
        let Some(shared) = blocks.process(process.id).and_then(|shared| blocks.memory.heap_of(shared)) else { return };
        if let Some(first) = process.threads.first() {
            self.processes.entry(process.id).or_insert_with(|| ProcessHeap {
                tally: Tally::new(self.metrics, first.id),
                stacks: BlockStacks::new(self.records_every_block),
                closed_threads: FxHashMap::default(),
            });
        }
        let Some(heap) = self.processes.get_mut(&process.id) else { return };
        let (seconds, live_bytes, mut words) = (clock.now(), at_least_zero(shared.live.load(Relaxed)), 0);
        // No record is later than the moment at which the first is taken, so one reading of the clock serves for all.
        let now = LazyCell::new(|| clock.now());
        let seconds_at = |nanoseconds| if nanoseconds == 0 { *now } else { clock.seconds_at(nanoseconds).min(*now) };
        shared.events.drain(process.state != ProcessState::Running, |record| {
            words += record.len();
            losses.damaged_records += u64::from(heap.add_event(record, shared, process, replay, seconds_at).is_none());
        });
        // The bytes may include a block whose record waits behind an unfinished one.
        if words == 0 && shared.events.read.load(Relaxed) == shared.events.written.load(Relaxed) {
            heap.tally.history.add_poll(seconds, live_bytes);
        } else if words > shared.events.words.len() / 16 {
            clock.reset_backoff();
        }
    }

    fn close_thread(&mut self, thread: &ActiveThread, process: &mut Process, context: &mut Context) {
        if let Some((heap, shared)) = self.processes.get_mut(&process.id).zip(context.blocks.thread(thread.id)) {
            heap.closed_threads.insert(thread.tid, thread.id);
            let (totals, counts) = (&mut heap.tally.totals, &shared.heap);
            totals.allocations = totals.allocations.wrapping_add(counts.allocations.load(Relaxed));
            totals.allocated = totals.allocated.wrapping_add(counts.allocated.load(Relaxed));
            totals.peak = totals.peak.max(at_least_zero(counts.peak.load(Relaxed)));
            totals.leaked = totals.leaked.wrapping_add(counts.unsettled.load(Relaxed));
        }
    }

    fn close_process(&mut self, process: &mut Process, context: &mut Context) {
        let Context { blocks, replay, clock, losses, programs, .. } = context;
        let (recorded, Some(shared)) = (self.processes.remove(&process.id), blocks.process(process.id)) else { return };
        let hidden = match shared.hidden_heap.load(Relaxed) {
            hidden_heap::OWN_ALLOCATOR => Some("it has a malloc of its own"),
            hidden_heap::SANITIZER => Some("it runs under a sanitizer"),
            _ => None,
        };
        let program = programs.entry(process.space.program.unwrap_or(replay.modules.unknown)).or_default();
        program.hidden_heap = program.hidden_heap.or(hidden);
        let Some(heap) = blocks.memory.heap_of(shared) else { return };
        program.has_heap |= hidden.is_none();
        program.partial_heap = program.partial_heap.or(reason_for(heap.gaps.load(Relaxed)));
        if let Some(ProcessHeap { tally, .. }) = recorded.filter(|_| hidden.is_none()) {
            losses.lost_heap_events = losses.lost_heap_events.saturating_add(heap.lost_events.load(Relaxed));
            let has_called_exec = process.state == ProcessState::Replaced;
            program.lacks_lost_blocks |= heap.lost.load(Relaxed) == 0 && !has_called_exec;
            add_figures(tally, heap, has_called_exec, clock.now(), replay);
        }
        blocks.free(shared.heap.load(Relaxed).wrapping_sub(1) as usize, heap);
    }
}

impl ProcessHeap {
    /// `None` means that the record is damaged.
    fn add_event(
        &mut self,
        record: &[Word],
        shared: &layout::Heap,
        process: &mut Process,
        replay: &mut Replay,
        seconds_at: impl Fn(u64) -> f64,
    ) -> Option<()> {
        let Self { tally, stacks, closed_threads } = self;
        let field = |index: usize| Some(record.get(index)?.load(Relaxed));
        let address = field(heap_event::ADDRESS)?;
        let Some(live_bytes) = field(heap_event::LIVE).map(at_least_zero) else {
            tally.lost(address);
            return Some(());
        };
        let seconds = seconds_at(field(heap_event::TIME)?);
        let Some(bytes) = field(heap_event::BYTES) else {
            tally.freed(address, seconds, live_bytes);
            return Some(());
        };
        let stack =
            stacks.read(record.get(heap_event::STACK_HASH..)?, &shared.frame_rules, &mut process.space, replay)?;
        let tid = field(heap_event::TID)? as u32;
        let known = process.thread(tid).map(|open| open.id).or(closed_threads.get(&tid).copied());
        let thread = known.unwrap_or_else(|| process.add_thread(tid, seconds, &mut replay.builder).id);
        let chance = chance_of_a_sample(bytes, field(heap_event::DISTANCE)?);
        tally.allocated(address, SampledBlock { thread, stack, seconds, bytes, chance }, live_bytes);
        Some(())
    }
}

fn add_figures(mut tally: Tally, shared: &layout::Heap, has_called_exec: bool, seconds: f64, replay: &mut Replay) {
    tally.totals.leaked = at_least_zero(tally.totals.leaked.wrapping_add(shared.live.load(Relaxed)));
    tally.totals.lost = shared.lost.load(Relaxed).saturating_sub(1);
    if has_called_exec {
        tally.free_all(seconds);
    }
    let figures = tally.finish(seconds, replay.labelled(UNSAMPLED));
    for level in figures.levels {
        replay.builder.add_level(level);
    }
    for sample in figures.samples {
        replay.builder.add(sample);
    }
    replay.builder.add_lifetimes(figures.checkpoints, figures.with_lifetimes);
}

fn reason_for(gaps: u64) -> Option<&'static str> {
    let reasons = [
        (heap_gap::BYPASSED, "a library calls an allocator other than the program's, as with RTLD_DEEPBIND"),
        (heap_gap::UNSEEN_FREE, "blocks were freed by a call that gmonr cannot see, as through dlsym"),
        (heap_gap::NO_ROOM, "`ulimit -v` left no room to record all of the heap"),
    ];
    reasons.into_iter().find(|(gap, _)| gaps & gap != 0).map(|(_, reason)| reason)
}

fn at_least_zero(signed: u64) -> u64 {
    signed.cast_signed().max(0).cast_unsigned()
}
