//! What was measured, as addresses without names.

use std::path::PathBuf;

use index_vec::{IndexVec, index_vec};

pub use super::run::Polls;
pub use super::sample::{Activity, Callers, Level, Sample, ThreadId, WaitKind};

use super::lifetime::Checkpoint;
use super::metric::{DEFAULT_METRIC, Metric, MetricId, Metrics};
use super::observation::{Fact, Observation};
use crate::support::Address;
use crate::support::ranges::{Span, span_at};
use crate::support::stacks::{StackId, Stacks};

index_vec::define_index_type! { pub struct ModuleId = u32; }

/// The name of the module for code that is in no file, as when a program generates it.
pub const UNKNOWN_CODE: &str = "[unknown code]";
/// The name of the module that stands in a stack where frames are missing.
pub const CUT_STACK: &str = "[missing frames]";
/// The name of the module for the part of a total of the heap that no sampled block stands for.
pub const UNSAMPLED: &str = "[unsampled blocks]";
/// The name of the module for the kernel's code, and for time there that no sample places.
pub const KERNEL: &str = "[kernel]";

#[derive(Clone, Default)]
pub struct Capture {
    /// Samples per second, or 0 if that is unknown. Every metric of time is weighed in such samples.
    pub rate: u32,
    pub metrics: Metrics,
    /// How many `gmon.out` files were summed.
    pub profiles: usize,
    /// The program comes first.
    pub modules: IndexVec<ModuleId, Module>,
    pub threads: IndexVec<ThreadId, Thread>,
    pub stacks: Stacks<Code>,
    pub samples: Vec<Sample>,
    pub levels: Vec<Level>,
    pub checkpoints: Vec<Checkpoint>,
    pub calls: Vec<Call>,
    /// Of a counted run: the jumps that were taken, each with the address after it and its target.
    pub jumps: Vec<Call>,
    pub observations: Vec<Observation<Code>>,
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

impl Thread {
    /// What the threads of one process have in common: its run and its PID.
    pub fn process(&self) -> (usize, Option<u32>) {
        (self.run, self.identity.as_ref().and_then(|identity| identity.pid))
    }
}

/// Which thread a recording saw. It lacks the numbers if it stands for many brief threads, or ran in a container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The executable of its process.
    pub program: ModuleId,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub name: String,
    /// The words that its process was started with, where they are known.
    pub command: Vec<String>,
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

/// Counted calls from one place.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub thread: ThreadId,
    /// The return address is one of these bytes.
    pub returns_to: Code,
    /// A byte near the start of the function that was called.
    pub callee: Code,
    /// In a recording, zero says that the callee's count may be only a part of its calls.
    pub count: u64,
}

impl Identity {
    /// A thread of which only the program is known.
    pub fn of(program: ModuleId) -> Self {
        Self { program, pid: None, tid: None, name: String::new(), command: Vec::new(), rank: None, folder: 0 }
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
        let wanted = other.samples.iter().filter(|sample| threads[sample.thread].is_some());
        let is_used = other.stacks.with_callers(wanted.map(|sample| sample.stack));
        for (id, stack) in other.stacks.iter().filter(|&(id, _)| is_used[id]) {
            stacks[id] = Some(self.stacks.push(stack.caller.and_then(|caller| stacks[caller]), moved(stack.top)));
        }
        let metrics: IndexVec<MetricId, _> = other.metrics.iter().map(|it| self.metrics.add(it.clone())).collect();
        for sample in &other.samples {
            if let (Some(thread), Some(stack)) = (threads[sample.thread], stacks[sample.stack]) {
                let sample = other.at_rate(*sample, self.rate);
                let lifetime = sample.lifetime.map(|lifetime| lifetime.after(self.checkpoints.len()));
                self.samples.push(Sample { thread, stack, metric: metrics[sample.metric], lifetime, ..sample });
            }
        }
        self.checkpoints.extend(&other.checkpoints);
        for level in &other.levels {
            if let Some(thread) = threads[level.thread] {
                self.levels.push(Level { thread, metric: metrics[level.metric], ..*level });
            }
        }
        for observation in &other.observations {
            if let Some(thread) = threads[observation.thread] {
                let frames: Vec<_> = observation.frames.iter().map(|&code| moved(code)).collect();
                // An instruction may be on no sample's stack, and needs one to get its name.
                if let [instruction] = frames[..]
                    && !matches!(observation.fact, Fact::Regions { .. })
                {
                    self.stacks.push(None, instruction);
                }
                self.observations.push(Observation { thread, ..observation.with_frames(frames) });
            }
        }
        for (own, others) in [(&mut self.calls, &other.calls), (&mut self.jumps, &other.jumps)] {
            for call in others {
                if let Some(thread) = threads[call.thread] {
                    let (returns_to, callee) = (moved(call.returns_to), moved(call.callee));
                    own.push(Call { thread, returns_to, callee, ..*call });
                }
            }
        }
    }

    /// Removes the other metrics with their samples.
    pub fn retain_metrics(&mut self, is_kept: impl Fn(MetricId, &Metric) -> bool) {
        let all = std::mem::take(&mut self.metrics);
        let kept: IndexVec<MetricId, _> =
            all.iter_enumerated().map(|(id, it)| is_kept(id, it).then(|| self.metrics.add(it.clone()))).collect();
        self.samples = self.samples.iter().filter_map(|it| Some(Sample { metric: kept[it.metric]?, ..*it })).collect();
        self.levels = self.levels.iter().filter_map(|it| Some(Level { metric: kept[it.metric]?, ..*it })).collect();
    }

    /// Takes `rate` if it is lower than its own, or if it has none yet.
    pub fn lower_rate_to(&mut self, rate: u32) {
        if self.rate == 0 || (1..self.rate).contains(&rate) {
            self.samples = self.samples.iter().map(|&sample| self.at_rate(sample, rate)).collect();
            self.rate = rate;
        }
    }

    fn at_rate(&self, sample: Sample, rate: u32) -> Sample {
        let is_convertible = self.metrics[sample.metric].is_time() && self.rate != 0 && rate != 0;
        if is_convertible { sample.scaled(f64::from(rate) / f64::from(self.rate)) } else { sample }
    }

    /// Those of its first metric.
    pub fn main_samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.metric == DEFAULT_METRIC)
    }

    pub fn total_samples(&self) -> u64 {
        self.main_samples().map(|sample| sample.weight).sum::<f64>().round() as u64
    }
}
