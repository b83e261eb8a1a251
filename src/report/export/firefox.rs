//! The Firefox Profiler's processed format, which Perfetto reads too.
//!
//! The crate that writes it has no way to state a frame's line or its depth of inlining. So each frame gets the number
//! of its place for an address, and those columns are filled in afterwards. So are the weights, which it limits to
//! 32-bit integers.

use std::io::{self, Write};
use std::sync::Arc;

use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, FrameFlags, FrameInfo, LibraryHandle, LibraryInfo,
    ProcessHandle, ReferenceTimestamp, SamplingInterval, StackHandle, Symbol, SymbolTable, ThreadHandle, Timestamp,
    WeightType,
};
use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::Export;
use crate::model::capture::Identity;
use crate::model::metric::MetricUnit;
use crate::model::profile::{FrameId, LocationId, ModuleId, Profile, Sample, SourceLine, StackId, ThreadId};
use crate::model::sample::Activity;
use crate::query;
use crate::support::text::lossy;

/// A frame, at one of its lines.
type Place<'p> = (FrameId, Option<&'p SourceLine>);

struct Writer<'p> {
    profile: &'p Profile,
    output: fx::Profile,
    places: IndexSet<Place<'p>>,
    libraries: IndexVec<ModuleId, LibraryHandle>,
    processes: FxHashMap<(usize, usize, Option<u32>, ModuleId), ProcessHandle>,
    /// For the user's code, for other code, and for time off the CPU.
    categories: [CategoryHandle; 3],
}

fn timestamp(seconds: f64) -> Timestamp {
    Timestamp::from_millis_since_reference(1000.0 * seconds)
}

/// From the outermost frame inwards.
fn places_at(profile: &Profile, location: LocationId) -> Vec<Place<'_>> {
    let location = &profile.locations[location];
    let lines = profile.lines_from(location.frame, location.line.as_ref()).map(|(_, line)| line);
    let mut places: Vec<_> = profile.inline_chain(location.frame).zip(lines).collect();
    places.reverse();
    places
}

impl<'e> Export<'e> {
    pub(super) fn write_firefox(&self, out: &mut dyn Write) -> io::Result<()> {
        let (view, total) = (&self.times.view, &self.times.total);
        let (mut writer, mut weights) = (Writer::new(self), Vec::new());
        for (id, ticks) in query::ticks(view) {
            let thread = writer.add_thread(id, ticks.first().map_or(0.0, |tick| tick.seconds));
            if total.metric.unit == MetricUnit::Bytes {
                writer.output.set_thread_samples_weight_type(thread, WeightType::Bytes);
            }
            let mut stacks = FxHashMap::default();
            for tick in ticks {
                let stack = writer.stack_of(thread, &tick.sample, &mut stacks);
                let on_cpu = total.seconds(tick.weight).filter(|_| tick.sample.activity.is_on_cpu());
                let cpu_delta = CpuDelta::from_millis(1000.0 * on_cpu.unwrap_or(0.0));
                writer.output.add_sample(thread, timestamp(tick.seconds), stack, cpu_delta, weights.len() as i32);
                weights.push(tick.weight);
            }
        }
        let mut document = serde_json::to_value(&writer.output)?;
        for thread in document["threads"].as_array_mut().into_iter().flatten() {
            writer.fill_in_places(thread);
            for weight in thread["samples"]["weight"].as_array_mut().into_iter().flatten() {
                *weight = weights[weight.as_u64().unwrap_or(0) as usize].into();
            }
        }
        Ok(serde_json::to_writer(out, &document)?)
    }
}

impl<'p> Writer<'p> {
    fn new(export: &Export<'p>) -> Self {
        let profile = export.times.profile;
        let interval = SamplingInterval::from_hz(export.times.total.rate.unwrap_or(1) as f32);
        let order = if profile.has_clock() { "" } else { " (no clock: the order of the samples means nothing)" };
        let start = ReferenceTimestamp::from_millis_since_unix_epoch(0.0);
        let mut output = fx::Profile::new(&(export.title() + order), start, interval);
        output.set_symbolicated(true);
        let used = export.times.view.stacks_in_use().into_iter_enumerated().filter(|&(_, is_used)| is_used);
        let places: IndexSet<_> = used.flat_map(|(stack, _)| places_at(profile, profile.stacks[stack].top)).collect();
        let mut symbols: IndexVec<ModuleId, Vec<Symbol>> = profile.modules.iter().map(|_| Vec::new()).collect();
        for (&(frame, _), address) in places.iter().zip(0..) {
            let name = export.labels.get(profile.frames[frame].function).cloned().unwrap_or_default();
            symbols[profile.function_of(frame).module].push(Symbol { address, size: Some(1), name });
        }
        let mut libraries = IndexVec::new();
        for (module, symbols) in symbols.into_iter_enumerated() {
            let name = profile.module_name(module);
            libraries.push(output.add_lib(LibraryInfo {
                debug_name: name.clone(),
                path: format!("{}/{name}", module.index()),
                debug_path: name.clone(),
                name,
                debug_id: Default::default(),
                code_id: None,
                arch: None,
                symbol_table: Some(Arc::new(SymbolTable::new(symbols))),
            }));
        }
        let categories = [
            ("Program", CategoryColor::Yellow),
            ("Libraries", CategoryColor::Blue),
            ("Waiting", CategoryColor::Transparent),
        ];
        let categories = categories.map(|(name, colour)| output.add_category(name, colour));
        Self { profile, output, places, libraries, processes: FxHashMap::default(), categories }
    }

    fn add_thread(&mut self, id: ThreadId, start_seconds: f64) -> ThreadHandle {
        let thread = &self.profile.threads[id];
        let Identity { program, pid, tid, name, rank, folder, .. } =
            thread.identity.clone().unwrap_or(Identity::of(ModuleId::new(0)));
        let process = *self.processes.entry((thread.run, folder, pid, program)).or_insert_with(|| {
            let name =
                self.profile.module_name(program) + &rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
            self.output.add_process(&name, pid.unwrap_or(0), timestamp(0.0))
        });
        let handle = self.output.add_thread(process, tid.unwrap_or(0), timestamp(start_seconds), tid == pid);
        self.output.set_thread_name(handle, &name);
        handle
    }

    /// Time off the CPU gets one more frame, which names its kind.
    fn stack_of(
        &mut self,
        thread: ThreadHandle,
        sample: &Sample,
        known: &mut FxHashMap<StackId, Option<StackHandle>>,
    ) -> Option<StackHandle> {
        let profile = self.profile;
        let new: Vec<_> = profile.shorter_stacks(sample.stack).take_while(|it| !known.contains_key(it)).collect();
        for id in new.into_iter().rev() {
            let mut stack = profile.stacks[id].caller.and_then(|caller| known[&caller]);
            for place in places_at(profile, profile.stacks[id].top) {
                let (function, number) = (profile.function_of(place.0), self.places.insert_full(place).0 as u32);
                let is_users = profile.is_users(profile.frames[place.0].function);
                let frame = fx::Frame::RelativeAddressFromInstructionPointer(self.libraries[function.module], number);
                stack = self.push(thread, stack, frame, self.categories[usize::from(!is_users)]);
            }
            known.insert(id, stack);
        }
        let kind = match sample.activity {
            Activity::Waiting(kind) => kind.name(),
            Activity::Ready => "ready, with no core",
            _ => return known[&sample.stack],
        };
        let label = fx::Frame::Label(self.output.intern_string(&format!("[{kind}]")));
        self.push(thread, known[&sample.stack], label, self.categories[2])
    }

    fn push(
        &mut self,
        thread: ThreadHandle,
        caller: Option<StackHandle>,
        frame: fx::Frame,
        category: CategoryHandle,
    ) -> Option<StackHandle> {
        let info = FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() };
        let frame = self.output.intern_frame(thread, info);
        Some(self.output.intern_stack(thread, caller, frame))
    }

    fn fill_in_places(&self, thread: &mut Value) {
        for row in 0..thread["frameTable"]["length"].as_u64().unwrap_or(0) as usize {
            let frames = &mut thread["frameTable"];
            let Some(place) = frames["address"][row].as_u64() else { continue };
            let (frame, at) = self.places[place as usize];
            let function = self.profile.function_of(frame);
            frames["address"][row] = (-1).into();
            frames["nativeSymbol"][row] = Value::Null;
            frames["inlineDepth"][row] = (self.profile.inline_chain(frame).count() - 1).into();
            frames["line"][row] = Some(function.line_in_own_file(at)).filter(|&line| line != 0).into();
            let function_row = frames["func"][row].as_u64().unwrap_or(0) as usize;
            if let Some(home) = function.place().filter(|_| thread["funcTable"]["fileName"][function_row].is_null())
                && let Some(strings) = thread["stringArray"].as_array_mut()
            {
                strings.push(lossy(&home.file).into());
                thread["funcTable"]["fileName"][function_row] = (strings.len() - 1).into();
                thread["funcTable"]["lineNumber"][function_row] = Some(home.line).filter(|&line| line != 0).into();
            }
        }
    }
}
