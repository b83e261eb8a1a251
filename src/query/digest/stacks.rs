//! The stacks of a digest, in which only functions and lines tell two apart, and the ranges of their estimated times.
//! Those rest on the whole call graph, so no sum of samples gives them.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::profile::{FunctionId, Profile, SourceLine};
use crate::query::steps::Steps;
use crate::query::{CallTree, Inclusive, Link, Links, Times};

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

pub struct Bounds<'p> {
    pub functions: Vec<(FunctionId, Inclusive)>,
    pub links: Vec<(Link<'p>, Inclusive)>,
    /// Of each step's branch of the call tree.
    pub steps: Vec<Inclusive>,
}

impl<'p> Bounds<'p> {
    pub(super) fn new(
        times: &Times,
        links: &Links<'p>,
        functions: &IndexSet<FunctionId>,
        steps: &[DigestStep],
    ) -> Self {
        let is_kept = |link: &Link| functions.contains(&link.caller) && functions.contains(&link.callee);
        let estimated = links.flows.iter().filter(|(link, flow)| is_kept(link) && flow.time.is_estimate());
        let active = functions.iter().filter(|&&id| times.is_active(id));
        Self {
            functions: active.map(|&id| (id, times.inclusive[id])).collect(),
            links: estimated.map(|(link, flow)| (*link, flow.time)).collect(),
            steps: of_steps(times, links, steps),
        }
    }
}

/// Nothing is known of a step beneath something that was left out.
fn of_steps(times: &Times, links: &Links, steps: &[DigestStep]) -> Vec<Inclusive> {
    let branches = CallTree::new(times, links).branches;
    let places: FxHashMap<_, usize> =
        branches.iter().map(|it| (it.parent, it.function, it.is_inlined)).zip(0..).collect();
    let mut branch_of: Vec<Option<usize>> = Vec::with_capacity(steps.len());
    for step in steps {
        let beneath = |parent| places.get(&(parent, step.function?, step.is_inlined)).copied();
        branch_of.push(match step.caller {
            Some(caller) if steps[caller].function == step.function => branch_of[caller],
            Some(caller) => branch_of[caller].and_then(|parent| beneath(Some(parent))),
            None => beneath(None),
        });
    }
    let unknown = Inclusive { samples: 0.0, low: 0.0, high: times.total.samples };
    branch_of.into_iter().map(|branch| branch.map_or(unknown, |it| branches[it].inclusive)).collect()
}
