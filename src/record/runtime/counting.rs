//! The library that `gmonr run --count` preloads. It runs the program from a translated copy, which gmonr writes into
//! shared memory on request. `build.rs` compiles it as a crate of its own.
//!
//! It stands in front of no function, since it sees the program's system calls. Once it has started, it calls nothing of
//! the program's, so none of its work is counted.

#![no_std]

#[path = "../../arch/runtime/translated.rs"]
mod arch;
mod counts;
#[path = "../layout.rs"]
#[allow(dead_code, reason = "most of it is for the runtime that samples")]
mod layout;
#[allow(unused, reason = "as above")]
mod libc;
mod locking;
mod maps;
#[allow(dead_code, reason = "as above")]
mod memory;
#[allow(dead_code, reason = "as above")]
mod system;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    arch::trap()
}

arch::entries!(counts::start, counts::on_exit, counts::on_signal, counts::on_child);

// Each library's start-up code calls `__gmon_start__`, so counting begins before their constructors. A program that is
// built with `-pg` has its calls counted like any other, and needs no hooks.
arch::exports!(starting: __gmon_start__, __monstartup, monstartup);
arch::exports!(empty: mcount, _mcount, __fentry__, moncontrol, _mcleanup);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = monstartup;
