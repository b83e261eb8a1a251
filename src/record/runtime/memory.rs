//! The runtime's memory: blocks that it shares with the collector, and mappings of its own.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::layout::{BLOCK_ALIGNMENT, Head, Log, MEMORY_VARIABLE, Word, state};
use crate::libc;
use crate::system::{self, MREMAP_MAYMOVE, READ, WRITE, syscall};

const MADV_NOHUGEPAGE: u64 = 15;
pub const MADV_DONTDUMP: u64 = 16;
pub const MADV_WIPEONFORK: u64 = 18;
/// A collector that has done nothing for this long has been killed or stopped.
const COLLECTOR_TIMEOUT_MILLISECONDS: u32 = 3000;

static HEAD: AtomicPtr<Head> = AtomicPtr::new(core::ptr::null_mut());
/// The collector's round at the last timeout. Nobody waits again until it has moved on.
static TIMED_OUT_ROUND: Word = Word::new(u64::MAX);
/// Whether the program has asked for all future mappings to be locked.
pub static LOCKS_NEW_MAPPINGS: AtomicBool = AtomicBool::new(false);

/// A block as this process has mapped it.
#[derive(Clone, Copy)]
pub struct Mapped {
    pub number: usize,
    pub address: u64,
    bytes: u64,
}

pub fn head() -> Option<&'static Head> {
    // SAFETY: the head is never unmapped.
    unsafe { HEAD.load(Relaxed).as_ref() }
}

pub fn has_option(option: u64) -> bool {
    head().is_some_and(|head| head.options.load(Relaxed) & option != 0)
}

/// Fails on another host, where the path is missing or some other process's, and under another user. It also
/// fails under an emulator such as Valgrind, which cannot map blocks.
pub fn open() -> Option<()> {
    let mut parts = libc::variable(MEMORY_VARIABLE)?.splitn(2, |&byte| byte == b':');
    let (link, expected) = (parts.next()?, parts.next()?);
    let (mut path, mut target) = ([0u8; 64], [0u8; 64]);
    libc::copy_bytes(&mut path[..63], link.iter().copied());
    if !libc::begins(system::read_link(path.as_ptr(), &mut target)?, expected) {
        return None;
    }
    let file = system::open(path.as_ptr(), true)?;
    let address = system::map(size_of::<Head>() as u64, READ | WRITE, system::MAP_SHARED, file);
    // SAFETY: the descriptor and the mappings are the runtime's own.
    unsafe {
        syscall!(CLOSE, file);
        let head = address? as *mut Head;
        syscall!(MADVISE, head, size_of::<Head>(), MADV_DONTDUMP);
        system::unmap(map(&*head, 0, BLOCK_ALIGNMENT)?, BLOCK_ALIGNMENT);
        HEAD.store(head, Relaxed);
    }
    Some(())
}

/// Zeros that take memory only where they are used, even in a program that locks its own. `bytes` are a multiple of
/// [`BLOCK_ALIGNMENT`], and the last word is taken for [`is_end_of_private`].
pub fn private(bytes: u64) -> Option<u64> {
    let fresh = |bytes| system::map(bytes, READ | WRITE, system::MAP_FRESH, system::NO_FILE);
    // SAFETY: the mapping is new. One that grows stays unlocked.
    unsafe {
        let address = if LOCKS_NEW_MAPPINGS.load(Relaxed) {
            let first_page = fresh(1)?;
            syscall!(MUNLOCK, first_page, 1);
            syscall!(MREMAP, first_page, 1, bytes, MREMAP_MAYMOVE)?
        } else {
            fresh(bytes)?
        };
        syscall!(MADVISE, address, bytes, MADV_NOHUGEPAGE);
        ((address + bytes - 8) as *mut u64).write(!(address + bytes));
        Some(address)
    }
}

pub fn is_end_of_private(end: u64) -> bool {
    system::word_at(end - 8) == Some(!end)
}

/// A block of zeros.
pub fn take(bytes: usize) -> Option<Mapped> {
    let (head, bytes) = (head()?, (bytes as u64).checked_next_multiple_of(BLOCK_ALIGNMENT)?);
    let number = reuse(head, bytes).or_else(|| add(head, bytes))?;
    let block = head.blocks.get(number)?;
    let Some(address) = map(head, block.offset.load(Relaxed), bytes) else {
        block.state.store(state::FREE, Release);
        return None;
    };
    Some(Mapped { number, address, bytes })
}

fn reuse(head: &Head, bytes: u64) -> Option<usize> {
    head.blocks.iter().take(head.used_blocks.load(Relaxed) as usize).position(|block| {
        block.state.load(Acquire) == state::FREE
            && block.bytes.load(Relaxed) == bytes
            && block.state.compare_exchange(state::FREE, state::TAKEN, Acquire, Relaxed).is_ok()
    })
}

fn add(head: &Head, bytes: u64) -> Option<usize> {
    let grown = |used: u64| used.checked_add(bytes).filter(|&end| end <= head.bytes.load(Relaxed));
    let offset = head.used_bytes.try_update(Relaxed, Relaxed, grown).ok()?;
    let number = head.used_blocks.fetch_add(1, Relaxed) as usize;
    let block = head.blocks.get(number)?;
    block.offset.store(offset, Relaxed);
    block.bytes.store(bytes, Relaxed);
    Some(number)
}

/// From a size of zero, `mremap` maps the same file anew. That needs no descriptor, so it still works once the program
/// has closed them all, or changed its user or its root.
fn map(head: &Head, offset: u64, bytes: u64) -> Option<u64> {
    // SAFETY: the head's own mapping stays, and only the new one is trimmed.
    unsafe {
        let whole = syscall!(MREMAP, &raw const *head, 0, offset.checked_add(bytes)?, MREMAP_MAYMOVE)?;
        system::unmap(whole, offset);
        Some(whole + offset)
    }
}

impl Mapped {
    /// # Safety
    /// `T` must be a type of the layout that fits the block, and not be used after [`Self::unmap`].
    pub unsafe fn contents<T>(self) -> &'static T {
        // SAFETY: the caller's promise.
        unsafe { &*(self.address as *const T) }
    }

    /// Tells the collector what the block now is.
    pub fn announce(self, state: u64) {
        if let Some(block) = head().and_then(|head| head.blocks.get(self.number)) {
            block.state.store(state, Release);
        }
    }

    /// # Safety
    /// Nothing may use its contents afterwards.
    pub unsafe fn unmap(self) {
        // SAFETY: the caller's promise.
        unsafe { system::unmap(self.address, self.bytes) }
    }
}

pub fn count_unrecorded_thread() {
    if let Some(head) = head() {
        head.unrecorded_threads.fetch_add(1, Relaxed);
    }
}

impl<const WORDS: usize> Log<WORDS> {
    /// Adds a record of so many words, which `fill` writes. If the log is full and `may_wait`, it waits for the collector.
    pub fn append(&self, words: usize, may_wait: bool, fill: impl FnOnce(&[Word])) -> Option<()> {
        let length = Self::HEADER_WORDS + words as u64;
        let fits = |end: &u64| end.wrapping_sub(self.read.load(Acquire)) <= Self::RING_WORDS;
        let position = loop {
            match self.written.try_update(Relaxed, Relaxed, |start| Some(start + length).filter(fits)) {
                Ok(position) => break position,
                Err(_) if may_wait => wait_for_the_collector()?,
                Err(_) => return None,
            }
        };
        let [mark, stated_length, contents @ ..] = self.words_from(position).get(..length as usize)? else {
            return None;
        };
        stated_length.store(length, Relaxed);
        fill(contents);
        mark.store(Self::mark(position), Release);
        Some(())
    }
}

fn wait_for_the_collector() -> Option<()> {
    let head = head()?;
    let round = head.rounds.load(Relaxed);
    if round == TIMED_OUT_ROUND.load(Relaxed) {
        return None;
    }
    let start = system::nanoseconds(system::Clock::Monotonic);
    let outcome = wait_for_the_round_after(round, &head.rounds);
    let end = system::nanoseconds(system::Clock::Monotonic);
    let counted_until = head.held_up_until.fetch_max(end, Relaxed);
    head.held_up_nanoseconds.fetch_add(end.saturating_sub(start.max(counted_until)), Relaxed);
    outcome
}

fn wait_for_the_round_after(round: u64, rounds: &Word) -> Option<()> {
    for _ in 0..COLLECTOR_TIMEOUT_MILLISECONDS {
        system::sleep_a_millisecond();
        if rounds.load(Relaxed) != round {
            return Some(());
        }
    }
    TIMED_OUT_ROUND.store(round, Relaxed);
    None
}
