//! For the tests and the fuzzer: collects from a memory that a program has written all over.

use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;

use super::follow::Follower;
use super::shared::SharedMemory;
use super::space::Modules;
use crate::record::Recorded;
use crate::record::files::stamp_of;
use crate::record::layout::{self, Call, PAGE_BYTES, Word, sample, state};

/// Where the made-up process has its stack, and this very executable as its program.
const STACK: u64 = 0x7000_0000;
const PROGRAM: u64 = 0x4000_0000;
const STACK_WORDS: usize = 64;

/// Each ten bytes are a write: which part of the memory, which word of it, and the value.
pub fn collect_after_writes(bytes: &[u8]) -> Recorded {
    let memory = SharedMemory::new(4_000_000).expect("the memory can be made");
    let mut follower = Follower::new(Modules::new("runtime".as_ref(), "vdso".as_ref()), 250);
    let parts = fill(&memory).expect("the blocks fit");
    for write in bytes.as_chunks::<10>().0 {
        let [part, word, value @ ..] = *write;
        let (part, value) = (usize::from(part), u64::from_le_bytes(value));
        // Addresses that lead somewhere are rare among all numbers.
        let value = [value, value % 256, PROGRAM + value % (8 << 20), STACK + value % 64 * 8][part / 8 % 4];
        match parts.get(part % 8) {
            Some(words) => words[usize::from(word) % words.len()].store(value, Relaxed),
            None => follower.collect(&memory),
        }
    }
    follower.finish(&memory)
}

fn words_of<T: ?Sized>(part: &T) -> &[Word] {
    // SAFETY: it is only given types of the layout, which are made of words.
    unsafe { std::slice::from_raw_parts((&raw const *part).cast(), size_of_val(part) / size_of::<Word>()) }
}

/// One process with one thread, which has one sample and one call. Returns the parts that are worth damaging.
fn fill(memory: &SharedMemory) -> Option<[&[Word]; 7]> {
    let head = memory.head();
    let table_bytes = (1 + layout::table_entries(0)) * size_of::<Call>();
    let blocks = [
        (state::PROCESS, size_of::<layout::Process>()),
        (state::THREAD, size_of::<layout::Thread>()),
        (state::TAKEN, table_bytes),
    ];
    for (state, bytes) in blocks {
        let (block, bytes) = (
            &head.blocks[head.used_blocks.fetch_add(1, Relaxed) as usize],
            (bytes as u64).next_multiple_of(PAGE_BYTES),
        );
        set(words_of(block), &[state, head.used_bytes.fetch_add(bytes, Relaxed), bytes]);
    }
    let (process, thread): (&layout::Process, &layout::Thread) = (memory.block(0)?, memory.block(1)?);
    let (table, program) = (memory.table(2, 0)?, &process.modules.list[0]);

    let path = std::env::current_exe().ok()?;
    process.modules.count.store(1, Relaxed);
    set(words_of(program), &[PROGRAM, STACK, PROGRAM, stamp_of(&path.metadata().ok()?)]);
    for (word, bytes) in program.path.iter().zip(path.as_os_str().as_bytes().chunks(8)) {
        word.store(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
    }
    let length = sample::PIECES + 2 + STACK_WORDS;
    let mut start = [STACK; sample::PIECES + 2];
    [start[sample::LENGTH], start[sample::WEIGHT]] = [length as u64, 1];
    [start[sample::PIECES - 1], start[sample::PIECES + 1]] = [PROGRAM, STACK_WORDS as u64];
    set(&thread.queue, &start);
    thread.written.store(length as u64, Relaxed);
    thread.tables[0].store(3, Relaxed);
    set(words_of(&table[1]), &[PROGRAM, PROGRAM, 1]);

    let (queue, before_queue) = (&thread.queue[..length], std::mem::offset_of!(layout::Thread, queue) / 8);
    Some([
        &words_of(head)[..21],
        &words_of(process)[..140],
        &words_of(thread)[..before_queue],
        queue,
        queue,
        queue,
        words_of(table),
    ])
}

fn set(words: &[Word], values: &[u64]) {
    words.iter().zip(values).for_each(|(word, &value)| word.store(value, Relaxed));
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::collect_after_writes;

    #[test]
    fn whole_memory_is_read_and_damage_is_survived_and_noticed() {
        let whole = collect_after_writes(&[]);
        assert_eq!((whole.capture.samples.len(), whole.capture.calls.len(), whole.losses.damaged_records), (1, 1, 0));
        let mut random = StdRng::seed_from_u64(1);
        let noticed = (0..2000).filter(|round| {
            let mut writes = vec![0; round % 300];
            random.fill_bytes(&mut writes);
            collect_after_writes(&writes).losses.damaged_records > 0
        });
        assert!(noticed.count() > 200);
    }
}
