//! How long `diff --run` goes on while a gate can neither trip nor rule out a rise of its size.
//!
//! Every look at the pairs so far is another chance of a false verdict, so the looks divide the risk equally.

use std::time::Duration;

/// The timed pairs that have run at each look.
pub const PAIRS_AT_LOOKS: [usize; 4] = [10, 20, 40, 80];
/// No further pair starts after this long, once the first look has had its own.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What further runs could do for the gates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Nothing,
    TimedPairs,
    /// So many in all.
    CountedPairs(usize),
}
