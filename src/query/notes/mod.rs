//! Notes on what a view shows.

mod recorded;
mod stacks;

pub use recorded::{on_recording, uneven_ranks};
pub use stacks::{estimated_stacks, guessed_figures};
