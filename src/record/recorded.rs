//! What the collector hands over when a run has ended.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::ModuleFile;
use crate::model::capture::{Capture, ModuleId, Polls};

/// One run of a command, with every process that it started.
pub struct Recorded {
    /// Its modules are `files`.
    pub capture: Capture,
    pub files: IndexVec<ModuleId, ModuleFile>,
    /// The executables that ran.
    pub programs: FxHashMap<ModuleId, Program>,
    pub pids: FxHashSet<u32>,
    pub losses: Losses,
    pub polls: Polls,
}

/// Sums over all the processes of one executable.
#[derive(Clone, Copy, Default)]
pub struct Program {
    /// Whether any code in them was built with `-pg`.
    pub counts_calls: bool,
    pub samples: u64,
    /// Samples within the runtime, which the capture leaves out.
    pub counting_samples: u64,
    /// Samples that came faster than the collector took them.
    pub lost_samples: u64,
    /// Those of `samples` that were taken many at once, because the thread had missed its ticks.
    pub late_samples: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Losses {
    /// Threads that got no memory or no timer, and so lack samples or calls.
    pub unrecorded_threads: u64,
    /// Parts of the shared memory that made no sense, as after a wild write by the program.
    pub damaged_records: u64,
}
