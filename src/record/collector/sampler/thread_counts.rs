//! Each thread's exact count of an event, which the kernel reports when the thread ends.

use std::fs::File;
use std::io;

use linux_perf_data::linux_perf_event_reader::RecordType;
use perf_event_open_sys::bindings::PERF_SAMPLE_TIME;
use rustc_hash::FxHashMap;

use super::counters::{self, Target, Unit};
use super::ring::Ring;
use crate::formats::perf::record::{ThreadNumbers, header_of};
use crate::record::events::Event;

/// Holds the reports of more than a thousand threads.
const RING_BYTES: usize = 64 << 10;

/// It counts beside the event's samples and has rings of its own. A thread reports to the rings of all cores from
/// whichever core it ends on, which would race with the samples in those.
pub struct ThreadCounter {
    /// One for each core.
    rings: Vec<(Ring, File)>,
    /// Of the threads that some cores have yet to report.
    readings: FxHashMap<ThreadNumbers, Vec<[u64; 3]>>,
}

impl ThreadCounter {
    pub fn open(event: &Event, units: &[Unit], sees_the_kernel: bool) -> io::Result<Self> {
        let mut attributes = counters::attributes(sees_the_kernel);
        (attributes.sample_type, attributes.clockid) = (PERF_SAMPLE_TIME.into(), libc::CLOCK_MONOTONIC);
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_inherit_stat(1);
        let mut rings = Vec::new();
        for unit in units {
            for &core in &unit.cores {
                let file = counters::open(attributes, event, unit, Some(core), Target::Children)?;
                rings.push((Ring::of(&file, RING_BYTES)?, file));
            }
        }
        Ok(Self { rings, readings: FxHashMap::default() })
    }

    /// The threads that ended before that time of the monotonic clock.
    pub fn take_before(&mut self, limit: u64) -> Vec<(ThreadNumbers, f64)> {
        for (ring, _) in &self.rings {
            ring.drain(|bytes| {
                let (header, words) = bytes.as_chunks().0.split_first().expect("a record has a header");
                let (RecordType::READ, Ok(words)) = (header_of(*header).0, <[_; 5]>::try_from(words)) else {
                    return true;
                };
                let [numbers, count, wanted, ran, time] = words.map(u64::from_le_bytes);
                if time < limit {
                    let thread = ThreadNumbers { pid: numbers as u32, tid: (numbers >> 32) as u32 };
                    self.readings.entry(thread).or_default().push([count, wanted, ran]);
                }
                time < limit
            });
        }
        let complete = self.readings.extract_if(|_, readings| readings.len() >= self.rings.len());
        complete.map(|(thread, readings)| (thread, counters::scaled_total(&readings).unwrap_or(0.0))).collect()
    }
}
