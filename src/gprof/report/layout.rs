//! What all the listings share: their style, their figures, and how they name a function.

use std::io::{self, Write};

use index_vec::IndexVec;

use super::numbering::Numbering;
use crate::formats::gmon::{Gmon, SampleUnit};
use crate::gprof::attribute;
use crate::gprof::graph::Graph;
use crate::gprof::rows::{Attribution, RowId};
use crate::gprof::select::Filters;
use crate::model::names::{BYTES_PER_NAME, Demangling};
use crate::support::text::file_name;
use crate::support::{Address, Samples, parallel};
use crate::symbols::binary::{Binary, Machine};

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
    pub(super) unit: SampleUnit,
    /// In gprof's 2-byte units.
    pub(super) bin_width: f64,
    pub(super) has_call_graph: bool,
    pub(super) underscore_prefix: bool,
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

/// `NAME (PLACE) <cycle 1> [7]`. Every arc repeats it, so it is spelled once, and the shorter forms are cut from it.
pub(super) struct Mention {
    text: Vec<u8>,
    name_end: usize,
    place_end: usize,
}

impl Mention {
    pub fn name(&self) -> &[u8] {
        &self.text[..self.name_end]
    }

    /// With the place, if that was asked for.
    pub fn placed_name(&self) -> &[u8] {
        &self.text[..self.place_end]
    }

    /// With the cycle and number too, and the end of the line.
    pub fn reference(&self) -> &[u8] {
        &self.text
    }
}

pub struct Report<'r, 'a> {
    pub(super) attribution: &'r Attribution<'a>,
    pub(super) graph: &'r Graph,
    pub(super) filters: &'r Filters,
    pub(super) sampling: Sampling,
    pub(super) style: Style,
    /// The functions that the report can mention, by address.
    pub(super) listed: Vec<RowId>,
    /// One for each listed function. `places` leads to them.
    mentions: Vec<Mention>,
    places: IndexVec<RowId, u32>,
    pub(super) numbering: Numbering,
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
        let is_listed = |&id: &RowId| style.show_unused || graph.is_active(id) || !attribution.blocks_of(id).is_empty();
        let listed: Vec<_> = functions.indices().filter(is_listed).collect();
        let mut places = index_vec::index_vec![u32::MAX; functions.len()];
        listed.iter().zip(0..).for_each(|(&id, place)| places[id] = place);
        let numbering = Numbering::new(attribution, graph, &listed);
        let report =
            Self { attribution, graph, filters, sampling, style, listed, mentions: Vec::new(), places, numbering };
        let mangled = report.listed.iter().filter(|&&id| functions[id].name.starts_with("_Z")).count();
        Self { mentions: parallel::map(&report.listed, mangled * BYTES_PER_NAME, |&id| report.spell(id)), ..report }
    }

    pub(super) fn seconds(&self, samples: Samples) -> f64 {
        samples / self.sampling.unit.samples_per_second()
    }

    pub(super) fn address(&self, address: Address) -> Address {
        if self.sampling.sign_extends { address as i32 as Address } else { address }
    }

    pub(super) fn mention(&self, function: RowId) -> &Mention {
        &self.mentions[self.places[function] as usize]
    }

    pub(super) fn file_label(&self, path: &'a [u8]) -> &'a [u8] {
        if self.style.full_paths { path } else { file_name(path) }
    }

    pub(super) fn write_granularity(&self, out: &mut impl Write, total: Samples, if_none: &str) -> io::Result<()> {
        let bytes = (self.sampling.bin_width as u64).saturating_mul(2);
        write!(out, "\ngranularity: each sample hit covers {bytes} byte(s)")?;
        match total > 0.0 {
            true => write!(out, " for {:.2}% of {:.2} seconds\n\n", 100.0 / total, self.seconds(total)),
            false => write!(out, " {if_none}\n\n"),
        }
    }

    fn spell(&self, id: RowId) -> Mention {
        let function = &self.attribution.functions[id];
        let name = match self.style.demangling {
            None => function.name.bytes().into(),
            Some(style) if self.sampling.underscore_prefix => style.apply(function.name.without_prefix(b'_').bytes()),
            Some(style) => style.apply(function.name.bytes()),
        };
        let place = self.place_of(id);
        let cycle = self.graph.nodes[id].cycle.map_or(String::new(), |cycle| format!(" <cycle {}>", cycle.index() + 1));
        let text = [&name, &place[..], cycle.as_bytes(), b" ", self.label(id).as_bytes(), b"\n"].concat();
        Mention { text, name_end: name.len(), place_end: name.len() + place.len() }
    }

    /// ` (FILE:LINE)` if that was asked for, and under `-l` with the address.
    fn place_of(&self, id: RowId) -> Vec<u8> {
        let (function, by_line) = (&self.attribution.functions[id], self.style.by_line);
        match function.location {
            Some(at) if by_line || self.style.inline_file_names => {
                let address = if by_line { format!(" @ {:x}", self.address(function.address)) } else { String::new() };
                [b" (", self.file_label(at.file), format!(":{}{address})", at.line).as_bytes()].concat()
            }
            _ => Vec::new(),
        }
    }

    /// `[7]`, or `(7)` for a function whose entry is hidden.
    pub(super) fn label(&self, function: RowId) -> String {
        let number = self.numbering.of_function(function);
        if self.graph.nodes[function].is_printed { format!("[{number}]") } else { format!("({number})") }
    }
}
