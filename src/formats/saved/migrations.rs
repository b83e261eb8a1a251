//! Reads what earlier releases saved.
//!
//! Format 1 has only `gmon.out` files, and its manifest lacks only keys that have defaults. Format 2 adds recordings,
//! which have CPU time and waiting but no clock. Format 3 lacks only keys that have defaults.

use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use super::recording::{damaged, open};
use super::rows::{CallRow, Reading, Rows, StackRow, ThreadRow};
use crate::model::capture::{Activity, Capture, WaitKind};
use crate::model::metric::Metrics;
use crate::support::error::Result;

/// The release that wrote format 2 read no more.
const MAX_BYTES: u64 = 2 << 30;

#[derive(Deserialize)]
struct Format2 {
    rate: u32,
    threads: Vec<ThreadRow>,
    stacks: Vec<StackRow>,
    /// The thread, the stack and the count.
    samples: Vec<(usize, usize, u64)>,
    /// The thread, the stack, the kind and the microseconds.
    #[serde(default)]
    waits: Vec<(usize, usize, WaitKind, u64)>,
    calls: Vec<CallRow>,
}

pub(super) fn read_format_2(path: &Path, modules: usize) -> Result<Capture> {
    let mut text = Vec::new();
    open(path)?.take(MAX_BYTES).read_to_end(&mut text).map_err(|error| damaged(path, error))?;
    let old: Format2 = serde_json::from_slice(&text).map_err(|error| damaged(path, error))?;
    let mut reading = Reading::new(modules);
    reading.add(old.into_rows()).and_then(|()| reading.finish()).map_err(|fault| damaged(path, fault))
}

impl Format2 {
    fn into_rows(self) -> Rows {
        let Self { rate, threads, stacks, calls, .. } = self;
        let mut samples = Vec::new();
        for (thread, stack, count) in self.samples {
            samples.push((thread, stack, Metrics::CPU.index(), Activity::Running, None, count as f64, count as f64));
        }
        for (thread, stack, kind, microseconds) in self.waits {
            let weight = microseconds as f64 / 1e6 * f64::from(rate);
            samples.push((thread, stack, Metrics::WAITING.index(), Activity::Waiting(kind), None, weight, weight));
        }
        let metrics = Metrics::of_recording().raw.clone();
        Rows { rate: Some(rate), metrics, threads, stacks, samples, calls, ..Rows::default() }
    }
}
