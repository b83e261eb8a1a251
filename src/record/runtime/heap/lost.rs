//! Finds the live blocks that no pointer reaches, by marking from the roots as Valgrind and LeakSanitizer do.
//!
//! Any aligned word that holds an address within a block counts as a pointer to it.

use core::cell::Cell;
use core::ops::Range;

use super::blocks::Recorder;
use super::live::{LiveBlocks, Ranges, SMALL_BYTES};
use super::reader::Reader;
use super::shadow::{self, COUNTED};
use super::{libraries, pause, roots};
use crate::libc;
use crate::maps::{self, Mapping};

/// The kernel's usual limit.
const MAX_MAPPINGS: usize = 1 << 16;
/// What an allocator puts between two blocks that follow each other.
const MAX_HEADER_BYTES: u64 = 24;

struct Marker<'m> {
    blocks: &'m LiveBlocks,
    reader: &'m Reader,
    /// A block may have a guard page.
    readable: Ranges,
    /// The search ends when this is zero, so the arrays of a program without leaks are seldom read.
    unreached: Cell<usize>,
}

/// Tells the collector of the lost blocks, unless the roots cannot be found. The other threads must be paused.
pub fn report(recorder: Recorder, blocks: &LiveBlocks, reader: &Reader) -> Option<()> {
    let readable = Ranges::with_room_for(MAX_MAPPINGS)?;
    let marker = Marker { blocks, reader, readable, unreached: Cell::new(blocks.count) };
    marker.mark_from_threads();
    marker.mark_from_mappings()?;
    marker.mark_from_blocks();
    marker.mark_from_uncounted_blocks()?;
    marker.mark_from_blocks();

    let mut bytes = 0;
    if !marker.is_done() {
        COUNTED.for_each(reader, |address, block| {
            if !blocks.is_reached(address) {
                bytes += block.bytes;
                if block.is_sampled {
                    recorder.log_lost_block(address);
                }
            }
        });
    }
    recorder.set_lost_bytes(bytes);
    Some(())
}

impl Marker<'_> {
    fn is_done(&self) -> bool {
        self.unreached.get() == 0
    }

    /// Says whether the search must go on.
    #[inline(always)]
    fn mark(&self, pointer: u64) -> bool {
        if let Some(start) = self.blocks.find(pointer)
            && self.blocks.reach(start)
        {
            self.blocks.push(start);
            self.unreached.update(|count| count - 1);
        }
        !self.is_done()
    }

    fn mark_from(&self, range: Range<u64>) {
        if !self.is_done() && !range.is_empty() {
            self.reader.for_each_used_part(range, |part| self.reader.for_each_word(part, |word| self.mark(word)));
        }
    }

    fn mark_from_threads(&self) {
        for thread in pause::all_threads() {
            for word in thread.heap.roots.registers.iter().map(Cell::get).chain([thread.start.get()[1] as u64]) {
                self.mark(word);
            }
            self.mark_from(thread.heap.roots.stack_in_use());
        }
    }

    fn mark_from_mappings(&self) -> Option<()> {
        let mut has_mappings = false;
        maps::for_each_program_mapping(|mapping| {
            has_mappings = true;
            if mapping.is_readable && !self.is_done() {
                self.readable.push(mapping.range.clone());
                if mapping.is_writable {
                    self.mark_from_mapping(mapping);
                }
            }
        })?;
        has_mappings.then_some(())
    }

    fn mark_from_mapping(&self, mapping: &Mapping) {
        let Range { mut start, mut end } = mapping.range;
        if libc::begins(mapping.name, b"[stack]") {
            // Above the frames lie the arguments and the environment.
            start = libc::__libc_stack_end().map_or(start, |&top| top.clamp(start, end));
        } else if libc::begins(mapping.name, b"[heap]") {
            // Without random addresses, the kernel joins it to the program's variables.
            end = Some(libraries::end_of_program()).filter(|it| mapping.range.contains(it)).unwrap_or(start);
        }
        self.reader.for_each_used_part(start..end, |used| {
            if !self.is_done() {
                roots::exclude_arenas_of_glibc(used.clone());
                roots::for_each_included_part(used, |part| self.mark_from_between_blocks(part));
            }
        });
    }

    /// A large block has a mapping of its own, which the kernel may have joined to any other.
    fn mark_from_between_blocks(&self, range: Range<u64>) {
        let mut start = range.start;
        let mut next = self.blocks.find(start).or_else(|| self.blocks.first_in(range.clone()));
        while let Some(block) = next.map(|block| self.blocks.range(block)) {
            self.mark_from_variables(start..block.start);
            start = block.end;
            next = self.blocks.first_in(block.end.max(block.start + 1)..range.end);
        }
        self.mark_from_variables(start..range.end);
    }

    fn mark_from_variables(&self, range: Range<u64>) {
        // The range may go on into a mapping that was joined to libc's.
        let libc = libraries::span_of_libc();
        let libc_end = if libc.contains(&range.start) { libc.end.min(range.end) } else { range.start };
        self.reader.for_each_word(range.start..libc_end, |word| self.is_header_of_a_chunk(word) || self.mark(word));
        self.reader.for_each_word(libc_end..range.end, |word| self.mark(word));
    }

    /// glibc's lists point at the headers of free chunks, which overlap the last eight bytes of the block before.
    fn is_header_of_a_chunk(&self, pointer: u64) -> bool {
        let block = self.blocks.find(pointer).map(|start| self.blocks.range(start));
        pointer.is_multiple_of(16) && block.is_some_and(|block| pointer != block.start && block.end - pointer <= 8)
    }

    fn mark_from_uncounted_blocks(&self) -> Option<()> {
        let shadow_reader = Reader::new()?;
        for shadow in shadow::uncounted().take_while(|_| !self.is_done()) {
            // Neighbours are read together, since one call of the kernel for each would be slow.
            let mut run = 0..0;
            shadow.for_each(&shadow_reader, |address, block| {
                if address > run.end + MAX_HEADER_BYTES {
                    self.mark_from(core::mem::replace(&mut run, address..address));
                }
                run.end = address + block.bytes;
            });
            self.mark_from(run);
        }
        Some(())
    }

    fn mark_from_blocks(&self) {
        let mut mapping = 0..0;
        while let Some(start) = self.blocks.pop().filter(|_| !self.is_done()) {
            let block = self.blocks.range(start);
            if !mapping.contains(&start) {
                mapping = self.readable.find(start).unwrap_or(0..0);
            }
            // A large block may have pages that were never used.
            if block.end > mapping.end || block.end - start > SMALL_BYTES {
                self.mark_from(block);
                continue;
            }
            for word in 0..(block.end - start) as usize / 8 {
                // SAFETY: the block lies in a readable mapping.
                self.mark(unsafe { (start as *const u64).add(word).read_volatile() });
            }
        }
    }
}
