//! The limits that fail a CI job.

mod calls;
mod counts;
mod culprit;
mod gate;
mod growth;
mod rise;

pub use culprit::{BlindSpot, Culprit};
pub use gate::{Finding, Gate};
