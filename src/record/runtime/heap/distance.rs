//! How far apart the sampled blocks lie. Distances are drawn at random around a mean, as in jemalloc and tcmalloc.

/// So many of a process's first allocations are all sampled.
const FULLY_SAMPLED_ALLOCATIONS: u64 = 4096;
/// After them, the mean is this part of all the bytes that were allocated, up to a limit.
const TOTAL_TO_MEAN_RATIO: u64 = 512;
const MAX_MEAN_BYTES: u64 = 512 << 10;
/// Where blocks are large, the limit is so many of them instead.
const MAX_MEAN_BLOCKS: u64 = 256;
/// A call site starts at this mean, which doubles after every few samples. So a rare one is found beside busy ones.
const FIRST_MEAN_BYTES: u64 = 16;
const SAMPLES_PER_DOUBLING: u64 = 3;
/// A snapshot of this size costs twice what a small one does.
const COSTLY_SNAPSHOT_WORDS: u64 = 1024;

/// For the busy call sites, or zero while all blocks are sampled. It depends only on what the program has done, so equal
/// runs get equal samples.
pub fn process_mean(allocations: u64, allocated_bytes: u64, snapshot_words: u64) -> u64 {
    let relative_cost = 1 + snapshot_words / COSTLY_SNAPSHOT_WORDS;
    if allocations * relative_cost.div_ceil(4) < FULLY_SAMPLED_ALLOCATIONS {
        return 0;
    }
    let limit = MAX_MEAN_BYTES.max((allocated_bytes / allocations).saturating_mul(MAX_MEAN_BLOCKS));
    (allocated_bytes / TOTAL_TO_MEAN_RATIO).clamp(1, limit).saturating_mul(relative_cost)
}

/// For a call site that has had so many samples.
pub fn site_mean(process_mean: u64, samples: u64) -> u64 {
    process_mean.min(FIRST_MEAN_BYTES << (samples / SAMPLES_PER_DOUBLING).min(48))
}

pub fn next_random(state: u64) -> u64 {
    state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407)
}

/// Turns a random number into one from the exponential distribution. It does without floating point, whose flags belong
/// to the program.
pub fn exponential(random: u64, mean: u64) -> u64 {
    const FRACTION_BITS: u32 = 16;
    const LN_2: u128 = 45_426;
    let uniform = (random >> 32) + 1;
    let (mut logarithm, mut mantissa) = (u64::from(uniform.ilog2()), uniform << 31 >> uniform.ilog2());
    for _ in 0..FRACTION_BITS {
        mantissa = (mantissa * mantissa) >> 31;
        let next_bit = mantissa >> 32;
        logarithm = logarithm << 1 | next_bit;
        mantissa >>= next_bit;
    }
    let halvings = u128::from((32 << FRACTION_BITS) - logarithm);
    ((u128::from(mean) * halvings * LN_2) >> (2 * FRACTION_BITS)) as u64
}
