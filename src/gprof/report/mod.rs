//! gprof's listings, to the byte.

mod annotate;
mod call_graph;
mod counts;
mod explain;
mod flat;
mod index;
mod json;
mod link_order;
mod mention;
mod numbering;

use std::io::{self, Write};

use index_vec::IndexVec;

pub use annotate::Annotation;
pub use counts::write_file_info;
pub use json::ReportDocument;
use mention::Mention;
use numbering::Numbering;

use crate::formats::gmon::{Gmon, SampleUnit};
use crate::gprof::attribute;
use crate::gprof::graph::Graph;
use crate::gprof::rows::{Attribution, RowId};
use crate::gprof::select::Filters;
use crate::support::text::file_name;
use crate::support::{Address, Samples, parallel};
use crate::symbols::binary::{Binary, Machine};
use crate::symbols::names::{BYTES_PER_NAME, Demangling};

/// What separates one listing from the next.
pub const PAGE_BREAK: &[u8] = b"\x0c\n";

#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// BSD's layout.
    pub traditional: bool,
    pub show_unused: bool,
    /// `None` prints symbols as they are, with any `_` that the target puts before them.
    pub demangling: Option<Demangling>,
    pub by_line: bool,
    pub inline_file_names: bool,
    pub full_paths: bool,
    pub explain: bool,
    pub width: usize,
}

/// What a report needs to know about the recording.
#[derive(Clone, Copy)]
pub struct Sampling {
    unit: SampleUnit,
    /// In gprof's 2-byte units.
    bin_width: f64,
    has_call_graph: bool,
    underscore_prefix: bool,
    /// 32-bit MIPS addresses are signed.
    sign_extends: bool,
}

impl Sampling {
    /// The exact attribution always has a call graph.
    pub fn new(binary: &Binary, profile: &Gmon, is_exact: bool) -> Self {
        Self {
            unit: profile.unit(),
            bin_width: attribute::bin_width(profile),
            has_call_graph: profile.has_call_graph || is_exact,
            underscore_prefix: binary.has_underscore_prefix(),
            sign_extends: binary.machine == Machine::Mips && binary.layout.pointer_bytes == 4,
        }
    }
}

pub struct Report<'r, 'a> {
    attribution: &'r Attribution<'a>,
    graph: &'r Graph,
    filters: &'r Filters,
    sampling: Sampling,
    style: Style,
    /// The functions that the report can mention, by address.
    listed: Vec<RowId>,
    /// One for each listed function. `places` leads to them.
    mentions: Vec<Mention>,
    places: IndexVec<RowId, u32>,
    numbering: Numbering,
}

impl<'r, 'a> Report<'r, 'a> {
    pub fn new(
        attribution: &'r Attribution<'a>,
        graph: &'r Graph,
        filters: &'r Filters,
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
        let numbering = Numbering::new(attribution, graph, &listed);
        let report =
            Self { attribution, graph, filters, sampling, style, listed, mentions: Vec::new(), places, numbering };
        let mangled = report.listed.iter().filter(|&&id| functions[id].name.starts_with("_Z")).count();
        Self { mentions: parallel::map(&report.listed, mangled * BYTES_PER_NAME, |&id| report.spell(id)), ..report }
    }

    fn seconds(&self, samples: Samples) -> f64 {
        samples / self.sampling.unit.samples_per_second()
    }

    fn address(&self, address: Address) -> Address {
        if self.sampling.sign_extends { address as i32 as Address } else { address }
    }

    fn mention(&self, function: RowId) -> &Mention {
        &self.mentions[self.places[function] as usize]
    }

    fn file_label(&self, path: &'a [u8]) -> &'a [u8] {
        if self.style.full_paths { path } else { file_name(path) }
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
