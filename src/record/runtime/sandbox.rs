//! Notices that a program restricts its own system calls, as with seccomp. One that it forbids may kill it, so samples
//! are then taken without any.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::memory;
use crate::next::Next;
use crate::system::{self, Clock, syscall};

const PR_SET_SECCOMP: c_int = 22;
/// Without privilege this must come before any filter, and libseccomp always sets it.
const PR_SET_NO_NEW_PRIVS: c_int = 38;
const PR_GET_NO_NEW_PRIVS: c_int = 39;

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
static PRCTL: Next = Next::new(c"prctl");

pub fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed)
}

pub fn nanoseconds(clock: Clock) -> u64 {
    if is_active() { 0 } else { system::nanoseconds(clock) }
}

/// Detects a sandbox that was inherited across `exec`, and a container that forbids `process_vm_readv`.
pub fn prepare() {
    let run_has_one = memory::head().is_some_and(|head| head.has_sandbox.load(Relaxed) != 0);
    // SAFETY: it takes no pointer.
    let is_inherited = run_has_one && unsafe { syscall!(PRCTL, PR_GET_NO_NEW_PRIVS) } == Some(1);
    if is_inherited || system::word_at(&raw const IS_ACTIVE as u64 & !7).is_none() {
        IS_ACTIVE.store(true, Relaxed);
    }
}

#[unsafe(no_mangle)]
extern "C" fn prctl(option: c_int, second: u64, third: u64, fourth: u64, fifth: u64) -> c_int {
    if option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS {
        IS_ACTIVE.store(true, Relaxed);
        if let Some(head) = memory::head() {
            head.has_sandbox.store(1, Relaxed);
        }
    }
    // SAFETY: a later library defines it so.
    let next: unsafe extern "C" fn(c_int, ...) -> c_int = unsafe { core::mem::transmute(PRCTL.find()) };
    // SAFETY: these are its own arguments.
    unsafe { next(option, second, third, fourth, fifth) }
}
