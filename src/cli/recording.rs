//! The options that choose what is recorded, which `gmonr run` and `gmonr diff --run` share.

use clap::{Args, value_parser};
use itertools::Itertools;

use crate::record::{Event, Runtime, Settings};
use crate::support::error::{Error, Result};

#[derive(Args)]
#[command(next_help_heading = "What is recorded")]
pub struct RecordingOptions {
    /// Record the heap too: the metrics allocations, allocated, peak, leaked and lost
    #[arg(long)]
    heap: bool,
    /// Count the calls into shared libraries, which needs no -pg
    #[arg(long)]
    library_calls: bool,
    /// Take about this many samples a second, through the kernel's sampler
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u32).range(10..=100_000))]
    frequency: Option<u32>,
    /// Sample this event too, under perf's name, such as page-faults or cycles. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    event: Vec<Event>,
    /// Whose runtime takes the samples and counts the calls
    #[arg(long, value_enum, default_value = "gmonr", hide_short_help = true)]
    runtime: Runtime,
}

impl RecordingOptions {
    /// Options that cannot go together are refused here, before anything runs.
    pub fn resolve(&self) -> Result<Settings> {
        let settings = Settings {
            runtime: self.runtime,
            frequency: self.frequency,
            events: self.event.iter().unique_by(|event| &event.name).cloned().collect(),
            records_heap: self.heap,
            counts_library_calls: self.library_calls,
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
