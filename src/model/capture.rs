//! What was measured, as addresses without names. Each source of samples has a file here that builds a [`Capture`].

use std::path::PathBuf;

use index_vec::{IndexVec, index_vec};

pub use super::run::Looks;
pub use super::sample::{ThreadId, Wait, WaitKind};

use crate::support::ranges::{Span, span_at};
use crate::support::stacks::{StackId, Stacks};
use crate::support::{Address, saturating_sum};

index_vec::define_index_type! { pub struct ModuleId = u32; }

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

impl Capture {
    /// Adds the threads of `other` that `place` gives a run to. `module_for` is asked only about modules that they use.
    pub fn add(
        &mut self,
        other: &Capture,
        place: impl Fn(&Thread) -> Option<usize>,
        mut module_for: impl FnMut(ModuleId) -> ModuleId,
    ) {
        let mut threads: IndexVec<ThreadId, Option<ThreadId>> = IndexVec::new();
        for thread in &other.threads {
            threads.push(place(thread).map(|run| {
                let identity = thread.identity.clone().map(|it| Identity { program: module_for(it.program), ..it });
                self.threads.push(Thread { run, has_stacks: thread.has_stacks, identity })
            }));
        }
        let mut moved = |code: Code| Code { module: module_for(code.module), ..code };

        let mut stacks: IndexVec<StackId, Option<StackId>> = index_vec![None; other.stacks.len()];
        let is_used = other.stacks_of(|thread| threads[thread].is_some());
        for (id, stack) in other.stacks.iter().filter(|&(id, _)| is_used[id]) {
            stacks[id] = Some(self.stacks.push(stack.caller.and_then(|caller| stacks[caller]), moved(stack.top)));
        }
        let mut converter = RateConverter::new(other.rate, self.rate);
        for sample in &other.samples {
            if let (Some(thread), Some(stack)) = (threads[sample.thread], stacks[sample.stack])
                && let count @ 1.. = converter.convert(sample.count)
            {
                self.samples.push(Sample { thread, stack, count });
            }
        }
        for wait in &other.waits {
            if let (Some(thread), Some(stack)) = (threads[wait.thread], stacks[wait.stack]) {
                self.waits.push(Wait { thread, stack, ..*wait });
            }
        }
        for call in &other.calls {
            if let Some(thread) = threads[call.thread] {
                let (returns_to, callee) = (moved(call.returns_to), moved(call.callee));
                self.calls.push(Call { thread, returns_to, callee, ..*call });
            }
        }
    }

    /// Takes `rate` if it is lower than its own, or if it has none yet.
    pub fn lower_rate_to(&mut self, rate: u32) {
        if self.rate == 0 || (1..self.rate).contains(&rate) {
            let mut converter = RateConverter::new(std::mem::replace(&mut self.rate, rate), rate);
            self.samples.iter_mut().for_each(|sample| sample.count = converter.convert(sample.count));
            self.samples.retain(|sample| sample.count > 0);
        }
    }

    /// Which stacks the samples and waits of some threads have, or have beneath them.
    fn stacks_of(&self, is_wanted: impl Fn(ThreadId) -> bool) -> IndexVec<StackId, bool> {
        let mut is_used = index_vec![false; self.stacks.len()];
        for sample in self.samples.iter().filter(|sample| is_wanted(sample.thread)) {
            is_used[sample.stack] = true;
        }
        for wait in self.waits.iter().filter(|wait| is_wanted(wait.thread)) {
            is_used[wait.stack] = true;
        }
        for (id, stack) in self.stacks.iter().rev() {
            if let Some(caller) = stack.caller {
                is_used[caller] |= is_used[id];
            }
        }
        is_used
    }
}

/// Restates counts at another rate. What rounding takes from one count goes to the next, so the total time is kept.
pub struct RateConverter {
    from: u128,
    to: u128,
    carried: u128,
}

impl RateConverter {
    pub fn new(from: u32, to: u32) -> Self {
        let (from, to) = if from == 0 || to == 0 { (1, 1) } else { (from.into(), to.into()) };
        Self { from, to, carried: from / 2 }
    }

    pub fn convert(&mut self, count: u64) -> u64 {
        let scaled = u128::from(count) * self.to + self.carried;
        self.carried = scaled % self.from;
        (scaled / self.from).try_into().unwrap_or(u64::MAX)
    }
}
