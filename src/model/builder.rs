//! Builds a profile from stacks that are written as text.
//!
//! In `main:3 parse:10+scan:20 libc/memchr`, `main` calls `parse` at line 3, `scan` is inlined into that at line 10, and
//! calls a library's `memchr` at line 20. Functions named `std_…` are from system headers, and `mpi` is the MPI library.

use super::metric::{Metric, Metrics};
use super::profile::*;
use super::sample::Activity;
use super::time::Slice;
use crate::model::capture::Identity;
use crate::support::{Address, Samples};

/// Whatever is added goes to the latest thread.
pub struct Builder(pub Profile);

pub fn line(line: u32) -> SourceLine {
    SourceLine { file: Text::from(&b"src/app.c"[..]), line }
}

pub fn id(profile: &Profile, name: &str) -> FunctionId {
    profile.functions.position(|function| *function.symbol == *name.as_bytes()).unwrap()
}

pub fn name(profile: &Profile, function: FunctionId) -> &str {
    str::from_utf8(&profile.functions[function].symbol).unwrap()
}

impl Builder {
    /// It begins in the first thread of process 1.
    pub fn recorded() -> Self {
        let mut profile = Profile::with_functions(&[]);
        profile.modules[0].path = "bin/app".into();
        profile.threads.clear();
        Self(profile).thread(1, 1)
    }

    /// As a `gmon.out` has it.
    pub fn without_stacks() -> Self {
        let mut builder = Self::recorded();
        builder.0.threads[0] = Thread { run: 0, has_stacks: false, identity: None };
        builder
    }

    pub fn thread(mut self, pid: u32, tid: u32) -> Self {
        let (pid, tid) = (Some(pid), Some(tid));
        let identity = Identity { pid, tid, name: "worker".into(), ..Identity::of(ModuleId::new(0)) };
        self.0.threads.push(Thread { run: 0, has_stacks: true, identity: Some(identity) });
        self
    }

    pub fn with_identity(mut self, change: impl FnOnce(&mut Identity)) -> Self {
        change(self.0.threads.last_mut().unwrap().identity.as_mut().unwrap());
        self
    }

    pub fn rank(self, rank: u32) -> Self {
        self.with_identity(|it| it.rank = Some(rank))
    }

    pub fn in_run(mut self, run: usize) -> Self {
        self.0.threads.last_mut().unwrap().run = run;
        self
    }

    /// Adds a thread like the latest one, in the run after it.
    pub fn next_run(mut self) -> Self {
        let latest = self.0.threads.last().unwrap();
        self.0.threads.push(Thread { run: latest.run + 1, ..latest.clone() });
        self
    }

    /// Makes so many equal runs of all that it has, which must be one thread.
    pub fn repeated(mut self, runs: usize) -> Self {
        let (samples, calls) = (self.0.samples.clone(), self.0.calls.clone());
        for _ in 1..runs {
            self = self.next_run();
            let thread = self.0.threads.last_idx();
            self.0.samples.extend(samples.iter().map(|&sample| Sample { thread, ..sample }));
            self.0.calls.extend(calls.iter().map(|&call| Call { thread, ..call }));
        }
        self
    }

    /// Adds code that may never run, written as in a stack.
    pub fn code(mut self, locations: &str) -> Self {
        for location in locations.split(' ') {
            self.location(location);
        }
        self
    }

    pub fn with_program(mut self, change: impl FnOnce(&mut Module)) -> Self {
        change(&mut self.0.modules[0]);
        self
    }

    pub fn samples(mut self, stack: &str, weight: f64) -> Self {
        let sample = self.sample(stack, weight);
        self.0.samples.push(sample);
        self
    }

    pub fn measures(mut self, metric: Metric, stack: &str, weight: f64) -> Self {
        let sample = Sample { metric: self.0.metrics.add(metric), ..self.sample(stack, weight) };
        self.0.samples.push(sample);
        self
    }

    /// Puts the latest sample in the narrowest slice at this moment.
    pub fn at(mut self, seconds: f64) -> Self {
        self.0.samples.last_mut().unwrap().slice = Some(Slice::at(seconds));
        self
    }

    pub fn waits(mut self, stack: &str, kind: WaitKind, weight: f64) -> Self {
        self = self.measures(Metric::waiting(), stack, weight);
        self.0.samples.last_mut().unwrap().activity = Activity::Waiting(kind);
        self
    }

    pub fn calls(mut self, from: &str, to: &str, count: u64) -> Self {
        let (from, to) = (self.location(from), self.body(to));
        self.0.calls.push(Call { thread: self.0.threads.last_idx(), from, to, count });
        self
    }

    /// `from` starts an OpenMP region, which is a further body of its function.
    pub fn region(mut self, from: &str, symbol: &str) -> Self {
        let (from, body) = (self.location(from), self.body(symbol));
        let root = self.0.bodies[body].frame;
        self.0.frames[root].function = self.0.frame_at(from).function;
        self.0.regions.push((from, body));
        self
    }

    fn sample(&mut self, text: &str, weight: f64) -> Sample {
        let mut stack = None;
        for entry in text.split(' ') {
            let location = self.location(entry);
            stack = Some(self.0.stacks.push(stack, location));
        }
        let thread = self.0.threads.last_idx();
        let callers = if self.0.threads[thread].has_stacks { Callers::Measured } else { Callers::Guessed };
        Sample { callers, ..Sample::new(thread, stack.unwrap(), Metrics::CPU, weight) }
    }

    /// Its address is its line's distance from the start of its body.
    pub fn location(&mut self, text: &str) -> LocationId {
        let (mut frame, mut at) = (None, None);
        for part in text.split('+') {
            let (name, number) = part.split_once(':').map_or((part, None), |(name, number)| (name, Some(number)));
            frame = Some(match frame {
                Some(host) => self.inlined(host, name, at),
                None => self.root_frame(name),
            });
            at = number.map(|number| line(number.parse().unwrap()));
        }
        let frame = frame.unwrap();
        let offset = at.as_ref().map_or(0, |at| u64::from(at.line));
        let location =
            Location { frame, address: self.0.bodies[self.0.frames[frame].body].address + offset, bytes: 1, line: at };
        self.0.locations.position(|known| *known == location).unwrap_or_else(|| self.0.locations.push(location))
    }

    fn inlined(&mut self, host: FrameId, name: &str, call_site: Option<SourceLine>) -> FrameId {
        let (function, parent, frames) = (self.function(name), Some(host), &mut self.0.frames);
        self.0.functions[function].is_inlined = true;
        let known = frames.position(|it| (it.parent, it.function, &it.call_site) == (parent, function, &call_site));
        known.unwrap_or_else(|| frames.push(Frame { body: frames[host].body, parent, function, call_site }))
    }

    fn root_frame(&mut self, name: &str) -> FrameId {
        let body = self.body(name);
        self.0.bodies[body].frame
    }

    fn body(&mut self, name: &str) -> BodyId {
        let function = self.function(name);
        let Profile { functions, bodies, frames, .. } = &mut self.0;
        functions[function].has_body = true;
        let (symbol, module) = (functions[function].symbol.clone(), functions[function].module);
        let is_meant = |body: &Body| body.symbol == symbol && functions[frames[body.frame].function].module == module;
        bodies.position(is_meant).unwrap_or_else(|| {
            let frame = frames.push(Frame { body: bodies.next_idx(), parent: None, function, call_site: None });
            bodies.push(Body { symbol, address: 1000 * (bodies.len() as u64 + 1), frame })
        })
    }

    fn function(&mut self, text: &str) -> FunctionId {
        let (module, name) = match text.split_once('/') {
            Some((library, name)) => (self.library(library), name),
            None => (ModuleId::new(0), text),
        };
        let (symbol, functions) = (Text::from(name.as_bytes()), &mut self.0.functions);
        functions.position(|function| (function.module, &function.symbol) == (module, &symbol)).unwrap_or_else(|| {
            let function = Function::new(module, Name::Symbol(symbol.clone()), symbol);
            functions.push(Function { is_system: name.starts_with("std_"), ..function })
        })
    }

    fn library(&mut self, name: &str) -> ModuleId {
        let (role, modules) = (if name == "mpi" { Role::Parallel } else { Role::Library }, &mut self.0.modules);
        let known = modules.position(|module| module.path == *name);
        known.unwrap_or_else(|| modules.push(Module { path: name.into(), role, ..Module::default() }))
    }
}

/// For tests that make up profiles by number, as random and huge ones are.
impl Profile {
    /// Functions with these names, in one thread without stacks. They have no code yet.
    pub fn with_functions(names: &[&str]) -> Self {
        let function = |name: &&str| {
            let symbol = Text::from(name.as_bytes());
            Function::new(ModuleId::new(0), Name::Symbol(symbol.clone()), symbol)
        };
        Self {
            rate: 100,
            metrics: Metrics::of_recording(),
            modules: vec![Module::default()].into(),
            threads: vec![Thread { run: 0, has_stacks: false, identity: None }].into(),
            functions: names.iter().map(function).collect(),
            ..Self::default()
        }
    }

    /// Each frame gets one location, with the same number.
    pub fn add_body(&mut self, function: usize) -> LocationId {
        let symbol = self.functions[function].symbol.clone();
        let body = self.bodies.push(Body { symbol, address: 0, frame: self.frames.next_idx() });
        self.functions[function].has_body = true;
        self.add_frame(body, None, function)
    }

    pub fn add_inlined(&mut self, host: LocationId, function: usize) -> LocationId {
        self.functions[function].is_inlined = true;
        self.add_frame(self.frame_at(host).body, Some(self.locations[host].frame), function)
    }

    fn add_frame(&mut self, body: BodyId, parent: Option<FrameId>, function: usize) -> LocationId {
        let frame = self.frames.push(Frame { body, parent, function: function.into(), call_site: None });
        self.locations.push(Location { frame, address: frame.index() as Address, bytes: 1, line: None })
    }

    pub fn add_call(&mut self, from: LocationId, to: LocationId, count: u64) {
        self.calls.push(Call { thread: ThreadId::new(0), from, to: self.frame_at(to).body, count });
    }

    /// A sample without callers, as a `gmon.out` has them.
    pub fn add_sample(&mut self, at: LocationId, weight: Samples) {
        let stack = self.stacks.push(None, at);
        self.samples
            .push(Sample { callers: Callers::Guessed, ..Sample::new(ThreadId::new(0), stack, Metrics::CPU, weight) });
    }
}
