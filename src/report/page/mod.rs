//! One self-contained HTML page. It holds a digest of the profile, whose types are in `browser/data.d.ts`, and its
//! scripts add that up for whatever metric, threads and period the reader chooses.

mod catalogue;
mod comparison;
mod document;
mod profile;
mod tables;

pub use catalogue::MachineCode;
pub use document::{Page, Shape};
