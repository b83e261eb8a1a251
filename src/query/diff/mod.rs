//! What changed between two profiles, and whether that is more than noise. `docs/diff.md` gives the method.

mod callers;
mod clocks;
mod code;
mod comparison;
mod counts;
mod details;
mod drift;
mod factors;
mod gates;
mod growth;
mod inlining;
mod instructions;
mod lines;
mod matching;
mod projection;
mod risk;
mod row;
mod same_code;
mod sequential;
mod side;
#[cfg(test)]
mod simulations;
mod statistics;
mod sums;
#[cfg(test)]
mod tests;
mod waits;
mod wall;

pub use clocks::{Clocks, Pairing};
pub use code::CodeChange;
pub use comparison::Comparison;
pub use factors::{ChangeKind, Factors};
pub use gates::{BlindSpot, Culprit, Finding, Gate};
pub use growth::{Growth, GrowthSource, Order, PROJECTED_SCALE};
pub use lines::LineRow;
pub use risk::Test;
pub use row::{Method, Remark, Row, Verdict};
pub use sequential::{Need, PAIRS_AT_LOOKS, TIME_LIMIT};
pub use side::{Basis, Ids, NEW, OLD, Side};
pub use statistics::MAX_RUNS;
