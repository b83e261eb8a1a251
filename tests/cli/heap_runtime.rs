//! The pure logic of the heap's runtime, which Cargo does not otherwise compile.

#[path = "../../src/record/runtime/heap/distance.rs"]
mod distance;
#[path = "../../src/record/runtime/heap/entry.rs"]
mod entry;

use crate::support::assert_close;
use entry::{BYTES_PER_CELL, Entry, HeapBlock};

/// Blocks of every size that changes how an entry is stored, with every flag. The last is the largest.
fn blocks() -> impl Iterator<Item = HeapBlock> {
    let flags = [(false, false), (false, true), (true, false), (true, true)];
    let sizes = (0..300).chain([0x3f3f, 0xffff]);
    sizes.flat_map(move |bytes| {
        flags.map(|(is_sampled, is_from_a_library)| HeapBlock { bytes, is_sampled, is_from_a_library })
    })
}

#[test]
fn an_entry_keeps_its_block_and_stays_within_the_blocks_own_cells() {
    for block in blocks().chain([HeapBlock { bytes: 1 << 47, is_sampled: true, is_from_a_library: false }]) {
        let own_cells = block.bytes.div_ceil(BYTES_PER_CELL).clamp(1, 8) as usize;
        let mut cells = [0xee_u8; 9];
        cells[..own_cells].fill(0);
        let before = cells;
        // SAFETY: the cells outlive it.
        let entry = unsafe { Entry::at(cells.as_mut_ptr()) };
        entry.set(block);
        assert_eq!([entry.get(), entry.take(), entry.take()], [Some(block), Some(block), None]);
        assert_eq!(cells, before, "{block:?}");
    }
}

#[test]
fn a_walk_finds_each_of_tightly_packed_blocks_once_wherever_it_is_interrupted() {
    let mut cells = vec![0_u8; 150_000];
    let (first, mut placed) = (cells.as_mut_ptr() as u64, Vec::new());
    let mut end = first;
    for block in blocks() {
        // SAFETY: there are enough cells for all the blocks.
        unsafe { Entry::at(end as *mut u8) }.set(block);
        placed.push((end, block));
        end += block.bytes.div_ceil(BYTES_PER_CELL).max(1);
    }
    for step in [1, 3, 4096] {
        let (mut found, mut next) = (Vec::new(), first);
        for stop in (first..end + step).step_by(step as usize) {
            // SAFETY: as above, and the walk goes on where it left off.
            next = unsafe { entry::for_each_between(next, stop, |cell, block| found.push((cell, block))) };
        }
        assert_eq!(found, placed);
    }
}

/// The collector weighs each sample by the chance that this distribution gives it.
#[test]
fn distances_are_exponential() {
    const MEAN: u64 = 500_000;
    for step in 1..1000_u64 {
        let expected = -(step as f64 / 1000.0).ln() * MEAN as f64;
        assert_close(distance::exponential(u64::MAX / 1000 * step, MEAN) as f64, expected, 20.0);
    }
    let randoms = std::iter::successors(Some(1), |&state| Some(distance::next_random(state))).skip(1).take(100_000);
    let sum: u64 = randoms.map(|random| distance::exponential(random, MEAN)).sum();
    assert_close(sum as f64 / 1e5, MEAN as f64, 5000.0);
    assert_eq!([distance::exponential(u64::MAX, MEAN), distance::exponential(0, 0)], [0, 0]);
}

#[test]
fn the_first_blocks_are_all_sampled_and_later_ones_ever_less_often() {
    let of_small_blocks = |count: u64| distance::process_mean(count, 128 * count, 0);
    assert_eq!([4095, 4096, 40_960, 1 << 40].map(of_small_blocks), [0, 1024, 10_240, 512 << 10]);
    assert_eq!(distance::process_mean(1 << 30, 1 << 50, 0), 256 << 20, "large blocks");
    assert_eq!(distance::process_mean(4096, 128 * 4096, 2048), 3 * 1024, "deep stacks");
    assert_eq!(
        [0, 2, 3, 30, u64::MAX].map(|samples| distance::site_mean(10_000, samples)),
        [16, 16, 32, 10_000, 10_000]
    );
}
