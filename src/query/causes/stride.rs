//! Loops that go to another cache line in each iteration, and wait for it.

use super::cause::{Evidence, Finding, Place};
use crate::arch::instructions::{Control, Instruction, Iteration, Operation, Walk, Work};
use crate::model::observation::Fact;
use crate::model::view::View;
use crate::query::{Assembly, HotLoop};
use crate::support::Samples;

/// Of the samples of its loop.
const LEAST_SHARE_OF_LOOP: f64 = 0.35;
/// An access that covers less memory than this may stay in the cache.
const LEAST_SPAN: u64 = 256 << 10;
/// The code alone does not tell that, so without the registers only long steps count.
const LEAST_CONSTANT_STEP: u64 = 1024;
const MAX_RETIRED_WITH_IT: usize = 2;

/// A memory access that steps by so many bytes, or from row to row, in this share of its loop's time.
struct Strided {
    index: usize,
    step: Option<u64>,
    share: f64,
}

pub fn find(assembly: &Assembly, view: &View) -> Vec<Finding> {
    assembly.loops.iter().filter_map(|hot| in_loop(assembly, hot, view)).collect()
}

fn in_loop(assembly: &Assembly, hot: &HotLoop, view: &View) -> Option<Finding> {
    let iteration = assembly.iteration_of(hot)?;
    let walks = iteration.constant_walks();
    let place_of = |index: usize| Place {
        body: assembly.code.body,
        address: assembly.code.instructions[index].decoded.span.start,
    };
    let mut strided = Vec::new();
    for (place, &index) in hot.shape.members.iter().enumerate() {
        match observed(view, place_of(index)) {
            Some((step, samples)) => {
                strided.push(Strided { index, step: Some(step), share: (samples / hot.own).min(1.0) })
            }
            None => {
                strided.extend(by_its_code(&iteration, &walks, place).map(|step| Strided { index, step, share: 1.0 }))
            }
        }
    }
    let samples_at = |it: &Strided| it.share * waiting_for(assembly, it.index, hot);
    let samples: Samples = strided.iter().map(samples_at).sum();
    let worst = strided.iter().max_by(|a, b| samples_at(a).total_cmp(&samples_at(b)))?;
    let finding = Finding { evidence: Evidence::Stride(worst.step), samples, place: place_of(worst.index) };
    (samples >= LEAST_SHARE_OF_LOOP * hot.own).then_some(finding)
}

/// The samples after an access. Some processors retire it together with the quick instructions before it, and samples
/// then land on those.
fn waiting_for(assembly: &Assembly, index: usize, hot: &HotLoop) -> Samples {
    let is_quick = |it: &Instruction| {
        (it.control, it.work, it.flow.operation) == (Control::Next, Work::Other, Operation::Other)
            && it.flow.memory.is_none()
    };
    let before = (0..index).rev().take(MAX_RETIRED_WITH_IT);
    let quick =
        before.take_while(|it| hot.shape.members.contains(it) && is_quick(&assembly.code.instructions[*it].decoded));
    quick.chain([index]).map(|index| assembly.after(index)).sum()
}

/// If the recorder saw the access step: by how much, and in how many of its loop's samples it also covered much memory.
fn observed(view: &View, place: Place) -> Option<(u64, Samples)> {
    let mut found = None;
    for observation in view.observations().filter(|it| Place::of(view.profile, it.frames[0]) == place) {
        if let Fact::Stride { step, span } = observation.fact {
            let (_, samples) = found.get_or_insert((step, 0.0));
            *samples += if span >= LEAST_SPAN { observation.seconds * f64::from(view.profile.rate) } else { 0.0 };
        }
    }
    found
}

/// The step, or `Some(None)` for an access that goes from row to row.
fn by_its_code(iteration: &Iteration, walks: &[Walk], place: usize) -> Option<Option<u64>> {
    let walk = walks.iter().find(|walk| walk.place == place && walk.is_strided(walks));
    let step = walk.map(|walk| walk.step.unsigned_abs()).filter(|&step| step >= LEAST_CONSTANT_STEP);
    (step.is_some() || iteration.changes_rows_at(place, walks)).then_some(step)
}
