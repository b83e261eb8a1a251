//! Records the heap: every allocation is counted, and some are sampled with their stacks.

mod allocator;
pub mod blocks;
mod retained;
mod shadow;

pub use allocator::prepare;
