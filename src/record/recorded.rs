//! What the collector hands over when a run has ended.

use std::collections::BTreeMap;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::capture::{Capture, ModuleId, Polls};
use crate::model::losses::Losses;
use crate::replay::ModuleFile;

/// One run of a command, with every process that it started.
pub struct Recorded {
    pub capture: Capture,
    pub files: IndexVec<ModuleId, ModuleFile>,
    /// The executables that ran.
    pub programs: FxHashMap<ModuleId, Program>,
    /// The processes that the runtime entered.
    pub pids: FxHashSet<u32>,
    pub losses: Losses,
    pub polls: Polls,
    /// The processor's counts under perf's names.
    pub processor: Option<BTreeMap<String, u64>>,
}

/// Sums over all the processes of one executable. Samples are at the capture's rate.
#[derive(Clone, Default)]
pub struct Program {
    /// Whether any code in them was built with `-pg`.
    pub counts_calls: bool,
    /// Those that only the kernel's sampler saw.
    pub unentered: FxHashSet<u32>,
    pub was_entered: bool,
    pub has_heap: bool,
    /// Why the runtime could not see the heap of some.
    pub hidden_heap: Option<&'static str>,
    /// Why the heap's totals may be wrong.
    pub partial_heap: Option<&'static str>,
    /// Whether some ended without a search for lost blocks.
    pub lacks_lost_blocks: bool,
    pub samples: u64,
    pub instructions: u64,
    /// Samples within the runtime, which the capture leaves out.
    pub counting_samples: u64,
    /// Those of `samples` that were taken many at once, because the thread had missed its ticks.
    pub late_samples: u64,
}
