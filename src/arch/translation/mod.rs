//! Translates x86-64 code into a copy that counts how often each block runs.
//!
//! The copy lives in a cache within the program, which still sees its own addresses on the stack and in registers. Direct
//! branches lead from copy to copy. Returns and indirect branches look their target up in a table. Where a copy is missing,
//! the code leaves the cache through an exit, and the runtime asks for it.

mod assembler;
mod blocks;
mod cache;
mod emitter;
#[allow(dead_code, reason = "some of it is only for the runtime")]
#[allow(unsafe_code, reason = "the runtime shares it")]
pub mod layout;
mod region;
mod translator;

pub use blocks::{BasicBlock, Ending};
pub use cache::Memory;
pub use region::Source;
pub use translator::{Obstacle, Translator};
