//! gprof's listings, to the byte.

mod annotate;
mod call_graph;
mod counts;
mod explain;
mod flat;
mod index;
mod json;
mod link_order;
mod numbering;

use std::io::{self, Write};

use index_vec::IndexVec;

pub use annotate::Annotation;
pub use counts::write_file_info;
pub use json::ReportDocument;
use numbering::Numbering;

use crate::attribute::{Attribution, FunctionId, Picks, gprof};
use crate::binary::{Binary, Machine};
use crate::gmon::{Clock, Profile};
use crate::graph::Graph;
use crate::names;
use crate::support::text::file_name;
use crate::support::{Address, Samples, parallel};

/// What separates one listing from the next.
pub const PAGE_BREAK: &[u8] = b"\x0c\n";
/// Demangling a name takes about as long as decoding this many bytes.
const BYTES_PER_NAME: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// BSD's layout.
    pub traditional: bool,
    pub show_unused: bool,
    pub demangle: bool,
    pub by_line: bool,
    pub inline_file_names: bool,
    pub full_paths: bool,
    pub explain: bool,
    pub width: usize,
}

/// What a report needs to know about the recording.
#[derive(Clone, Copy)]
pub struct Sampling {
    clock: Clock,
    /// In gprof's 2-byte units.
    bin_width: f64,
    has_call_graph: bool,
    underscore_prefix: bool,
    /// 32-bit MIPS addresses are signed.
    sign_extends: bool,
}

impl Sampling {
    /// The exact attribution always has a call graph.
    pub fn new(binary: &Binary, profile: &Profile, is_exact: bool) -> Self {
        Self {
            clock: profile.clock(),
            bin_width: gprof::bin_width(profile),
            has_call_graph: profile.has_call_graph || is_exact,
            underscore_prefix: binary.has_underscore_prefix(),
            sign_extends: binary.machine == Machine::Mips && binary.layout.pointer_bytes == 4,
        }
    }
}

pub struct Report<'r, 'a> {
    attribution: &'r Attribution<'a>,
    graph: &'r Graph,
    picks: &'r Picks,
    sampling: Sampling,
    style: Style,
    /// The functions that the report can mention, by address.
    listed: Vec<FunctionId>,
    /// Demangled, for the listed functions.
    names: Vec<Vec<u8>>,
    places: IndexVec<FunctionId, u32>,
    numbering: Numbering,
}

impl<'r, 'a> Report<'r, 'a> {
    pub fn new(
        attribution: &'r Attribution<'a>,
        graph: &'r Graph,
        picks: &'r Picks,
        sampling: Sampling,
        style: Style,
    ) -> Self {
        let functions = &attribution.functions;
        let listed: Vec<_> = functions
            .indices()
            .filter(|&id| style.show_unused || graph.is_active(id) || !attribution.blocks_of(id).is_empty())
            .collect();
        let mut places = index_vec::index_vec![u32::MAX; functions.len()];
        listed.iter().zip(0..).for_each(|(&id, place)| places[id] = place);
        let spell = |&id: &FunctionId| match functions[id].name {
            name if !style.demangle => name.bytes().to_vec(),
            name if sampling.underscore_prefix => names::full(name.without_prefix(b'_').bytes()).into_owned(),
            name => names::full(name.bytes()).into_owned(),
        };
        let mangled = listed.iter().filter(|&&id| functions[id].name.starts_with("_Z")).count();
        let names = parallel::map(&listed, mangled * BYTES_PER_NAME, spell);
        let numbering = Numbering::new(attribution, graph, &listed);
        Self { attribution, graph, picks, sampling, style, listed, names, places, numbering }
    }

    fn seconds(&self, samples: Samples) -> f64 {
        samples / self.sampling.clock.samples_per_second()
    }

    fn address(&self, address: Address) -> Address {
        if self.sampling.sign_extends { address as i32 as Address } else { address }
    }

    fn plain_name(&self, function: FunctionId) -> &[u8] {
        &self.names[self.places[function] as usize]
    }

    fn file_label(&self, path: &'a [u8]) -> &'a [u8] {
        if self.style.full_paths { path } else { file_name(path) }
    }

    /// Writes the name, with its place if that was asked for, and returns how many bytes that took.
    fn write_name(&self, out: &mut impl Write, id: FunctionId) -> io::Result<usize> {
        let (function, name) = (&self.attribution.functions[id], self.plain_name(id));
        out.write_all(name)?;
        let Some(at) = function.location.filter(|_| self.style.by_line || self.style.inline_file_names) else {
            return Ok(name.len());
        };
        let address =
            if self.style.by_line { format!(" @ {:x}", self.address(function.address)) } else { String::new() };
        let place = [b" (", self.file_label(at.file), format!(":{}{address})", at.line).as_bytes()].concat();
        out.write_all(&place)?;
        Ok(name.len() + place.len())
    }

    /// `[7]`, or `(7)` for a function whose entry is hidden.
    fn label(&self, function: FunctionId) -> String {
        let number = self.numbering.of_function(function);
        if self.graph.nodes[function].is_printed { format!("[{number}]") } else { format!("({number})") }
    }

    /// Ends a line with the name, cycle and number of a function.
    fn write_reference(&self, out: &mut impl Write, function: FunctionId) -> io::Result<()> {
        self.write_name(out, function)?;
        if let Some(cycle) = self.graph.nodes[function].cycle {
            write!(out, " <cycle {}>", cycle.index() + 1)?;
        }
        writeln!(out, " {}", self.label(function))
    }

    fn write_granularity(&self, out: &mut impl Write, total: Samples, if_none: &str) -> io::Result<()> {
        write!(
            out,
            "\ngranularity: each sample hit covers {} byte(s)",
            (self.sampling.bin_width as u64).saturating_mul(2)
        )?;
        match total > 0.0 {
            true => write!(out, " for {:.2}% of {:.2} seconds\n\n", 100.0 / total, self.seconds(total)),
            false => write!(out, " {if_none}\n\n"),
        }
    }
}
