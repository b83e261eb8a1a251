//! What a run records, as the user chose it.

use super::events::Event;

/// Whose runtime counts the calls and takes the samples.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Runtime {
    /// gmonr's own, which records stacks, libraries, threads and forks
    #[default]
    Gmonr,
    /// The C library's, as when the program runs alone
    System,
}

/// The same for every run of a session, and for both sides of a comparison.
#[derive(Clone, Default)]
pub struct Settings {
    pub runtime: Runtime,
    /// Samples a second.
    pub frequency: Option<u32>,
    pub events: Vec<Event>,
    pub records_heap: bool,
    /// Whether the heap's blocks all get a stack, rather than a sample of them.
    pub records_every_block: bool,
    pub counts_library_calls: bool,
    /// This one may change from run to run, since a counted run measures nothing else.
    pub counts_instructions: bool,
}

/// How the collector comes by its processes.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// They are started with the runtime preloaded.
    Preload,
    /// The runtime cannot enter the program itself, but may enter those that it starts.
    PreloadIntoChildren,
    /// They are started, and cannot take the runtime.
    FromOutside,
    /// This one is already running.
    Attach(u32),
}

impl Settings {
    /// An option that only the kernel's sampler can serve.
    pub fn option_for_the_kernel(&self) -> Option<&'static str> {
        self.frequency.map(|_| "-F").or((!self.events.is_empty()).then_some("--event"))
    }

    /// An option that only gmonr's runtime can serve.
    pub fn option_for_the_runtime(&self) -> Option<&'static str> {
        let options = [
            (self.records_heap, "--heap"),
            (self.counts_library_calls, "--library-calls"),
            (self.counts_instructions, "--count"),
        ];
        options.into_iter().find_map(|(is_set, option)| is_set.then_some(option))
    }
}

impl Access {
    pub fn preloads(self) -> bool {
        matches!(self, Self::Preload | Self::PreloadIntoChildren)
    }
}
