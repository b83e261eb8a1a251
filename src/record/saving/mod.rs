//! Writes the folder of a saved run, whatever recorded it.

mod folder;
mod staging;
mod summary;

pub use folder::{RECORDING, RunFolder};
pub use staging::Destination;
pub use summary::{summarise, take_basic_blocks};
