//! Turns one process's sampled blocks and exact counts into the heap's metrics.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::block::SampledBlock;
use super::history::{EventNumber, History};
use crate::model::capture::{Level, Sample, ThreadId};
use crate::model::lifetime::Checkpoint;
use crate::model::metric::MetricId;
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::support::stacks::StackId;

const MAX_PENDING_SUMS: usize = 1024;

/// Something for each of the heap's metrics.
#[derive(Clone, Copy, Default)]
pub struct ByMetric<T> {
    pub allocations: T,
    pub allocated: T,
    pub peak: T,
    pub leaked: T,
    pub lost: T,
}

pub struct Tally {
    metrics: ByMetric<MetricId>,
    /// Its first thread, which gets what belongs to the whole process.
    thread: ThreadId,
    pub totals: ByMetric<u64>,
    /// By their address.
    live: HashMap<u64, (SampledBlock, EventNumber), BuildHasherDefault<AddressHasher>>,
    /// `realloc` reports a free only afterwards, so for a moment an address can have more blocks. These are the older.
    replaced: FxHashMap<u64, VecDeque<(SampledBlock, EventNumber)>>,
    pub history: History,
    /// The samples that were certain to be taken, and the others.
    tables: [SampleTable; 2],
    /// The number and the bytes of the latest certain blocks. Adding each to its table is too slow for `--heap=all`.
    pending: IndexMap<(ThreadId, StackId, Slice), [f64; 2], FxBuildHasher>,
}

/// Gives the blocks of each kilobyte neighbouring buckets, so the map misses the cache no more often than the heap does.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.try_into().map_or(0, u64::from_ne_bytes);
    }

    /// The map takes the bucket from the low bits, and tells the keys there apart by the high ones.
    fn finish(&self) -> u64 {
        let bucket = FxBuildHasher.hash_one(self.0 / 1024).wrapping_add(self.0 % 1024 / 64);
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 << 32 | bucket & 0xffff_ffff
    }
}

/// What a process adds to the capture.
pub struct Figures {
    /// Those of each metric add up to its total.
    pub samples: Vec<Sample>,
    pub levels: Vec<Level>,
    pub checkpoints: Vec<Checkpoint>,
    pub with_lifetimes: Vec<Sample>,
}

impl Tally {
    pub fn new(metrics: ByMetric<MetricId>, thread: ThreadId) -> Self {
        let (totals, live, replaced, history, tables, pending) = Default::default();
        Self { metrics, thread, totals, live, replaced, history, tables, pending }
    }

    /// Here and below, `live_bytes` is what the process held afterwards.
    pub fn allocated(&mut self, address: u64, block: SampledBlock, live_bytes: u64) {
        let event = self.history.add_event(block.seconds, live_bytes);
        if let Some(older) = self.live.insert(address, (block, event)) {
            self.replaced.entry(address).or_default().push_back(older);
        }
        if block.is_estimate() {
            self.add(self.metrics.allocations, block, 1);
            return self.add(self.metrics.allocated, block, block.bytes);
        }
        let sums = self.pending.entry((block.thread, block.stack, Slice::at(block.seconds))).or_default();
        *sums = [sums[0] + 1.0, sums[1] + block.bytes as f64];
        if self.pending.len() == MAX_PENDING_SUMS {
            self.add_pending();
        }
    }

    fn add_pending(&mut self) {
        for ((thread, stack, slice), [blocks, bytes]) in self.pending.drain(..) {
            for (metric, weight) in [(self.metrics.allocations, blocks), (self.metrics.allocated, bytes)] {
                let sample = Sample::new(thread, stack, metric, weight);
                self.tables[0].add(Sample { slice: Some(slice), variance: 0.0, ..sample });
            }
        }
    }

    pub fn freed(&mut self, address: u64, seconds: f64, live_bytes: u64) {
        if let Some((block, allocated)) = self.take_replaced(address).or_else(|| self.live.remove(&address)) {
            self.history.add_free(block, allocated, seconds, live_bytes);
        }
    }

    fn take_replaced(&mut self, address: u64) -> Option<(SampledBlock, EventNumber)> {
        let older = self.replaced.get_mut(&address)?;
        let oldest = older.pop_front();
        if older.is_empty() {
            self.replaced.remove(&address);
        }
        oldest
    }

    /// Lost blocks are few and unlike the others, so one that was sampled stands only for itself.
    pub fn lost(&mut self, address: u64) {
        if let Some(&(block, _)) = self.live.get(&address) {
            self.add(self.metrics.lost, SampledBlock { chance: 1.0, ..block }, block.bytes);
        }
    }

    /// The process has called `exec`, which frees everything.
    pub fn free_all(&mut self, seconds: f64) {
        for (block, allocated) in self.take_live_blocks() {
            self.history.add_free(block, allocated, seconds, 0);
        }
        self.totals.leaked = 0;
    }

    /// In the order of their allocation, so that equal runs give equal figures.
    fn take_live_blocks(&mut self) -> Vec<(SampledBlock, EventNumber)> {
        let replaced = self.replaced.drain().flat_map(|(_, older)| older);
        let mut blocks: Vec<_> = self.live.drain().map(|(_, block)| block).chain(replaced).collect();
        blocks.sort_unstable_by_key(|&(_, allocated)| allocated);
        blocks
    }

    fn add(&mut self, metric: MetricId, block: SampledBlock, amount: u64) {
        self.tables[usize::from(block.is_estimate())].add(block.sample(metric, amount));
    }

    /// The process ended at `seconds`. What no sampled block can stand for gets the stack `unsampled`.
    pub fn finish(mut self, seconds: f64, unsampled: StackId) -> Figures {
        self.add_pending();
        let Self { metrics, totals, thread, .. } = self;
        let unsampled = Sample { slice: Some(Slice::at(seconds)), ..Sample::new(thread, unsampled, metrics.peak, 0.0) };
        let mut samples = Vec::new();
        for (metric, total) in [
            (metrics.allocations, totals.allocations),
            (metrics.allocated, totals.allocated),
            (metrics.lost, totals.lost),
        ] {
            samples.extend(self.fitted_to(total, Sample { metric, ..unsampled }));
        }

        // The first may become the peak, which the second must not be taken for.
        for _ in 0..2 {
            self.history.add_event(seconds, totals.leaked);
        }
        let live = self.take_live_blocks();
        let lifetimes = self.history.finish(live, totals.peak, unsampled);
        let checkpoints = lifetimes.checkpoints;
        for (metric, checkpoint) in [(metrics.peak, lifetimes.peak), (metrics.leaked, checkpoints.len() - 1)] {
            let live = lifetimes.samples.iter().filter_map(|sample| sample.live_at(checkpoint, &checkpoints));
            samples.extend(live.map(|sample| Sample { metric, ..sample }));
        }
        samples.retain(|sample| sample.weight > 0.0);
        let level = |(slice, value)| Level { thread, metric: metrics.peak, slice, value };
        let levels = lifetimes.levels.into_iter().map(level).collect();
        Figures { samples, levels, checkpoints, with_lifetimes: lifetimes.samples }
    }

    /// The samples in the metric of `unsampled`, with the estimates scaled to what the others leave of the total.
    fn fitted_to(&self, total: u64, unsampled: Sample) -> Vec<Sample> {
        let of_the_metric = |table: &SampleTable| -> Vec<_> {
            table.samples().filter(|sample| sample.metric == unsampled.metric && sample.weight > 0.0).collect()
        };
        let [mut samples, estimates] = self.tables.each_ref().map(of_the_metric);
        let sum = |samples: &[Sample]| samples.iter().map(|sample| sample.weight).sum::<f64>();
        let (rest, estimated) = ((total.cast_signed() as f64 - sum(&samples)).max(0.0), sum(&estimates));
        if estimates.is_empty() {
            samples.push(Sample { weight: rest, ..unsampled });
        }
        samples.extend(estimates.iter().map(|sample| sample.scaled(rest / estimated)));
        samples
    }
}
