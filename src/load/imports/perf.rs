//! Replays the records of `perf.data` files into a capture.

use std::path::Path;

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::gaps::Gaps;
use super::kernel_symbols::Kernel;
use super::mapped_files::{MappedFiles, Regions};
use crate::formats::perf::record::{FIRST_MARK, Mapping, RawSample, Record};
use crate::formats::perf::{Event, PerfData};
use crate::model::capture::{Activity, Capture, Code, Identity, KERNEL, Module, ModuleId, Sample, Thread, ThreadId};
use crate::model::metric::{DEFAULT_METRIC, Metric, MetricUnit};
use crate::model::note::Note;
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::symbols::binary::Binary;
use crate::symbols::unwind::{Unwinder, word_in};

/// perf's name for the kernel's mapping is this, and then a symbol whose address stands in place of a file offset.
const KERNEL_MAPPING: &str = "[kernel.kallsyms]";

pub struct ImportedCapture<'a> {
    pub capture: Capture,
    pub binaries: IndexVec<ModuleId, Binary<'a>>,
    pub notes: Vec<Note>,
}

pub struct PerfImporter<'a> {
    arena: &'a Arena,
    capture: Capture,
    samples: SampleTable,
    files: MappedFiles<'a>,
    unwinder: Unwinder,
    runs: usize,
    /// Of the first run, and whether any other had a different one.
    kernel: Option<Kernel>,
    has_several_kernels: bool,
    gaps: Gaps,
}

/// The processes of one file, as they are at the record that is being replayed.
#[derive(Default)]
struct Processes {
    by_pid: FxHashMap<u32, Process>,
    /// By their `tid`.
    names: FxHashMap<u32, String>,
    threads: FxHashMap<(u32, ModuleId), ThreadId>,
    /// Of the first sample, in nanoseconds.
    start: Option<u64>,
}

#[derive(Clone, Default)]
struct Process {
    regions: Regions,
    program: Option<ModuleId>,
}

fn metric_of(event: &Event) -> Metric {
    let name = metric_name(&event.name);
    if event.is_clock { Metric::cpu() } else { Metric::new(name, MetricUnit::Count, name) }
}

/// The cores of a hybrid processor add up, and modifiers are no part of the name: `cpu_core/cycles:P/` is `cycles`.
fn metric_name(event: &str) -> &str {
    let name = match event.split('/').collect_vec()[..] {
        [unit, name, _] if unit.starts_with("cpu_") => name,
        [name, ..] if !event.starts_with("cpu/") => name,
        _ => event,
    };
    let is_modifier = |text: &str| text.chars().all(|letter| "ukhIGHpPDWe".contains(letter));
    name.rsplit_once(':').filter(|(_, end)| is_modifier(end)).map_or(name, |(name, _)| name)
}

impl<'a> PerfImporter<'a> {
    pub fn new(arena: &'a Arena, program: Option<&Path>) -> Self {
        let files = MappedFiles::new(arena, program);
        let (capture, samples, runs, kernel, has_several_kernels, gaps) = Default::default();
        let unwinder = Unwinder::new(files.unknown, files.cut);
        Self { arena, capture, samples, files, unwinder, runs, kernel, has_several_kernels, gaps }
    }

    pub fn add_run(&mut self, path: &Path, data: &PerfData) -> Result<()> {
        let mut processes = Processes::default();
        let sampled = data.events.iter().filter(|event| !event.name.starts_with("dummy"));
        for event in sampled {
            self.capture.metrics.add(metric_of(event));
            if event.is_clock && self.capture.rate == 0 {
                self.capture.rate = (1e9 / event.period as f64).round().max(1.0) as u32;
            }
            self.gaps.copies_stacks |= event.copies_stacks;
        }
        // Two clocks may measure the same time, which must not count twice.
        let clock_for = |is_blind: fn(&Event) -> bool| data.events.iter().position(|it| it.is_clock && !is_blind(it));
        let clocks = [clock_for(|it| it.leaves_out_the_user), clock_for(|it| it.leaves_out_the_kernel)];
        self.gaps.lacks_kernel_time |= matches!(clocks, [Some(_), None]);
        // A sample can slip across the border of its mode.
        let clocks = [clocks[0].or(clocks[1]), clocks[1].or(clocks[0])];
        let metrics = data.events.iter().map(|event| self.capture.metrics.named(&metric_of(event).name)).collect_vec();
        for record in data.records() {
            let (time, event, record) = record?;
            match record {
                Record::Sample(raw) => {
                    let is_used = !data.events[event].is_clock || clocks[usize::from(raw.is_in_kernel)] == Some(event);
                    let Some(metric) = metrics[event].filter(|_| is_used) else { continue };
                    let sample = self.sample_of(&raw, &data.events[event], time, &mut processes);
                    self.samples.add(Sample { metric, ..sample });
                }
                Record::Mapped(mapping) => self.map(&mapping, path, data, &mut processes),
                Record::Started { thread, parent } => {
                    let name = processes.names.get(&parent.tid).cloned();
                    processes.names.insert(thread.tid, name.unwrap_or_default());
                    if thread.pid != parent.pid {
                        let copy = processes.by_pid.get(&parent.pid).cloned();
                        processes.by_pid.insert(thread.pid, copy.unwrap_or_default());
                    }
                }
                Record::Named { thread, name, is_exec } => {
                    processes.names.insert(thread.tid, name);
                    if is_exec {
                        processes.by_pid.remove(&thread.pid);
                    }
                }
                Record::Ended(_) => {}
                Record::Lost(count) => self.gaps.lost = self.gaps.lost.saturating_add(count),
                Record::Throttled => self.gaps.is_throttled = true,
            }
        }
        self.runs += 1;
        Ok(())
    }

    fn map(&mut self, mapping: &Mapping, path: &Path, data: &PerfData, processes: &mut Processes) {
        let build_id_of =
            |path: &Path| mapping.build_id.as_ref().or(data.build_ids.get(path)).filter(|id| !id.is_empty());
        if !mapping.is_kernel {
            let module = self.files.module_of(&mapping.path, build_id_of(&mapping.path).map(Vec::as_slice), path);
            let process = processes.by_pid.entry(mapping.pid).or_default();
            process.regions.add(mapping, module, &self.files);
            process.program.get_or_insert(module);
        } else if let Some(symbol) = mapping.path.to_string_lossy().strip_prefix(KERNEL_MAPPING) {
            let (build_id, release) = (build_id_of(KERNEL_MAPPING.as_ref()).cloned(), data.kernel_release.clone());
            let kernel = Kernel { build_id, release, landmark: (symbol.into(), mapping.file_offset) };
            self.has_several_kernels |= self.kernel.as_ref().is_some_and(|first| *first != kernel);
            self.kernel.get_or_insert(kernel);
        }
    }

    fn sample_of(&mut self, raw: &RawSample, event: &Event, time: u64, processes: &mut Processes) -> Sample {
        let process = processes.by_pid.entry(raw.thread.pid).or_default();
        let frames = self.frames_of(raw, &process.regions);
        let stack = frames.iter().rev().fold(None, |caller, &frame| Some(self.capture.stacks.push(caller, frame)));

        let program = process.program.unwrap_or(self.files.kernel);
        let thread = *processes.threads.entry((raw.thread.tid, program)).or_insert_with(|| {
            let identity = Identity { pid: Some(raw.thread.pid), tid: Some(raw.thread.tid), ..Identity::of(program) };
            self.capture.threads.push(Thread { run: self.runs, has_stacks: true, identity: Some(identity) })
        });
        if let (Some(identity), Some(name)) =
            (&mut self.capture.threads[thread].identity, processes.names.get(&raw.thread.tid))
        {
            identity.name.clone_from(name);
        }

        let period = raw.period.unwrap_or(event.period) as f64;
        let weight = if event.is_clock { weight_of_time(period, self.capture.rate) } else { period };
        let seconds = time.saturating_sub(*processes.start.get_or_insert(time)) as f64 / 1e9;
        self.gaps.taken += 1;
        Sample {
            activity: if raw.is_in_kernel { Activity::InKernel } else { Activity::Running },
            slice: event.has_times.then(|| Slice::at(seconds)),
            ..Sample::new(thread, stack.expect("there is a frame"), DEFAULT_METRIC, 1.0).scaled(weight)
        }
    }

    /// The innermost comes first, and there is at least one.
    fn frames_of(&mut self, raw: &RawSample, regions: &Regions) -> Vec<Code> {
        let cut = Code::at(self.files.cut, 0);
        let (of_kernel, of_user) = raw.chains();
        let mut in_kernel = of_kernel.iter().copied().filter(|&entry| entry < FIRST_MARK).collect_vec();
        if in_kernel.is_empty() && raw.is_in_kernel {
            in_kernel.extend(raw.address);
        }
        let callers_last_byte = |(depth, address): (usize, &u64)| address.wrapping_sub((depth > 0).into());
        let mut frames =
            in_kernel.iter().enumerate().map(callers_last_byte).map(|at| Code::at(self.files.kernel, at)).collect_vec();

        let space = &mut (regions, &self.files);
        match raw.registers.filter(|_| !raw.stack.is_empty()) {
            Some(registers) => {
                let start = registers.stack_pointer().unwrap_or(0);
                frames.extend(self.unwinder.unwind(registers, &|address| word_in(&raw.stack, start, address), space));
            }
            None => frames.extend(self.unwinder.check_callchain(of_user, space)),
        }
        if frames.is_empty() || (raw.callchain.is_empty() && raw.stack.is_empty() && frames.last() != Some(&cut)) {
            frames.push(cut);
        }
        frames
    }

    /// The program is the executable with the most samples.
    pub fn finish(mut self, path: &Path, debug_file: Option<&Path>) -> Result<ImportedCapture<'a>> {
        self.capture.samples = self.samples.samples().collect();
        let program_of = |sample: &Sample| self.capture.threads[sample.thread].identity.as_ref().map(|it| it.program);
        let programs = self.capture.samples.iter().filter_map(|sample| Some((program_of(sample)?, sample.weight)));
        let weights = programs.into_grouping_map().sum().into_iter().sorted_by_key(|&(program, _)| program);
        let Some((program, _)) = weights.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            let hint = "record for longer, or at a higher rate with `perf record -F`";
            return Err(Error::in_file(path, "this perf.data has no samples", hint));
        };
        let notes = self.gaps.notes(&self.capture, &self.files);

        let mut used: IndexVec<ModuleId, ModuleId> = index_vec![program];
        let mut capture = Capture { rate: self.capture.rate, ..Capture::default() };
        let mut numbers = FxHashMap::from_iter([(program, ModuleId::new(0))]);
        capture.add(
            &self.capture,
            |thread| Some(thread.run),
            |old| *numbers.entry(old).or_insert_with(|| used.push(old)),
        );
        let mut binaries = IndexVec::new();
        for &old in &used {
            let binary = self.open(old, debug_file.filter(|_| old == program))?;
            capture.modules.push(Module { path: binary.path.clone(), origin: self.files.all[old].origin.clone() });
            binaries.push(binary);
        }
        Ok(ImportedCapture { capture, binaries, notes })
    }

    fn open(&self, module: ModuleId, debug_file: Option<&Path>) -> Result<Binary<'a>> {
        let code = self.capture.stacks.iter().map(|(_, stack)| stack.top).filter(|code| code.module == module);
        let addresses = code.map(|code| code.start);
        let file = &self.files.all[module];
        if let Some(kernel) = self.kernel.as_ref().filter(|_| module == self.files.kernel && !self.has_several_kernels)
        {
            let mut binary = Binary::without_file(self.arena, KERNEL.as_ref());
            binary.add_names(kernel.functions_at(addresses).into_iter().map(|(start, name)| (start..start, name)));
            return Ok(binary);
        }
        let Some((path, _)) = &file.found else { return Ok(Binary::without_file(self.arena, &file.origin)) };
        let mut binary = Binary::open(self.arena, path, debug_file)?;
        // In perf's cache, every file is called `elf`.
        if path.file_name() != file.origin.file_name() {
            binary.path = file.origin.clone();
        }
        binary.name_stripped_code(addresses);
        Ok(binary)
    }
}

/// A period of nanoseconds in samples at `rate`. The rounding of the two must not turn one sample into 0.999999.
fn weight_of_time(period: f64, rate: u32) -> f64 {
    (period * f64::from(rate) / 1e5).round() / 1e4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_events_name_loses_its_modifiers_and_its_kind_of_core() {
        for (written, meant) in [
            ("cycles:Pu", "cycles"),
            ("cpu_atom/cycles:P/", "cycles"),
            ("cpu_core/instructions/u", "instructions"),
            ("page-faults/period=5/", "page-faults"),
            ("sched:sched_switch", "sched:sched_switch"),
        ] {
            assert_eq!(metric_name(written), meant);
        }
    }
}
