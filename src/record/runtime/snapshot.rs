//! Copies a thread's registers, and as much of its stack as unwinding will need.

use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{FRAME_POINTER, RED_ZONE_BYTES, REGISTER_COUNT, STACK_POINTER};
use crate::layout::{MAX_FRAMES, Word, snapshot};
use crate::state::RecordedThread;
use crate::{sandbox, system};

/// Beyond this much of a stack, only the records that frame pointers link are copied.
const MAX_COPY_WORDS: usize = 32 << 10;
/// Too little for a guard page and a stack on each side of it.
const SHALLOW_BYTES: u64 = 8192;
/// Enough for the frames of glibc that call `main` or a thread's routine.
const ROOT_WORDS: usize = 256;
/// So many pages are read in search of frames beyond the copy.
const MAX_WINDOWS: usize = 512;
/// Of a stack that is too deep, at least this many of the first callers are kept.
const OUTER_FRAMES: usize = 32;
/// The room for the records of those callers and for the root, each with its address and length.
const OUTER_WORDS: usize = 2 * OUTER_FRAMES * 4 + 2 + ROOT_WORDS;

/// `register` takes DWARF's numbers, and `window` is scratch space. Gives the number of words used, if there is room.
pub fn write(
    room: &[Word],
    thread: &RecordedThread,
    window: &[Word],
    register: impl Fn(usize) -> u64,
) -> Option<usize> {
    let (start, room) = room.split_first_chunk::<{ snapshot::PIECES }>()?;
    for (number, word) in start[snapshot::REGISTERS..][..REGISTER_COUNT].iter().enumerate() {
        word.store(register(number), Relaxed);
    }
    let mut pieces = Pieces { room, used: 0, end: 0 };
    let outer_frame = pieces.copy_stack(thread, window, register(STACK_POINTER), register(FRAME_POINTER));
    start[snapshot::OUTER_FRAME].store(outer_frame.unwrap_or(0), Relaxed);
    Some(snapshot::PIECES + pieces.used)
}

/// The pieces of stack in a sample.
struct Pieces<'q> {
    room: &'q [Word],
    used: usize,
    /// The address after the last piece.
    end: u64,
}

/// How a stack is read.
#[derive(Clone, Copy)]
enum Reader {
    /// The stack may be a coroutine's and end anywhere, so the kernel does the reading.
    Kernel,
    /// Only these addresses are read: the part in use of the thread's own stack.
    Direct { start: u64, end: u64 },
}

impl Reader {
    /// Coroutines whose stacks are cut from the thread's own may have guard pages, so a deep one is left to the kernel.
    fn of(thread: &RecordedThread, start: u64) -> Self {
        let top = thread.stack_top.get();
        match top.wrapping_sub(start) {
            depth if depth < thread.stack_bytes.get() && (depth < SHALLOW_BYTES || sandbox::is_active()) => {
                Self::Direct { start, end: top }
            }
            _ if sandbox::is_active() => Self::Direct { start, end: start },
            _ => Self::Kernel,
        }
    }

    fn read(self, address: u64, room: &[Word]) -> Copied<'_> {
        let words = match self {
            Self::Kernel => system::read_memory(address, room),
            Self::Direct { start, end } if (start..end).contains(&address) && address.is_multiple_of(8) => {
                let words = room.len().min((end - address) as usize / 8);
                for (index, word) in room.iter().enumerate().take(words) {
                    // SAFETY: the word is aligned, and within a frame of this thread that has not returned.
                    word.store(unsafe { (address as *const u64).add(index).read_volatile() }, Relaxed);
                }
                words
            }
            Self::Direct { .. } => 0,
        };
        Copied(address, room.get(..words).unwrap_or_default())
    }
}

/// A copy of the memory at an address.
struct Copied<'w>(u64, &'w [Word]);

impl<'w> Copied<'w> {
    /// The caller's frame pointer and the return address.
    fn frame_record(&self, address: u64) -> Option<&'w [Word; 2]> {
        self.1.get((address.checked_sub(self.0)? / 8) as usize..)?.first_chunk()
    }
}

/// Follows the frame pointers through a copy of the stack, and then through a window that moves.
struct FrameChain<'q> {
    reader: Reader,
    copy: Copied<'q>,
    window: &'q [Word],
    windows_left: usize,
    frame: Option<u64>,
}

impl<'q> Iterator for FrameChain<'q> {
    /// A frame's address and its record.
    type Item = (u64, &'q [Word; 2]);

    fn next(&mut self) -> Option<Self::Item> {
        let frame = self.frame.take()?;
        if self.copy.frame_record(frame).is_none() {
            self.windows_left = self.windows_left.checked_sub(1)?;
            self.copy = self.reader.read(frame, self.window);
        }
        let record = self.copy.frame_record(frame)?;
        let caller = record[0].load(Relaxed);
        self.frame = (caller > frame && caller.is_multiple_of(8)).then_some(caller);
        Some((frame, record))
    }
}

impl<'q> Pieces<'q> {
    /// Returns the frame from which a stack that is too deep goes on.
    fn copy_stack(
        &mut self,
        thread: &RecordedThread,
        window: &'q [Word],
        stack_pointer: u64,
        frame_pointer: u64,
    ) -> Option<u64> {
        let mut start = stack_pointer.wrapping_sub(RED_ZONE_BYTES);
        let (top, reader) = (thread.stack_top.get(), Reader::of(thread, start));
        // At the very end of a stack, the red zone lies in the page beyond it.
        if start / 4096 != stack_pointer / 4096 && reader.read(start, &window[..1]).1.is_empty() {
            start = stack_pointer;
        }
        let words = (top.wrapping_sub(start) / 8) as usize;
        let wanted = words.min(MAX_COPY_WORDS).min(self.room.len() / 2);
        let copy = self.add(start, wanted, |room| reader.read(start, room));
        if copy.1.len() == words && words < MAX_FRAMES {
            return None;
        }
        let mut chain = FrameChain { reader, copy, window, windows_left: MAX_WINDOWS, frame: Some(frame_pointer) };
        let whole_room = self.room;
        self.room = &whole_room[..whole_room.len().saturating_sub(OUTER_WORDS)];
        self.add_records(chain.by_ref().take(MAX_FRAMES));
        self.room = whole_room;
        let outer_frame = skip_to_outer_frames(&mut chain);
        self.add_records(FrameChain { windows_left: 2 * OUTER_FRAMES, frame: outer_frame, ..chain });
        let root = top.saturating_sub(8 * ROOT_WORDS as u64).max(self.end);
        self.add(root, (top.saturating_sub(root) / 8) as usize, |room| reader.read(root, room));
        outer_frame
    }

    fn add_records(&mut self, chain: impl Iterator<Item = (u64, &'q [Word; 2])>) {
        for (frame, record) in chain {
            if frame >= self.end {
                self.add(frame, record.len(), |room| {
                    room.iter().zip(record).for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
                    Copied(frame, room)
                });
            }
        }
    }

    /// Adds a piece of at most `words`, if there is room.
    fn add(&mut self, address: u64, words: usize, fill: impl FnOnce(&'q [Word]) -> Copied<'q>) -> Copied<'q> {
        let Some([start, length, room @ ..]) = self.room.get(self.used..self.used + 2 + words) else {
            return Copied(address, &[]);
        };
        let copy = fill(room);
        start.store(address, Relaxed);
        length.store(copy.1.len() as u64, Relaxed);
        self.used += 2 + copy.1.len();
        self.end = address.wrapping_add(8 * copy.1.len() as u64);
        copy
    }
}

/// Goes to the end of a chain, and gives a frame that is [`OUTER_FRAMES`] or up to twice as many before it.
fn skip_to_outer_frames(chain: &mut FrameChain) -> Option<u64> {
    let (mut last_mark, mut mark_before) = (None, None);
    for (frame, _) in chain.step_by(OUTER_FRAMES) {
        mark_before = last_mark.replace(frame);
    }
    mark_before.or(last_mark)
}
