//! The heap. It turns each process's sampled blocks and exact counts into the heap's metrics, in memory that follows the
//! sampled blocks that are live and the variety of their stacks.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::model::capture::{CUT_STACK, Level, Sample, ThreadId, UNSAMPLED};
use crate::model::metric::{Metric, MetricId};
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::record::collector::snapshot::Snapshot;
use crate::record::collector::source::{Clock, Context, Source};
use crate::record::layout::{ThreadHeap, Word, heap_event, heap_gap, hidden_heap};
use crate::record::settings::Settings;
use crate::replay::{ActiveThread, Process, ProcessId, ProcessState, Replay};
use crate::support::stacks::StackId;

/// A block that is more likely than this to be sampled stands only for itself.
const CERTAIN: f64 = 0.995;
const MAX_LEVELS: usize = 512;

/// In the order of [`Metric::of_heap`].
const ALLOCATIONS: usize = 0;
const ALLOCATED: usize = 1;
const PEAK: usize = 2;
const LEAKED: usize = 3;
const LOST: usize = 4;

struct Heap {
    metrics: [MetricId; 5],
    processes: FxHashMap<ProcessId, HeapTally>,
}

#[derive(Clone, Copy)]
struct Allocation {
    thread: ThreadId,
    stack: StackId,
    slice: Slice,
    bytes: u64,
    distance: u64,
}

/// Of one process.
struct HeapTally {
    metrics: [MetricId; 5],
    /// Its first thread, which gets what belongs to the whole process.
    thread: ThreadId,
    /// By their address, each with its number in the order of allocation. `realloc` tells of a free only afterwards,
    /// so for a moment an address can have two.
    live: FxHashMap<u64, Vec<(u64, Allocation)>>,
    sampled: u64,
    /// The most that a sampled block saw the process hold, and that block's number.
    highest: (u64, u64),
    /// Those that were live then, and are no longer.
    freed_since_highest: Vec<Allocation>,
    /// The samples that were certain to be taken, and the others.
    tables: [SampleTable; 2],
    totals: [u64; 5],
    /// The most that it held in each slice of time that has been doubled so often.
    levels: Vec<Option<u64>>,
    doublings: u8,
}

pub fn start(settings: &Settings, context: &mut Context) -> Option<Box<dyn Source>> {
    if !settings.records_heap {
        return None;
    }
    let metrics = Metric::of_heap().map(|metric| context.replay.builder.metrics.add(metric));
    Some(Box::new(Heap { metrics, processes: FxHashMap::default() }))
}

impl Source for Heap {
    fn drain(&mut self, process: &mut Process, context: &mut Context) {
        let Context { blocks, replay, clock, losses, .. } = context;
        let Some(shared) = blocks.process(process.id).and_then(|shared| blocks.memory.heap_of(shared)) else { return };
        if let Some(first) = process.threads.first() {
            self.processes.entry(process.id).or_insert_with(|| HeapTally::new(self.metrics, first.id));
        }
        let (Some(heap), mut words) = (self.processes.get_mut(&process.id), 0) else { return };
        shared.events.drain(process.state != ProcessState::Running, |record| {
            words += record.len();
            match record {
                [address] => heap.lost(address.load(Relaxed)),
                [address, _, _] => heap.freed(address.load(Relaxed)),
                _ => match read_allocation(record, process, replay, clock) {
                    Some((address, allocation, live)) => heap.allocated(address, allocation, live),
                    None => losses.damaged_records += 1,
                },
            }
        });
        if words > shared.events.words.len() / 16 {
            clock.hurry();
        }
        heap.add_level(Slice::at(clock.now()), at_least_zero(shared.live.load(Relaxed)));
    }

    fn close_thread(&mut self, thread: &ActiveThread, process: &mut Process, context: &mut Context) {
        if let Some((heap, shared)) = self.processes.get_mut(&process.id).zip(context.blocks.thread(thread.id)) {
            heap.add_counts(&shared.heap);
        }
    }

    fn close_process(&mut self, process: &mut Process, context: &mut Context) {
        let Context { blocks, replay, clock, losses, programs, .. } = context;
        let (tally, Some(shared)) = (self.processes.remove(&process.id), blocks.process(process.id)) else { return };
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
        if let Some(mut tally) = tally.filter(|_| hidden.is_none()) {
            losses.lost_heap_events = losses.lost_heap_events.saturating_add(heap.lost_events.load(Relaxed));
            for level in tally.levels() {
                replay.builder.add_level(level);
            }
            let lost = heap.lost.load(Relaxed).checked_sub(1);
            program.lacks_lost_blocks |= lost.is_none() && process.state != ProcessState::Replaced;
            tally.totals[LOST] = lost.unwrap_or(0);
            let settled = (process.state != ProcessState::Replaced).then(|| heap.live.load(Relaxed));
            for sample in tally.into_samples(settled, Slice::at(clock.now()), replay.labelled(UNSAMPLED)) {
                replay.builder.add(sample);
            }
        }
        blocks.free(shared.heap.load(Relaxed).wrapping_sub(1) as usize, heap);
    }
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

/// With its address, and the bytes that the process then held.
fn read_allocation(
    record: &[Word],
    process: &mut Process,
    replay: &mut Replay,
    clock: &Clock,
) -> Option<(u64, Allocation, u64)> {
    let (fields, snapshot) = record.split_first_chunk::<{ heap_event::SNAPSHOT }>()?;
    let field = |index: usize| fields[index].load(Relaxed);
    let frames = Snapshot::read(snapshot)?.unwind(&mut process.space, replay).frames;
    let seconds = clock.seconds_or_now(field(heap_event::TIME));
    let allocation = Allocation {
        thread: process.thread_or_new(field(heap_event::TID) as u32, seconds, &mut replay.builder).id,
        stack: replay.builder.stack_of(&frames).unwrap_or_else(|| replay.labelled(CUT_STACK)),
        slice: Slice::at(seconds),
        bytes: field(heap_event::BYTES),
        distance: field(heap_event::DISTANCE),
    };
    Some((field(heap_event::ADDRESS), allocation, at_least_zero(field(heap_event::LIVE))))
}

impl HeapTally {
    fn new(metrics: [MetricId; 5], thread: ThreadId) -> Self {
        let (live, sampled, highest, freed_since_highest, tables, totals, levels, doublings) = Default::default();
        Self { metrics, thread, live, sampled, highest, freed_since_highest, tables, totals, levels, doublings }
    }

    /// `live` is what the process held with it.
    fn allocated(&mut self, address: u64, block: Allocation, live: u64) {
        self.sampled += 1;
        self.live.entry(address).or_default().push((self.sampled, block));
        if live > self.highest.0 {
            self.highest = (live, self.sampled);
            self.freed_since_highest.clear();
        }
        self.add(ALLOCATIONS, block, 1);
        self.add(ALLOCATED, block, block.bytes);
        self.add_level(block.slice, live);
    }

    fn freed(&mut self, address: u64) {
        let Some(mut blocks) = self.live.remove(&address) else { return };
        let (number, block) = blocks.remove(0);
        if number <= self.highest.1 {
            self.freed_since_highest.push(block);
        }
        if !blocks.is_empty() {
            self.live.insert(address, blocks);
        }
    }

    /// Lost blocks are few and unlike the others, so one that was sampled stands only for itself.
    fn lost(&mut self, address: u64) {
        if let Some(&(_, block)) = self.live.get(&address).and_then(|blocks| blocks.last()) {
            self.add(LOST, Allocation { distance: 0, ..block }, block.bytes);
        }
    }

    fn add(&mut self, metric: usize, block: Allocation, amount: u64) {
        let cost = heap_event::cost(block.bytes, block.distance) as f64;
        let chance = 1.0 - (-cost / block.distance as f64).exp();
        let is_estimate = chance < CERTAIN;
        let weight = amount as f64 / if is_estimate { chance } else { 1.0 };
        let variance = if is_estimate { weight * weight * (1.0 - chance) } else { 0.0 };
        let sample = Sample::new(block.thread, block.stack, self.metrics[metric], weight);
        self.tables[usize::from(is_estimate)].add(Sample { slice: Some(block.slice), variance, ..sample });
    }

    fn add_level(&mut self, slice: Slice, live: u64) {
        self.doublings = self.doublings.max(slice.doublings);
        while slice.widened(self.doublings).index as usize >= MAX_LEVELS {
            self.levels = self.levels.chunks(2).map(|pair| pair.iter().copied().max().flatten()).collect();
            self.doublings += 1;
        }
        let index = slice.widened(self.doublings).index as usize;
        self.levels.resize(self.levels.len().max(index + 1), None);
        self.levels[index] = self.levels[index].max(Some(live));
    }

    /// Takes the counts of a thread that has ended.
    fn add_counts(&mut self, counts: &ThreadHeap) {
        let totals = &mut self.totals;
        totals[ALLOCATIONS] = totals[ALLOCATIONS].wrapping_add(counts.allocations.load(Relaxed));
        totals[ALLOCATED] = totals[ALLOCATED].wrapping_add(counts.allocated.load(Relaxed));
        totals[PEAK] = totals[PEAK].max(counts.peak.load(Relaxed));
        totals[LEAKED] = totals[LEAKED].wrapping_add(counts.unsettled.load(Relaxed));
    }

    /// `settled` is the process's count of its live bytes at the end. One that has called `exec` has leaked nothing.
    /// The samples add up to the exact totals.
    fn into_samples(mut self, settled: Option<u64>, end: Slice, unsampled: StackId) -> Vec<Sample> {
        self.totals[LEAKED] = settled.map_or(0, |settled| self.totals[LEAKED].wrapping_add(settled));
        let mut live: Vec<_> = std::mem::take(&mut self.live).into_values().flatten().collect();
        live.sort_unstable_by_key(|&(number, _)| number);
        let still_live = live.iter().filter(|&&(number, _)| number <= self.highest.1).map(|&(_, block)| block);
        for block in still_live.collect::<Vec<_>>().into_iter().chain(std::mem::take(&mut self.freed_since_highest)) {
            self.add(PEAK, block, block.bytes);
        }
        for (_, block) in live.into_iter().filter(|_| settled.is_some()) {
            self.add(LEAKED, block, block.bytes);
        }
        let mut samples = Vec::new();
        for (place, metric) in self.metrics.into_iter().enumerate() {
            let [certain, estimated] = self
                .tables
                .each_ref()
                .map(|table| table.samples().filter(|it| it.metric == metric && it.weight > 0.0).collect::<Vec<_>>());
            let sum = |samples: &[Sample]| samples.iter().map(|sample| sample.weight).sum::<f64>();
            let rest = (self.totals[place].cast_signed() as f64 - sum(&certain)).max(0.0);
            let factor = rest / sum(&estimated);
            let leftover =
                Sample { slice: Some(end), variance: 0.0, ..Sample::new(self.thread, unsampled, metric, rest) };
            let estimated = if estimated.is_empty() {
                vec![leftover]
            } else {
                estimated.iter().map(|it| it.scaled(factor)).collect()
            };
            samples.extend(certain.into_iter().chain(estimated).filter(|it| it.weight > 0.0));
        }
        samples
    }

    fn levels(&self) -> Vec<Level> {
        let (thread, metric) = (self.thread, self.metrics[PEAK]);
        let levels = (0..).zip(&self.levels).filter_map(|(index, bytes)| Some((index, (*bytes)? as f64)));
        levels
            .map(|(index, value)| Level { thread, metric, slice: Slice { index, doublings: self.doublings }, value })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block's stack is its address. Gives the stacks that have a share of one metric.
    fn stacks_in(metric: usize, events: &[(u64, Option<u64>)], totals: [u64; 5]) -> Vec<(usize, f64)> {
        let (thread, metrics) = (ThreadId::new(0), std::array::from_fn(MetricId::new));
        let (mut heap, mut sizes) = (HeapTally { totals, ..HeapTally::new(metrics, thread) }, [0; 4]);
        for &(address, bytes) in events {
            sizes[address as usize] = bytes.unwrap_or(0);
            let block = |bytes| Allocation {
                thread,
                stack: StackId::new(address as usize),
                slice: Slice::at(0.0),
                bytes,
                distance: 0,
            };
            match bytes {
                Some(bytes) => heap.allocated(address, block(bytes), sizes.iter().sum()),
                None => heap.freed(address),
            }
        }
        let samples = heap.into_samples(Some(0), Slice::at(0.0), StackId::new(9));
        samples.iter().filter(|it| it.metric == metric).map(|it| (it.stack.index(), it.weight)).collect()
    }

    #[test]
    fn the_peak_has_the_blocks_that_were_live_then_and_a_label_for_the_rest() {
        let events = [(0, Some(10)), (0, None), (1, Some(20)), (2, Some(30)), (2, None), (3, Some(5))];
        assert_eq!(stacks_in(PEAK, &events, [4, 65, 57, 25, 0]), [(1, 20.0), (2, 30.0), (9, 7.0)]);
        assert_eq!(stacks_in(LEAKED, &events, [4, 65, 57, 25, 0]), [(1, 20.0), (3, 5.0)]);
    }
}
