//! Compilation units: which code each describes, and the paths of its source files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{Section, UnitHeader, UnitRef};
use itertools::Itertools;

use super::{DebugInfo, Dwarf, Reader, Reading};
use crate::support::arena::Arena;
use crate::support::ranges::{RangeMap, RangeSet, Span};

const MAX_PADDING: u64 = 15;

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
    paths: Vec<[OnceLock<Option<&'a [u8]>>; 2]>,
    arena: &'a Arena,
}

pub(super) struct Units<'a> {
    pub dwarf: Arc<Dwarf<'a>>,
    /// The program's own, and then those of the supplementary file.
    headers: Vec<UnitHeader<Reader<'a>>>,
    own_count: usize,
    decoded: Vec<OnceLock<Option<Box<Unit<'a>>>>>,
    owners: RangeMap<u32>,
    /// Code that one unit lists more than once.
    pub claimed_twice: RangeSet,
}

impl Units<'_> {
    fn assign_code(&mut self, mut claims: Vec<(Span, u32)>) {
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
        self.headers
            .iter()
            .zip(0..)
            .filter(|(header, _)| matches!(header.type_(), gimli::UnitType::Skeleton(_)))
            .map(|(_, index)| index)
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

impl<'a> DebugInfo<'a> {
    pub(super) fn units(&self) -> &Units<'a> {
        self.units.get_or_init(|| {
            let mut units = self.list_units();
            let claims = self.claims(&units);
            units.assign_code(claims);
            units
        })
    }

    /// They have no code yet.
    fn list_units(&self) -> Units<'a> {
        let headers_of = |dwarf: &Dwarf<'a>| dwarf.units().map_while(|header| self.tolerate(".debug_info", header));
        let mut dwarf = self.load(&self.binary, |id| Some(id.name()));
        let mut headers: Vec<_> = headers_of(&dwarf).collect();
        let own_count = headers.len();
        if let Some(file) = self.supplement() {
            let supplement = self.load(&file, |id| Some(id.name()));
            headers.extend(headers_of(&supplement));
            dwarf.set_sup(supplement);
        }
        let decoded = headers.iter().map(|_| OnceLock::new()).collect();
        let (owners, claimed_twice) = Default::default();
        Units { dwarf: Arc::new(dwarf), headers, own_count, decoded, owners, claimed_twice }
    }

    /// GCC lists each unit's code in `.debug_aranges`. For clang's, the unit itself has to be opened.
    fn claims(&self, units: &Units<'a>) -> Vec<(Span, u32)> {
        let mut claims = Vec::new();
        let mut is_listed = vec![false; units.headers.len()];
        let mut read_list = || {
            let mut lists = units.dwarf.debug_aranges.headers();
            while let Some(list) = lists.next()? {
                let Some((index, 0)) = units.holding(list.debug_info_offset().0) else { continue };
                let mut entries = list.entries();
                while let Some(entry) = entries.next()? {
                    claims.push((entry.range().begin..entry.range().end, index));
                    is_listed[index as usize] = true;
                }
            }
            gimli::Result::Ok(())
        };
        self.tolerate(".debug_aranges", read_list());
        // Units that all point at one long list must not multiply it.
        let lists = &units.dwarf.ranges;
        let room = claims.len()
            + units.headers.len()
            + lists.debug_ranges().reader().len()
            + lists.debug_rnglists().reader().len();
        for index in (0..units.own_count as u32).filter(|&index| !is_listed[index as usize]) {
            let ranges = self
                .unit_in(units, index)
                .and_then(|unit| self.tolerate(".debug_info", unit.linked.reference().unit_ranges()));
            let ranges = ranges.into_iter().flatten().map_while(|range| self.tolerate("a range list", range));
            claims.extend(ranges.take(room - claims.len()).map(|range| (range.begin..range.end, index)));
        }
        claims.retain(|(span, _)| self.may_be_kept(span));
        claims
    }

    /// Like `was_kept`, for a span that may hold several functions.
    pub(super) fn may_be_kept(&self, span: &Span) -> bool {
        self.code.get(span.start).is_some() && (span.start != 0 || self.size_of_function_at_zero.is_some())
    }

    pub(super) fn unit(&self, index: u32) -> Option<&Unit<'a>> {
        self.unit_in(self.units(), index)
    }

    fn unit_in<'u>(&self, units: &'u Units<'a>, index: u32) -> Option<&'u Unit<'a>> {
        let decode = || {
            let dwarf = if units.is_supplementary(index) { units.dwarf.sup.as_ref()? } else { &units.dwarf };
            let unit = self.tolerate(".debug_info", dwarf.unit(units.headers[index as usize]))?;
            // Files count from 0 in DWARF 5 and from 1 before it.
            let file_count = unit.line_program.as_ref().map_or(0, |program| program.header().file_names().len() + 1);
            Some(Box::new(Unit {
                index,
                linked: Part { dwarf: dwarf.clone(), unit },
                split: OnceLock::new(),
                is_unmangled: OnceLock::new(),
                paths: vec![Default::default(); file_count],
                arena: self.binary.arena,
            }))
        };
        units.decoded[index as usize].get_or_init(decode).as_deref()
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
