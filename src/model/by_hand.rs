//! Builds small profiles for tests.

use super::metric::Metrics;
use super::profile::*;
use crate::support::{Address, Samples};

impl Profile {
    /// Functions with these names, in one thread without stacks. They have no code yet.
    pub fn by_hand(names: &[&str]) -> Self {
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

    /// `stack` starts with the outermost caller.
    pub fn add_measured(&mut self, stack: &[LocationId], weight: Samples) {
        let thread = self.threads.push(Thread { run: 0, has_stacks: true, identity: None });
        let stack = stack.iter().fold(None, |caller, &location| Some(self.stacks.push(caller, location))).unwrap();
        self.samples.push(Sample::new(thread, stack, Metrics::CPU, weight));
    }
}
