//! Everything that exists only to print gprof's bytes, its mistakes included. The profiler imports nothing from here.

mod attribute;
pub mod cli;
mod exact;
mod graph;
mod notes;
pub mod report;
mod rows;
mod select;
mod symspec;
