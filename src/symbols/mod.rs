//! Where samples get their names: executables, DWARF, and symbolizing a capture.

pub mod binary;
pub mod debuginfo;
pub mod fit;
pub mod symbolize;
pub mod unwind;
