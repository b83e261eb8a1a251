//! Records a running program: its stacks, and its calls if it was built with `-pg`.
//!
//! The library in `runtime/` is preloaded into the program and fills shared memory. The collector drains that memory
//! while the program runs. The collector also has samples from the kernel, where that is allowed. Both exist only for
//! x86-64 and AArch64 with glibc.

#![cfg_attr(not(has_runtime), allow(dead_code))]

mod clocks;
#[cfg_attr(not(has_runtime), path = "no_collector.rs")]
mod collector;
mod events;
pub mod launch;
#[allow(dead_code, reason = "some of it is only for the runtime")]
mod layout;
pub mod live;
mod recorded;
pub mod saving;
mod settings;
#[cfg(has_runtime)]
mod sources;
#[cfg(has_runtime)]
#[allow(dead_code, reason = "some of it is only for the runtime")]
mod stack_hash;

#[cfg(fuzzing)]
pub use collector::fuzz::collect_after_writes;
pub use events::Event;
pub use settings::{Runtime, Settings};
