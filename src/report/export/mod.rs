//! The profile for other viewers. Each format is one file, and one line in [`Format`].

mod callgrind;
mod dot;
mod firefox;
mod flame;
mod pprof;

use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;
use itertools::Itertools;

use crate::model::profile::FunctionId;
use crate::query::{Labels, Links, Spelling, StackSource, Times, View};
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
    /// For the Firefox Profiler and Perfetto, with threads, times and waits (.json, .json.gz)
    Firefox,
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
            Self::Firefox => Some(Export::write_firefox),
        }
    }

    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, is_packed) = name.strip_suffix(".gz").map_or((&*name, false), |name| (name, true));
        match name.rsplit('.').next().unwrap_or_default() {
            "html" | "htm" => Some(Self::Html),
            "svg" => Some(Self::Svg),
            "folded" => Some(Self::Folded),
            "dot" | "gv" => Some(Self::Dot),
            "json" => Some(Self::Firefox),
            "pprof" | "pb" => Some(Self::Pprof),
            _ if name.contains("callgrind") => Some(Self::Callgrind),
            _ => is_packed.then_some(Self::Pprof),
        }
    }

    /// Whether it has no fractions. pprof has nanoseconds, unless there is no `rate` to give them.
    pub fn needs_whole_samples(self, view: &View) -> bool {
        let has_nanoseconds = view.metric.is_time() && view.profile.rate != 0;
        match self {
            Self::Svg | Self::Callgrind => true,
            Self::Folded => view.metric.decimals == 0,
            Self::Pprof => !has_nanoseconds,
            Self::Html | Self::Dot | Self::Firefox => false,
        }
    }

    pub fn holds_every_metric(self) -> bool {
        matches!(self, Self::Callgrind | Self::Pprof)
    }
}

/// What a call graph leaves out, in percent of the total.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub node: f64,
    pub edge: f64,
}

pub struct Export<'e> {
    times: &'e Times<'e>,
    links: Links<'e>,
    /// The other metrics, for a format that holds them all.
    others: Vec<(&'e Times<'e>, Links<'e>)>,
    /// Every function in a stack or a counted call.
    functions: Vec<FunctionId>,
    labels: Labels,
    thresholds: Thresholds,
}

impl<'e> Export<'e> {
    /// The first of `metrics` is the one that was chosen.
    pub fn new(metrics: &'e [Times<'e>], format: Format, spelling: Spelling, thresholds: Thresholds) -> Self {
        let spelling = if format.holds_every_metric() { Spelling::Full } else { spelling };
        let links_of = if format == Format::Callgrind { Links::by_call_site } else { Links::between_functions };
        let mut others: Vec<_> = metrics.iter().map(|times| (times, links_of(times))).collect();
        let functions = others.iter().flat_map(|(times, links)| links.functions(times));
        let functions: Vec<_> = functions.sorted().dedup().collect();
        let (times, links) = others.remove(0);
        let labels = Labels::new(times, spelling, functions.iter().copied());
        Self { times, links, others, functions, labels, thresholds }
    }

    fn metrics(&self) -> impl Iterator<Item = (&'e Times<'e>, &Links<'e>)> {
        std::iter::once((self.times, &self.links)).chain(self.others.iter().map(|(times, links)| (*times, links)))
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
