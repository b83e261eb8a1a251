//! Records the heap: every allocation is counted, and some are sampled with their stacks.

mod allocator;
pub mod blocks;
mod calls;
mod distance;
mod entry;
mod every_block;
pub mod exit;
mod imports;
mod interfaces;
mod libraries;
mod limit;
mod live;
mod lost;
pub mod pause;
mod reader;
mod retained;
mod roots;
mod sampler;
mod shadow;
mod table;
pub mod thread;
pub mod thread_roots;

pub use allocator::{on_module_start, prepare};
