//! Compilation units: which code each describes, and the paths of its source files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{EndianSlice, RunTimeEndian, UnitHeader, UnitRef};
use itertools::Itertools;

use crate::support::arena::Arena;
use crate::support::ranges::{RangeMap, RangeSet, Span};

const MAX_PADDING: u64 = 15;

pub(super) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
pub(super) type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;

/// A line of source. Line 0 marks code that the compiler could not tie to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine<'a> {
    pub file: &'a [u8],
    pub line: u32,
}

/// Where one debugging entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EntryId {
    pub(super) unit: u32,
    pub(super) offset: u32,
}

/// Whose reading of a line table is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Standard,
    /// That of GNU's BFD library. It repeats a relative build folder in DWARF 5's paths, and of the functions that the
    /// linker folded into one it takes the lines of the last, although the first was kept.
    Bfd,
}

/// A unit with the sections that it refers to.
pub(super) struct Part<'a> {
    pub dwarf: Arc<Dwarf<'a>>,
    pub unit: gimli::Unit<Reader<'a>>,
}

impl<'a> Part<'a> {
    pub fn reference(&self) -> UnitRef<'_, Reader<'a>> {
        self.unit.unit_ref(&self.dwarf)
    }
}

pub(super) struct Unit<'a> {
    pub index: u32,
    /// What the executable holds. Under `-gsplit-dwarf` that is only the lines.
    pub linked: Part<'a>,
    pub split: OnceLock<Option<Box<Part<'a>>>>,
    pub is_unmangled: OnceLock<bool>,
    /// For each file, by `Reading`.
    pub paths: Vec<[OnceLock<Option<&'a [u8]>>; 2]>,
    pub arena: &'a Arena,
}

pub(super) struct Units<'a> {
    pub dwarf: Arc<Dwarf<'a>>,
    /// The program's own, and then those of the supplementary file.
    pub headers: Vec<UnitHeader<Reader<'a>>>,
    pub own_count: usize,
    pub decoded: Vec<OnceLock<Option<Box<Unit<'a>>>>>,
    pub owners: RangeMap<u32>,
    /// Code that one unit lists more than once.
    pub claimed_twice: RangeSet,
}

impl Units<'_> {
    pub fn assign_code(&mut self, mut claims: Vec<(Span, u32)>) {
        claims.sort_by_key(|(span, _)| span.start);
        let repeats = claims.iter().tuple_windows().filter(|(one, next)| one == next);
        self.claimed_twice = repeats.map(|((span, _), _)| span.clone()).collect();
        // Every unit that uses an inline function may claim the one copy that was kept. It is the first one's.
        let claims = RangeMap::layered(claims, |_, index| std::cmp::Reverse(index));
        // A unit's line table may go on into the padding after its code.
        let padded =
            claims.entries().iter().map(|(span, index)| (span.start..span.end.saturating_add(MAX_PADDING), *index));
        self.owners = RangeMap::layered(padded.collect(), |span, _| span.start);
    }

    pub fn bytes(&self, index: u32) -> usize {
        self.headers[index as usize].length_including_self()
    }

    /// The DWARF 5 units whose entries are in another file.
    pub fn skeletons(&self) -> impl Iterator<Item = u32> {
        let is_skeleton = |index: &u32| matches!(self.headers[*index as usize].type_(), gimli::UnitType::Skeleton(_));
        (0..self.headers.len() as u32).filter(is_skeleton)
    }

    /// The unit that holds an offset into `.debug_info`, and the offset within it.
    pub fn holding(&self, offset: usize) -> Option<(u32, usize)> {
        self.holding_among(0..self.own_count, offset)
    }

    pub fn holding_in_supplement(&self, offset: usize) -> Option<(u32, usize)> {
        self.holding_among(self.own_count..self.headers.len(), offset)
    }

    pub fn is_supplementary(&self, index: u32) -> bool {
        index as usize >= self.own_count
    }

    fn holding_among(&self, units: Range<usize>, offset: usize) -> Option<(u32, usize)> {
        let after = self.headers[units.clone()].partition_point(|header| header.offset().0 <= offset);
        let index = units.start + after.checked_sub(1)?;
        Some((index as u32, offset - self.headers[index].offset().0))
    }

    pub fn shares_of(&self, wanted: &RangeSet) -> Vec<(u32, RangeSet)> {
        let mut shares: BTreeMap<u32, Vec<Span>> = BTreeMap::new();
        for (span, owner) in wanted.entries().iter().flat_map(|(span, ())| self.owners.within(span.clone())) {
            shares.entry(owner).or_default().push(span);
        }
        shares.into_iter().map(|(owner, spans)| (owner, spans.into_iter().collect())).collect()
    }
}

impl<'a> Unit<'a> {
    /// The path of a file in the line table, joined as the compiler wrote it and not normalised.
    pub fn path(&self, file: u64) -> Option<&'a [u8]> {
        self.path_by(Reading::Standard, file)
    }

    pub fn path_by(&self, reading: Reading, file: u64) -> Option<&'a [u8]> {
        *self.paths.get(file as usize)?[reading as usize].get_or_init(|| {
            let unit = self.linked.reference();
            let header = unit.line_program.as_ref()?.header();
            let file = header.file(file)?;
            let text = |value| unit.attr_string(value).ok().map(|text| text.slice());
            // Folder 0 is the build folder itself, and the others are relative to it.
            let is_repeated = header.version() >= 5 && reading == Reading::Bfd;
            let base = if file.directory_index() != 0 || is_repeated { unit.comp_dir } else { None };
            let parts =
                [base.map(|dir| dir.slice()), file.directory(header).and_then(text), Some(text(file.path_name())?)];
            let parts: Vec<_> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
            let root = parts.iter().rposition(|part| is_absolute(part)).unwrap_or(0);
            Some(self.arena.keep(parts[root..].join(&b'/')))
        })
    }
}

fn is_absolute(path: &[u8]) -> bool {
    matches!(path, [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}
