//! Time that a thread spent blocked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::stacks::StackId;

index_vec::define_index_type! { pub struct ThreadId = u32; }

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
