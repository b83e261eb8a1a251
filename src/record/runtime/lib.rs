//! The library that `gmonr run` preloads into a program. It counts calls, and on a timer copies registers and stack
//! into shared memory. `build.rs` compiles it as a crate of its own, once with `heap` and once without.
//!
//! Most of it runs inside signal handlers and function prologues. So it takes memory from the kernel and never from the
//! program's allocator, and makes its system calls itself, which also keeps `errno` as it was and sanitizers out of its
//! way. The only locks that it takes are the loader's, to list the modules.

#![no_std]

#[cfg_attr(target_arch = "x86_64", path = "../../arch/runtime/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "../../arch/runtime/aarch64.rs")]
mod arch;
mod attributes;
mod count;
mod descriptor;
mod dynamic;
mod elf;
#[path = "../../support/fingerprint.rs"]
mod fingerprint;
#[cfg(heap)]
mod heap;
#[path = "../layout.rs"]
#[allow(dead_code, reason = "some of it is only for the collector, or for the heap")]
mod layout;
mod libc;
mod library_calls;
mod locking;
mod maps;
mod memory;
mod modules;
mod next;
mod openmp;
mod process;
mod redirect;
mod sample;
mod sandbox;
mod signal_stack;
mod snapshot;
#[cfg(heap)]
#[path = "../stack_hash.rs"]
#[allow(dead_code, reason = "some of it is only for the collector")]
mod stack_hash;
mod state;
mod system;
mod threads;
mod timer;
mod wrappers;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    arch::trap()
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

extern "C" fn construct() {
    #[cfg(heap)]
    heap::prepare();
    process::start();
    wrappers::prepare();
    library_calls::start();
    openmp::start();
    #[cfg(heap)]
    heap::exit::prepare();
}
