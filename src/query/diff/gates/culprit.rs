//! What trips a gate, and what it may have missed.

use crate::query::diff::risk::Test;
use crate::query::diff::row::Row;
use crate::query::diff::side::Ids;
use crate::query::diff::waits::LongerWait;

pub enum Culprit<'c> {
    /// A function or the total.
    Rise(&'c Row),
    Wall(&'c Row),
    Waiting(&'c Row),
    MoreCalls(&'c Row, [u64; 2]),
    /// With its chief caller.
    Growth(&'c Row, Option<Ids>),
    /// A run of this side ended so, and its figures cover only a part of the work.
    CutShort(usize, &'c str),
    /// The metric's total on this side may be wrong, for this reason.
    Partial(usize, &'c str),
    // The rest trip no gate by themselves, and only say where a rise is.
    Caller(&'c Row),
    Wait(&'c LongerWait),
    /// The function that rose most, though by no more than its sampling error.
    Suspect(&'c Row),
}

/// Why a gate that held may have missed what it guards against.
pub enum BlindSpot<'c> {
    TooFewSamples,
    /// Even this, the keenest test, could not have confirmed a rise of the gate's size.
    TooMuchNoise(&'c Test),
    /// The wall time rose beyond the limit, but a busy machine cannot be ruled out.
    UnjudgedWallTime([f64; 2]),
    NoCounts,
    /// Their calls rose, but the old build may have inlined them.
    InlinedBefore(Vec<&'c Row>),
    /// Some of their calls were not counted.
    PartlyCounted(Vec<&'c Row>),
    /// Their measured growth is above the limit, but their intervals reach below it.
    UnsureGrowth(Vec<&'c Row>),
    /// They have many calls, but only with the larger input.
    OneSizeOnly(Vec<&'c Row>),
}

pub(super) type Found<'c> = (Vec<Culprit<'c>>, Option<BlindSpot<'c>>);

/// Any rise from nothing is beyond every limit.
pub(super) fn rises_by(limit: f64, [old, new]: [f64; 2]) -> bool {
    new > old && 100.0 * (new - old) >= limit * old
}
