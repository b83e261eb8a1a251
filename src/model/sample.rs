//! The row of the one table that holds all measurements, whatever their metric.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lifetime::{Checkpoint, Lifetime};
use super::metric::{Metric, MetricId};
use super::time::Slice;
use crate::support::Samples;
use crate::support::stacks::StackId;

index_vec::define_index_type! { pub struct ThreadId = u32; }

/// All that one thread did with one stack, in one metric and one slice of time.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub thread: ThreadId,
    pub stack: StackId,
    pub metric: MetricId,
    pub activity: Activity,
    /// `None` if the source has no clock.
    pub slice: Option<Slice>,
    pub weight: Samples,
    /// Of the weight: how unsure sampling leaves it. It is 0 for what was counted.
    pub variance: f64,
    pub callers: Callers,
    /// Whether it has been given to a caller of the code that it was taken in.
    pub is_folded: bool,
    /// With one, it is no part of its metric's total, and counts only [at a checkpoint](Self::live_at).
    pub lifetime: Option<Lifetime>,
}

/// The most that the process of `thread` held during a slice, as of its heap. It stands until the next level.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub thread: ThreadId,
    pub metric: MetricId,
    pub slice: Slice,
    pub value: f64,
}

/// What the thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Running,
    /// Running, and known to be in a system call or a page fault.
    #[serde(rename = "kernel")]
    InKernel,
    /// Ready to run, with no core.
    Ready,
    #[serde(untagged)]
    Waiting(WaitKind),
}

/// How a sample came by its callers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callers {
    Measured,
    /// The counted calls leave only one way to its code.
    Deduced,
    Guessed,
}

impl Activity {
    pub fn is_on_cpu(self) -> bool {
        matches!(self, Self::Running | Self::InKernel)
    }
}

impl Sample {
    /// So many independent samples of a running thread, with a measured stack and no time.
    pub fn new(thread: ThreadId, stack: StackId, metric: MetricId, weight: Samples) -> Self {
        let (activity, callers) = (Activity::Running, Callers::Measured);
        Self {
            thread,
            stack,
            metric,
            activity,
            slice: None,
            weight,
            variance: weight,
            callers,
            is_folded: false,
            lifetime: None,
        }
    }

    /// One sample that stands for a `period` of events. With a period of one, every event is seen.
    pub fn of_events(thread: ThreadId, stack: StackId, metric: MetricId, period: f64) -> Self {
        Self { variance: period * (period - 1.0).max(0.0), ..Self::new(thread, stack, metric, period) }
    }

    /// A share of it, as if so many fewer samples had been taken.
    pub fn part(self, share: f64) -> Self {
        Self { weight: self.weight * share, variance: self.variance * share, ..self }
    }

    /// The same measurement in a unit that is `factor` times smaller.
    pub fn scaled(self, factor: f64) -> Self {
        Self { weight: self.weight * factor, variance: self.variance * factor * factor, ..self }
    }

    /// Its part of the heap at a checkpoint, if its lifetime covers that.
    pub fn live_at(self, checkpoint: usize, checkpoints: &[Checkpoint]) -> Option<Self> {
        let scale = if self.variance > 0.0 { checkpoints[checkpoint].scale } else { 1.0 };
        let is_live = self.lifetime?.checkpoints().contains(&checkpoint) && scale > 0.0;
        is_live.then(|| Self { lifetime: None, ..self.scaled(scale) })
    }

    /// The part of its variance that applies to the function at the top of its stack.
    pub fn own_variance(&self, metric: &Metric) -> f64 {
        if metric.has_exact_self && !self.is_folded { 0.0 } else { self.variance }
    }

    pub fn wait(&self) -> Option<WaitKind> {
        match self.activity {
            Activity::Waiting(kind) => Some(kind),
            _ => None,
        }
    }
}

/// What a thread waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WaitKind {
    /// For time to pass, or for a signal.
    Sleep,
    /// For a mutex, a condition, a semaphore, a file lock or the end of a thread.
    Lock,
    Reading,
    Writing,
    /// For any of several files or connections to become ready.
    Polling,
    /// For a child process.
    Child,
    /// For the other threads of an OpenMP team.
    Barrier,
    /// For an OpenMP critical section or lock.
    Critical,
    /// Within a call of MPI's.
    Mpi,
    /// In another system call, in a page fault, or stopped.
    #[serde(other)]
    Other,
}

impl WaitKind {
    /// Whether another thread or rank of the same program will end it.
    pub fn is_for_a_thread(self) -> bool {
        matches!(self, Self::Lock | Self::Barrier | Self::Critical | Self::Mpi)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sleep => "sleep",
            Self::Lock => "lock",
            Self::Reading => "reading",
            Self::Writing => "writing",
            Self::Polling => "polling",
            Self::Child => "child process",
            Self::Barrier => "barrier",
            Self::Critical => "critical section",
            Self::Mpi => "MPI",
            Self::Other => "other",
        }
    }
}
