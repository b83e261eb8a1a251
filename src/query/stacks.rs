//! The distinct stacks one by one, for formats that list them.

use std::collections::BTreeMap;

use crate::model::profile::{LocationId, WaitKind};
use crate::model::view::View;
use crate::support::Samples;

/// Stands for the callers that a cut stack has lost.
pub const CUT_LABEL: &str = "<deeper callers>";

const MAX_DEPTH: usize = 1000;
/// The most entries in all stacks together. A huge profile gets shallower stacks.
const BUDGET: usize = 20_000_000;

pub struct Stack {
    /// From the sampled location outwards.
    pub locations: Vec<LocationId>,
    pub is_cut: bool,
    pub samples: Samples,
    pub wait: Option<WaitKind>,
}

pub fn stacks(view: &View) -> impl Iterator<Item = Stack> {
    let profile = view.profile;
    let mut weights = BTreeMap::new();
    for sample in view.samples.iter() {
        *weights.entry((sample.stack, sample.wait())).or_insert(0.0) += sample.weight;
    }
    let depth = (BUDGET / weights.len().max(1)).clamp(2, MAX_DEPTH);
    weights.into_iter().filter(|&(_, samples)| samples > 0.0).map(move |((id, wait), samples)| {
        let mut entries = profile.stacks.entries(id);
        Stack { locations: entries.by_ref().take(depth).collect(), is_cut: entries.next().is_some(), samples, wait }
    })
}
