//! The profile for other viewers. Each format is one file, and one line in [`Format`].

mod callgrind;
mod dot;
mod flame;
mod pprof;

use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;

pub use dot::Thresholds;

use crate::model::profile::FunctionId;
use crate::query::{Labels, Links, Spelling, StackSource, Times};
use crate::support::text::printable;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// One page with a flame graph, a function table and source (.html)
    Html,
    /// A flame graph (.svg)
    Svg,
    /// Stacks for flame-graph tools and speedscope (.folded)
    Folded,
    /// A call graph for Graphviz (.dot, .gv)
    Dot,
    /// For KCachegrind (.callgrind, callgrind.out*)
    Callgrind,
    /// For pprof (.pprof, .pb.gz)
    Pprof,
}

type Writer<'e> = fn(&Export<'e>, &mut dyn Write) -> io::Result<()>;

impl Format {
    /// The page has none, since it holds several views of a profile: see [`super::page`].
    pub fn writer<'e>(self) -> Option<Writer<'e>> {
        match self {
            Self::Html => None,
            Self::Svg => Some(Export::write_svg),
            Self::Folded => Some(Export::write_folded),
            Self::Dot => Some(Export::write_dot),
            Self::Callgrind => Some(Export::write_callgrind),
            Self::Pprof => Some(Export::write_pprof),
        }
    }

    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name.rsplit('.').next().unwrap_or_default() {
            "html" | "htm" => Some(Self::Html),
            "svg" => Some(Self::Svg),
            "folded" => Some(Self::Folded),
            "dot" | "gv" => Some(Self::Dot),
            "pprof" | "pb" | "gz" => Some(Self::Pprof),
            _ => name.contains("callgrind").then_some(Self::Callgrind),
        }
    }

    /// Whether it has no fractions. pprof has nanoseconds, unless there is no `rate` to give them.
    pub fn needs_whole_samples(self, rate: u32) -> bool {
        matches!(self, Self::Svg | Self::Folded | Self::Callgrind) || (self == Self::Pprof && rate == 0)
    }
}

pub struct Export<'e> {
    times: &'e Times<'e>,
    links: Links<'e>,
    /// Every function in a stack or a counted call.
    functions: Vec<FunctionId>,
    labels: Labels,
    thresholds: Thresholds,
}

impl<'e> Export<'e> {
    pub fn new(times: &'e Times<'e>, format: Format, spelling: Spelling, thresholds: Thresholds) -> Self {
        let (links, spelling) = match format {
            Format::Callgrind => (Links::by_call_site(times), Spelling::Full),
            Format::Pprof => (Links::between_functions(times), Spelling::Full),
            _ => (Links::between_functions(times), spelling),
        };
        let functions = links.functions(times);
        let labels = Labels::new(times, spelling, functions.iter().copied());
        Self { times, links, functions, labels, thresholds }
    }

    fn title(&self) -> String {
        printable(&self.times.profile.module_name(0.into())).into()
    }

    fn caveat(&self) -> &'static str {
        caveat(self.times.total.stacks)
    }
}

/// One sentence on how far the stacks can be trusted.
pub fn caveat(stacks: StackSource) -> &'static str {
    match stacks {
        StackSource::Measured => "The stacks are measured.",
        StackSource::Estimated => "Inlined frames are measured; the callers above them are estimated from call counts.",
        StackSource::Mixed => {
            "Some processes have measured stacks; the others' callers are estimated from call counts."
        }
    }
}
