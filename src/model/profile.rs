//! The one model behind every figure: a capture with names. It owns its data, and knows nothing of files or DWARF.

use std::path::PathBuf;

use index_vec::{IndexVec, index_vec};

use super::capture;
pub use super::function::{Function, Inlining, Loss, Name, SourceLine, TAIL_CALLS, Text};
use super::lifetime::Checkpoint;
use super::metric::{Metric, MetricId, Metrics};
use super::observation::Observation;
pub use crate::model::capture::{Callers, Level, ModuleId, Sample, Thread, ThreadId, WaitKind};
pub use crate::support::stacks::StackId;
use crate::support::stacks::Stacks;
use crate::support::{Address, Samples};

index_vec::define_index_type! { pub struct FunctionId = u32; }
index_vec::define_index_type! { pub struct BodyId = u32; }
index_vec::define_index_type! { pub struct FrameId = u32; }
index_vec::define_index_type! { pub struct LocationId = u32; }

#[derive(Clone, Default)]
pub struct Profile {
    /// Samples per second, or 0 if that is unknown. Every metric of time is weighed in such samples.
    pub rate: u32,
    /// There is at least one.
    pub metrics: Metrics,
    /// How many `gmon.out` files were summed.
    pub profiles: usize,
    /// The program comes first.
    pub modules: IndexVec<ModuleId, Module>,
    pub threads: IndexVec<ThreadId, Thread>,
    pub functions: IndexVec<FunctionId, Function>,
    pub bodies: IndexVec<BodyId, Body>,
    pub frames: IndexVec<FrameId, Frame>,
    pub locations: IndexVec<LocationId, Location>,
    pub stacks: Stacks<LocationId>,
    pub samples: Vec<Sample>,
    pub levels: Vec<Level>,
    pub checkpoints: Vec<Checkpoint>,
    pub calls: Vec<Call>,
    /// Each has at least one frame.
    pub observations: Vec<Observation<LocationId>>,
    /// Library code that was also called, or can be, in a way that is not counted.
    pub partly_counted: Vec<BodyId>,
    /// How often each instruction of a counted run ran, if the locations have lines. Folding leaves these where they are.
    pub executions: Vec<(ThreadId, LocationId, u64)>,
    /// The jumps that it took.
    pub jumps: Vec<capture::Call>,
    /// Where the place of a counted call is only roughly known: the other frames that may have made it.
    pub possible_calls: Vec<(FrameId, BodyId)>,
    /// Each OpenMP region's body, once for every place that may have started it.
    pub regions: Vec<(LocationId, BodyId)>,
    /// The places from which measured stacks lead into a region.
    pub forks: Vec<LocationId>,
    /// For the samples whose callers were estimated, once they have been.
    pub ranges: Option<Ranges>,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub path: PathBuf,
    /// Where its symbols and its DWARF are, if they were split off.
    pub debug_file: Option<PathBuf>,
    pub has_debug_info: bool,
    /// Whether it stands for a program of which only the names of functions are known, as from folded stacks.
    pub has_only_names: bool,
    pub can_start_threads: bool,
    /// Whether it was built with `-pg`.
    pub counts_calls: bool,
    /// Whether it is a library without `-pg`, of which only the code that was seen to run is listed.
    pub is_foreign: bool,
    /// Whether `gmonr run` could measure its stacks.
    pub is_recordable: bool,
    /// Whether `gmonr run --remote` could.
    pub is_firmware: bool,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// The user wrote it, or at least built it.
    #[default]
    Users,
    /// MPI or OpenMP, where a participant spins while it waits for the others.
    Parallel,
    /// Any other library or installed program.
    Library,
}

/// Machine code that can be called. A function has one for each clone, and none if it was inlined everywhere.
#[derive(Clone, Debug)]
pub struct Body {
    pub symbol: Text,
    pub address: Address,
    /// The root of its inline tree.
    pub frame: FrameId,
}

/// A node of a body's inline tree: the body itself, or one inlined copy of a function.
#[derive(Clone, Debug)]
pub struct Frame {
    pub body: BodyId,
    /// What it was inlined into. It comes earlier in the list.
    pub parent: Option<FrameId>,
    pub function: FunctionId,
    /// The line in `parent`.
    pub call_site: Option<SourceLine>,
}

/// Code within one frame and on one line.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub frame: FrameId,
    /// Of the instruction, or of the first byte that the body has in the histogram's bin.
    pub address: Address,
    /// How many the body has in the bin from there on, or 1 for a known instruction.
    pub bytes: u32,
    pub line: Option<SourceLine>,
}

/// Counted calls from one place.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub thread: ThreadId,
    pub from: LocationId,
    pub to: BodyId,
    pub count: u64,
}

/// What an inclusive time must lie between.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    pub low: Samples,
    pub high: Samples,
}

#[derive(Clone)]
pub struct Ranges {
    pub functions: IndexVec<FunctionId, Range>,
    pub bodies: IndexVec<BodyId, Range>,
    /// The samples in and beneath code whose caller was never counted. Every high limit includes them.
    pub unplaced: Samples,
}

impl Profile {
    pub fn function_of(&self, frame: FrameId) -> &Function {
        &self.functions[self.frames[frame].function]
    }

    /// The function that a body belongs to.
    pub fn owner(&self, body: BodyId) -> FunctionId {
        self.frames[self.bodies[body].frame].function
    }

    /// The function whose body holds a location, whatever was inlined there.
    pub fn owner_at(&self, location: LocationId) -> FunctionId {
        self.owner(self.frame_at(location).body)
    }

    pub fn frame_at(&self, location: LocationId) -> &Frame {
        &self.frames[self.locations[location].frame]
    }

    /// Where the sample was taken.
    pub fn location_of(&self, sample: &Sample) -> &Location {
        &self.locations[self.stacks[sample.stack].top]
    }

    pub fn sampled_frame(&self, sample: &Sample) -> &Frame {
        &self.frames[self.location_of(sample).frame]
    }

    /// The function whose body the sample was taken in, whatever is inlined there.
    pub fn sampled_owner(&self, sample: &Sample) -> FunctionId {
        self.owner(self.sampled_frame(sample).body)
    }

    /// A stack and the stacks of its callers, outwards.
    pub fn shorter_stacks(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(stack), |&stack| self.stacks[stack].caller)
    }

    /// A frame and those that it is inlined into, outwards.
    pub fn inline_chain(&self, frame: FrameId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(frame), |&frame| self.frames[frame].parent)
    }

    /// Every frame of these locations, from the innermost outwards.
    pub fn frames_at(&self, locations: impl IntoIterator<Item = LocationId>) -> impl Iterator<Item = &Frame> {
        let chains = locations.into_iter().flat_map(|location| self.inline_chain(self.locations[location].frame));
        chains.map(|frame| &self.frames[frame])
    }

    /// The inline chain from a line in a frame outwards, with the line that each frame is at.
    pub fn lines_from<'p>(
        &'p self,
        frame: FrameId,
        mut line: Option<&'p SourceLine>,
    ) -> impl Iterator<Item = (&'p Frame, Option<&'p SourceLine>)> {
        self.inline_chain(frame).map(move |frame| {
            let frame = &self.frames[frame];
            (frame, std::mem::replace(&mut line, frame.call_site.as_ref()))
        })
    }

    pub fn module_at(&self, location: LocationId) -> ModuleId {
        self.function_of(self.locations[location].frame).module
    }

    /// Whether it is in a module that the user built. It may still be from a system header.
    pub fn is_in_users_module(&self, function: FunctionId) -> bool {
        self.modules[self.functions[function].module].role == Role::Users
    }

    /// Whether the user wrote it.
    pub fn is_users(&self, function: FunctionId) -> bool {
        self.is_in_users_module(function) && !self.functions[function].is_system
    }

    /// Every function on a sample's stack, from the innermost outwards.
    pub fn functions_on(&self, sample: &Sample) -> impl Iterator<Item = FunctionId> + use<'_> {
        self.frames_at(self.stacks.entries(sample.stack)).map(|frame| frame.function)
    }

    /// The innermost frame of a location that the user wrote, with the line that it is at.
    pub fn users_part(&self, location: LocationId) -> Option<(FrameId, Option<&SourceLine>)> {
        if self.modules[self.module_at(location)].role != Role::Users {
            return None;
        }
        let Location { frame, line, .. } = &self.locations[location];
        let lines = self.lines_from(*frame, line.as_ref()).map(|(_, line)| line);
        self.inline_chain(*frame).zip(lines).find(|&(frame, _)| !self.function_of(frame).is_system)
    }

    /// The functions on a sample's stack that the user wrote, from the innermost on. Of each call it takes one.
    pub fn users_functions(&self, sample: &Sample) -> impl Iterator<Item = FunctionId> + use<'_> {
        let frames = self.stacks.entries(sample.stack).filter_map(|location| self.users_part(location));
        frames.map(|(frame, _)| self.frames[frame].function)
    }

    /// The innermost of those, apart from OpenMP's and MPI's in a static program.
    pub fn users_function(&self, sample: &Sample) -> Option<FunctionId> {
        self.users_functions(sample).find(|&function| self.functions[function].loss.is_none())
    }

    /// A function that has no code, and only names a row.
    pub fn add_label(&mut self, function: Function, address: Address) -> LocationId {
        let (symbol, function) = (function.symbol.clone(), self.functions.push(function));
        let body = self.bodies.push(Body { symbol, address, frame: self.frames.next_idx() });
        let frame = self.frames.push(Frame { body, parent: None, function, call_site: None });
        self.locations.push(Location { frame, address, bytes: 1, line: None })
    }

    pub fn runs(&self) -> usize {
        self.threads.iter().map(|thread| thread.run + 1).max().unwrap_or(1)
    }

    /// Whether its samples have their place in time.
    pub fn has_clock(&self) -> bool {
        let mut timed = self.samples.iter().filter(|sample| !self.metrics[sample.metric].has_exact_self);
        !self.metrics[0].has_exact_self
            && timed.all(|sample| sample.slice.is_some())
            && self.threads.iter().all(|thread| thread.has_stacks)
    }

    /// When the last sample of its longest run ended.
    pub fn duration(&self) -> f64 {
        self.samples.iter().filter_map(|sample| sample.slice).map(|slice| slice.period().end).fold(0.0, f64::max)
    }

    /// For `lost`, if the search for such blocks was partial and found none.
    pub fn why_unmeasured(&self, metric: MetricId) -> Option<&str> {
        let Metric { name, partial, .. } = &self.metrics[metric];
        partial.as_deref().filter(|_| name == Metric::LOST && self.samples.iter().all(|sample| sample.metric != metric))
    }

    /// Which bodies are among `regions`.
    pub fn region_bodies(&self) -> IndexVec<BodyId, bool> {
        let mut is_region = index_vec![false; self.bodies.len()];
        for &(_, body) in &self.regions {
            is_region[body] = true;
        }
        is_region
    }

    pub fn module_name(&self, module: ModuleId) -> String {
        self.modules[module].path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}
