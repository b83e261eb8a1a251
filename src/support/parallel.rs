//! Spreads work over the cores, when there is enough of it to pay for starting threads.

use rayon::prelude::*;

/// About a millisecond of decoding.
const WORTHWHILE_BYTES: usize = 1 << 20;

/// Maps `items` in order. `bytes` is the size of the input that the work goes through.
pub fn map<T: Sync, U: Send>(items: &[T], bytes: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if bytes < WORTHWHILE_BYTES || items.len() < 2 {
        items.iter().map(work).collect()
    } else {
        items.par_iter().map(&work).collect()
    }
}

pub fn join<A: Send, B: Send>(
    bytes: usize,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if bytes < WORTHWHILE_BYTES { (first(), second()) } else { rayon::join(first, second) }
}
