//! The limits that fail a CI job.

mod calls;
#[cfg(test)]
mod tests;
mod time;

use super::{Basis, Comparison, Row, Test};

/// In percent.
const USUAL_CHANGE_OF_INTEREST: f64 = 5.0;

/// All in percent.
#[derive(Clone, Copy)]
pub struct Gates {
    pub slower: Option<f64>,
    pub more_calls: Option<f64>,
    /// The share of the new time that makes a function matter.
    pub min_share: f64,
}

pub enum Culprit<'c> {
    Slower(&'c Row),
    /// The caller that a slowdown traces to. It trips no gate by itself.
    SlowerCaller(&'c Row),
    MoreCalls(&'c Row, [u64; 2]),
}

/// Why a gate that held may have missed what it guards against.
pub enum BlindSpot<'c> {
    /// The sides were recorded so differently that nothing was judged.
    NothingComparable,
    TooFewSamples,
    /// Even this, the keenest test, could not have confirmed a rise of the gate's size.
    TooMuchNoise(&'c Test),
    NoCounts,
    /// Their calls rose, but the old build may have inlined them.
    InlinedBefore(Vec<&'c Row>),
}

#[derive(Default)]
pub struct Findings<'c> {
    pub culprits: Vec<Culprit<'c>>,
    pub blind_spots: Vec<BlindSpot<'c>>,
}

impl Gates {
    /// The size of change, in percent, that the user would want to have settled.
    pub fn change_of_interest(&self) -> f64 {
        self.slower.filter(|&limit| limit > 0.0).unwrap_or(USUAL_CHANGE_OF_INTEREST)
    }

    pub fn check<'c>(&self, comparison: &'c Comparison) -> Findings<'c> {
        let mut findings = Findings::default();
        if comparison.basis == Basis::Nothing {
            findings.blind_spots.extend(self.slower.or(self.more_calls).map(|_| BlindSpot::NothingComparable));
            return findings;
        }
        if let Some(limit) = self.slower {
            findings.add(time::check(comparison, limit, self.min_share));
        }
        if let Some(limit) = self.more_calls {
            findings.add(calls::check(comparison, limit, self.min_share));
        }
        findings
    }
}

impl<'c> Findings<'c> {
    /// What a gate missed matters only if it held.
    fn add(&mut self, (culprits, blind_spot): (Vec<Culprit<'c>>, Option<BlindSpot<'c>>)) {
        if culprits.is_empty() {
            self.blind_spots.extend(blind_spot);
        }
        self.culprits.extend(culprits);
    }
}

/// Any rise from nothing is beyond every limit.
fn rises_by(limit: f64, [old, new]: [f64; 2]) -> bool {
    new > old && 100.0 * (new - old) >= limit * old
}
