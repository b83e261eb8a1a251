//! The files that `perf record` writes.

mod framing;
pub mod record;

use std::io::Cursor;
use std::path::{Path, PathBuf};

use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, PerfEventType, RawEventRecord, RecordParseInfo, RecordType, SampleFormat, SamplingPolicy,
    SoftwareCounterType,
};
use linux_perf_data::{AttributeDescription, Endianness, PerfFile, PerfFileReader};
use rustc_hash::FxHashMap;

use crate::arch::{Abi, Machine};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::text::as_path;
use framing::{DAMAGED, Fault, Frame};
use record::Record;

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
const FIRST_MAGIC: &[u8] = b"PERFFILE";
/// `PERF_RECORD_MISC_LOST_SAMPLES_BPF`: the user asked for these to go, with `--filter`.
const DROPPED_BY_A_FILTER: u16 = 1 << 15;

const CONVERT: &str = "turn it into folded stacks where it was recorded: perf script | stackcollapse-perf.pl";
const BIG_ENDIAN: Fault = ("this perf.data is from a big-endian machine", CONVERT);
const FIRST_VERSION: Fault = ("this perf.data is from a perf older than Linux 3.4", CONVERT);
const READS_COUNTERS: Fault = (
    "this perf.data has counters' values in its samples, which gmonr cannot read",
    "record it without the :S modifier",
);

pub fn is_perf_data(start: &[u8]) -> bool {
    [MAGIC, BIG_ENDIAN_MAGIC, FIRST_MAGIC].iter().any(|magic| start.starts_with(magic))
}

pub struct PerfData<'a> {
    path: PathBuf,
    pub events: Vec<Event>,
    /// Of the files that have samples, by the paths that the records use.
    pub build_ids: FxHashMap<PathBuf, Vec<u8>>,
    /// As `uname -r` prints it.
    pub kernel_release: Option<String>,
    abi: Option<&'static Abi>,
    /// In the order of time, each with its event and its time in nanoseconds.
    records: Vec<(u64, usize, Frame<'a>)>,
}

pub struct Event {
    /// As perf prints it, such as `cycles:u`.
    pub name: String,
    /// How many samples the file has of it, and how many more it says were dropped.
    pub samples: u64,
    pub lost_samples: u64,
    /// Whether it counts nanoseconds of CPU time.
    pub is_clock: bool,
    /// How many events a sample stands for, unless it says so itself.
    pub period: u64,
    pub leaves_out_the_kernel: bool,
    pub leaves_out_the_user: bool,
    /// Otherwise a sample has at most the callers that frame pointers lead to.
    pub copies_stacks: bool,
    pub has_times: bool,
    layout: RecordParseInfo,
}

impl<'a> PerfData<'a> {
    pub fn read(arena: &'a Arena, path: &Path, bytes: &'a [u8]) -> Result<Self> {
        Self::parse(arena, path, bytes).map_err(|(cause, hint)| Error::in_file(path, cause, hint))
    }

    fn parse(arena: &'a Arena, path: &Path, bytes: &'a [u8]) -> std::result::Result<Self, Fault> {
        if !bytes.starts_with(MAGIC) {
            return Err(if bytes.starts_with(BIG_ENDIAN_MAGIC) { BIG_ENDIAN } else { FIRST_VERSION });
        }
        let mut frames = framing::frames_of(bytes)?;
        frames.extend(framing::split(arena.keep(framing::unpack(&frames)?), DAMAGED)?);
        let header = match framing::is_piped(bytes) {
            true => PerfFileReader::parse_pipe(bytes).map(|reader| reader.perf_file),
            false => PerfFileReader::parse_file(Cursor::new(bytes)).map(|reader| reader.perf_file),
        };
        let header = header.map_err(|_| DAMAGED)?;
        let mut events: Vec<_> = header.event_attributes().iter().map(Event::of).collect();
        if events.iter().any(|event| event.layout.sample_format.contains(SampleFormat::READ)) {
            return Err(READS_COUNTERS);
        }
        let build_ids = header.build_ids().map_err(|_| DAMAGED)?.into_values();
        let machine = match header.arch() {
            Ok(Some("x86_64")) => Machine::X86_64,
            Ok(Some("aarch64" | "arm64")) => Machine::Aarch64,
            _ => Machine::Other,
        };
        let records = in_order_of_time(frames, &header, &events);
        for &(_, event, frame) in &records {
            events[event].count(frame);
        }
        Ok(Self {
            path: path.into(),
            build_ids: build_ids.map(|file| (as_path(&file.path).into(), file.build_id)).collect(),
            kernel_release: header.os_release().ok().flatten().map(Into::into),
            abi: Abi::of(machine),
            records,
            events,
        })
    }

    /// Each with its time in nanoseconds and its place in `events`.
    pub fn records(&self) -> impl Iterator<Item = Result<(u64, usize, Record)>> {
        self.records.iter().filter_map(|&(time, event, frame)| {
            let decoded = Record::decode(&self.events[event].raw(frame), self.abi);
            let decoded = decoded.map_err(|_| Error::in_file(&self.path, DAMAGED.0, DAMAGED.1));
            Some(decoded.transpose()?.map(|record| (time, event, record)))
        })
    }
}

/// perf writes each core's records in turn. Sorting them in place is much faster than the library's copying.
fn in_order_of_time<'a>(frames: Vec<Frame<'a>>, header: &PerfFile, events: &[Event]) -> Vec<(u64, usize, Frame<'a>)> {
    let descriptions = header.event_attributes().iter().enumerate();
    let event_of: FxHashMap<u64, usize> =
        descriptions.flat_map(|(event, it)| it.event_ids.iter().map(move |&id| (id, event))).collect();
    let (mut records, mut time) = (Vec::new(), 0);
    for frame in frames.into_iter().filter(|frame| frame.kind.is_builtin_type()) {
        // perf gives the id the same place in the records of all events.
        let event = events[0].raw(frame).id().and_then(|id| event_of.get(&id).copied()).unwrap_or(0);
        time = events[event].raw(frame).timestamp().unwrap_or(time);
        records.push((time, event, frame));
    }
    records.sort_by_key(|&(time, ..)| time);
    records
}

/// An old piped file does not name its events. The library's `PageFaults` is perf's `page-faults`.
fn name_of(kind: PerfEventType) -> String {
    let words = match kind {
        PerfEventType::Hardware(event, _) => format!("{event:?}"),
        PerfEventType::Software(event) => format!("{event:?}"),
        _ => "Events".into(),
    };
    let spell = |letter: char| letter.is_uppercase().then_some('-').into_iter().chain(letter.to_lowercase());
    words.chars().flat_map(spell).skip(1).collect()
}

impl Event {
    fn of(description: &AttributeDescription) -> Self {
        use SoftwareCounterType::{CpuClock, TaskClock};
        let attributes = &description.attr;
        let is_clock = matches!(attributes.type_, PerfEventType::Software(CpuClock | TaskClock));
        let period = match attributes.sampling_policy {
            SamplingPolicy::Period(period) => period.get(),
            SamplingPolicy::Frequency(rate) if is_clock => (1_000_000_000 / rate.max(1)).max(1),
            _ => 1,
        };
        Self {
            name: description.name.clone().unwrap_or_else(|| name_of(attributes.type_)),
            samples: 0,
            lost_samples: 0,
            is_clock,
            period,
            leaves_out_the_kernel: attributes.flags.contains(AttrFlags::EXCLUDE_KERNEL),
            leaves_out_the_user: attributes.flags.contains(AttrFlags::EXCLUDE_USER),
            copies_stacks: attributes.sample_format.contains(SampleFormat::STACK_USER),
            has_times: attributes.sample_format.contains(SampleFormat::TIME),
            layout: RecordParseInfo::new(attributes, Endianness::LittleEndian),
        }
    }

    fn count(&mut self, frame: Frame) {
        self.samples += u64::from(frame.kind == RecordType::SAMPLE);
        if let (RecordType::LOST_SAMPLES, Some(&lost)) = (frame.kind, frame.body.first_chunk())
            && frame.flags & DROPPED_BY_A_FILTER == 0
        {
            self.lost_samples = self.lost_samples.saturating_add(u64::from_le_bytes(lost));
        }
    }

    fn raw<'b>(&self, frame: Frame<'b>) -> RawEventRecord<'b> {
        RawEventRecord::new(frame.kind, frame.flags, frame.body.into(), self.layout)
    }
}
