//! Makes up for the stacks that a `gmon.out` lacks. From the counted calls, it gives each sample its likely callers,
//! and each function the range that its inclusive time must lie in.

mod call_graph;
mod callers;
mod ranges;
#[cfg(test)]
mod tests;

use call_graph::CallGraph;

use crate::model::profile::Profile;

/// Samples with measured stacks stay as they are.
pub fn estimate(mut profile: Profile) -> Profile {
    if profile.threads.iter().any(|thread| !thread.has_stacks) {
        let graph = CallGraph::new(&profile);
        profile.ranges = Some(ranges::ranges(&profile, &graph));
        callers::give_callers(&mut profile, &graph);
    }
    profile
}

#[cfg(test)]
impl crate::model::builder::Builder {
    pub fn estimated(self) -> Profile {
        estimate(self.0)
    }
}
