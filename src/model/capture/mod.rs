//! What was measured, as addresses without names. Each source of samples has a file here that builds a [`Capture`].

mod merge;
mod waits;

use std::path::PathBuf;

use index_vec::IndexVec;

pub use merge::RateConverter;
pub use waits::{Looks, Wait, WaitKind};

use crate::support::ranges::{Span, span_at};
use crate::support::stacks::{StackId, Stacks};
use crate::support::{Address, saturating_sum};

index_vec::define_index_type! { pub struct ModuleId = u32; }
index_vec::define_index_type! { pub struct ThreadId = u32; }

/// The name of the module for code that is in no file, as when a program generates it.
pub const UNKNOWN_CODE: &str = "[unknown code]";
/// The name of the module that stands in a stack where frames are missing.
pub const CUT_STACK: &str = "[missing frames]";

#[derive(Default)]
pub struct Capture {
    /// Samples per second, or 0 if that is unknown.
    pub rate: u32,
    /// How many `gmon.out` files were summed.
    pub profiles: usize,
    /// The program comes first.
    pub modules: IndexVec<ModuleId, Module>,
    pub threads: IndexVec<ThreadId, Thread>,
    pub stacks: Stacks<Code>,
    pub samples: Vec<Sample>,
    pub waits: Vec<Wait>,
    pub calls: Vec<Call>,
}

/// An executable or a shared library.
#[derive(Clone, Debug)]
pub struct Module {
    pub path: PathBuf,
    /// Where it was when it ran.
    pub origin: PathBuf,
}

/// A `gmon.out` does not tell threads apart, so all the profiles of one run stand as one thread.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Which of the repeated runs it belongs to, from 0.
    pub run: usize,
    /// Whether its samples have their callers. Otherwise each stack is one entry.
    pub has_stacks: bool,
    pub identity: Option<Identity>,
}

/// Which thread a recording saw. It lacks the numbers if it stands for many brief threads, or ran in a container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The executable of its process.
    pub program: ModuleId,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub name: String,
    /// Its MPI rank.
    pub rank: Option<u32>,
    /// Which of the saved folders that were summed it is from, from 0.
    pub folder: usize,
}

/// Bytes of a module's code, as the linker numbered them. A known instruction is one byte of it, and a caller in a
/// stack is the last byte of its call. A histogram's bin or a rounded address is wider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Code {
    pub module: ModuleId,
    pub start: Address,
    pub bytes: u64,
}

/// All the samples of one thread that have one stack.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub thread: ThreadId,
    pub stack: StackId,
    pub count: u64,
}

/// Counted calls from one place.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub thread: ThreadId,
    /// The return address is one of these bytes.
    pub returns_to: Code,
    /// A byte near the start of the function that was called.
    pub callee: Code,
    pub count: u64,
}

impl Capture {
    pub fn total_samples(&self) -> u64 {
        saturating_sum(self.samples.iter().map(|sample| sample.count))
    }
}

impl Code {
    /// One known byte.
    pub fn at(module: ModuleId, address: Address) -> Self {
        Self { module, start: address, bytes: 1 }
    }

    pub fn span(self) -> Span {
        span_at(self.start, self.bytes)
    }
}
