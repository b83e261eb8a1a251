//! Turns one process's sampled blocks and exact counts into the heap's metrics. Its memory follows the sampled blocks
//! that are live, and the variety of their stacks.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::model::capture::{Level, Sample, ThreadId};
use crate::model::metric::{Metric, MetricId, Metrics};
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::record::layout::{ThreadHeap, heap_event};
use crate::support::stacks::StackId;

/// The row for what is left of a total when no sampled block can stand for it.
pub const UNSAMPLED: &str = "[unsampled blocks]";
/// A block that is more likely than this to be sampled stands only for itself.
const CERTAIN: f64 = 0.995;
const MAX_LEVELS: usize = 512;

/// In the order of [`Metric::of_heap`].
const ALLOCATIONS: usize = 0;
const ALLOCATED: usize = 1;
const PEAK: usize = 2;
const LEAKED: usize = 3;

#[derive(Clone, Copy)]
pub struct Block {
    pub tid: u32,
    pub stack: StackId,
    pub slice: Slice,
    pub bytes: u64,
    pub distance: u64,
}

#[derive(Default)]
pub struct HeapTally {
    /// By their address, each with its number in the order of allocation. `realloc` tells of a free only afterwards,
    /// so for a moment an address can have two.
    live: FxHashMap<u64, Vec<(u64, Block)>>,
    sampled: u64,
    /// The most that a sampled block saw the process hold, and that block's number.
    highest: (u64, u64),
    /// Those that were live then, and are no longer.
    freed_since_highest: Vec<Block>,
    /// The samples that were certain to be taken, and the others. Their metric is its place in the order, and their
    /// thread is its `tid`.
    tables: [SampleTable; 2],
    totals: [u64; 4],
    /// The most that it held in each slice of time that has been doubled so often.
    levels: Vec<Option<u64>>,
    doublings: u8,
}

impl HeapTally {
    /// `live` is what the process held with it.
    pub fn allocated(&mut self, address: u64, block: Block, live: u64) {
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

    pub fn freed(&mut self, address: u64) {
        let Some(mut blocks) = self.live.remove(&address) else { return };
        let (number, block) = blocks.remove(0);
        if number <= self.highest.1 {
            self.freed_since_highest.push(block);
        }
        if !blocks.is_empty() {
            self.live.insert(address, blocks);
        }
    }

    fn add(&mut self, metric: usize, block: Block, amount: u64) {
        let cost = heap_event::cost(block.bytes, block.distance) as f64;
        let chance = 1.0 - (-cost / block.distance as f64).exp();
        let is_estimate = chance < CERTAIN;
        let weight = amount as f64 / if is_estimate { chance } else { 1.0 };
        let variance = if is_estimate { weight * weight * (1.0 - chance) } else { 0.0 };
        let sample = Sample::new(ThreadId::from_raw_unchecked(block.tid), block.stack, MetricId::new(metric), weight);
        self.tables[usize::from(is_estimate)].add(Sample { slice: Some(block.slice), variance, ..sample });
    }

    pub fn add_level(&mut self, slice: Slice, live: u64) {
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
    pub fn add_counts(&mut self, counts: &ThreadHeap) {
        let totals = &mut self.totals;
        totals[ALLOCATIONS] = totals[ALLOCATIONS].wrapping_add(counts.allocations.load(Relaxed));
        totals[ALLOCATED] = totals[ALLOCATED].wrapping_add(counts.allocated.load(Relaxed));
        totals[PEAK] = totals[PEAK].max(counts.peak.load(Relaxed));
        totals[LEAKED] = totals[LEAKED].wrapping_add(counts.unsettled.load(Relaxed));
    }

    /// `settled` is the process's count of its live bytes at the end. One that has called `exec` has leaked nothing.
    /// The samples add up to the exact totals, and their threads are still `tid`s.
    pub fn into_samples(
        mut self,
        settled: Option<u64>,
        end: Slice,
        unsampled: StackId,
        metrics: &mut Metrics,
    ) -> Vec<Sample> {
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
        for (place, metric) in Metric::of_heap().into_iter().enumerate() {
            let [certain, estimated] = self
                .tables
                .each_ref()
                .map(|table| table.samples().filter(|it| it.metric == place && it.weight > 0.0).collect::<Vec<_>>());
            let sum = |samples: &[Sample]| samples.iter().map(|sample| sample.weight).sum::<f64>();
            let rest = (self.totals[place].cast_signed() as f64 - sum(&certain)).max(0.0);
            let (metric, factor) = (metrics.add(metric), rest / sum(&estimated));
            let leftover =
                Sample { slice: Some(end), variance: 0.0, ..Sample::new(ThreadId::new(0), unsampled, metric, rest) };
            let estimated = if estimated.is_empty() {
                vec![leftover]
            } else {
                estimated.iter().map(|it| it.scaled(factor)).collect()
            };
            samples.extend(
                certain.into_iter().chain(estimated).filter(|it| it.weight > 0.0).map(|it| Sample { metric, ..it }),
            );
        }
        samples
    }

    pub fn levels(&self, thread: ThreadId, metrics: &mut Metrics) -> Vec<Level> {
        let metric = Metric::of_heap().map(|metric| metrics.add(metric))[PEAK];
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
    fn stacks_in(name: &str, events: &[(u64, Option<u64>)], totals: [u64; 4]) -> Vec<(usize, f64)> {
        let (mut heap, mut metrics, mut sizes) =
            (HeapTally { totals, ..HeapTally::default() }, Metrics::default(), [0; 4]);
        for &(address, bytes) in events {
            sizes[address as usize] = bytes.unwrap_or(0);
            let block = |bytes| Block {
                tid: 1,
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
        let samples = heap.into_samples(Some(0), Slice::at(0.0), StackId::new(9), &mut metrics);
        samples.iter().filter(|it| metrics[it.metric].name == name).map(|it| (it.stack.index(), it.weight)).collect()
    }

    #[test]
    fn the_peak_has_the_blocks_that_were_live_then_and_a_label_for_the_rest() {
        let events = [(0, Some(10)), (0, None), (1, Some(20)), (2, Some(30)), (2, None), (3, Some(5))];
        assert_eq!(stacks_in("peak", &events, [4, 65, 57, 25]), [(1, 20.0), (2, 30.0), (9, 7.0)]);
        assert_eq!(stacks_in("leaked", &events, [4, 65, 57, 25]), [(1, 20.0), (3, 5.0)]);
    }
}
