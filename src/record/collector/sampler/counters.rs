//! Opens the kernel's events, and reads their counts: in all, and for each thread when it ends.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;

use linux_perf_data::linux_perf_event_reader::RecordType;
use perf_event_open_sys::bindings::{self, PERF_SAMPLE_TIME, perf_event_attr};
use rustc_hash::FxHashMap;

use super::ring::Ring;
use crate::formats::perf::record::{ThreadNumbers, header_of};
use crate::record::events::Event;

/// Every run counts these, where the processor can.
const ALWAYS_COUNTED: [&str; 4] = ["cycles", "instructions", "cache-misses", "branch-misses"];
/// Holds the reports of more than a thousand threads.
const RING_BYTES: usize = 64 << 10;

/// What is watched, with all the threads and processes that it starts from now on.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// The programs that the calling thread starts.
    Children,
    Thread(u32),
    /// The event stays off, and no child of the calling thread inherits it.
    Nothing,
}

/// The unit that counts for some cores.
pub struct Unit {
    /// Zero for the usual one.
    number: u64,
    pub cores: Vec<i32>,
}

/// One event for one target, on each core or each unit.
pub struct Counter(pub Vec<File>);

/// The count, the time that it was wanted, the time that it ran, and the records that were lost if that was asked for.
type Reading = [u64; 4];

/// From a list such as `0-3,8`.
fn cores_in(list: &str) -> Vec<i32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

/// A hybrid processor has a unit for each kind of core, such as `cpu_core`, `cpu_atom` and `cpu_lowpower`.
pub fn units() -> Vec<Unit> {
    let read_unit = |entry: io::Result<fs::DirEntry>| {
        let folder = entry.ok().filter(|it| it.file_name().as_encoded_bytes().starts_with(b"cpu_"))?.path();
        let read = |file| fs::read_to_string(folder.join(file)).ok();
        Some(Unit { number: read("type")?.trim().parse().ok()?, cores: cores_in(&read("cpus")?) })
    };
    let hybrid = fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten().filter_map(read_unit);
    let online = match fs::read_to_string("/sys/devices/system/cpu/online") {
        Ok(list) => cores_in(&list),
        // SAFETY: it only gives a number.
        Err(_) => (0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as i32).collect(),
    };
    units_of(online, hybrid.collect())
}

/// Each core that is online is in exactly one unit.
fn units_of(mut online: Vec<i32>, mut units: Vec<Unit>) -> Vec<Unit> {
    for unit in &mut units {
        unit.cores = online.extract_if(.., |core| unit.cores.contains(core)).collect();
    }
    units.push(Unit { number: 0, cores: online });
    units.retain(|unit| !unit.cores.is_empty());
    units
}

pub fn attributes(sees_the_kernel: bool) -> perf_event_attr {
    let mut attributes = perf_event_attr::default();
    attributes.set_exclude_kernel((!sees_the_kernel).into());
    attributes.set_exclude_hv(1);
    attributes
}

/// `None` stands for whichever core the target runs on.
pub fn open(
    mut attributes: perf_event_attr,
    event: &Event,
    unit: &Unit,
    core: Option<i32>,
    target: Target,
) -> io::Result<File> {
    let is_generic = matches!(event.kind, bindings::PERF_TYPE_HARDWARE | bindings::PERF_TYPE_HW_CACHE);
    (attributes.type_, attributes.config) = (event.kind, event.config | if is_generic { unit.number << 32 } else { 0 });
    attributes.size = size_of::<perf_event_attr>() as u32;
    attributes.read_format |=
        u64::from(bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING);
    attributes.set_inherit((target != Target::Nothing).into());
    attributes.set_disabled(matches!(target, Target::Children | Target::Nothing).into());
    attributes.set_enable_on_exec((target == Target::Children).into());
    let pid = if let Target::Thread(tid) = target { tid.cast_signed() } else { 0 };
    // SAFETY: the attributes have the size that they state, and a new descriptor has no other owner.
    unsafe {
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        match perf_event_open_sys::perf_event_open(&mut attributes, pid, core.unwrap_or(-1), -1, flags) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

impl Counter {
    fn readings(&self) -> Option<Vec<Reading>> {
        let read = |mut file: &File| {
            let mut bytes = [0; 32];
            file.read(&mut bytes).ok().filter(|&length| length >= 24)?;
            Some(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index])))
        };
        self.0.iter().map(read).collect()
    }

    pub fn total(&self) -> Option<f64> {
        let readings = self.readings()?;
        Some(readings.iter().map(|&[count, ..]| count as f64).sum::<f64>() * scale_of(&readings)?)
    }

    pub fn lost_records(&self) -> u64 {
        self.readings().into_iter().flatten().map(|[.., lost]| lost).sum()
    }
}

/// Events take turns when the processor has too few counters, and this factor makes up for the time without one.
fn scale_of(readings: &[Reading]) -> Option<f64> {
    // A target that still runs has been wanted for longer at each reading.
    let wanted = readings.iter().map(|&[_, wanted, ..]| wanted).min()?;
    let ran: u64 = readings.iter().map(|&[_, _, ran, _]| ran).sum();
    (ran > 0).then(|| (wanted as f64 / ran as f64).max(1.0))
}

/// The processor's counts for a run's account.
pub struct ProcessorCounters(Vec<(String, Counter)>);

impl ProcessorCounters {
    pub fn open(units: &[Unit], sees_the_kernel: bool) -> Self {
        let attributes = attributes(sees_the_kernel);
        let counter = |name: &&str| {
            let event: Event = name.parse().ok()?;
            let files = units.iter().map(|unit| open(attributes, &event, unit, None, Target::Children).ok());
            Some((event.name.clone(), Counter(files.collect::<Option<_>>()?)))
        };
        Self(ALWAYS_COUNTED.iter().map_while(counter).collect())
    }

    pub fn totals(&self) -> Option<BTreeMap<String, u64>> {
        let totals = self.0.iter().filter_map(|(name, counter)| Some((name.clone(), counter.total()? as u64)));
        Some(totals.collect()).filter(|totals: &BTreeMap<_, _>| totals.values().any(|&total| total > 0))
    }
}

/// It counts beside the event's samples and has rings of its own. A thread reports to the rings of all cores from
/// whichever core it ends on, which would race with the samples in those.
pub struct ThreadCounter {
    counter: Counter,
    /// One for each core.
    rings: Vec<Ring>,
    is_of_the_processor: bool,
    /// Of the threads that some cores have yet to report.
    counts: FxHashMap<ThreadNumbers, Vec<u64>>,
    /// A child that has inherited all of a thread's events may trade its copies for the originals when the two take
    /// turns on a core. The originals never report, and the kernel would mix up their counts with those of the
    /// child's threads, since it pairs them by their order. One event that is not inherited rules the trade out.
    _not_inherited: File,
}

impl ThreadCounter {
    pub fn open(event: &Event, units: &[Unit], sees_the_kernel: bool) -> io::Result<Self> {
        let mut attributes = attributes(sees_the_kernel);
        (attributes.sample_type, attributes.clockid) = (PERF_SAMPLE_TIME.into(), libc::CLOCK_MONOTONIC);
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_inherit_stat(1);
        let (mut counter, mut rings) = (Counter(Vec::new()), Vec::new());
        for unit in units {
            for &core in &unit.cores {
                let file = open(attributes, event, unit, Some(core), Target::Children)?;
                rings.push(Ring::of(&file, RING_BYTES)?);
                counter.0.push(file);
            }
        }
        let _not_inherited = open(attributes, event, &units[0], None, Target::Nothing)?;
        let is_of_the_processor = event.is_of_the_processor();
        Ok(Self { counter, rings, is_of_the_processor, counts: FxHashMap::default(), _not_inherited })
    }

    /// The threads that ended before that time of the monotonic clock.
    pub fn take_before(&mut self, limit: u64) -> Vec<(ThreadNumbers, f64)> {
        for ring in &self.rings {
            ring.drain(|bytes| {
                let (header, words) = bytes.as_chunks().0.split_first().expect("a record has a header");
                let (RecordType::READ, Ok(words)) = (header_of(*header).0, <[_; 5]>::try_from(words)) else {
                    return true;
                };
                let [numbers, count, _wanted, _ran, time] = words.map(u64::from_le_bytes);
                if time < limit {
                    let thread = ThreadNumbers { pid: numbers as u32, tid: (numbers >> 32) as u32 };
                    self.counts.entry(thread).or_default().push(count);
                }
                time < limit
            });
        }
        let complete: Vec<_> = self.counts.extract_if(|_, counts| counts.len() >= self.rings.len()).collect();
        // A thread's own times will not do for the scale, since threads that take turns on a core mix them up.
        let needs_scale = self.is_of_the_processor && !complete.is_empty();
        let scale = if needs_scale { self.counter.readings().and_then(|all| scale_of(&all)) } else { None };
        let scaled = |counts: Vec<u64>| counts.iter().sum::<u64>() as f64 * scale.unwrap_or(1.0);
        complete.into_iter().map(|(thread, counts)| (thread, scaled(counts))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_scaled_by_the_time_that_it_had_no_counter() {
        assert_eq!(scale_of(&[[300, 100, 75, 0], [100, 100, 25, 0]]), Some(1.0));
        assert_eq!(scale_of(&[[300, 100, 30, 0], [100, 100, 20, 0]]), Some(2.0));
        assert_eq!(scale_of(&[[0, 100, 0, 0]]), None);
    }

    #[test]
    fn time_that_passes_between_two_readings_is_not_time_without_a_counter() {
        assert_eq!(scale_of(&[[300, 100, 100, 0], [0, 500, 0, 0]]), Some(1.0));
    }

    #[test]
    fn every_core_that_is_online_has_one_unit() {
        let hybrid = [(4, "0-2,6"), (8, "3"), (9, "4")].map(|(number, list)| Unit { number, cores: cores_in(list) });
        let units = units_of(cores_in("0-2,4-5\n"), hybrid.into());
        let units: Vec<_> = units.iter().map(|unit| (unit.number, &unit.cores[..])).collect();
        assert_eq!(units, [(4, &[0, 1, 2][..]), (9, &[4]), (0, &[5])]);
    }
}
