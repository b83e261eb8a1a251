//! Adds up samples and calls, in memory that grows with their variety and not with their number.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::model::capture::{Call, Capture, Code, Identity, ModuleId, Sample, Thread, ThreadId};
use crate::model::losses::Losses;
use crate::model::metric::Metrics;
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::record::recorded::Program;
use crate::support::stacks::StackId;

/// From this many threads on, those that ran for less than a second are told apart only by program, name and rank.
const MANY_THREADS: usize = 1024;

/// A sample of many ticks is divided among at most so many slices of time.
const MAX_PARTS: u64 = 256;

#[derive(Default)]
pub struct Tally {
    /// Its samples and calls are added at the end.
    pub capture: Capture,
    threads: FxHashMap<Identity, ThreadId>,
    pub samples: SampleTable,
    calls: IndexMap<(ThreadId, Code, Code), u64, FxBuildHasher>,
    pub programs: FxHashMap<ModuleId, Program>,
    pub pids: FxHashSet<u32>,
    pub losses: Losses,
    pub lockstep_samples: f64,
    /// Those of threads that were too brief for the kernel's sampler.
    pub brief_samples: f64,
}

/// Of a thread that still runs.
#[derive(Default)]
pub struct ThreadTally {
    /// Their thread is given when it ends.
    pub samples: SampleTable,
    /// The return address, the callee and the count.
    pub calls: Vec<(Code, Code, u64)>,
    pub counting_samples: u64,
    pub lost_samples: u64,
    pub late_samples: u64,
}

impl ThreadTally {
    /// Spreads a sample back over the time that it stands for, in whole parts so that sums stay whole.
    pub fn add_ending_at(&mut self, sample: Sample, seconds: f64, rate: u32) {
        let weight = sample.weight as u64;
        let step = weight.div_ceil(MAX_PARTS).max(1);
        for first in (0..weight).step_by(step as usize) {
            let part = step.min(weight - first) as f64;
            let slice = Some(Slice::at(seconds - (first as f64 + part / 2.0) / f64::from(rate)));
            self.samples.add(Sample { slice, weight: part, ..sample.part(part / sample.weight) });
        }
    }
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

impl Tally {
    pub fn new(rate: u32, metrics: Metrics) -> Self {
        Self { capture: Capture { rate, metrics, ..Capture::default() }, ..Self::default() }
    }

    /// The innermost frame comes first.
    pub fn stack_of(&mut self, frames: &[Code]) -> Option<StackId> {
        frames.iter().rev().fold(None, |caller, &frame| Some(self.capture.stacks.push(caller, frame)))
    }

    /// The stack of a row that only a label names.
    pub fn labelled(&mut self, label: ModuleId) -> StackId {
        self.capture.stacks.push(None, Code::at(label, 0))
    }

    pub fn add_thread(&mut self, mut identity: Identity, tally: ThreadTally, off_cpu: Vec<Sample>) -> ThreadId {
        let on_cpu = tally.samples.samples().filter(|sample| sample.metric == Metrics::CPU);
        let samples = on_cpu.map(|sample| sample.weight).sum::<f64>().round() as u64;
        let program = self.programs.entry(identity.program).or_default();
        add(&mut program.samples, samples);
        add(&mut program.counting_samples, tally.counting_samples);
        add(&mut program.lost_samples, tally.lost_samples);
        add(&mut program.late_samples, tally.late_samples);
        if self.threads.len() >= MANY_THREADS && samples < self.capture.rate.into() {
            (identity.pid, identity.tid, identity.command) = (None, None, Vec::new());
        }
        let thread = *self.threads.entry(identity).or_insert_with_key(|identity| {
            self.capture.threads.push(Thread { run: 0, has_stacks: true, identity: Some(identity.clone()) })
        });
        for sample in tally.samples.samples().chain(off_cpu) {
            self.samples.add(Sample { thread, ..sample });
        }
        for (returns_to, callee, count) in tally.calls {
            add(self.calls.entry((thread, returns_to, callee)).or_default(), count);
        }
        thread
    }

    /// A copy of the samples, with those of the threads that are `running`. It has no counts of calls.
    pub fn so_far(&self, running: impl Iterator<Item = (Identity, Vec<Sample>)>) -> Capture {
        let mut capture = Capture { samples: self.samples.samples().collect(), ..self.capture.clone() };
        for (identity, samples) in running {
            let thread = capture.threads.push(Thread { run: 0, has_stacks: true, identity: Some(identity) });
            capture.samples.extend(samples.into_iter().map(|sample| Sample { thread, ..sample }));
        }
        capture
    }

    pub fn take_capture(&mut self) -> Capture {
        let call = |(&(thread, returns_to, callee), &count)| Call { thread, returns_to, callee, count };
        let (samples, calls) = (self.samples.samples().collect(), self.calls.iter().map(call).collect());
        Capture { samples, calls, ..std::mem::take(&mut self.capture) }
    }
}
