//! For the tests and the fuzzer: collects from a memory that a program has written all over.

use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;

use super::blocks::Blocks;
use super::finder::OwnFiles;
use super::rounds::Rounds;
use super::shared::SharedMemory;
use super::source::Context;
use crate::arch::Abi;
use crate::model::metric::Metrics;
use crate::record::layout::{self, BLOCK_ALIGNMENT, Call, Log, Word, heap_event, sample, snapshot, state};
use crate::record::recorded::Recorded;
use crate::record::settings::Settings;
use crate::replay::{Builder, ModuleFile, Replay};

/// Where the made-up process has its stack, and this very executable as its program.
const STACK: u64 = 0x7000_0000;
const PROGRAM: u64 = 0x4000_0000;
const STACK_WORDS: usize = 64;

/// With the program's side of their memory.
fn new_rounds() -> (Rounds, SharedMemory) {
    let memory = SharedMemory::new(4_000_000, 0).expect("the memory can be made");
    let settings =
        Settings { records_heap: true, records_every_block: true, counts_library_calls: true, ..Settings::default() };
    let (modules, loaded) = OwnFiles { runtime: "runtime".into(), vdso: "vdso".into() }.modules();
    let replay = Replay::new(modules, Builder::new(250, Metrics::of_recording()));
    let programs_side = memory.try_clone().expect("the memory can be mapped again");
    (Rounds::new(Context::new(replay, Blocks::new(memory, loaded), None, 250), &settings), programs_side)
}

/// Each ten bytes are a write: which part of the memory, which word of it, and the value.
pub fn collect_after_writes(bytes: &[u8]) -> Recorded {
    let (mut rounds, programs_side) = new_rounds();
    let parts = fill(&programs_side).expect("the blocks fit");
    for write in bytes.as_chunks::<10>().0 {
        let [part, word, value @ ..] = *write;
        let (part, value) = (usize::from(part), u64::from_le_bytes(value));
        // Addresses that lead somewhere are rare among all numbers.
        let value = [value, value % 256, PROGRAM + value % (8 << 20), STACK + value % 64 * 8][part / 8 % 4];
        match parts.get(part % 8) {
            Some(words) => words[usize::from(word) % words.len()].store(value, Relaxed),
            None => rounds.collect(),
        }
    }
    rounds.finish()
}

fn words_of<T: ?Sized>(part: &T) -> &[Word] {
    // SAFETY: it is only given types of the layout, which are made of words.
    unsafe { std::slice::from_raw_parts((&raw const *part).cast(), size_of_val(part) / size_of::<Word>()) }
}

/// One process with one thread, which has one sample, one call and one block. Returns the parts that are worth damaging.
fn fill(memory: &SharedMemory) -> Option<[&[Word]; 7]> {
    let head = memory.head();
    let table_bytes = (1 + layout::table_entries(0)) * size_of::<Call>();
    let blocks = [
        (state::PROCESS, size_of::<layout::Process>()),
        (state::THREAD, size_of::<layout::Thread>()),
        (state::TAKEN, table_bytes),
        (state::TAKEN, size_of::<layout::Heap>()),
    ];
    for (state, bytes) in blocks {
        let (block, bytes) = (
            &head.blocks[head.used_blocks.fetch_add(1, Relaxed) as usize],
            (bytes as u64).next_multiple_of(BLOCK_ALIGNMENT),
        );
        set(words_of(block), &[state, head.used_bytes.fetch_add(bytes, Relaxed), bytes]);
    }
    let (process, thread): (&layout::Process, &layout::Thread) = (memory.block(0)?, memory.block(1)?);
    let (table, heap): (_, &layout::Heap) = (memory.table(2, 0)?, memory.block(3)?);

    let program = ModuleFile::as_it_is(&std::env::current_exe().ok()?);
    let path = program.path.as_os_str().as_bytes().chunks(8);
    let path = path.map(|bytes| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    let module = [PROGRAM, STACK, PROGRAM, program.fingerprint()?, 0, 0].into_iter().chain(path).chain([0]);
    put_first(&process.modules, &module.collect::<Vec<_>>());

    let mut snapshot = [STACK; snapshot::PIECES + 2 + STACK_WORDS];
    snapshot[snapshot::REGISTERS + Abi::HOST.instruction_pointer] = PROGRAM;
    snapshot[snapshot::PIECES + 1] = STACK_WORDS as u64;
    let (length, mut start) = (sample::SNAPSHOT + snapshot.len(), [0; sample::SNAPSHOT]);
    [start[sample::LENGTH], start[sample::WEIGHT]] = [length as u64, 1];
    set(&thread.queue, &[&start[..], &snapshot].concat());
    thread.written.store(length as u64, Relaxed);
    thread.tables[0].store(3, Relaxed);
    set(words_of(&table[1]), &[PROGRAM, PROGRAM, 1]);
    process.heap.store(4, Relaxed);
    put_first(&heap.events, &[&[8; heap_event::SNAPSHOT][..], &snapshot].concat());
    set(words_of(&thread.heap), &[8; 4]);

    let (queue, before_queue) = (&thread.queue[..length], std::mem::offset_of!(layout::Thread, queue) / 8);
    let (head, process, heap) = (&words_of(head)[..24], &words_of(process)[..40], &words_of(heap)[..100]);
    Some([head, process, &words_of(thread)[..before_queue], queue, queue, heap, words_of(table)])
}

fn put_first<const WORDS: usize>(log: &Log<WORDS>, record: &[u64]) {
    let length = Log::<WORDS>::HEADER_WORDS + record.len() as u64;
    set(words_of(log), &[&[length, 0, Log::<WORDS>::mark(0), length], record].concat());
}

fn set(words: &[Word], values: &[u64]) {
    words.iter().zip(values).for_each(|(word, &value)| word.store(value, Relaxed));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_block_that_is_told_of_after_its_threads_end_belongs_to_that_thread() {
        let (mut rounds, memory) = new_rounds();
        fill(&memory).unwrap();
        let (thread, heap): (&layout::Thread, &layout::Heap) = (memory.block(1).unwrap(), memory.block(3).unwrap());
        thread.tid.store(8, Relaxed);
        thread.name[0].store(b'a'.into(), Relaxed);
        memory.head().blocks[1].state.store(state::ENDED_THREAD, Relaxed);
        let written = heap.events.written.swap(0, Relaxed);
        rounds.collect();
        heap.events.written.store(written, Relaxed);
        let capture = rounds.finish().capture;
        assert_eq!(capture.threads.len(), 1);
        assert!(capture.samples.iter().any(|sample| sample.lifetime.is_some()));
    }

    #[test]
    fn a_block_that_waits_behind_an_unfinished_record_is_in_the_peak() {
        let (mut rounds, memory) = new_rounds();
        fill(&memory).unwrap();
        let heap: &layout::Heap = memory.block(3).unwrap();
        let mark = &heap.events.words[0];
        heap.live.store(8, Relaxed);
        let complete = mark.swap(0, Relaxed);
        rounds.collect();
        mark.store(complete, Relaxed);
        let capture = rounds.finish().capture;
        let stacks_in = |name| {
            let samples = capture.samples.iter().filter(|it| Some(it.metric) == capture.metrics.named(name));
            samples.map(|it| it.stack).collect::<BTreeSet<_>>()
        };
        assert_eq!(stacks_in("peak"), stacks_in("leaked"));
    }

    #[test]
    fn whole_memory_is_read_and_damage_is_survived_and_noticed() {
        let whole = collect_after_writes(&[]);
        let (with_lifetimes, samples): (Vec<&_>, _) =
            whole.capture.samples.iter().partition(|it| it.lifetime.is_some());
        assert_eq!(with_lifetimes.len(), 1);
        assert_eq!((samples.len(), whole.capture.calls.len(), whole.losses.damaged_records), (5, 1, 0));
        let mut random = StdRng::seed_from_u64(1);
        let noticed = (0..500).filter(|round| {
            let mut writes = vec![0; round % 300];
            random.fill_bytes(&mut writes);
            collect_after_writes(&writes).losses.damaged_records > 0
        });
        assert!(noticed.count() > 50);
    }
}
