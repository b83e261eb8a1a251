//! Adds up samples in memory that does not grow with the length of a run: the slices of time double in width instead.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::metric::MetricId;
use super::sample::{Activity, Sample, ThreadId};
use super::time::{Period, Slice};
use crate::support::stacks::StackId;

/// A run is divided into between half this many slices and this many.
const MAX_SLICES: u32 = 1024;
/// A table with more rows makes do with fewer slices, down to [`MIN_SLICES`].
const MAX_ROWS: usize = 100_000;
const MIN_SLICES: u32 = 32;

type Key = (ThreadId, StackId, MetricId, Activity, Option<Slice>);

#[derive(Clone, Default)]
pub struct SampleTable {
    /// Each with its weight and variance.
    rows: IndexMap<Key, (f64, f64), FxBuildHasher>,
    /// Of the narrowest slices.
    doublings: u8,
    /// The index of the latest of those.
    last_slice: u32,
}

impl SampleTable {
    /// The sample's callers must have been measured.
    pub fn add(&mut self, sample: Sample) {
        if let Some(slice) = sample.slice {
            self.make_room_for(slice);
        }
        self.insert(sample);
    }

    /// Adds a sample that lasted for a whole period, such as a long wait, in as few rows as cover that period.
    pub fn add_over(&mut self, sample: Sample, period: Period) {
        self.make_room_for(Slice::at(period.end));
        let [first, last] = [period.start, period.end].map(|moment| Slice::at(moment).widened(self.doublings));
        if first.index >= last.index {
            return self.insert(Sample { slice: Some(last), ..sample });
        }
        let mut index = first.index;
        while index <= last.index {
            // The two ends are only partly covered, so they keep the narrowest width.
            let is_an_end = index == first.index || index == last.index;
            let more = if is_an_end { 0 } else { index.trailing_zeros().min((last.index - index).ilog2()) };
            let slice = Slice { index: index >> more, doublings: self.doublings + more as u8 };
            let share = slice.share_in(&period) * slice.seconds() / (period.end - period.start);
            if share > 0.0 {
                self.insert(Sample { slice: Some(slice), ..sample.part(share) });
            }
            index += 1 << more;
        }
    }

    /// In the order in which they were first added.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.rows.iter().map(|(&(thread, stack, metric, activity, slice), &(weight, variance))| Sample {
            activity,
            slice,
            variance,
            ..Sample::new(thread, stack, metric, weight)
        })
    }

    fn insert(&mut self, sample: Sample) {
        let slice = sample.slice.map(|slice| slice.widened(self.doublings));
        let row = self.rows.entry((sample.thread, sample.stack, sample.metric, sample.activity, slice)).or_default();
        *row = (row.0 + sample.weight, row.1 + sample.variance);
    }

    fn make_room_for(&mut self, slice: Slice) {
        let start = Slice::at(slice.period().start);
        let mut doublings = self.doublings.max(start.doublings);
        while start.widened(doublings).index >= MAX_SLICES {
            doublings += 1;
        }
        self.widen_to(doublings);
        self.last_slice = self.last_slice.max(start.widened(doublings).index);
        while self.rows.len() > MAX_ROWS && self.last_slice >= MIN_SLICES {
            self.widen_to(self.doublings + 1);
        }
    }

    fn widen_to(&mut self, doublings: u8) {
        if doublings > self.doublings {
            let last_slice = self.last_slice.unbounded_shr((doublings - self.doublings).into());
            let narrow = std::mem::replace(self, Self { doublings, last_slice, ..Self::default() });
            for sample in narrow.samples() {
                self.insert(sample);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(stack: usize, weight: f64) -> Sample {
        Sample::new(ThreadId::new(0), StackId::new(stack), MetricId::new(0), weight)
    }

    fn weight_in(table: &SampleTable, period: Period) -> f64 {
        table.samples().map(|sample| sample.weight * sample.slice.unwrap().share_in(&period)).sum()
    }

    #[test]
    fn a_day_takes_no_more_rows_than_a_minute_and_loses_nothing() {
        for seconds in [60.0, 86_400.0] {
            let mut table = SampleTable::default();
            for step in 0..20_000 {
                table.add(Sample { slice: Some(Slice::at(seconds * f64::from(step) / 20_000.0)), ..sample(0, 1.0) });
            }
            assert!((512..=1024).contains(&table.rows.len()), "{} rows", table.rows.len());
            assert_eq!(weight_in(&table, 0.0..f64::INFINITY), 20_000.0);
            assert!((weight_in(&table, 0.0..seconds / 4.0) - 5000.0).abs() < 2.0);
        }
    }

    #[test]
    fn many_stacks_get_wider_slices() {
        let mut table = SampleTable::default();
        for step in 0..300_000 {
            table.add(Sample { slice: Some(Slice::at(step as f64 / 300_000.0)), ..sample(step % 1000, 1.0) });
        }
        assert!(table.rows.len() <= MAX_ROWS + 1);
        assert_eq!(weight_in(&table, 0.0..f64::INFINITY), 300_000.0);
    }

    #[test]
    fn a_long_wait_takes_few_rows_and_stays_within_its_period() {
        let mut table = SampleTable::default();
        table.add_over(sample(0, 600.0), 0.3005..0.9005);
        assert!(table.rows.len() < 20);
        for (period, weight) in [(0.0..0.3, 0.0), (0.3..0.901, 600.0), (0.5..0.6, 100.0), (0.901..9.0, 0.0)] {
            assert!((weight_in(&table, period.clone()) - weight).abs() < 1e-3, "{period:?}");
        }
    }
}
