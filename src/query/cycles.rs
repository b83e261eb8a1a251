//! Functions that call each other in a circle.

use rustc_hash::FxHashMap;

use crate::model::profile::{BodyId, FunctionId};
use crate::model::view::View;
use crate::support::graph::Graph;

/// The number of the cycle that a function's body is in. They count from 1, in the order of their addresses.
pub fn cycles(view: &View) -> FxHashMap<FunctionId, usize> {
    let profile = view.profile;
    let calls = view.calls.iter().map(|call| (profile.frame_at(call.from).body.raw(), call.to.raw()));
    let mut cycles = Vec::new();
    Graph::new(profile.bodies.len(), calls).each_component(|members| {
        if members.len() > 1 {
            cycles.push(members.to_vec());
        }
    });
    cycles.sort();
    let mut numbers = FxHashMap::default();
    for (members, number) in cycles.into_iter().zip(1..) {
        numbers.extend(members.into_iter().map(|body| (profile.owner(BodyId::from_raw(body)), number)));
    }
    numbers
}
