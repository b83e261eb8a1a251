//! Time that a thread spent blocked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ThreadId;
use crate::support::stacks::StackId;

/// All the waiting of one thread that has one stack and one kind.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub thread: ThreadId,
    pub stack: StackId,
    pub kind: WaitKind,
    pub microseconds: u64,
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
    /// In another system call, in a page fault, or stopped.
    #[serde(other)]
    Other,
}

/// What the looks at all the threads of a run found, besides their waits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Looks {
    /// Time that threads were ready to run and had no core, summed over them.
    pub run_queue_seconds: f64,
    /// Wall time in which no thread at all was seen to run, or to be ready to.
    pub stalled_seconds: f64,
    /// Threads whose waiting is missing in whole or in part.
    pub unwatched_threads: u64,
    /// Why the first of those is.
    pub obstacle: Option<String>,
}

impl WaitKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sleep => "sleep",
            Self::Lock => "lock",
            Self::Reading => "reading",
            Self::Writing => "writing",
            Self::Polling => "polling",
            Self::Child => "child process",
            Self::Other => "other",
        }
    }
}
