//! Small tools that know nothing about profiles.

#[allow(unsafe_code)]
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
#[allow(unsafe_code)]
pub mod system;
pub mod text;

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// A place in the profiled program, as the linker numbered it.
pub type Address = u64;

/// The weight of some samples: ticks of the sampling clock, bytes or a count. Sharing a sample leaves fractions.
pub type Samples = f64;

/// Adds counts that a damaged profile may have made absurdly large.
pub fn saturating_sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// The key with the largest sum, and that sum. Ties go to the smallest key.
pub fn heaviest<K: Copy + Ord + Hash>(weights: impl IntoIterator<Item = (K, f64)>) -> Option<(K, f64)> {
    let mut sums: FxHashMap<K, f64> = FxHashMap::default();
    for (key, weight) in weights {
        *sums.entry(key).or_default() += weight;
    }
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))
}
