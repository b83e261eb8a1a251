//! The options that choose what is recorded, which `gmonr run` and `gmonr diff --run` share.

use clap::{Args, ValueEnum, value_parser};
use itertools::Itertools;

use crate::record::{Event, Runtime, Settings};
use crate::support::error::{Error, Result};

#[derive(Args)]
#[command(next_help_heading = "What is recorded")]
pub struct RecordingOptions {
    /// Count every instruction and call exactly, which needs no -pg. Only the first run is counted, and any others are timed
    #[arg(long, conflicts_with_all = ["heap", "library_calls", "event"])]
    count: bool,
    /// Record the heap too: the metrics allocations, allocated, peak, leaked and lost
    #[arg(long, value_name = "BLOCKS", num_args = 0..=1, require_equals = true, default_missing_value = "sampled")]
    heap: Option<Blocks>,
    /// Count the calls into shared libraries, which needs no -pg
    #[arg(long)]
    library_calls: bool,
    /// Take about this many samples a second, through the kernel's sampler or --remote
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u32).range(10..=100_000))]
    pub frequency: Option<u32>,
    /// Sample this event too, under perf's name, such as page-faults or cycles. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    event: Vec<Event>,
    /// Whose runtime takes the samples and counts the calls
    #[arg(long, value_enum, default_value = "gmonr", hide_short_help = true)]
    runtime: Runtime,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Blocks {
    /// Take the stacks of a sample of the blocks
    Sampled,
    /// Take the stack of every block, which is slower
    All,
}

impl RecordingOptions {
    /// Options that cannot go together are refused here, before anything runs.
    pub fn resolve(&self) -> Result<Settings> {
        let settings = Settings {
            runtime: self.runtime,
            frequency: self.frequency,
            events: self.event.iter().unique_by(|event| &event.name).cloned().collect(),
            records_heap: self.heap.is_some(),
            records_every_block: self.heap == Some(Blocks::All),
            counts_library_calls: self.library_calls,
            counts_instructions: self.count,
        };
        match settings.option_for_the_kernel().or(settings.option_for_the_runtime()) {
            Some(option) if self.runtime == Runtime::System => Err(Error::usage(
                format!("the C library's runtime cannot serve {option}"),
                "leave out --runtime system",
            )),
            _ => Ok(settings),
        }
    }
}
