//! Tells builds apart by the start of their file, which has the headers and the build id, and is the same in memory.
//! The runtime compiles this file too.

pub const WORDS: usize = 256;

/// It is never zero.
pub fn of_words(word_at: impl Fn(usize) -> u64) -> u64 {
    let mix = |hash: u64, index| (hash.rotate_left(23) ^ word_at(index)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..WORDS).fold(0, mix) | 1
}
