//! Each thread's samples one after the other, for formats that list them in the order of time.

use std::collections::BTreeMap;

use crate::model::profile::{Sample, ThreadId};
use crate::model::view::View;

/// A longer run gets fewer ticks, each of more weight.
const MAX_TICKS: f64 = 1e6;
/// Where a tick is no moment of the run, more than these would only make the file larger.
const MAX_TICKS_OF_SUMS: f64 = 1e4;

pub struct Tick {
    /// Since the start of the run. Without a clock, the samples of a thread simply follow each other.
    pub seconds: f64,
    pub weight: f64,
    /// What it is a part of.
    pub sample: Sample,
}

/// The order within a slice is unknown, so its samples are spread evenly over it.
pub fn ticks(view: &View) -> BTreeMap<ThreadId, Vec<Tick>> {
    let total: f64 = view.samples.iter().map(|sample| sample.weight).sum();
    let are_moments = view.metric.is_time() && view.profile.has_clock();
    let unit = (total / if are_moments { MAX_TICKS } else { MAX_TICKS_OF_SUMS }).ceil().max(1.0);
    let period = 1.0 / f64::from(view.profile.rate.max(1));
    let mut by_slice: BTreeMap<_, Vec<Sample>> = BTreeMap::new();
    for sample in view.samples.iter() {
        by_slice.entry((sample.thread, sample.slice.map(<(u32, u8)>::from))).or_default().push(*sample);
    }
    // What rounding takes from a stack in one slice goes to the same stack in the next.
    let mut carried: BTreeMap<_, f64> = BTreeMap::new();
    let mut ticks: BTreeMap<ThreadId, Vec<Tick>> = BTreeMap::new();
    for ((thread, _), samples) in by_slice {
        let mut in_slice = Vec::new();
        for &sample in &samples {
            if are_moments {
                let carried = carried.entry((thread, sample.stack, sample.activity)).or_insert(0.5);
                *carried += sample.weight / unit;
                in_slice.extend(std::iter::repeat_n((sample, unit), *carried as usize));
                *carried = carried.fract();
            } else {
                // The last tick takes what is left, so the sum is exact.
                let whole = ((sample.weight / unit).round() as usize).saturating_sub(1);
                in_slice.extend(std::iter::repeat_n((sample, unit), whole));
                in_slice.push((sample, sample.weight - whole as f64 * unit));
            }
        }
        let count = in_slice.len() as f64;
        let (start, step) = samples[0].slice.map_or((0.0, period), |it| (it.period().start, it.seconds() / count));
        let tick = |(at, (sample, weight))| Tick { seconds: start + at as f64 * step, weight, sample };
        ticks.entry(thread).or_default().extend(in_slice.into_iter().enumerate().map(tick));
    }
    for ticks in ticks.values_mut() {
        ticks.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    }
    ticks
}
