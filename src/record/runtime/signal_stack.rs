//! The stacks on which samples are taken. A thread gets one of the runtime's unless it has its own.

use crate::next::Next;
use crate::system::{self, Resource, syscall};
use crate::{libc, sandbox, timer};

const MIN_BYTES: u64 = 256 << 10;
const MAX_BYTES: u64 = 256 << 20;
/// Each takes at most one part in so many of a limited address space.
const ADDRESS_SPACE_DIVISOR: u64 = 128;
const SS_DISABLE: u32 = 2;
/// The key for the size of the kernel's frame for a signal. Kernels that lack it have frames of under a page.
const AT_MINSIGSTKSZ: u64 = 51;
const USUAL_FRAME_BYTES: u64 = 4096;
const HANDLER_BYTES: u64 = 2048;

static SIGALTSTACK: Next = Next::new(c"sigaltstack");

/// `stack_t`.
#[repr(C)]
struct SignalStack {
    address: u64,
    flags: u32,
    bytes: u64,
}

const NONE: SignalStack = SignalStack { address: 0, flags: SS_DISABLE, bytes: 0 };

fn current() -> SignalStack {
    let mut stack = NONE;
    // SAFETY: it only fills in `stack`.
    unsafe { syscall!(SIGALTSTACK, 0, &raw mut stack) };
    stack
}

/// The program's handlers with `SA_ONSTACK` run on it too, and alone they would have had the thread's whole stack.
pub fn bytes_for(thread_stack_bytes: u64) -> u64 {
    let share =
        if sandbox::is_active() { MAX_BYTES } else { system::limit(Resource::AddressSpace) / ADDRESS_SPACE_DIVISOR };
    thread_stack_bytes.min(share).clamp(MIN_BYTES, MAX_BYTES)
}

/// # Safety
/// The bytes must stay until the thread is gone.
pub unsafe fn offer(address: u64, bytes: u64) {
    if current().flags & SS_DISABLE != 0 {
        let stack = SignalStack { address, flags: 0, bytes };
        // SAFETY: the caller's promise.
        unsafe { syscall!(SIGALTSTACK, &raw const stack) };
    }
}

/// Removes the stack before its thread ends, when AddressSanitizer would unmap it as its own.
pub fn withdraw(address: u64) {
    if current().address == address {
        let none = NONE;
        // SAFETY: signals then go to the thread's own stack.
        unsafe { syscall!(SIGALTSTACK, &raw const none) };
    }
}

/// The kernel accepts stacks that are too small for any signal. Alone, the program may never get one.
#[unsafe(no_mangle)]
extern "C" fn sigaltstack(new: Option<&SignalStack>, old: usize) -> core::ffi::c_int {
    let needed = libc::getauxval(AT_MINSIGSTKSZ).max(USUAL_FRAME_BYTES) + HANDLER_BYTES;
    if new.is_some_and(|new| new.flags & SS_DISABLE == 0 && new.bytes < needed) {
        timer::avoid_signal_stacks();
    }
    let new = new.map_or(0, |new| &raw const *new as usize);
    // SAFETY: these are its own arguments.
    unsafe { SIGALTSTACK.call([new, old, 0, 0]) as core::ffi::c_int }
}
