//! Adds up samples and calls into a capture, in memory that grows with their variety and not with their number.
//!
//! A thread has its number from the start, but its identity is known only at its end. Threads that end with the same
//! identity become one, so the capture numbers them anew.

use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::capture::{Call, Capture, Code, Identity, Level, Sample, Thread, ThreadId};
use crate::model::lifetime::Checkpoint;
use crate::model::metric::{MetricId, Metrics};
use crate::model::observation::Observation;
use crate::model::sample_table::SampleTable;
use crate::model::time::Period;
use crate::support::stacks::{StackId, Stacks};

/// By the return address, the callee, and whether it is only a jump.
type Calls = IndexMap<(Code, Code, bool), u64, FxBuildHasher>;

#[derive(Default)]
pub struct Builder {
    /// Samples a second. Every metric of time is weighed in such samples.
    pub rate: u32,
    pub metrics: Metrics,
    pub stacks: Stacks<Code>,
    /// Which of the repeated runs is being replayed, from 0.
    pub run: usize,
    open: FxHashMap<ThreadId, OpenThread>,
    /// Each thread's number in the capture, once it is closed.
    closed_as: IndexVec<ThreadId, Option<ThreadId>>,
    /// From here on, threads have the capture's numbers.
    threads: IndexMap<(usize, Identity), Calls, FxBuildHasher>,
    samples: SampleTable,
    levels: Vec<Level>,
    checkpoints: Vec<Checkpoint>,
    with_lifetimes: Vec<Sample>,
    /// Their threads have the numbers that they were opened with.
    observations: Vec<Observation<Code>>,
}

#[derive(Default)]
struct OpenThread {
    samples: SampleTable,
    calls: Calls,
    levels: Vec<Level>,
}

fn add_count(calls: &mut Calls, ends: (Code, Code, bool), count: u64) {
    let sum = calls.entry(ends).or_default();
    *sum = sum.saturating_add(count);
}

impl Builder {
    pub fn new(rate: u32, metrics: Metrics) -> Self {
        Self { rate, metrics, ..Self::default() }
    }

    /// The innermost frame comes first.
    pub fn stack_of(&mut self, frames: &[Code]) -> Option<StackId> {
        frames.iter().rev().fold(None, |caller, &frame| Some(self.stacks.push(caller, frame)))
    }

    pub fn open_thread(&mut self) -> ThreadId {
        self.closed_as.push(None)
    }

    /// The sample's thread may be open or closed.
    pub fn add(&mut self, sample: Sample) {
        let (table, thread) = self.table_of(sample.thread);
        table.add(Sample { thread, ..sample });
    }

    /// Adds a sample that lasted for a whole period.
    pub fn add_over(&mut self, sample: Sample, period: Period) {
        let (table, thread) = self.table_of(sample.thread);
        table.add_over(Sample { thread, ..sample }, period);
    }

    fn table_of(&mut self, thread: ThreadId) -> (&mut SampleTable, ThreadId) {
        match self.closed_as[thread] {
            Some(closed) => (&mut self.samples, closed),
            None => (&mut self.open.entry(thread).or_default().samples, thread),
        }
    }

    pub fn add_call(&mut self, call: Call) {
        self.add_call_or_jump(call, false);
    }

    pub fn add_call_or_jump(&mut self, Call { thread, returns_to, callee, count }: Call, is_jump: bool) {
        let calls = match self.closed_as[thread] {
            Some(closed) => &mut self.threads[closed.index()],
            None => &mut self.open.entry(thread).or_default().calls,
        };
        add_count(calls, (returns_to, callee, is_jump), count);
    }

    pub fn add_level(&mut self, level: Level) {
        match self.closed_as[level.thread] {
            Some(thread) => self.levels.push(Level { thread, ..level }),
            None => self.open.entry(level.thread).or_default().levels.push(level),
        }
    }

    /// The history of one process's heap. Its threads must have been closed.
    pub fn add_lifetimes(&mut self, checkpoints: Vec<Checkpoint>, samples: Vec<Sample>) {
        for sample in samples {
            let lifetime = sample.lifetime.map(|lifetime| lifetime.after(self.checkpoints.len()));
            let closed = self.closed_as[sample.thread];
            self.with_lifetimes.extend(closed.map(|thread| Sample { thread, lifetime, ..sample }));
        }
        self.checkpoints.extend(checkpoints);
    }

    #[cfg(has_runtime)]
    pub fn add_observation(&mut self, observation: Observation<Code>) {
        self.observations.push(observation);
    }

    /// Whether nothing has been added for an open thread.
    pub fn is_empty(&self, thread: ThreadId) -> bool {
        !self.open.contains_key(&thread)
    }

    /// Of an open thread.
    pub fn samples_of(&self, thread: ThreadId) -> impl Iterator<Item = Sample> {
        self.open.get(&thread).into_iter().flat_map(|open| open.samples.samples())
    }

    pub fn total(&self, thread: ThreadId, metric: MetricId) -> f64 {
        self.samples_of(thread).filter(|sample| sample.metric == metric).map(|sample| sample.weight).sum()
    }

    /// A thread that is never closed is left out of the capture.
    pub fn close_thread(&mut self, thread: ThreadId, identity: Identity) {
        let entry = self.threads.entry((self.run, identity));
        let (closed, calls) = (ThreadId::new(entry.index()), entry.or_default());
        self.closed_as[thread] = Some(closed);
        let open = self.open.remove(&thread).unwrap_or_default();
        for (ends, count) in open.calls {
            add_count(calls, ends, count);
        }
        for sample in open.samples.samples() {
            self.samples.add(Sample { thread: closed, ..sample });
        }
        self.levels.extend(open.levels.into_iter().map(|level| Level { thread: closed, ..level }));
    }

    pub fn closed_threads(&self) -> usize {
        self.threads.len()
    }

    /// The closed threads. The capture lists no modules yet.
    pub fn capture(&self) -> Capture {
        let mut capture = Capture {
            rate: self.rate,
            metrics: self.metrics.clone(),
            stacks: self.stacks.clone(),
            samples: self.samples.samples().chain(self.with_lifetimes.iter().copied()).collect(),
            levels: self.levels.clone(),
            checkpoints: self.checkpoints.clone(),
            ..Capture::default()
        };
        for ((run, identity), calls) in &self.threads {
            let thread = capture.threads.push(Thread { run: *run, has_stacks: true, identity: Some(identity.clone()) });
            for (&(returns_to, callee, is_jump), &count) in calls {
                let list = if is_jump { &mut capture.jumps } else { &mut capture.calls };
                list.push(Call { thread, returns_to, callee, count });
            }
        }
        for observation in &self.observations {
            let closed = self.closed_as[observation.thread];
            capture.observations.extend(closed.map(|thread| Observation { thread, ..observation.clone() }));
        }
        capture
    }

    /// Adds an open thread's samples so far to a `capture`, with those that its sources have not added yet.
    pub fn copy_open_thread(&self, thread: ThreadId, identity: Identity, pending: Vec<Sample>, capture: &mut Capture) {
        let added = self.samples_of(thread);
        let thread = capture.threads.push(Thread { run: self.run, has_stacks: true, identity: Some(identity) });
        capture.samples.extend(added.chain(pending).map(|sample| Sample { thread, ..sample }));
    }
}
