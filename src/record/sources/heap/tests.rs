//! The heap's figures, from made-up events.

use std::collections::BTreeMap;

use super::block::SampledBlock;
use super::tally::{ByMetric, Figures, Tally};
use crate::model::capture::{Sample, ThreadId};
use crate::model::lifetime::Moment;
use crate::model::metric::MetricId;
use crate::model::time::Period;
use crate::support::stacks::StackId;

const UNSAMPLED: usize = 99;
const METRICS: ByMetric<MetricId> = ByMetric {
    allocations: MetricId::from_raw_unchecked(0),
    allocated: MetricId::from_raw_unchecked(1),
    peak: MetricId::from_raw_unchecked(2),
    leaked: MetricId::from_raw_unchecked(3),
    lost: MetricId::from_raw_unchecked(4),
};

/// A process that keeps its totals as the runtime does.
struct Process {
    tally: Tally,
    seconds: f64,
}

impl Process {
    fn new() -> Self {
        Self { tally: Tally::new(METRICS, ThreadId::new(0)), seconds: 0.0 }
    }

    fn at(&mut self, seconds: f64) -> &mut Self {
        self.seconds = seconds;
        self
    }

    fn unsampled(&mut self, bytes: u64) -> &mut Self {
        let totals = &mut self.tally.totals;
        totals.allocations += 1;
        totals.allocated += bytes;
        totals.leaked += bytes;
        totals.peak = totals.peak.max(totals.leaked);
        self
    }

    fn sampled(&mut self, address: u64, stack: usize, bytes: u64, chance: f64) -> &mut Self {
        let block =
            SampledBlock { thread: ThreadId::new(0), stack: StackId::new(stack), seconds: self.seconds, bytes, chance };
        self.unsampled(bytes);
        self.tally.allocated(address, block, self.tally.totals.leaked);
        self
    }

    /// Its stack is its address.
    fn malloc(&mut self, address: u64, bytes: u64) -> &mut Self {
        self.sampled(address, address as usize, bytes, 1.0)
    }

    fn free(&mut self, address: u64, bytes: u64) -> &mut Self {
        self.tally.totals.leaked -= bytes;
        self.tally.freed(address, self.seconds, self.tally.totals.leaked);
        self
    }

    fn exit(self) -> Figures {
        self.tally.finish(self.seconds, StackId::new(UNSAMPLED))
    }
}

fn by_stack(samples: impl Iterator<Item = Sample>) -> Vec<(usize, u64)> {
    let mut sums = BTreeMap::new();
    for sample in samples {
        *sums.entry(sample.stack.index()).or_insert(0.0) += sample.weight;
    }
    sums.into_iter().map(|(stack, weight)| (stack, weight.round() as u64)).collect()
}

impl Figures {
    fn of(&self, metric: MetricId) -> Vec<(usize, u64)> {
        by_stack(self.samples.iter().copied().filter(|sample| sample.metric == metric))
    }

    fn within(&self, moment: Moment, period: Period) -> Vec<(usize, u64)> {
        let checkpoint = moment.within(&period, &self.checkpoints, f64::INFINITY)[0].unwrap();
        by_stack(self.with_lifetimes.iter().filter_map(|sample| sample.live_at(checkpoint, &self.checkpoints)))
    }
}

#[test]
fn the_peak_has_the_blocks_that_were_live_then_and_a_label_for_the_rest() {
    let mut process = Process::new();
    process.malloc(0, 10).free(0, 10).malloc(1, 20).malloc(2, 30).unsampled(7).free(2, 30).malloc(3, 5);
    let figures = process.exit();
    assert_eq!(figures.of(METRICS.peak), [(1, 20), (2, 30), (UNSAMPLED, 7)]);
    assert_eq!(figures.of(METRICS.leaked), [(1, 20), (3, 5), (UNSAMPLED, 7)]);
    assert_eq!(figures.of(METRICS.allocations), [(0, 1), (1, 1), (2, 1), (3, 1), (UNSAMPLED, 1)]);
}

#[test]
fn estimates_share_what_the_certain_blocks_leave_but_a_lost_block_stands_for_itself() {
    let mut process = Process::new();
    process.malloc(0, 1000).sampled(1, 1, 10, 0.1).sampled(2, 2, 30, 0.1).unsampled(760);
    process.tally.lost(1);
    process.tally.totals.lost = 50;
    let figures = process.exit();
    for metric in [METRICS.allocated, METRICS.peak, METRICS.leaked] {
        assert_eq!(figures.of(metric), [(0, 1000), (1, 200), (2, 600)]);
    }
    assert_eq!(figures.of(METRICS.lost), [(1, 10), (UNSAMPLED, 40)]);
}

#[test]
fn a_late_report_of_a_free_takes_the_older_block_at_its_address() {
    let mut process = Process::new();
    process.sampled(8, 1, 10, 1.0).sampled(8, 2, 20, 1.0).free(8, 10);
    assert_eq!(process.exit().of(METRICS.leaked), [(2, 20)]);
}

#[test]
fn a_process_that_calls_exec_has_a_peak_and_no_leaks() {
    let mut process = Process::new();
    process.malloc(1, 10).malloc(2, 20).tally.free_all(1.0);
    let figures = process.exit();
    assert_eq!((figures.of(METRICS.peak), figures.of(METRICS.leaked)), (vec![(1, 10), (2, 20)], vec![]));
}

#[test]
fn a_period_has_what_was_live_at_its_own_peak_and_end() {
    let mut process = Process::new();
    process.at(1.0).malloc(1, 140).malloc(2, 70).free(2, 70);
    process.at(50.0).malloc(3, 20).free(3, 20).malloc(4, 5);
    process.at(90.0).free(1, 140).at(100.0);
    let figures = process.exit();
    assert_eq!(figures.within(Moment::Peak, 0.0..100.0), [(1, 140), (2, 70)]);
    assert_eq!(figures.within(Moment::Peak, 10.0..20.0), [(1, 140)]);
    assert_eq!(figures.within(Moment::Peak, 10.0..95.0), [(1, 140), (3, 20)]);
    assert_eq!(figures.within(Moment::End, 10.0..60.0), [(1, 140), (4, 5)]);
    assert_eq!(figures.within(Moment::End, 95.0..99.0), [(4, 5)]);
}

#[test]
fn a_long_run_stays_small_and_every_checkpoint_stays_exact() {
    const SLOTS: u64 = 1000;
    let (mut process, mut sizes, mut random) = (Process::new(), [0; SLOTS as usize], 1_u64);
    for step in 0..300_000 {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let (slot, bytes) = ((random >> 40) % SLOTS, 1 + (random >> 20) % 500);
        process.at(f64::from(step) / 10.0);
        match std::mem::replace(&mut sizes[slot as usize], bytes) {
            0 => &mut process,
            older => process.free(slot, older),
        }
        .sampled(slot, slot as usize % 90, bytes, 1.0);
    }
    let figures = process.exit();
    assert!(figures.with_lifetimes.len() < 60_000 && (64..=1024).contains(&figures.checkpoints.len()));
    for (index, checkpoint) in figures.checkpoints.iter().enumerate() {
        let live = by_stack(figures.with_lifetimes.iter().filter_map(|it| it.live_at(index, &figures.checkpoints)));
        assert!(live.iter().all(|&(stack, _)| stack != UNSAMPLED));
        assert_eq!(live.iter().map(|(_, bytes)| bytes).sum::<u64>() as f64, checkpoint.bytes);
    }
}
