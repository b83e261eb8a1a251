//! The stacks of a digest, in which only functions and lines tell two apart.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::model::profile::{FunctionId, Profile, SourceLine};
use crate::query::steps::Steps;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DigestStep<'p> {
    /// It comes earlier in the list.
    pub caller: Option<usize>,
    pub function: Option<FunctionId>,
    pub is_inlined: bool,
    /// The line in the caller.
    pub call_site: Option<&'p SourceLine>,
}

/// The merged steps, and the one that the samples of each of `steps` go to. Beyond `max_steps`, the coldest give way to
/// a gap, beneath which each sample keeps its own function.
pub(super) fn merge<'p>(
    profile: &Profile,
    steps: &Steps<'p>,
    functions: &IndexSet<FunctionId>,
    max_steps: usize,
) -> (Vec<DigestStep<'p>>, Vec<usize>) {
    let mut sizes: Vec<_> = steps.list.iter().map(|step| step.total.all).collect();
    let too_cold = match sizes.len() > max_steps {
        true => *sizes.select_nth_unstable_by(max_steps, |a, b| b.total_cmp(a)).1,
        false => f64::MIN,
    };
    let mut merged: IndexSet<DigestStep, FxBuildHasher> = IndexSet::default();
    let (mut places, mut innermost): (Vec<usize>, Vec<usize>) = (Vec::new(), Vec::new());
    for step in &steps.list {
        let (frame, caller) = (&profile.frames[step.frame], step.caller.map(|caller| places[caller]));
        let function = Some(frame.function).filter(|function| functions.contains(function));
        let is_cold = step.total.all <= too_cold;
        let merged_step = match is_cold {
            true => DigestStep { caller, function: None, is_inlined: false, call_site: None },
            false => DigestStep { caller, function, is_inlined: frame.parent.is_some(), call_site: step.call_site },
        };
        let place = add(&mut merged, merged_step);
        let beneath_the_gap = DigestStep { caller: Some(place), function, is_inlined: false, call_site: None };
        innermost.push(if is_cold && step.own > 0.0 { add(&mut merged, beneath_the_gap) } else { place });
        places.push(place);
    }
    (merged.into_iter().collect(), innermost)
}

/// A function that calls itself stays one step, since only its innermost line counts.
fn add<'p>(merged: &mut IndexSet<DigestStep<'p>, FxBuildHasher>, step: DigestStep<'p>) -> usize {
    match step.caller {
        // A call from an inlined copy must remain, to tell the holder's inlined time from its called time.
        Some(caller) if merged[caller].function == step.function && (step.is_inlined || !merged[caller].is_inlined) => {
            caller
        }
        _ => merged.insert_full(step).0,
    }
}
