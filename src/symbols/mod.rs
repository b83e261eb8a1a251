//! Where samples get their names: executables, DWARF, demangling, and symbolizing a capture.

pub mod binary;
pub mod debuginfo;
pub mod fit;
pub mod names;
pub mod symbolize;
pub mod unwind;
