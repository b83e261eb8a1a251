//! A cause of slow code, with its evidence and its place.

use crate::load::Disassembly;
use crate::model::compilation::Compilation;
use crate::model::profile::{BodyId, FunctionId, LocationId, Profile, SourceLine};
use crate::support::{Address, Samples};

/// A cause covers at least this share of the time.
const LEAST_SHARE: f64 = 0.1;
/// Fewer samples than this prove nothing.
const LEAST_SAMPLES: Samples = 15.0;

#[derive(Clone, Debug)]
pub struct Cause {
    pub evidence: Evidence,
    /// Of the CPU time.
    pub share: f64,
    /// The innermost of the user's functions at the instruction, and the line in it.
    pub function: FunctionId,
    pub line: Option<SourceLine>,
    pub instruction: Place,
    pub compilation: Compilation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    Unoptimized,
    Division {
        kind: DivisionKind,
        has_fixed_divisor: bool,
    },
    /// The bytes from one access to the next. `None` if each is in another row, which a table of pointers leads to.
    Stride(Option<u64>),
    Subnormals,
    FalseSharing {
        variable: Option<String>,
    },
    SmallIo {
        fault: IoFault,
        file: Option<String>,
        /// The library's functions that made the system call, from the outermost inwards.
        through: Vec<String>,
    },
    /// Of the costliest such region, and how many others are like it.
    SmallRegions {
        count: u64,
        mean_seconds: f64,
        others: usize,
    },
    Oversubscribed {
        threads: usize,
        ready_seconds: f64,
        is_mpi: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DivisionKind {
    Integer,
    Float,
    SquareRoot,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IoFault {
    SmallReads { bytes: u64 },
    SmallWrites { bytes: u64 },
    Rereading { times: f64 },
    Reopening,
}

/// A byte of an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub body: BodyId,
    pub address: Address,
}

/// What a search for one kind of cause gives.
#[derive(Debug)]
pub(super) struct Finding {
    pub evidence: Evidence,
    pub samples: Samples,
    pub place: Place,
}

impl Cause {
    /// That of its note.
    pub fn code(&self) -> &'static str {
        match self.evidence {
            Evidence::Unoptimized => "unoptimized",
            Evidence::Division { .. } => "division",
            Evidence::Stride(_) => "stride",
            Evidence::Subnormals => "subnormals",
            Evidence::FalseSharing { .. } => "false-sharing",
            Evidence::SmallIo { .. } => "small-io",
            Evidence::SmallRegions { .. } => "small-regions",
            Evidence::Oversubscribed { .. } => "oversubscribed",
        }
    }

    /// Whether it lies in one of these instructions. All of an unoptimized body is unoptimized.
    pub fn is_in(&self, code: &Disassembly, members: &[usize]) -> bool {
        let is_member = || code.index_of(self.instruction.address).is_some_and(|index| members.contains(&index));
        self.instruction.body == code.body && (self.evidence == Evidence::Unoptimized || is_member())
    }

    pub fn explains_spinning(&self) -> bool {
        matches!(self.evidence, Evidence::Oversubscribed { .. } | Evidence::SmallRegions { .. })
    }
}

impl Place {
    pub(super) fn of(profile: &Profile, location: LocationId) -> Self {
        Self { body: profile.frame_at(location).body, address: profile.locations[location].address }
    }
}

/// Whether so many samples are enough for a cause, even if chance added a standard error to them.
pub(super) fn is_enough(samples: Samples, total: Samples) -> bool {
    samples >= LEAST_SAMPLES && samples - samples.sqrt() >= LEAST_SHARE * total
}
