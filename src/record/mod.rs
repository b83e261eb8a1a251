//! Records a running program: its stacks, and its calls if it was built with `-pg`.
//!
//! The library in `runtime/` is preloaded into the program and fills shared memory. The collector drains that memory
//! while the program runs. The collector also has samples from the kernel, where that is allowed. Both exist only for
//! x86-64 and AArch64 with glibc. Firmware is recorded on every system.

#![cfg_attr(not(has_runtime), allow(dead_code))]

#[cfg(target_os = "linux")]
mod clocks;
#[cfg(target_os = "linux")]
#[cfg_attr(not(has_runtime), path = "no_collector.rs")]
#[allow(unsafe_code)]
mod collector;
#[cfg(target_os = "linux")]
mod events;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub mod launch;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "some of it is only for the runtime")]
mod layout;
pub mod live;
#[cfg(target_os = "linux")]
mod recorded;
pub mod saving;
#[cfg(target_os = "linux")]
mod settings;
#[cfg_attr(not(has_runtime), path = "sources/portable.rs")]
pub mod sources;
#[cfg(has_runtime)]
#[allow(dead_code, reason = "some of it is only for the runtime")]
mod stack_hash;

#[cfg(fuzzing)]
pub use collector::fuzz::collect_after_writes;
#[cfg(target_os = "linux")]
pub use events::Event;
#[cfg(target_os = "linux")]
pub use settings::{Runtime, Settings};
