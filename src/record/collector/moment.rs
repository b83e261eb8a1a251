//! What the sources of time pass on to the source of observations.

use super::snapshot::TickSample;
use crate::arch::{Register, Registers};
use crate::formats::perf::record::RawSample;
use crate::model::capture::{Code, ThreadId};
use crate::record::layout::sample::VECTOR_REGISTERS;
use crate::replay::{ProcessId, Unwound};

/// Enough to lead from a system call through the C and C++ libraries to the program.
const MAX_FRAMES: usize = 16;
/// Where a system call leaves its result, on both processors.
const RESULT: Register = 0;
const MAX_TRANSFER_BYTES: u64 = 1 << 31;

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
