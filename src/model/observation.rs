//! What the recorder concluded from the registers of samples. The values in those registers are not kept.

use serde::{Deserialize, Serialize};

use super::sample::ThreadId;
use crate::support::Address;

/// A capture's frames are code, and a profile's are locations.
#[derive(Clone, Debug)]
pub struct Observation<Frame> {
    pub thread: ThreadId,
    /// The instruction. For a system call its nearest callers follow.
    pub frames: Vec<Frame>,
    /// The time of the samples that showed it.
    pub seconds: f64,
    pub fact: Fact,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Fact {
    /// The instruction computes with subnormal numbers.
    Subnormals,
    /// Its memory access moves by `step` bytes in each iteration, and was seen at addresses up to `span` bytes apart.
    Stride {
        step: u64,
        span: u64,
    },
    /// Another thread wrote other bytes of the same cache line. `variable` is the linker's address, if there can be one.
    FalseSharing {
        variable: Option<Address>,
    },
    SystemCall(SystemCall),
    /// This call started so many OpenMP regions.
    Regions {
        count: u64,
    },
    /// A later release saw it.
    #[serde(other)]
    Unknown,
}

/// The frames tell which call it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SystemCall {
    /// What its descriptor led to: a path, or a name such as `pipe`.
    pub file: Option<String>,
    /// If that is a regular file that the run did not change.
    pub file_bytes: Option<u64>,
    /// The mean size of the transfers, which are all within a factor of two.
    pub bytes: Option<f64>,
    /// How many samples found it.
    pub samples: u64,
    pub is_waiting: bool,
}

impl<Frame> Observation<Frame> {
    pub fn with_frames<Other>(&self, frames: Vec<Other>) -> Observation<Other> {
        Observation { thread: self.thread, frames, seconds: self.seconds, fact: self.fact.clone() }
    }
}
