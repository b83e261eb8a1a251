//! Bytes to the model and back.

pub mod gmon;
pub mod saved;
