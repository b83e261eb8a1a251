//! The library that `gmonr run` preloads into a program. It counts calls, and on a timer copies registers and stack
//! into shared memory. `build.rs` compiles it as a crate of its own.
//!
//! It runs inside signal handlers and function prologues. So it never allocates or locks, and it makes its system calls
//! itself, which also keeps `errno` as it was and sanitizers out of its way.

#![no_std]

mod count;
#[path = "../layout.rs"]
mod layout;
mod libc;
mod memory;
mod modules;
mod process;
mod sample;
mod sandbox;
mod signal_stack;
mod system;
mod threads;
mod timer;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: the instruction only raises SIGILL.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
