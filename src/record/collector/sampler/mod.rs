//! The kernel's sampler, `perf_event_open`. It needs nothing inside the program, and never stops or signals it.

mod counters;
mod ring;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use linux_perf_data::Endianness;
use linux_perf_data::linux_perf_event_reader::{PerfEventAttr, RawEventRecord, RecordParseInfo};
use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::ioctls;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::arch::Abi;
use crate::formats::perf::record::{HEADER_BYTES, Record, ThreadNumbers, header_of};
use crate::record::events::Event;
use crate::record::settings::{Access, Settings};
use crate::support::error::{Error, Result};
use counters::{Counter, ProcessorCounters, Target, ThreadCounter, Unit};
use ring::Ring;

/// Samples a second of an event. The kernel adjusts the period to that, unless the period is fixed.
const EVENT_RATE: u32 = 1000;
/// How fast those of a fixed period can come in a burst.
const BURST_RATE: u32 = 10_000;
/// A thread's first sample comes after a whole period. Without the runtime, nothing else sees a brief thread.
const RATE_WITHOUT_THE_RUNTIME: u32 = 1000;
/// Rings count against the user's limit on locked memory, which the program may need too.
const BYTES_OF_ALL_RINGS: usize = 4 << 20;
const MIN_RING_BYTES: usize = 256 << 10;
const MAX_RING_BYTES: usize = 2 << 20;
/// A ring should hold the samples of this long. Each takes the room of its largest copy of the stack.
const RING_SECONDS: f64 = 0.06;
const MIN_STACK_BYTES: usize = 8 << 10;
const MAX_STACK_BYTES: usize = 63 << 10;
/// The runtime takes the deeper stacks.
const MAX_STACK_BYTES_BESIDE_THE_RUNTIME: usize = 24 << 10;

/// A record, its time, and the number of its event among those that the user asked for, unless it is the clock's.
pub type Timed = (u64, Option<usize>, Record);

#[derive(Clone, Copy, Default)]
pub struct KernelClock {
    pub rate: u32,
    /// How much of the stack each sample has.
    pub stack_bytes: u64,
    /// Whether it gives the samples that fall within the kernel.
    pub sees_the_kernel: bool,
    /// Each core counts towards a thread's next sample by itself.
    pub cores: usize,
    /// Whether it keeps a count of the records that found their ring full, as it can from Linux 6.0 on.
    pub counts_losses: bool,
}

#[derive(Default)]
pub struct Sampler {
    pub clock: KernelClock,
    /// The clock, and then the events.
    streams: Vec<Stream>,
    /// By the kernel's number for each descriptor.
    stream_of: FxHashMap<u64, usize>,
    units: Vec<Unit>,
    /// By their core, each with the descriptor that it belongs to.
    rings: BTreeMap<i32, (Ring, i32)>,
    ring_bytes: usize,
    pub processor: Option<ProcessorCounters>,
    /// For each event that the user asked for, unless the process was running already.
    thread_counters: Vec<ThreadCounter>,
    /// The records before this time have been handed out.
    taken_until: u64,
    /// What the rings have told of. They tell of a loss only before their next record.
    lost_records: u64,
    throttles: u64,
    /// What was taken from the rings while threads were being attached to.
    early: Vec<Timed>,
    /// The process that was already running, and its threads.
    pub attached: Option<(u32, Vec<u32>)>,
}

/// The samples of one event.
struct Stream {
    event: Event,
    attributes: perf_event_attr,
    layout: RecordParseInfo,
    /// One for each target.
    counters: Vec<Counter>,
}

/// Why the kernel would not do it, and for which of the streams.
type Refusal = (io::Error, usize);

/// A loop whose period is a round number would be sampled at the same few points of each turn.
fn largest_prime_up_to(limit: u32) -> u32 {
    (2..=limit).rev().find(|&number| (2..=number.isqrt()).all(|divisor| number % divisor != 0)).unwrap_or(limit)
}

fn setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

impl Sampler {
    pub fn open(settings: &Settings, tick_rate: u32, access: Access) -> Result<Self> {
        let most = setting("perf_event_max_sample_rate");
        let usual = match access {
            Access::Preload => tick_rate * 108 / 100,
            _ => most.map_or(RATE_WITHOUT_THE_RUNTIME, |most| most.min(RATE_WITHOUT_THE_RUNTIME.into()) as u32),
        };
        let rate = largest_prime_up_to(settings.frequency.unwrap_or(usual));
        if let Some(most) = most.filter(|&most| i64::from(rate) > most) {
            let cause = format!("the kernel takes at most {most} samples a second (kernel.perf_event_max_sample_rate)");
            return Err(Error::new(cause, "give -F a lower rate"));
        }
        let cores = counters::units().iter().map(|unit| unit.cores.len()).sum::<usize>();
        let mut ring_bytes = (1 << (BYTES_OF_ALL_RINGS / cores.max(1)).ilog2()).clamp(MIN_RING_BYTES, MAX_RING_BYTES);
        let mut clock = KernelClock { rate, stack_bytes: 0, sees_the_kernel: true, cores, counts_losses: true };
        // Each refusal makes it ask for less.
        loop {
            clock.stack_bytes = stack_bytes_for(settings, rate, ring_bytes, access);
            let mut sampler = Self::new(settings, clock, ring_bytes);
            let Err((error, stream)) = sampler.start(access) else { return sampler.check_events().map(|()| sampler) };
            match error.raw_os_error() {
                Some(libc::EACCES) if clock.sees_the_kernel => clock.sees_the_kernel = false,
                Some(libc::EINVAL) if clock.counts_losses => clock.counts_losses = false,
                _ if error.kind() == io::ErrorKind::OutOfMemory && ring_bytes > MIN_RING_BYTES => ring_bytes /= 2,
                _ => return Err(explain(&error, &sampler.streams[stream].event, settings, access)),
            }
        }
    }

    fn new(settings: &Settings, clock: KernelClock, ring_bytes: usize) -> Self {
        let stream_of = |event: Event| {
            let attributes = attributes_of(&event, clock);
            Stream { event, attributes, layout: layout_of(attributes), counters: Vec::new() }
        };
        let streams = [Event::cpu_time()].into_iter().chain(settings.events.clone()).map(stream_of).collect();
        Self { clock, streams, units: counters::units(), ring_bytes, ..Self::default() }
    }

    fn start(&mut self, access: Access) -> std::result::Result<(), Refusal> {
        let Access::Attach(pid) = access else {
            self.add(Target::Children)?;
            for (index, stream) in self.streams.iter().enumerate().skip(1) {
                let counter = ThreadCounter::open(&stream.event, &self.units, self.clock.sees_the_kernel);
                self.thread_counters.push(counter.map_err(|error| (error, index))?);
            }
            self.processor = Some(ProcessorCounters::open(&self.units, self.clock.sees_the_kernel));
            return Ok(());
        };
        allow_all_descriptors();
        // A thread that starts meanwhile is covered only if its creator was, and the kernel has then told of it.
        let (mut covered, mut threads) = (FxHashSet::default(), Vec::new());
        loop {
            let listed = threads_of(pid).map_err(|error| (error, 0))?;
            self.early = self.records_before(u64::MAX);
            covered.extend(self.early.iter().filter_map(|(_, _, record)| match record {
                Record::Started { thread, .. } => Some(thread.tid),
                _ => None,
            }));
            let new: Vec<_> = listed.into_iter().filter(|&tid| covered.insert(tid)).collect();
            if new.is_empty() {
                self.attached = Some((pid, threads));
                return Ok(());
            }
            for tid in new {
                match self.add(Target::Thread(tid)) {
                    Err((error, _)) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    added => added.map(|()| threads.push(tid))?,
                }
            }
        }
    }

    /// Threads that are started later can inherit an event only if it is tied to one core.
    fn add(&mut self, target: Target) -> std::result::Result<(), Refusal> {
        for (index, stream) in self.streams.iter_mut().enumerate() {
            stream.counters.push(Counter(Vec::new()));
            for (unit, &core) in self.units.iter().flat_map(|unit| unit.cores.iter().map(move |core| (unit, core))) {
                let opened = counters::open(stream.attributes, &stream.event, unit, Some(core), target);
                let file = opened.map_err(|error| (error, index))?;
                let id = connect(&file, core, &mut self.rings, self.ring_bytes).map_err(|error| (error, index))?;
                self.stream_of.insert(id, index);
                stream.counters.last_mut().expect("it was just added").0.push(file);
            }
        }
        Ok(())
    }

    fn check_events(&self) -> Result<()> {
        let mut events = self.streams.iter().map(|stream| &stream.event);
        let Some(hidden) = events.find(|event| event.happens_in_the_kernel() && !self.clock.sees_the_kernel) else {
            return Ok(());
        };
        let cause =
            format!("{} happen in the kernel, which kernel.perf_event_paranoid hides from this user", hidden.name);
        Err(Error::new(cause, "set it to 1, or see where threads block with `gmonr top --waiting`"))
    }

    /// Leaves a ring three quarters empty.
    pub fn pause(&self) -> Duration {
        let of_events =
            self.streams[1..].iter().map(|it| if it.event.period().is_some() { BURST_RATE } else { EVENT_RATE });
        let rates = f64::from(self.clock.rate + of_events.sum::<u32>());
        Duration::from_secs_f64(self.ring_bytes as f64 / self.clock.stack_bytes as f64 / rates / 4.0)
    }

    /// In the order of their times, which are of the monotonic clock.
    pub fn records_before(&mut self, limit: u64) -> Vec<Timed> {
        let mut records = std::mem::take(&mut self.early);
        self.taken_until = limit;
        for (ring, _) in self.rings.values() {
            ring.drain(|bytes| {
                let (kind, flags, _) = header_of(*bytes.first_chunk().expect("a record has a header"));
                let parsed_as = |stream: usize| {
                    RawEventRecord::new(kind, flags, bytes[HEADER_BYTES..].into(), self.streams[stream].layout)
                };
                // The id has the same place in the records of all events.
                let stream = parsed_as(0).id().and_then(|id| self.stream_of.get(&id).copied()).unwrap_or(0);
                let time = parsed_as(stream).timestamp().unwrap_or(0);
                if time < limit {
                    match Record::decode(&parsed_as(stream), Some(Abi::HOST)) {
                        Ok(Some(Record::Lost(count))) => self.lost_records += count,
                        Ok(Some(Record::Throttled)) => self.throttles += u64::from(stream == 0),
                        Ok(Some(record)) => records.push((time, stream.checked_sub(1), record)),
                        _ => {}
                    }
                }
                time < limit
            });
        }
        records.sort_by_key(|&(time, ..)| time);
        records
    }

    /// The CPU time that the clock's samples would have stood for, had the kernel not dropped them.
    pub fn lost_seconds(&self) -> f64 {
        let counted = self.streams[0].counters.iter().map(Counter::lost_records).sum();
        let lost = if self.clock.counts_losses { counted } else { self.lost_records };
        (lost + self.throttles) as f64 / f64::from(self.clock.rate)
    }

    /// Each thread that has ended since the last call and whose samples have all been handed out, with its count of one
    /// of the events that the user asked for.
    pub fn take_thread_counts(&mut self, event: usize) -> Vec<(ThreadNumbers, f64)> {
        self.thread_counters.get_mut(event).map_or(Vec::new(), |counter| counter.take_before(self.taken_until))
    }

    /// How often each event that the user asked for has happened.
    pub fn event_totals(&self) -> Vec<f64> {
        self.streams[1..].iter().map(|stream| stream.counters.iter().filter_map(Counter::total).sum()).collect()
    }
}

fn stack_bytes_for(settings: &Settings, rate: u32, ring_bytes: usize, access: Access) -> u64 {
    let all_rates = f64::from(rate) + f64::from(EVENT_RATE) * settings.events.len() as f64;
    let is_only_a_clock = access == Access::Preload && settings.events.is_empty();
    let most = if is_only_a_clock { MAX_STACK_BYTES_BESIDE_THE_RUNTIME } else { MAX_STACK_BYTES };
    ((ring_bytes as f64 / (all_rates * RING_SECONDS)) as usize).clamp(MIN_STACK_BYTES, most) as u64 & !7
}

fn attributes_of(event: &Event, clock: KernelClock) -> perf_event_attr {
    use bindings::*;
    let mut attributes = counters::attributes(clock.sees_the_kernel);
    let fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attributes.sample_type = (fields | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER).into();
    attributes.set_exclude_callchain_kernel(1);
    attributes.sample_regs_user = Abi::HOST.perf_register_mask();
    attributes.sample_stack_user = clock.stack_bytes as u32;
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    // Nobody waits for the ring, so waking anybody would be wasted.
    attributes.set_watermark(1);
    attributes.wakeup_watermark = u32::MAX;
    if *event == Event::cpu_time() {
        attributes.read_format = if clock.counts_losses { PERF_FORMAT_LOST.into() } else { 0 };
        attributes.sample_period = 1_000_000_000 / u64::from(clock.rate);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
    } else if let Some(period) = event.period() {
        // If the samples were to tell their period, the kernel would take one for every event.
        attributes.sample_period = period;
    } else {
        attributes.sample_type |= u64::from(PERF_SAMPLE_PERIOD);
        attributes.set_freq(1);
        attributes.sample_freq = EVENT_RATE.into();
    }
    attributes
}

fn layout_of(mut attributes: perf_event_attr) -> RecordParseInfo {
    attributes.size = size_of::<perf_event_attr>() as u32;
    // SAFETY: it consists of numbers, with no padding.
    let bytes =
        unsafe { std::slice::from_raw_parts((&raw const attributes).cast::<u8>(), size_of::<perf_event_attr>()) };
    let (parsed, _) = PerfEventAttr::parse::<_, byteorder::LittleEndian>(bytes).expect("it is what the kernel takes");
    RecordParseInfo::new(&parsed, Endianness::LittleEndian)
}

/// Sends an event's records to its core's ring, and gives the number that they will carry.
fn connect(event: &File, core: i32, rings: &mut BTreeMap<i32, (Ring, i32)>, ring_bytes: usize) -> io::Result<u64> {
    let checked = |result| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    let mut id = 0;
    // SAFETY: the descriptors are open, and the number has room.
    unsafe {
        checked(ioctls::ID(event.as_raw_fd(), &mut id))?;
        if let Some(&(_, owner)) = rings.get(&core) {
            return checked(ioctls::SET_OUTPUT(event.as_raw_fd(), owner)).map(|()| id);
        }
    }
    rings.insert(core, (Ring::of(event, ring_bytes)?, event.as_raw_fd()));
    Ok(id)
}

fn threads_of(pid: u32) -> io::Result<Vec<u32>> {
    Ok(fs::read_dir(format!("/proc/{pid}/task"))?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect())
}

/// Each thread takes one for each core.
fn allow_all_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn explain(error: &io::Error, event: &Event, settings: &Settings, access: Access) -> Error {
    let is_unknown =
        matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL | libc::ENODEV));
    if event.is_of_the_processor() && is_unknown {
        let cause =
            format!("this machine has no counter that can sample {} (most virtual machines have none)", event.name);
        return Error::new(cause, "the kernel's own events, such as page-faults, work everywhere, and so does -F");
    }
    let level = setting("perf_event_paranoid");
    let stated = match (level, error.raw_os_error()) {
        (_, Some(libc::EMFILE)) => "each thread takes one for each core".into(),
        (Some(level), _) => format!("kernel.perf_event_paranoid is {level}"),
        (None, _) => "this kernel has no kernel.perf_event_paranoid".into(),
    };
    let remedy = match (level, error.raw_os_error(), access) {
        (Some(3..), ..) => "set it to 2",
        (_, Some(libc::EACCES), Access::Attach(_)) => "run gmonr as the user who owns the process",
        (_, Some(libc::EMFILE), _) => "raise `ulimit -n`",
        (_, None, _) => "raise `ulimit -l`",
        _ => "allow that system call in the container's seccomp profile",
    };
    let without = match (access, settings.option_for_the_kernel()) {
        (Access::Attach(_), _) | (_, None) => {
            "start the program with `gmonr run -- PROGRAM`, which works without it".into()
        }
        (_, Some(option)) => format!("leave out {option}, and gmonr samples CPU time at the kernel's tick"),
    };
    Error::new(format!("the kernel refuses perf_event_open: {error}, and {stated}"), format!("{remedy}, or {without}"))
}
