//! Everything that exists only to print gprof's bytes, its mistakes included. The profiler imports nothing from here.

pub mod attribute;
pub mod cli;
pub mod report;
