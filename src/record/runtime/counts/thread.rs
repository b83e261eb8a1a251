//! A thread's area, and its requests to gmonr.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::process;
use super::protocol::{self, MAX_INTERRUPTIONS, RESUMED, request};
use crate::arch::translation::layout::{NO_BLOCK, TABLE_SLOTS, area};
use crate::arch::{self, Processor};
use crate::layout::state;
use crate::memory;
use crate::system::{self, syscall};

const PR_GET_NAME: u64 = 16;
const FUTEX_WAIT: u64 = 0;
const FUTEX_WAKE: u64 = 1;
/// A gmonr that has done nothing for this long has been killed or stopped.
const PATIENCE_SECONDS: u32 = 5;
const SHARED_BYTES: u64 = (area::BYTES - area::TABLE) as u64;
/// In [`UNUSED_AREAS`]: a thread that is ending will put its area here.
const RESERVED: u64 = 1;

/// The areas of threads that have ended, and zeros.
static UNUSED_AREAS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

const _: () = assert!(size_of::<protocol::ThreadCounts>() == (area::BYTES - area::MAILBOX) as usize);

/// The start of an area. The runtime's stack takes the rest of its private part.
#[repr(C)]
pub struct CountedThread {
    pub processor: Processor,
    pub block: usize,
    /// Whether the child that starts in this area has an address space of its own.
    pub has_forked: bool,
    /// Whether it is a child of `vfork`, whose parent takes the area back.
    pub is_lent: bool,
}

impl CountedThread {
    pub fn create() -> Option<&'static mut Self> {
        let take = |slot: &AtomicU64| slot.try_update(Acquire, Relaxed, |area| (area > RESERVED).then_some(0)).ok();
        if let Some(area) = UNUSED_AREAS.iter().find_map(take) {
            // SAFETY: its thread is gone.
            return unsafe { (area as *mut Self).as_mut() };
        }
        // SAFETY: the mapping is new, and zeros are valid.
        let thread = unsafe { &mut *(memory::private(area::BYTES.into())? as *mut Self) };
        thread.processor.prepare();
        thread.map_shared_parts()?;
        Some(thread)
    }

    fn address(&self) -> u64 {
        &raw const *self as u64
    }

    fn map_shared_parts(&mut self) -> Option<()> {
        let (table, bytes) = (process::shared()?.table.as_ptr() as u64, size_of::<protocol::ThreadCounts>());
        let block = memory::take(bytes)?;
        self.block = block.number;
        // SAFETY: the area has reserved these ranges.
        unsafe {
            process::map_again(table, 8 * TABLE_SLOTS as u64, self.address() + u64::from(area::TABLE), false)?;
            process::map_again(block.address, bytes as u64, self.address() + u64::from(area::MAILBOX), true)
        }
    }

    /// A forked child has only the private part of each area.
    pub fn start_process_after_fork(&mut self) -> Option<()> {
        UNUSED_AREAS.iter().for_each(|slot| slot.store(0, Relaxed));
        let is_reserved = system::map_at(self.address() + u64::from(area::TABLE), SHARED_BYTES, 0);
        process::start().and(is_reserved)?;
        self.map_shared_parts()
    }

    pub fn shared(&self) -> &'static protocol::ThreadCounts {
        // SAFETY: an area stays mapped.
        unsafe { &*((self.address() + u64::from(area::MAILBOX)) as *const protocol::ThreadCounts) }
    }

    pub fn announce(&self) -> Option<u64> {
        let [block, headers] = [&process::BLOCK, &process::HEADERS].map(|word| word.load(Relaxed));
        self.ask(request::START_THREAD, &[block, process::code(), headers, process::pid(), system::tid()])
    }

    /// For a child that never started, or that has left the address space.
    pub fn release(&mut self) {
        _ = UNUSED_AREAS.iter().any(|slot| slot.compare_exchange(0, self.address(), Release, Relaxed).is_ok());
    }

    pub fn end(&self, status: u64) -> ! {
        let mut nowhere = 0;
        let slot = UNUSED_AREAS.iter().find(|slot| slot.compare_exchange(0, RESERVED, Relaxed, Relaxed).is_ok());
        arch::end_thread(status, slot.map_or(&raw mut nowhere, AtomicU64::as_ptr), self.address())
    }

    /// `None` if the process must go on without being counted.
    pub fn ask(&self, request: u64, arguments: &[u64]) -> Option<u64> {
        let (head, mailbox) = (memory::head()?, &self.shared().mailbox);
        mailbox.arguments.iter().zip(arguments).for_each(|(word, &value)| word.store(value, Relaxed));
        mailbox.request.store(request, Relaxed);
        // SAFETY: a name has at most 16 bytes.
        unsafe { syscall!(PRCTL, PR_GET_NAME, mailbox.name.as_ptr()) };
        head.blocks.get(self.block)?.state.store(state::ASKING, Release);
        head.requests.fetch_add(1, Release);
        futex(&head.requests, FUTEX_WAKE, 1);
        let (mut round, mut idle_seconds) = (head.rounds.load(Relaxed), 0);
        while mailbox.request.load(Acquire) != 0 {
            if idle_seconds == PATIENCE_SECONDS || head.has_ended.load(Relaxed) != 0 {
                return None;
            }
            futex(&mailbox.request, FUTEX_WAIT, request);
            let earlier = core::mem::replace(&mut round, head.rounds.load(Relaxed));
            idle_seconds = if round == earlier { idle_seconds + 1 } else { 0 };
        }
        Some(mailbox.answer.load(Relaxed)).filter(|&answer| answer != 0)
    }

    /// Tells gmonr that a block was left just before `address`, or that it `is_resumed` there. As a rule the two cancel.
    pub fn note_interruption(&self, block: u32, address: u64, is_resumed: bool) {
        let mailbox = &self.shared().mailbox;
        if block == NO_BLOCK {
            return;
        }
        if mailbox.interruption_count.load(Relaxed) == MAX_INTERRUPTIONS as u64 {
            self.ask(request::TAKE_INTERRUPTIONS, &[]);
        }
        let (count, block) = (mailbox.interruption_count.load(Relaxed), u64::from(block));
        let last = mailbox.interruptions.get((count as usize).wrapping_sub(1));
        if is_resumed
            && last.is_some_and(|[first, second]| (first.load(Relaxed), second.load(Relaxed)) == (block, address))
        {
            mailbox.interruption_count.store(count - 1, Relaxed);
        } else if let Some([first, second]) = mailbox.interruptions.get(count as usize) {
            first.store(if is_resumed { block | RESUMED } else { block }, Relaxed);
            second.store(address, Relaxed);
            mailbox.interruption_count.store(count + 1, Release);
        }
    }
}

/// A wait lasts at most a second.
fn futex(word: &AtomicU64, operation: u64, value: u64) {
    let second = [1u64, 0];
    // SAFETY: that is a `timespec`, and the kernel only reads the word's low half.
    unsafe { system::call_for_error(arch::FUTEX, &[word.as_ptr() as u64, operation, value, second.as_ptr() as u64]) };
}
