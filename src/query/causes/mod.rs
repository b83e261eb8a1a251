//! Why code is slow. Each kind of cause has a file, and is named only where the evidence leaves little doubt.

mod cause;
mod division;
mod io;
mod registers;
mod search;
mod stride;
mod teams;
#[cfg(test)]
mod tests;
mod unoptimized;
mod words;

pub use cause::{Cause, Evidence};
pub use search::of;
