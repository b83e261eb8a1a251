//! Finds cache lines in which threads write to different bytes at about the same time.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::arch::instructions::CACHE_LINE_BYTES;
use crate::model::capture::{Code, ThreadId};
use crate::model::observation::{Fact, Observation};
use crate::replay::ProcessId;
use crate::support::Address;

/// A line is judged once no sample has found it for this long.
const IDLE_SECONDS: f64 = 1.0;
/// Threads that share a whole array may still be seen at different bytes a few times.
const LEAST_SAMPLES: u32 = 4;

/// A sample just after an access to memory that its code writes.
pub struct Write {
    pub process: ProcessId,
    pub thread: ThreadId,
    pub instruction: Code,
    pub address: u64,
    pub bytes: u64,
    pub variable: Option<Address>,
    pub time: f64,
    pub seconds: f64,
}

#[derive(Default)]
pub struct Sharing {
    lines: FxHashMap<(ProcessId, u64), Line>,
    /// The seconds of each instruction in lines that are shared falsely, and in those whose very bytes are shared.
    falsely: IndexMap<(ThreadId, Code), (Option<Address>, f64)>,
    truly: FxHashMap<Code, f64>,
}

#[derive(Default)]
struct Line {
    writers: FxHashMap<ThreadId, Writer>,
    variable: Option<Address>,
    last_time: f64,
}

#[derive(Default)]
struct Writer {
    /// One bit for each byte of the line.
    bytes: u64,
    samples: u32,
    seconds: IndexMap<Code, f64>,
}

impl Sharing {
    pub fn add(&mut self, write: Write) {
        let line = self.lines.entry((write.process, write.address / CACHE_LINE_BYTES)).or_default();
        (line.variable, line.last_time) = (write.variable, line.last_time.max(write.time));
        let writer = line.writers.entry(write.thread).or_default();
        writer.bytes |= u64::MAX >> (64 - write.bytes.clamp(1, 64)) << (write.address % CACHE_LINE_BYTES);
        writer.samples += 1;
        *writer.seconds.entry(write.instruction).or_default() += write.seconds;
    }

    pub fn judge_idle_lines(&mut self, now: f64) {
        for (_, line) in self.lines.extract_if(|_, line| now - line.last_time > IDLE_SECONDS) {
            let is_true = line.writers.values().array_combinations().any(|[one, other]| one.bytes & other.bytes != 0);
            let is_false = line.writers.values().filter(|writer| writer.samples >= LEAST_SAMPLES).count() > 1;
            for (thread, writer) in line.writers {
                for (instruction, seconds) in writer.seconds {
                    if is_true {
                        *self.truly.entry(instruction).or_default() += seconds;
                    } else if is_false {
                        self.falsely.entry((thread, instruction)).or_insert((line.variable, 0.0)).1 += seconds;
                    }
                }
            }
        }
    }

    /// Padding does not help an instruction that mostly shares the very bytes.
    pub fn finish(&mut self) -> Vec<Observation<Code>> {
        self.judge_idle_lines(f64::INFINITY);
        let by_instruction =
            self.falsely.iter().map(|(&(_, code), &(_, seconds))| (code, seconds)).into_grouping_map().sum();
        let is_false = |code: &Code| by_instruction[code] > self.truly.get(code).copied().unwrap_or(0.0);
        let rows = self.falsely.iter().filter(|((_, code), _)| is_false(code));
        rows.map(|(&(thread, code), &(variable, seconds))| Observation {
            thread,
            frames: vec![code],
            seconds,
            fact: Fact::FalseSharing { variable },
        })
        .collect()
    }
}
