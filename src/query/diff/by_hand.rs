//! Builds the two sides of a comparison for tests.

use super::{Clocks, Comparison, Method, Pairing, Row, Side};
use crate::load::estimate::estimate;
use crate::model::profile::{Callers, LocationId, Module, Profile, Role, Sample, Thread};

pub const METHOD: Method = Method { confidence: 0.95, normalize: false, pairing: Pairing::None };

/// The runs of one build, at 100 samples a second.
pub struct Build {
    pub profile: Profile,
    pub clocks: Vec<Clocks>,
}

impl Build {
    /// Recorded by gmonr's runtime, with `-g -pg`. `names` are its functions, with spaces between them.
    pub fn recorded(names: &str, runs: usize) -> Self {
        let mut profile = Profile::with_functions(&names.split(' ').collect::<Vec<_>>());
        profile.modules[0] = Module { has_debug_info: true, counts_calls: true, ..Module::default() };
        profile.threads = (0..runs).map(|run| Thread { run, has_stacks: true, ..profile.threads[0].clone() }).collect();
        for function in 0..profile.functions.len() {
            profile.add_body(function);
        }
        Self { profile, clocks: Vec::new() }
    }

    /// The same, but profiled by the system's runtime.
    pub fn without_stacks(names: &str, runs: usize) -> Self {
        let mut build = Self::recorded(names, runs);
        build.profile.threads.iter_mut().for_each(|thread| thread.has_stacks = false);
        build
    }

    fn index(&self, name: &str) -> usize {
        self.profile.functions.iter().position(|function| *function.symbol == *name.as_bytes()).unwrap()
    }

    /// The same in each run. `stack` starts with the outermost caller.
    pub fn samples(self, stack: &str, samples: f64) -> Self {
        let runs = self.profile.threads.len();
        self.samples_by_run(stack, &vec![samples; runs])
    }

    pub fn samples_by_run(mut self, stack: &str, samples: &[f64]) -> Self {
        let mut top = None;
        for name in stack.split(' ') {
            let location = LocationId::new(self.index(name));
            top = Some(self.profile.stacks.push(top, location));
        }
        for ((thread, it), &weight) in self.profile.threads.iter_enumerated().zip(samples) {
            let callers = if it.has_stacks { Callers::Measured } else { Callers::Guessed };
            self.profile.samples.push(Sample { callers, ..Sample::new(thread, top.unwrap(), 0.into(), weight) });
        }
        self
    }

    /// In each run.
    pub fn calls(mut self, caller: &str, callee: &str, count: u64) -> Self {
        let [from, to] = [caller, callee].map(|name| LocationId::new(self.index(name)));
        self.profile.add_call(from, to, count * self.profile.threads.len() as u64);
        self
    }

    pub fn inlining(mut self, callee: &str, host: &str) -> Self {
        self.profile.add_inlined(LocationId::new(self.index(host)), self.index(callee));
        self
    }

    pub fn without_dwarf(mut self) -> Self {
        self.profile.modules[0].has_debug_info = false;
        self
    }

    /// Moves a function to the one shared library, which is built without `-pg`.
    pub fn in_library(mut self, name: &str) -> Self {
        self.profile.modules.truncate(1);
        let module = self.profile.modules.push(Module {
            path: "libc.so".into(),
            is_foreign: true,
            role: Role::Library,
            ..Module::default()
        });
        let function = self.index(name);
        self.profile.functions[function].module = module;
        self
    }

    pub fn cpu_seconds(self, seconds: &[f64]) -> Self {
        let clocks = seconds.iter().map(|&cpu_seconds| Clocks { cpu_seconds, wall_seconds: Some(2.0 * cpu_seconds) });
        Self { clocks: clocks.collect(), ..self }
    }
}

pub fn compare<T>(old: Build, new: Build, method: Method, read: impl FnOnce(&Comparison) -> T) -> T {
    let [old, new] = [old, new].map(|build| (estimate(build.profile), build.clocks));
    read(&Comparison::new([&Side::new(old.0.view(), old.1), &Side::new(new.0.view(), new.1)], method))
}

impl Comparison<'_> {
    pub fn name_of(&self, row: &Row) -> String {
        self.function(row.ids).map_or("total".into(), |function| function.name.full())
    }

    #[track_caller]
    pub fn named(&self, name: &str) -> &Row {
        self.rows.iter().find(|row| self.name_of(row) == name).unwrap()
    }
}
