//! Turns what happened in a run into a capture: which processes there were, what code they had mapped, and the stacks
//! of their samples. A recording and the import of a `perf.data` both go through it. It reads no clock and no `/proc`.

mod address_space;
mod builder;
mod modules;
mod processes;
mod stacks;
#[cfg(test)]
pub mod tests;

pub use address_space::AddressSpace;
pub use builder::Builder;
pub use modules::{Finder, ModuleFile, Modules};
pub use processes::{ActiveThread, Process, ProcessId, ProcessState, Processes};
pub use stacks::{Replay, Unwound};
