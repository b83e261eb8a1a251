//! What an instruction reads and writes, and how it computes addresses.

pub(super) mod aarch64;
mod terms;
pub(super) mod x86_64;

pub use terms::{Access, Dataflow, FIRST_VECTOR, Operation, RegisterSet};
