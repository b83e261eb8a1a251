//! Each thread's samples one after the other, for formats that list them in the order of time.

use std::collections::BTreeMap;

use crate::model::profile::{Sample, ThreadId};
use crate::model::view::View;

/// A longer run gets fewer ticks, each of more weight.
const MAX_TICKS: f64 = 1e6;

pub struct Tick {
    /// Since the start of the run. Without a clock, the samples of a thread simply follow each other.
    pub seconds: f64,
    pub weight: i32,
    /// What it is a part of.
    pub sample: Sample,
}

/// The order within a slice is unknown, so its samples are spread evenly over it.
pub fn ticks(view: &View) -> BTreeMap<ThreadId, Vec<Tick>> {
    let total: f64 = view.samples.iter().map(|sample| sample.weight).sum();
    let weight = (total / MAX_TICKS).ceil().clamp(1.0, i32::MAX.into());
    let period = weight / f64::from(view.profile.rate.max(1));
    let mut by_slice: BTreeMap<_, Vec<Sample>> = BTreeMap::new();
    for sample in view.samples.iter() {
        by_slice.entry((sample.thread, sample.slice.map(<(u32, u8)>::from))).or_default().push(*sample);
    }
    // What rounding takes from a stack in one slice goes to the same stack in the next.
    let mut carried: BTreeMap<_, f64> = BTreeMap::new();
    let mut ticks: BTreeMap<ThreadId, Vec<Tick>> = BTreeMap::new();
    for ((thread, _), samples) in by_slice {
        let mut in_slice = Vec::new();
        for sample in &samples {
            let carried = carried.entry((thread, sample.stack, sample.activity)).or_insert(0.5);
            *carried += sample.weight / weight;
            in_slice.extend(std::iter::repeat_n(*sample, (*carried as usize).min(2 * MAX_TICKS as usize)));
            *carried = carried.fract();
        }
        let count = in_slice.len() as f64;
        let (start, step) = samples[0].slice.map_or((0.0, period), |it| (it.period().start, it.seconds() / count));
        let tick = |(at, sample)| Tick { seconds: start + at as f64 * step, weight: weight as i32, sample };
        ticks.entry(thread).or_default().extend(in_slice.into_iter().enumerate().map(tick));
    }
    for ticks in ticks.values_mut() {
        ticks.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    }
    ticks
}
