//! Replays the records of `perf.data` files into a capture.

use std::path::{Path, PathBuf};

use index_vec::IndexVec;
use itertools::Itertools;

use super::events::{Gaps, metric_names};
use super::mapped_files::{Kernel, MappedFiles};
use crate::formats::perf::record::{Mapping, RawSample, Record};
use crate::formats::perf::{Event, PerfData};
use crate::load::modules::{addresses_in, open_module, with_used_modules};
use crate::model::capture::{Activity, Capture, KERNEL, Module, ModuleId, Sample};
use crate::model::metric::{Metric, MetricId, MetricUnit};
use crate::model::note::Note;
use crate::model::time::Slice;
use crate::replay::{Builder, Modules, Processes, Replay};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::saturating_sum;
use crate::symbols::binary::Binary;

/// perf's name for the kernel's mapping is this, and then a symbol whose address stands in place of a file offset.
const KERNEL_MAPPING: &str = "[kernel.kallsyms]";
const LOST_SAMPLES: &str = "[lost samples]";

pub struct ImportedCapture<'a> {
    pub capture: Capture,
    pub binaries: IndexVec<ModuleId, Binary<'a>>,
    pub notes: Vec<Note>,
}

pub struct PerfImporter<'a> {
    arena: &'a Arena,
    /// An executable that the user named.
    program: Option<PathBuf>,
    replay: Replay,
    /// Of the first run, and whether any other had a different one.
    kernel: Option<Kernel>,
    has_several_kernels: bool,
    gaps: Gaps,
}

impl<'a> PerfImporter<'a> {
    pub fn new(arena: &'a Arena, program: Option<&Path>) -> Self {
        let modules = Modules::new(MappedFiles { recording: PathBuf::new(), program: None });
        let (program, replay) = (program.map(Into::into), Replay::new(modules, Builder::default()));
        Self { arena, program, replay, kernel: None, has_several_kernels: false, gaps: Gaps::default() }
    }

    pub fn add_run(&mut self, path: &Path, data: &PerfData) -> Result<()> {
        self.replay.modules.finder = Box::new(MappedFiles { recording: path.into(), program: self.program.clone() });
        let metrics = self.add_metrics(&data.events);
        // Two clocks may measure the same time, which must not count twice.
        let clock_for = |is_blind: fn(&Event) -> bool| data.events.iter().position(|it| it.is_clock && !is_blind(it));
        let clocks = [clock_for(|it| it.leaves_out_the_user), clock_for(|it| it.leaves_out_the_kernel)];
        self.gaps.lacks_kernel_time |= matches!(clocks, [Some(_), None]);
        // A sample can slip across the border of its mode.
        let clocks = [clocks[0].or(clocks[1]), clocks[1].or(clocks[0])];

        let (mut processes, mut first_sample) = (Processes::default(), None);
        let (mut taken, mut lost) = (vec![None; data.events.len()], 0_u64);
        for record in data.records() {
            let (time, index, record) = record?;
            let event = &data.events[index];
            match record {
                Record::Sample(raw) => {
                    let is_used = !event.is_clock || clocks[usize::from(raw.is_in_kernel)] == Some(index);
                    let Some(metric) = metrics[index].filter(|_| is_used) else { continue };
                    let seconds = time.saturating_sub(*first_sample.get_or_insert(time)) as f64 / 1e9;
                    let sample = self.add_sample(&raw, event, metric, seconds, &mut processes);
                    if sample.weight > 0.0 {
                        taken[index] = Some((sample, sample.weight + taken[index].map_or(0.0, |(_, sum)| sum)));
                    }
                }
                Record::Mapped(mapping) if mapping.is_kernel => self.add_kernel(&mapping, data),
                Record::Mapped(mapping) => {
                    let build_id = build_id_of(&mapping, &mapping.path, data);
                    processes.apply(&Record::Mapped(Mapping { build_id, ..mapping }), 0.0, &mut self.replay);
                }
                Record::Lost(count) => lost = lost.saturating_add(count),
                Record::Throttled => self.gaps.is_throttled = true,
                other => processes.apply(&other, 0.0, &mut self.replay),
            }
        }
        self.add_lost_samples(&data.events, &taken, lost);
        self.close_threads(processes);
        Ok(())
    }

    /// Gives the metric of each event, unless it only carries other records. One with samples comes first.
    fn add_metrics(&mut self, events: &[Event]) -> Vec<Option<MetricId>> {
        let names = metric_names(&events.iter().map(|event| event.name.as_str()).collect_vec());
        let (builder, mut metrics) = (&mut self.replay.builder, vec![None; events.len()]);
        for (index, event) in events.iter().enumerate().sorted_by_key(|(_, event)| event.samples == 0) {
            if event.name.starts_with("dummy") {
                continue;
            }
            let name = &names[index];
            let metric = if event.is_clock { Metric::cpu() } else { Metric::new(name, MetricUnit::Count, name) };
            metrics[index] = Some(builder.metrics.add(metric));
            if event.is_clock && builder.rate == 0 {
                builder.rate = (1e9 / event.period as f64).round().max(1.0) as u32;
            }
            self.gaps.copies_stacks |= event.copies_stacks;
        }
        metrics
    }

    /// Gives the samples that perf lost a row of their own, so that the totals are whole. `taken` has for each event its
    /// last sample and the sum of all their weights. `unassigned` are those that the kernel reported without an event.
    fn add_lost_samples(&mut self, events: &[Event], taken: &[Option<(Sample, f64)>], unassigned: u64) {
        let all: u64 = events.iter().map(|event| event.samples).sum();
        // A newer perf adds each event's total at the end, which repeats what the kernel has reported.
        let assigned = saturating_sum(events.iter().map(|event| event.lost_samples));
        let unassigned_share = unassigned.saturating_sub(assigned) as f64 / all as f64;
        self.gaps.taken += all;
        self.gaps.lost = self.gaps.lost.saturating_add(assigned.max(unassigned));
        for (event, &taken) in events.iter().zip(taken) {
            let share = event.lost_samples as f64 / event.samples as f64 + unassigned_share;
            if let Some((last, weight)) = taken.filter(|_| share > 0.0) {
                let (stack, activity) = (self.replay.labelled(LOST_SAMPLES), Activity::Running);
                self.replay.builder.add(Sample { stack, activity, ..last.part(share * weight / last.weight) });
            }
        }
    }

    fn add_kernel(&mut self, mapping: &Mapping, data: &PerfData) {
        if let Some(symbol) = mapping.path.to_string_lossy().strip_prefix(KERNEL_MAPPING) {
            let (build_id, release) =
                (build_id_of(mapping, KERNEL_MAPPING.as_ref(), data), data.kernel_release.clone());
            let kernel = Kernel { build_id, release, landmark: (symbol.into(), mapping.file_offset) };
            self.has_several_kernels |= self.kernel.as_ref().is_some_and(|first| *first != kernel);
            self.kernel.get_or_insert(kernel);
        }
    }

    fn add_sample(
        &mut self,
        raw: &RawSample,
        event: &Event,
        metric: MetricId,
        seconds: f64,
        processes: &mut Processes,
    ) -> Sample {
        let (replay, process) = (&mut self.replay, processes.with_pid_or_new(raw.thread.pid));
        let thread = process.thread_or_new(raw.thread.tid, seconds, &mut replay.builder).id;
        let unwound = replay.unwind_sample(raw, &mut process.space);
        let stack = replay.stack_of_sample(raw, unwound, &mut process.space);
        let period = raw.period.unwrap_or(event.period) as f64;
        let sample = if event.is_clock {
            Sample::new(thread, stack, metric, 1.0).scaled(weight_of_time(period, replay.builder.rate))
        } else {
            Sample::of_events(thread, stack, metric, period)
        };
        let slice = event.has_times.then(|| Slice::at(seconds));
        let sample = Sample { activity: raw.activity(), slice, ..sample };
        replay.builder.add(sample);
        sample
    }

    /// Only those that have samples are kept.
    fn close_threads(&mut self, processes: Processes) {
        let Replay { modules, builder, .. } = &mut self.replay;
        for mut process in processes.all.into_values() {
            process.space.name_generated_code(false, modules);
            process.space.program.get_or_insert(modules.kernel);
            for thread in &process.threads {
                if !builder.is_empty(thread.id) {
                    builder.close_thread(thread.id, process.identity_of(thread, modules));
                }
            }
        }
        builder.run += 1;
    }

    pub fn finish(self, path: &Path, debug_file: Option<&Path>) -> Result<ImportedCapture<'a>> {
        let mut capture = with_used_modules(&self.replay.capture());
        if capture.samples.is_empty() {
            let hint = "record for longer, or at a higher rate with `perf record -F`";
            return Err(Error::in_file(path, "this perf.data has no samples", hint));
        }
        let (notes, mut binaries) = (self.gaps.notes(&capture), IndexVec::new());
        for module in capture.modules.indices() {
            let binary = self.open(&capture, module, debug_file.filter(|_| module == 0))?;
            capture.modules[module].path = binary.path.clone();
            binaries.push(binary);
        }
        Ok(ImportedCapture { capture, binaries, notes })
    }

    fn open(&self, capture: &Capture, module: ModuleId, debug_file: Option<&Path>) -> Result<Binary<'a>> {
        let (Module { path, origin }, addresses) = (&capture.modules[module], addresses_in(capture, module));
        let mut binary = open_module(self.arena, origin, Some(path), debug_file)?;
        // In perf's cache, every file is called `elf`.
        if path.file_name() != origin.file_name() {
            binary.path = origin.clone();
        }
        match &self.kernel {
            Some(kernel) if origin.as_os_str() == KERNEL && !self.has_several_kernels => {
                binary.add_names(kernel.functions_at(addresses).into_iter().map(|(start, name)| (start..start, name)));
            }
            _ => binary.name_stripped_code(addresses),
        }
        Ok(binary)
    }
}

/// It is in the record, or else in the file's table under `path`.
fn build_id_of(mapping: &Mapping, path: &Path, data: &PerfData) -> Option<Vec<u8>> {
    mapping.build_id.as_ref().or(data.build_ids.get(path)).filter(|id| !id.is_empty()).cloned()
}

/// A period of nanoseconds in samples at `rate`. The rounding of the two must not turn one sample into 0.999999.
fn weight_of_time(period: f64, rate: u32) -> f64 {
    (period * f64::from(rate) / 1e5).round() / 1e4
}
