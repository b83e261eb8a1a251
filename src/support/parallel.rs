//! Spreads work over the cores, when there is enough of it to pay for starting threads.

use std::io::{self, Write};

use rayon::prelude::*;

/// About a millisecond of decoding.
const WORTHWHILE_BYTES: usize = 1 << 20;
const ITEMS_PER_BUFFER: usize = 64;
const BUFFERS_AT_ONCE: usize = 32;

/// Maps `items` in order. `bytes` is the size of the input that the work goes through.
pub fn map<T: Sync, U: Send>(items: &[T], bytes: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if bytes < WORTHWHILE_BYTES || items.len() < 2 {
        items.iter().map(work).collect()
    } else {
        items.par_iter().map(&work).collect()
    }
}

/// Writes `items` in order. Only a few of them wait in memory at a time.
pub fn write_each<T: Sync>(
    out: &mut impl Write,
    items: &[T],
    bytes: usize,
    write: impl Fn(&mut Vec<u8>, &T) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let fill = |items: &&[T]| {
        let mut buffer = Vec::new();
        items.iter().try_for_each(|item| write(&mut buffer, item)).map(|()| buffer)
    };
    let groups: Vec<_> = items.chunks(ITEMS_PER_BUFFER).collect();
    let mut buffers = groups.chunks(BUFFERS_AT_ONCE).flat_map(|groups| map(groups, bytes, fill));
    buffers.try_for_each(|buffer| out.write_all(&buffer?))
}

pub fn join<A: Send, B: Send>(
    bytes: usize,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if bytes < WORTHWHILE_BYTES { (first(), second()) } else { rayon::join(first, second) }
}
