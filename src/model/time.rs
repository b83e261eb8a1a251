//! Time since the start of a run, on one clock for all its threads and processes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// In seconds. A period that lasts to the end of the run ends at infinity.
pub type Period = Range<f64>;

const NARROWEST_SLICE_SECONDS: f64 = 0.001;

/// A stretch of time within which nothing is known of a sample's place. Each is one half of a slice twice as wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(u32, u8)", into = "(u32, u8)")]
pub struct Slice {
    /// Among the slices of its width.
    pub index: u32,
    /// It is a millisecond wide, doubled this many times.
    pub doublings: u8,
}

impl Slice {
    /// The narrowest one that holds this moment.
    pub fn at(seconds: f64) -> Self {
        let milliseconds = (seconds / NARROWEST_SLICE_SECONDS) as u64;
        let doublings = u32::BITS.saturating_sub(milliseconds.leading_zeros());
        Self { index: (milliseconds >> doublings) as u32, doublings: doublings as u8 }
    }

    /// The slice that holds it and has been doubled at least that often.
    pub fn widened(self, doublings: u8) -> Self {
        let more = doublings.saturating_sub(self.doublings);
        Self { index: self.index.unbounded_shr(more.into()), doublings: self.doublings + more }
    }

    pub fn seconds(self) -> f64 {
        NARROWEST_SLICE_SECONDS * 2f64.powi(self.doublings.into())
    }

    pub fn period(self) -> Period {
        let start = f64::from(self.index) * self.seconds();
        start..start + self.seconds()
    }

    /// How much of it lies within `period`, from 0 to 1.
    pub fn share_in(self, period: &Period) -> f64 {
        let own = self.period();
        if period.start <= own.start && own.end <= period.end {
            return 1.0;
        }
        let share = (own.end.min(period.end) - own.start.max(period.start)) / self.seconds();
        // A limit such as 0.3 lies a rounding error away from the edge that it means.
        (share.clamp(0.0, 1.0) * 1e9).round() / 1e9
    }
}

impl From<(u32, u8)> for Slice {
    fn from((index, doublings): (u32, u8)) -> Self {
        Self { index, doublings }
    }
}

impl From<Slice> for (u32, u8) {
    fn from(slice: Slice) -> Self {
        (slice.index, slice.doublings)
    }
}
