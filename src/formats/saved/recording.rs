//! A recorded run in a saved folder, as compressed lines of JSON. `docs/formats.md` describes it.
//!
//! Format 1 has only `gmon.out` files, and its manifest lacks only keys that have defaults. Format 2 adds recordings,
//! which have CPU time and waiting but no clock. Format 3 lacks only keys that have defaults.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;
use serde::Deserialize;

use super::rows::{CallRow, Reading, Rows, StackRow, ThreadRow};
use crate::model::capture::{Activity, Call, Capture, Level, Sample, WaitKind};
use crate::model::metric::Metrics;
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;
use crate::support::stacks::StackId;

const ROWS_IN_A_LINE: usize = 4096;
/// Keeps a small file from unpacking to a line that memory cannot hold. The number of lines has no limit.
const MAX_LINE_BYTES: u64 = 64 << 20;
/// The release that wrote format 2 read no more.
const MAX_BYTES: u64 = 2 << 30;

/// The capture must come from a recording, where every thread is known and every address is exact.
pub fn write(capture: &Capture, path: &Path) -> Result<()> {
    write_atomically(path, |out| {
        let mut packed = BufWriter::new(GzEncoder::new(out, Compression::new(3)));
        write_rows(capture, &mut packed)?;
        packed.into_inner().map_err(io::Error::from)?.finish().map(drop)
    })
}

fn write_rows(capture: &Capture, out: &mut dyn Write) -> io::Result<()> {
    write_line(out, Rows { rate: Some(capture.rate), metrics: capture.metrics.raw.clone(), ..Rows::default() })?;
    // A command can be long, so each thread has a line.
    for identity in capture.threads.iter().filter_map(|thread| thread.identity.as_ref()) {
        write_line(out, Rows { threads: vec![ThreadRow::new(identity)], ..Rows::default() })?;
    }
    for stacks in &capture.stacks.iter().chunks(ROWS_IN_A_LINE) {
        let stacks = stacks.map(|(_, it)| (it.caller.map(StackId::index), it.top.module.index(), it.top.start));
        write_line(out, Rows { stacks: stacks.collect(), ..Rows::default() })?;
    }
    for checkpoints in capture.checkpoints.chunks(ROWS_IN_A_LINE) {
        let checkpoints = checkpoints.iter().map(|it| (it.seconds, it.bytes, it.scale, it.is_last));
        write_line(out, Rows { checkpoints: checkpoints.collect(), ..Rows::default() })?;
    }
    for samples in capture.samples.chunks(ROWS_IN_A_LINE) {
        let mut rows = Rows::default();
        for &Sample { thread, stack, metric, activity, slice, weight, variance, lifetime, .. } in samples {
            let row = (thread.index(), stack.index(), metric.index(), activity, slice, weight, variance);
            match lifetime {
                Some(lifetime) => rows.lifetimes.push((row, lifetime.first, lifetime.count)),
                None => rows.samples.push(row),
            }
        }
        write_line(out, rows)?;
    }
    for levels in capture.levels.chunks(ROWS_IN_A_LINE) {
        let row = |&Level { thread, metric, slice, value }: &Level| (thread.index(), metric.index(), slice, value);
        write_line(out, Rows { levels: levels.iter().map(row).collect(), ..Rows::default() })?;
    }
    for observations in capture.observations.chunks(ROWS_IN_A_LINE) {
        let observations = observations.iter().map(|it| {
            let frames = it.frames.iter().map(|code| (code.module.index(), code.start)).collect();
            (it.thread.index(), frames, it.seconds, it.fact.clone())
        });
        write_line(out, Rows { observations: observations.collect(), ..Rows::default() })?;
    }
    let call_row = |&Call { thread, returns_to: from, callee: to, count }: &Call| {
        (thread.index(), from.module.index(), from.start, to.module.index(), to.start, count)
    };
    for calls in capture.calls.chunks(ROWS_IN_A_LINE) {
        write_line(out, Rows { calls: calls.iter().map(call_row).collect(), ..Rows::default() })?;
    }
    for jumps in capture.jumps.chunks(ROWS_IN_A_LINE) {
        write_line(out, Rows { jumps: jumps.iter().map(call_row).collect(), ..Rows::default() })?;
    }
    Ok(())
}

fn write_line(out: &mut dyn Write, rows: Rows) -> io::Result<()> {
    serde_json::to_writer(&mut *out, &rows)?;
    writeln!(out)
}

pub(super) fn read(path: &Path, modules: usize) -> Result<Capture> {
    let (mut text, mut line, mut reading) = (BufReader::new(open(path)?), Vec::new(), Reading::new(modules));
    while (&mut text).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(|error| damaged(path, error))? > 0 {
        let rows = serde_json::from_slice(&line).map_err(|error| damaged(path, error))?;
        reading.add(rows).map_err(|fault| damaged(path, fault))?;
        line.clear();
    }
    reading.finish().map_err(|fault| damaged(path, fault))
}

fn open(path: &Path) -> Result<GzDecoder<File>> {
    // Opening a pipe would wait for a writer.
    if !path.metadata().map_err(|error| Error::reading(path, error))?.is_file() {
        return Err(damaged(path, "it is not a regular file"));
    }
    File::open(path).map(GzDecoder::new).map_err(|error| Error::reading(path, error))
}

fn damaged(path: &Path, fault: impl Display) -> Error {
    Error::in_file(path, format!("the recording is damaged: {fault}"), "restore it, or save the run again")
}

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
