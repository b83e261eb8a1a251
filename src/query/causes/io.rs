//! Files that are read or written in small pieces, read many times over, or opened again and again.

use std::collections::BTreeMap;

use super::cause::{Evidence, Finding, IoFault, Place};
use crate::model::profile::FunctionId;
use crate::model::view::View;
use crate::query::{FileCall, FileUse};

/// No library's buffer is smaller.
const SMALL_BYTES: f64 = 512.0;
/// One slow call can take many ticks, so it takes this many separate samples to show that a file is opened often.
const LEAST_SAMPLES_OF_OPENING: u64 = 10;

/// Only running time counts, since a read that waits for its data would wait with any buffer.
/// `bytes_read` is the kernel's count for all runs.
pub fn find(view: &View, bytes_read: u64) -> Vec<Finding> {
    let (profile, runs, all) = (view.profile, view.runs.len().max(1), FileUse::all_in(view));
    let mut by_function: BTreeMap<FunctionId, Finding> = BTreeMap::new();
    for row in &all {
        let Some((fault, seconds)) = fault_of(row, row.times_read(&all, bytes_read as f64 / runs as f64, runs)) else {
            continue;
        };
        let evidence = Evidence::SmallIo {
            fault,
            file: row.file.map(String::from),
            through: row.through.iter().map(|&function| profile.functions[function].name.short()).collect(),
        };
        // The rows come longest first, and the first one speaks for its function.
        let first = Finding { evidence, samples: 0.0, place: Place::of(profile, row.location) };
        by_function.entry(row.function).or_insert(first).samples += seconds * f64::from(profile.rate);
    }
    by_function.into_values().collect()
}

fn fault_of(row: &FileUse, times_read: Option<f64>) -> Option<(IoFault, f64)> {
    // A message to another program, or an event, often cannot wait for a buffer to fill.
    if row.file.is_some_and(|file| !file.starts_with('/') && file != "pipe") {
        return None;
    }
    let small = row.typical_bytes().filter(|&bytes| bytes < SMALL_BYTES).map(|bytes| bytes.round() as u64);
    let fault = match (row.call, times_read, small) {
        (_, Some(times), _) => IoFault::Rereading { times },
        (FileCall::Read, _, Some(bytes @ 1..)) => IoFault::SmallReads { bytes },
        (FileCall::Write, _, Some(bytes @ 1..)) => IoFault::SmallWrites { bytes },
        (FileCall::Open, ..) if row.file.is_some() && row.samples >= LEAST_SAMPLES_OF_OPENING => IoFault::Reopening,
        _ => return None,
    };
    Some((fault, row.running_seconds))
}
