//! Bytes to the model and back.

pub mod folded;
pub mod cache;
pub mod gmon;
pub mod perf;
pub mod saved;
