//! Adds up samples and calls, in memory that grows with their variety and not with their number.

use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::lockstep::{Lockstep, Tick};
use super::unwind::Unwound;
use super::waits::{self, WatchedThread};
use crate::model::capture::{Call, Capture, Code, Identity, ModuleId, Polls, Sample, Thread, ThreadId};
use crate::model::metric::Metrics;
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::record::files::ModuleFile;
use crate::record::{Losses, Program, Recorded};
use crate::support::stacks::StackId;

/// From this many threads on, those that ran for less than a second are told apart only by program, name and rank.
const MANY_THREADS: usize = 1024;

/// By chance alone, a thread that runs in short bursts hardly ever misses so many ticks in a row.
const LATE_WEIGHT: u64 = 8;
/// A sample of many ticks is divided among at most so many slices of time.
const MAX_PARTS: u64 = 256;

type Counts<K> = IndexMap<K, u64, FxBuildHasher>;

#[derive(Default)]
pub struct Tally {
    capture: Capture,
    threads: FxHashMap<Identity, ThreadId>,
    samples: SampleTable,
    calls: Counts<(ThreadId, Code, Code)>,
    pub programs: FxHashMap<ModuleId, Program>,
    pub pids: FxHashSet<u32>,
    pub losses: Losses,
    lockstep_samples: f64,
}

/// Of a thread that still runs.
#[derive(Default)]
pub struct ThreadTally {
    /// Their thread is given when it ends.
    pub samples: SampleTable,
    /// The return address, the callee and the count.
    pub calls: Vec<(Code, Code, u64)>,
    pub watched: WatchedThread,
    lockstep: Lockstep,
    pub counting_samples: u64,
    pub lost_samples: u64,
    pub late_samples: u64,
}

impl ThreadTally {
    pub fn new(watched: WatchedThread) -> Self {
        Self { watched, ..Self::default() }
    }
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

impl Tally {
    pub fn new(rate: u32) -> Self {
        Self { capture: Capture { rate, metrics: waits::metrics(), ..Capture::default() }, ..Self::default() }
    }

    /// The innermost frame comes first.
    pub fn stack_of(&mut self, frames: &[Code]) -> Option<StackId> {
        frames.iter().rev().fold(None, |caller, &frame| Some(self.capture.stacks.push(caller, frame)))
    }

    /// `seconds` is the time since the start of the run.
    pub fn add_sample(&mut self, thread: &mut ThreadTally, unwound: &Unwound, ticks: u64, seconds: f64) {
        let Some(stack) = self.stack_of(&unwound.frames) else { return };
        let (rate, weight) = (f64::from(self.capture.rate), ticks as f64);
        thread.watched.note_sample(stack, seconds, []);
        let place = (unwound.function, self.capture.stacks[stack].caller);
        let wake_ups = thread.watched.wake_ups().map(|(count, seconds)| (count, seconds * rate));
        let in_lockstep = thread.lockstep.add(Tick { time: seconds * rate, weight, place, wake_ups });
        // The ticks of one long system call were all spent there. Other missed ticks may have been spent anywhere.
        let variance = in_lockstep + if unwound.is_at_a_system_call { weight } else { weight * weight };
        if ticks >= LATE_WEIGHT && !unwound.is_at_a_system_call {
            add(&mut thread.late_samples, ticks);
        }
        let sample = Sample { variance, ..Sample::new(ThreadId::new(0), stack, Metrics::CPU, weight) };
        // It is spread back over the time that it stands for, in whole ticks so that sums stay whole.
        for first in (0..ticks).step_by(ticks.div_ceil(MAX_PARTS) as usize) {
            let part = ticks.div_ceil(MAX_PARTS).min(ticks - first) as f64;
            let slice = Some(Slice::at(seconds - (first as f64 + part / 2.0) / rate));
            thread.samples.add(Sample { slice, weight: part, ..sample.part(part / weight) });
        }
    }

    pub fn add_thread(&mut self, mut identity: Identity, tally: ThreadTally, off_cpu: Vec<Sample>) {
        let on_cpu = tally.samples.samples().filter(|sample| sample.metric == Metrics::CPU);
        let samples = on_cpu.map(|sample| sample.weight).sum::<f64>().round() as u64;
        let program = self.programs.entry(identity.program).or_default();
        add(&mut program.samples, samples);
        add(&mut program.counting_samples, tally.counting_samples);
        add(&mut program.lost_samples, tally.lost_samples);
        add(&mut program.late_samples, tally.late_samples);
        if self.threads.len() >= MANY_THREADS && samples < self.capture.rate.into() {
            (identity.pid, identity.tid) = (None, None);
        }
        let thread = *self.threads.entry(identity).or_insert_with_key(|identity| {
            self.capture.threads.push(Thread { run: 0, has_stacks: true, identity: Some(identity.clone()) })
        });
        self.lockstep_samples += tally.lockstep.notable_weight;
        for sample in tally.samples.samples().chain(off_cpu) {
            self.samples.add(Sample { thread, ..sample });
        }
        for (returns_to, callee, count) in tally.calls {
            add(self.calls.entry((thread, returns_to, callee)).or_default(), count);
        }
    }

    /// A copy of the samples, with those of the threads that are `running`. It has no counts of calls.
    pub fn so_far<'t>(&self, running: impl Iterator<Item = (Identity, &'t ThreadTally)>) -> Capture {
        let mut capture = Capture { samples: self.samples.samples().collect(), ..self.capture.clone() };
        for (identity, tally) in running {
            let thread = capture.threads.push(Thread { run: 0, has_stacks: true, identity: Some(identity) });
            let samples = tally.samples.samples().chain(tally.watched.samples_so_far(capture.rate));
            capture.samples.extend(samples.map(|sample| Sample { thread, ..sample }));
        }
        capture
    }

    pub fn finish(self, files: IndexVec<ModuleId, ModuleFile>, polls: Polls) -> Recorded {
        let polls = Polls { lockstep_seconds: self.lockstep_samples / f64::from(self.capture.rate), ..polls };
        let Self { mut capture, programs, pids, losses, .. } = self;
        capture.samples = self.samples.samples().collect();
        capture.calls = (self.calls.into_iter())
            .map(|((thread, returns_to, callee), count)| Call { thread, returns_to, callee, count })
            .collect();
        Recorded { capture, files, programs, pids, losses, polls }
    }
}
