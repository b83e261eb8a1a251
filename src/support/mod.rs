//! Small tools that know nothing about profiles.

pub mod arena;
pub mod error;
pub mod files;
pub mod fingerprint;
pub mod graph;
pub mod grouped;
pub mod parallel;
pub mod ranges;
pub mod scratch;
pub mod stacks;
pub mod system;
pub mod text;
pub mod tree;

/// A place in the profiled program, as the linker numbered it.
pub type Address = u64;

/// The weight of some samples: ticks of the sampling clock, bytes or a count. Sharing a sample leaves fractions.
pub type Samples = f64;

/// Adds counts that a damaged profile may have made absurdly large.
pub fn saturating_sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
