//! Everything that exists only to print gprof's bytes, its mistakes included. The profiler imports nothing from here.

pub mod attribute;
pub mod exact;
pub mod graph;
pub mod notes;
pub mod report;
pub mod rows;
pub mod select;
