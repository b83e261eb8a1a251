//! A thread's side of the pause at exit: it shows where its pointers are, and waits.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::arch::{Context, RED_ZONE_BYTES, REGISTER_COUNT, STACK_POINTER};
use crate::system;

const NAP_NANOSECONDS: u64 = 100_000_000;
/// The code of the signal that asks for the pause. glibc's own handler ignores it.
pub const SI_QUEUE: i32 = -1;

pub static IS_PAUSING: AtomicBool = AtomicBool::new(false);

/// Where a thread has its pointers.
pub struct ThreadRoots {
    pub(super) slot: Cell<usize>,
    /// Its stack, and its variables above that.
    pub(super) stack: Cell<[u64; 2]>,
    /// While this is set, it holds a block that the shadow lacks, or a record of the log that is not finished.
    is_busy: AtomicBool,
    pub(super) is_paused: AtomicBool,
    pub registers: [Cell<u64>; REGISTER_COUNT],
}

impl ThreadRoots {
    /// The thread is not paused during `work`.
    #[inline(always)]
    pub fn while_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        let was_busy = self.is_busy.load(Relaxed);
        self.is_busy.store(true, Relaxed);
        core::sync::atomic::compiler_fence(SeqCst);
        let result = work();
        self.is_busy.store(was_busy, Release);
        result
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    pub fn save(&self, register: impl Fn(usize) -> u64) {
        for (number, saved) in self.registers.iter().enumerate() {
            saved.set(register(number));
        }
        self.is_paused.store(true, Release);
    }

    /// All of it if the thread is on another stack, as in a coroutine. Nothing if the thread is gone.
    pub fn stack_in_use(&self) -> Range<u64> {
        let ([bottom, top], pointer) = (self.stack.get(), self.registers[STACK_POINTER].get());
        match self.is_paused.load(Acquire) {
            true if (bottom..top).contains(&pointer) => pointer..top,
            true => bottom..top,
            false => 0..0,
        }
    }
}

/// `roots` is the value that came with the signal.
pub fn on_signal(roots: u64, context: &Context) {
    // SAFETY: the thread that exits has sent this one its own.
    let own = IS_PAUSING.load(SeqCst).then(|| unsafe { &*(roots as *const ThreadRoots) });
    if let Some(own) = own.filter(|own| !own.is_busy()) {
        let red_zone = |number| if number == STACK_POINTER { RED_ZONE_BYTES } else { 0 };
        own.save(|number| context.register(number).wrapping_sub(red_zone(number)));
        stay_paused();
    }
}

/// A signal would make a thread's sleep end early, so a paused thread stays in the handler until the process is gone.
/// It goes on after a while, in case the rest of `exit` needs a lock that it holds.
pub fn stay_paused() {
    while IS_PAUSING.load(SeqCst) {
        system::sleep(NAP_NANOSECONDS);
    }
    system::sleep(NAP_NANOSECONDS);
}
