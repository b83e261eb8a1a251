//! Loops that go to another cache line in each iteration, and wait for it.

use super::cause::{Evidence, Finding, Place};
use crate::query::{Assembly, HotLoop};
use crate::support::Samples;

/// Of the samples of its loop.
const LEAST_SHARE_OF_LOOP: f64 = 0.35;
/// The code does not tell how much memory a loop covers. With shorter steps, all of it may stay in the cache.
const LEAST_CONSTANT_STEP: u64 = 1024;

pub fn find(assembly: &Assembly) -> Vec<Finding> {
    assembly.loops.iter().filter_map(|hot| in_loop(assembly, hot)).collect()
}

fn in_loop(assembly: &Assembly, hot: &HotLoop) -> Option<Finding> {
    let iteration = assembly.iteration_of(hot)?;
    let walks = iteration.constant_walks();
    let mut strided: Vec<(usize, Option<u64>)> = Vec::new();
    for (place, &index) in hot.shape.members.iter().enumerate() {
        let walk = walks.iter().find(|walk| walk.place == place && walk.is_strided(&walks));
        let step = walk.map(|walk| walk.step.unsigned_abs()).filter(|&step| step >= LEAST_CONSTANT_STEP);
        if step.is_some() || iteration.changes_rows_at(place, &walks) {
            strided.push((index, step));
        }
    }
    let samples: Samples = strided.iter().map(|&(index, _)| assembly.after(index)).sum();
    let &(index, step) = strided.iter().max_by(|a, b| assembly.after(a.0).total_cmp(&assembly.after(b.0)))?;
    let place = Place { body: assembly.code.body, address: assembly.code.instructions[index].decoded.span.start };
    (samples >= LEAST_SHARE_OF_LOOP * hot.own).then_some(Finding { evidence: Evidence::Stride(step), samples, place })
}
