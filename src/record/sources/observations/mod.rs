//! What the registers of samples say about why code is slow. It takes no samples of its own: it examines those in hot
//! code that the sources of time pass on, and keeps only conclusions.

mod excerpt;
mod sharing;
#[cfg(test)]
mod tests;

use std::fs;
use std::ops::RangeInclusive;
use std::time::SystemTime;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::arch::instructions::decode_host;
use crate::model::capture::{Code, ThreadId};
use crate::model::observation::{Fact, Observation, SystemCall};
use crate::record::collector::source::{Context, InSystemCall, Moment, Running, Source, State};
use crate::record::settings::Settings;
use crate::replay::{Modules, Processes};
use excerpt::Excerpt;
use sharing::{Sharing, Write};

/// An instruction is examined once it has so many samples, and its function has this share of all.
const LEAST_SAMPLES: u32 = 2;
const LEAST_SHARE: f64 = 0.05;
/// Decoding is the one costly step, so it is done this often at first, and then once for every so many samples.
const FIRST_EXCERPTS: usize = 16;
const SAMPLES_PER_EXCERPT: usize = 32;
/// Each thread has rows of its own, and a program may start threads without end.
const MAX_ROWS: usize = 20_000;
/// Beyond so many rows, further files go without their names. At twice as many, nothing more is added.
const MAX_NAMED_ROWS: usize = 4096;

#[derive(Default)]
struct Observations {
    samples: usize,
    by_function: FxHashMap<Code, u32>,
    by_instruction: FxHashMap<Code, u32>,
    excerpts: FxHashMap<Code, Option<Excerpt>>,
    subnormal_seconds: IndexMap<(ThreadId, Code), f64>,
    strides: IndexMap<(ThreadId, Code), Stride>,
    sharing: Sharing,
    system_calls: SystemCalls,
}

struct Stride {
    seconds: f64,
    /// The latest.
    step: u64,
    addresses: RangeInclusive<i64>,
}

pub fn start(_: &Settings, _: &mut Context) -> Option<Box<dyn Source>> {
    Some(Box::new(Observations::default()))
}

impl Source for Observations {
    fn poll(&mut self, _: &mut Processes, context: &mut Context) {
        self.take_moments(context);
        self.sharing.judge_idle_lines(context.clock.last_round);
    }

    fn finish(&mut self, context: &mut Context) {
        self.take_moments(context);
        let row = |(thread, code), seconds, fact| Observation { thread, frames: vec![code], seconds, fact };
        let mut all = [self.sharing.finish(), self.system_calls.finish()].concat();
        all.extend(self.subnormal_seconds.iter().map(|(&key, &seconds)| row(key, seconds, Fact::Subnormals)));
        for (&key, Stride { seconds, step, addresses }) in &self.strides {
            let span = addresses.end().abs_diff(*addresses.start());
            all.push(row(key, *seconds, Fact::Stride { step: *step, span }));
        }
        for observation in all {
            context.replay.builder.add_observation(observation);
        }
    }
}

impl Observations {
    fn take_moments(&mut self, context: &mut Context) {
        for Moment { thread, frames, seconds, state } in std::mem::take(&mut context.moments) {
            match (state, frames.first()) {
                (State::InSystemCall(call), Some(_)) => self.system_calls.add(thread, frames, seconds, call),
                (State::Running(running), Some(&code))
                    if self.count_and_decode(code, &running, &context.replay.modules) =>
                {
                    self.examine(thread, code, seconds, &running)
                }
                _ => {}
            }
        }
    }

    /// Counts the sample, and reads the excerpt around it if it is hot. Says whether there is room for more rows.
    fn count_and_decode(&mut self, code: Code, running: &Running, modules: &Modules) -> bool {
        let count = |counts: &mut FxHashMap<Code, u32>, key| {
            *counts.entry(key).and_modify(|it| *it = it.saturating_add(1)).or_insert(1)
        };
        let (in_function, at_instruction) =
            (count(&mut self.by_function, running.function), count(&mut self.by_instruction, code));
        self.samples += 1;
        let is_hot = at_instruction >= LEAST_SAMPLES && f64::from(in_function) >= LEAST_SHARE * self.samples as f64;
        if is_hot && self.excerpts.len() < FIRST_EXCERPTS + self.samples / SAMPLES_PER_EXCERPT {
            let file = &modules.files[code.module];
            let decode = |address, bytes: u64| {
                let code =
                    file.mapped_bytes().and_then(|all| file.segments.code_from(all, address)).unwrap_or_default();
                decode_host(address, code.get(..bytes as usize).unwrap_or(code))
            };
            self.excerpts.entry(code).or_insert_with(|| Excerpt::around(code.start, running.function.start, decode));
        }
        self.subnormal_seconds.len() + self.strides.len() < MAX_ROWS
    }

    fn examine(&mut self, thread: ThreadId, code: Code, seconds: f64, running: &Running) {
        let Some(Some(excerpt)) = self.excerpts.get(&code) else { return };
        let (Running { process, time, registers, vectors, .. }, at) =
            (running, |address| Code::at(code.module, address));
        if let Some(instruction) = excerpt.subnormal_arithmetic(vectors) {
            *self.subnormal_seconds.entry((thread, at(instruction))).or_default() += seconds;
        }
        for (instruction, walk) in excerpt.strides(registers) {
            let first = Stride { seconds: 0.0, step: 0, addresses: walk.address..=walk.address };
            let stride = self.strides.entry((thread, at(instruction))).or_insert(first);
            stride.seconds += seconds;
            stride.step = walk.step.unsigned_abs();
            stride.addresses = walk.address.min(*stride.addresses.start())..=walk.address.max(*stride.addresses.end());
        }
        if let Some((instruction, address, bytes)) = excerpt.last_written(registers) {
            let bias = registers.instruction_pointer().unwrap_or(0).wrapping_sub(code.start);
            let variable = Some(address.wrapping_sub(bias)).filter(|&linked| linked <= u32::MAX.into());
            let (process, instruction, time) = (*process, at(instruction), *time);
            self.sharing.add(Write { process, thread, instruction, address, bytes, variable, time, seconds });
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    thread: ThreadId,
    frames: Vec<Code>,
    file: Option<String>,
    /// The number of bits of the size.
    size_class: Option<u32>,
    is_waiting: bool,
}

#[derive(Default)]
struct Sum {
    seconds: f64,
    bytes: f64,
    samples: u64,
}

/// The time in system calls, by their stack, their file and the size of their transfers.
struct SystemCalls {
    rows: IndexMap<Key, Sum>,
    start_of_run: SystemTime,
}

impl Default for SystemCalls {
    fn default() -> Self {
        Self { rows: IndexMap::new(), start_of_run: SystemTime::now() }
    }
}

impl SystemCalls {
    pub fn add(&mut self, thread: ThreadId, frames: Vec<Code>, seconds: f64, call: InSystemCall) {
        let size_class = call.bytes.map(|bytes| u64::BITS - bytes.leading_zeros());
        let file = call.file.map(without_inode);
        let mut key = Key { thread, frames, file, size_class, is_waiting: call.is_waiting };
        if self.rows.len() >= MAX_NAMED_ROWS && !self.rows.contains_key(&key) {
            key.file = None;
        }
        if self.rows.len() < 2 * MAX_NAMED_ROWS || self.rows.contains_key(&key) {
            let sum = self.rows.entry(key).or_default();
            sum.seconds += seconds;
            sum.bytes += call.bytes.unwrap_or(0) as f64;
            sum.samples += 1;
        }
    }

    pub fn finish(&mut self) -> Vec<Observation<Code>> {
        let observation = |(Key { thread, frames, file, size_class, is_waiting }, sum): (Key, Sum)| {
            let file_bytes = file.as_deref().and_then(|file| size_if_unchanged(file, self.start_of_run));
            let bytes = size_class.map(|_| sum.bytes / sum.samples as f64);
            let fact = Fact::SystemCall(SystemCall { file, file_bytes, bytes, samples: sum.samples, is_waiting });
            Observation { thread, frames, seconds: sum.seconds, fact }
        };
        self.rows.drain(..).filter(|(_, sum)| sum.seconds > 0.0).map(observation).collect()
    }
}

/// `pipe` for `pipe:[4711]`.
fn without_inode(file: String) -> String {
    match file.split_once(":[") {
        Some((kind @ ("pipe" | "socket"), _)) => kind.into(),
        _ => file,
    }
}

fn size_if_unchanged(file: &str, since: SystemTime) -> Option<u64> {
    if !file.starts_with('/') {
        return None;
    }
    let metadata = fs::metadata(file).ok()?;
    (metadata.is_file() && metadata.len() > 0 && metadata.modified().ok()? <= since).then_some(metadata.len())
}
