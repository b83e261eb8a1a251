//! Bytes to the model and back.

pub mod cache;
pub mod folded;
pub mod gdb;
pub mod gmon;
pub mod jit_map;
pub mod perf;
pub mod saved;
