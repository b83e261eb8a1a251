//! Copies a thread's registers and stack into its queue. This runs in a signal handler.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{MAX_FRAMES, Word, sample};
use crate::threads::Thread;
use crate::{modules, sandbox, system};

/// Beyond this much of a stack, only the records that frame pointers link are copied.
const MAX_COPY_WORDS: usize = 32 << 10;
/// Enough for the frames of glibc that call `main` or a thread's routine.
const ROOT_WORDS: usize = 256;
/// So many pages are read in search of frames beyond the copy.
const MAX_WINDOWS: usize = 512;
/// Of a stack that is too deep, at least this many of the first callers are kept.
const OUTER_FRAMES: usize = 32;
/// The room for the records of those callers and for the root, each with its address and length.
const OUTER_WORDS: usize = 2 * OUTER_FRAMES * 4 + 2 + ROOT_WORDS;

/// For each of DWARF's register numbers, its place in `gregset_t`.
const GREGS: [usize; sample::REGISTER_COUNT] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
const RDI: usize = 8;
const RSI: usize = 9;
const RBP: usize = 10;
const RDX: usize = 12;
const RSP: usize = 15;
const RIP: usize = 16;

/// The kernel's `ucontext_t`. In a signal's frame it lies between the return address and the `siginfo_t`.
#[repr(C)]
pub struct Context {
    _flags_link_and_stack: [u64; 5],
    registers: [u64; 17],
    _rest: [u64; 16],
}

impl Context {
    /// A signal that comes at the same tick, such as the program's own `SIGPROF`, is set up first. Its handler has its
    /// arguments but has not run yet, so the time belongs to the code beneath it.
    fn beneath_waiting_handlers(&self) -> &Self {
        let mut context = self;
        loop {
            let earlier = context.registers[RSP].wrapping_add(8);
            let info = earlier.wrapping_add(size_of::<Self>() as u64);
            let [number, second, third] = [RDI, RSI, RDX].map(|index| context.registers[index]);
            if !(1..=64).contains(&number) || second != info || third != earlier {
                return context;
            }
            // SAFETY: it lies on the stack just above the stack pointer, and any bytes are valid for it.
            context = unsafe { &*(earlier as *const Self) };
        }
    }
}

/// `weight` is the number of periods that the sample stands for.
pub fn take(thread: &Thread, context: &Context, weight: u64) {
    let registers = &context.beneath_waiting_handlers().registers;
    modules::notice(registers[RIP]);
    thread.note_name();
    let Some(shared) = thread.shared() else { return };
    let written = shared.written.load(Relaxed);
    if shared.read.load(Acquire) == written {
        shared.origin.store(written, Relaxed);
    }
    let free = shared.queue.get(written.wrapping_sub(shared.origin.load(Relaxed)) as usize..).unwrap_or_default();
    let Some((start, room)) = free.split_first_chunk::<{ sample::PIECES }>() else {
        shared.lost_samples.fetch_add(weight, Relaxed);
        return;
    };
    for (word, index) in start[sample::REGISTERS..].iter().zip(GREGS) {
        word.store(registers[index], Relaxed);
    }
    // The fuller the queue, the less of it one sample may take.
    let mut pieces = Pieces { room: &room[..room.len() / 4], used: 0, end: 0 };
    let outer_frame = pieces.copy_stack(thread, registers[RSP], registers[RBP]);
    start[sample::OUTER_FRAME].store(outer_frame.unwrap_or(0), Relaxed);
    let length = (sample::PIECES + pieces.used) as u64;
    start[sample::LENGTH].store(length, Relaxed);
    start[sample::WEIGHT].store(weight, Relaxed);
    shared.written.store(written.wrapping_add(length), Release);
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
    /// The stack may be a coroutine's and end anywhere, so as a rule the kernel does the reading.
    Kernel,
    /// In a sandbox, only these addresses are read: the part in use of the thread's own stack.
    Direct { start: u64, end: u64 },
}

impl Reader {
    fn of(thread: &Thread, stack_pointer: u64) -> Self {
        if !sandbox::is_active() {
            return Self::Kernel;
        }
        let top = thread.stack_top.get();
        let is_on_own_stack = top.wrapping_sub(stack_pointer) < thread.stack_bytes.get();
        Self::Direct { start: stack_pointer, end: if is_on_own_stack { top } else { stack_pointer } }
    }

    fn read(self, address: u64, room: &[Word]) -> Excerpt<'_> {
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
        Excerpt(address, room.get(..words).unwrap_or_default())
    }
}

/// A copy of the memory at an address.
struct Excerpt<'w>(u64, &'w [Word]);

impl<'w> Excerpt<'w> {
    /// The caller's frame pointer and the return address.
    fn frame_record(&self, address: u64) -> Option<&'w [Word; 2]> {
        self.1.get((address.checked_sub(self.0)? / 8) as usize..)?.first_chunk()
    }
}

/// Follows the frame pointers through a copy of the stack, and then through a window that moves.
struct Chain<'q> {
    reader: Reader,
    copy: Excerpt<'q>,
    window: &'q [Word],
    windows_left: usize,
    frame: Option<u64>,
}

impl<'q> Iterator for Chain<'q> {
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
    fn copy_stack(&mut self, thread: &'q Thread, stack_pointer: u64, frame_pointer: u64) -> Option<u64> {
        let (top, reader) = (thread.stack_top.get(), Reader::of(thread, stack_pointer));
        let words = (top.wrapping_sub(stack_pointer) / 8) as usize;
        let wanted = words.min(MAX_COPY_WORDS).min(self.room.len() / 2);
        let copy = self.add(stack_pointer, wanted, |room| reader.read(stack_pointer, room));
        if copy.1.len() == words && words < MAX_FRAMES {
            return None;
        }
        let window = &thread.window;
        let mut chain = Chain { reader, copy, window, windows_left: MAX_WINDOWS, frame: Some(frame_pointer) };
        let whole_room = self.room;
        self.room = &whole_room[..whole_room.len().saturating_sub(OUTER_WORDS)];
        self.add_records(chain.by_ref().take(MAX_FRAMES));
        self.room = whole_room;
        let outer_frame = skip_to_the_outer_frames(&mut chain);
        self.add_records(Chain { windows_left: 2 * OUTER_FRAMES, frame: outer_frame, ..chain });
        let root = top.saturating_sub(8 * ROOT_WORDS as u64).max(self.end);
        self.add(root, (top.saturating_sub(root) / 8) as usize, |room| reader.read(root, room));
        outer_frame
    }

    fn add_records(&mut self, chain: impl Iterator<Item = (u64, &'q [Word; 2])>) {
        for (frame, record) in chain {
            if frame >= self.end {
                self.add(frame, record.len(), |room| {
                    room.iter().zip(record).for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
                    Excerpt(frame, room)
                });
            }
        }
    }

    /// Adds a piece of at most `words`, if there is room.
    fn add(&mut self, address: u64, words: usize, fill: impl FnOnce(&'q [Word]) -> Excerpt<'q>) -> Excerpt<'q> {
        let Some([start, length, room @ ..]) = self.room.get(self.used..self.used + 2 + words) else {
            return Excerpt(address, &[]);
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
fn skip_to_the_outer_frames(chain: &mut Chain) -> Option<u64> {
    let (mut last_mark, mut mark_before) = (None, None);
    for (frame, _) in chain.step_by(OUTER_FRAMES) {
        mark_before = last_mark.replace(frame);
    }
    mark_before.or(last_mark)
}
