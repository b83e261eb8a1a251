//! What a source of samples does, what it is given to do it with, and what it passes on to the source of observations.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::sampler::Sampler;
use super::snapshot::TickSample;
use super::task::Schedule;
use crate::arch::{Register, Registers};
use crate::formats::perf::record::RawSample;
use crate::model::capture::{Code, ModuleId, Polls, Sample, ThreadId};
use crate::model::losses::Losses;
use crate::record::clocks::monotonic_nanoseconds;
use crate::record::layout::sample::VECTOR_REGISTERS;
use crate::record::recorded::Program;
use crate::replay::{ActiveThread, Process, ProcessId, Processes, Replay, Unwound};
use crate::support::stacks::StackId;

/// While nothing changes, the pause between rounds is this share of the time since something did, within these limits.
const BACKOFF: f64 = 1.0 / 16.0;
const MIN_PAUSE_SECONDS: f64 = 0.01;
const MAX_PAUSE_SECONDS: f64 = 0.03;
/// Enough to lead from a system call through the C and C++ libraries to the program.
const MAX_FRAMES: usize = 16;
/// Where a system call leaves its result, on both processors.
const RESULT: Register = 0;
const MAX_TRANSFER_BYTES: u64 = 1 << 31;

/// The collector calls these in this order in each round. A source adds what it finds to `context.replay.builder`.
#[allow(unused_variables)]
pub trait Source {
    /// Takes what the runtime has queued for a process.
    fn drain(&mut self, process: &mut Process, context: &mut Context) {}

    fn add_kernel_sample(&mut self, sample: &KernelSample, process: &mut Process, context: &mut Context) {}

    /// Takes the last of a thread that has ended, and checks its totals. Its block is freed afterwards.
    fn close_thread(&mut self, thread: &ActiveThread, process: &mut Process, context: &mut Context) {}

    /// The same for a process, whose threads have all been closed.
    fn close_process(&mut self, process: &mut Process, context: &mut Context) {}

    /// Looks at the processes that still run.
    fn poll(&mut self, processes: &mut Processes, context: &mut Context) {}

    /// A thread's samples that the source has not added yet, which a live view shows too.
    fn pending_samples(&self, thread: &ActiveThread) -> Vec<Sample> {
        Vec::new()
    }

    /// Comes once, when every process has been closed.
    fn finish(&mut self, context: &mut Context) {}
}

pub struct KernelSample {
    pub thread: ThreadId,
    /// Of the monotonic clock.
    pub nanoseconds: u64,
    /// The place of its event among those that the user asked for. A sample of CPU time has none.
    pub event: Option<usize>,
    pub raw: Box<RawSample>,
}

pub struct Context {
    pub replay: Replay,
    pub blocks: Blocks,
    pub sampler: Option<Sampler>,
    pub clock: Clock,
    pub statuses: FxHashMap<ThreadId, ThreadStatus>,
    /// What the sources of time have seen in this round, for the source of observations.
    pub moments: Vec<Moment>,
    pub programs: FxHashMap<ModuleId, Program>,
    pub losses: Losses,
    pub polls: Polls,
}

/// What one source learns of a thread and another needs. Times are seconds since the start of the run.
#[derive(Default)]
pub struct ThreadStatus {
    /// The scheduler's sums from before the thread was followed, and at its latest poll.
    pub earlier: Option<Schedule>,
    pub latest: Option<Schedule>,
    /// If it has been blocked lately: how often it has been given a core so far, and when that was read.
    pub wake_ups: Option<(u64, f64)>,
    /// A thread that is blocked to the end may have been renamed since the runtime last saw it.
    pub name_while_waiting: Option<String>,
    /// The stack and the time of its latest sample since the last poll.
    pub last_sample: Option<(StackId, f64)>,
    /// Its samples since then that were taken with a contended lock held, each with that lock's futex.
    pub holding: Vec<(u64, StackId)>,
}

/// The time of a run, in seconds since its start, and the pace of the rounds.
pub struct Clock {
    pub start_nanoseconds: u64,
    /// How often a second the kernel's tick comes.
    pub tick_rate: u32,
    pub last_round: f64,
    last_change: f64,
}

impl Context {
    pub fn new(replay: Replay, blocks: Blocks, sampler: Option<Sampler>, tick_rate: u32) -> Self {
        let clock = Clock { start_nanoseconds: monotonic_nanoseconds(), tick_rate, last_round: 0.0, last_change: 0.0 };
        let (statuses, moments, programs, losses, polls) = Default::default();
        Self { replay, blocks, sampler, clock, statuses, moments, programs, losses, polls }
    }

    pub fn status(&mut self, thread: ThreadId) -> &mut ThreadStatus {
        self.statuses.entry(thread).or_default()
    }

    pub fn program_of(&mut self, process: &Process) -> &mut Program {
        self.programs.entry(process.space.program.unwrap_or(self.replay.modules.unknown)).or_default()
    }

    /// Adds the modules that the runtime has reported for a process. It reports one before any sample that is in it.
    pub fn load_modules(&mut self, process: &mut Process) {
        self.blocks.load_modules(process, &mut self.replay.modules);
    }
}

impl ThreadStatus {
    /// The CPU time that it has used while it was followed, as of its latest poll.
    pub fn running_seconds(&self) -> f64 {
        let [earlier, latest] = [self.earlier, self.latest].map(|sums| sums.map_or(0.0, |sums| sums.running_seconds));
        latest - earlier
    }

    /// How often it has been given a core in that time.
    pub fn turns(&self) -> u64 {
        let [earlier, latest] = [self.earlier, self.latest].map(|sums| sums.map_or(0, |sums| sums.turns));
        latest.saturating_sub(earlier)
    }
}

impl Clock {
    /// At a moment of the monotonic clock.
    pub fn seconds_at(&self, nanoseconds: u64) -> f64 {
        nanoseconds.saturating_sub(self.start_nanoseconds) as f64 / 1e9
    }

    pub fn now(&self) -> f64 {
        self.seconds_at(monotonic_nanoseconds())
    }

    /// For a time that the runtime wrote. One that is zero or damaged is taken for the present.
    pub fn seconds_or_now(&self, nanoseconds: u64) -> f64 {
        if nanoseconds == 0 { self.now() } else { self.seconds_at(nanoseconds).min(self.now()) }
    }

    /// Until the next round. Waking up is most of what a round costs.
    fn pause(&self) -> Duration {
        let calm_seconds = self.last_round - self.last_change;
        Duration::from_secs_f64((BACKOFF * calm_seconds).clamp(MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS))
    }

    /// With a steady pause, the polls would find a loop of that period always in the same wait.
    pub fn random_pause(&self) -> Duration {
        Duration::from_secs_f64(self.pause().as_secs_f64() + (fastrand::f64() - 0.5) * MIN_PAUSE_SECONDS)
    }

    /// Brings the rounds back to their quickest.
    pub fn reset_backoff(&mut self) {
        self.last_change = self.last_round;
    }
}

/// A thread as one sample or one poll found it.
pub struct Moment {
    pub thread: ThreadId,
    /// The innermost comes first.
    pub frames: Vec<Code>,
    /// The time that it stands for.
    pub seconds: f64,
    pub state: State,
}

pub enum State {
    Running(Box<Running>),
    InSystemCall(InSystemCall),
}

/// In user mode.
pub struct Running {
    pub process: ProcessId,
    /// In seconds since the start of the run.
    pub time: f64,
    /// The start of the running function.
    pub function: Code,
    pub registers: Registers,
    /// The low word of each vector register, or zeros where no subnormal number can be in use.
    pub vectors: [u64; VECTOR_REGISTERS],
}

#[derive(Clone)]
pub struct InSystemCall {
    /// What its descriptor led to.
    pub file: Option<String>,
    pub bytes: Option<u64>,
    pub is_waiting: bool,
}

impl State {
    /// `None` in a page fault, which says nothing about the instruction before it.
    pub fn at_a_tick(
        tick: &TickSample,
        unwound: &Unwound,
        is_in_kernel: bool,
        process: ProcessId,
        time: f64,
    ) -> Option<Self> {
        let (registers, function, vectors) = (tick.snapshot.registers, unwound.function, tick.vectors);
        if unwound.is_at_a_system_call {
            // The tick's signal comes as the call returns. Only AArch64 has lost the descriptor by then.
            let has_a_descriptor = tick.file.is_some() || cfg!(target_arch = "aarch64");
            let bytes = registers.get(RESULT).filter(|&bytes| bytes < MAX_TRANSFER_BYTES);
            return has_a_descriptor
                .then(|| Self::InSystemCall(InSystemCall { file: tick.file.clone(), bytes, is_waiting: false }));
        }
        (!is_in_kernel).then(|| Self::Running(Box::new(Running { process, time, function, registers, vectors })))
    }

    /// The kernel's samples lack the vector registers, and the descriptor's file.
    pub fn at_a_kernel_sample(sample: &RawSample, function: Code, process: ProcessId, time: f64) -> Option<Self> {
        let (registers, vectors) = (sample.registers.filter(|_| !sample.is_in_kernel)?, [0; VECTOR_REGISTERS]);
        Some(Self::Running(Box::new(Running { process, time, function, registers, vectors })))
    }
}

impl Moment {
    pub fn new(thread: ThreadId, frames: &[Code], seconds: f64, state: State) -> Self {
        let depth = if matches!(state, State::Running(_)) { 1 } else { MAX_FRAMES };
        Self { thread, frames: frames.iter().copied().take(depth).collect(), seconds, state }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_slow_down_while_nothing_changes() {
        let mut clock = Clock { start_nanoseconds: 0, tick_rate: 250, last_round: 0.0, last_change: 0.0 };
        for (last_round, milliseconds) in [(0.0, 10), (0.32, 20), (60.0, 30)] {
            clock.last_round = last_round;
            assert_eq!(clock.pause(), Duration::from_millis(milliseconds));
        }
        clock.reset_backoff();
        assert_eq!(clock.pause(), Duration::from_millis(10));
    }

    #[test]
    fn the_rounds_reach_every_part_of_a_loop_that_has_their_period() {
        let (clock, mut seconds, mut tenths) =
            (Clock { start_nanoseconds: 0, tick_rate: 250, last_round: 0.0, last_change: 0.0 }, 0.0, [0; 10]);
        for _ in 0..10_000 {
            seconds += clock.random_pause().as_secs_f64();
            tenths[(10.0 * seconds / MIN_PAUSE_SECONDS) as usize % 10] += 1;
        }
        assert!(tenths.iter().all(|rounds| (800..1200).contains(rounds)), "{tenths:?}");
    }
}
