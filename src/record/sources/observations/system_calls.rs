//! Adds up the time in system calls by their stack, their file and the size of their transfers.

use std::fs;
use std::time::SystemTime;

use indexmap::IndexMap;

use crate::model::capture::{Code, ThreadId};
use crate::model::observation::{Fact, Observation, SystemCall};
use crate::record::collector::moment::InSystemCall;

/// Beyond so many rows, further files go without their names. At twice as many, nothing more is added.
const MAX_NAMED_ROWS: usize = 4096;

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

pub struct SystemCalls {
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
    let metadata = file.starts_with('/').then(|| fs::metadata(file))?.ok()?;
    (metadata.is_file() && metadata.len() > 0 && metadata.modified().ok()? <= since).then_some(metadata.len())
}
