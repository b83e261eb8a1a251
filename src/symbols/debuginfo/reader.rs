//! Loads the sections of a module's DWARF, finds its units, and keeps note of damage.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gimli::{RunTimeEndian, Section, SectionId};
use itertools::Itertools;

use super::unit::{Dwarf, Part, Reader, Unit, Units};
use crate::model::names::are_variants;
use crate::support::parallel;
use crate::support::ranges::{RangeSet, Span, length, span_at};
use crate::symbols::binary::{Binary, SymbolKind};

/// The sections that lines and scopes need. The others, location lists above all, are never decompressed.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

pub struct DebugInfo<'a> {
    pub(super) binary: Binary<'a>,
    /// The file that holds the DWARF: the program, or its separate debug file.
    pub(super) holder: PathBuf,
    pub(super) code: RangeSet,
    size_of_function_at_zero: Option<u64>,
    /// The first byte of each function that has several names, other than a constructor's or destructor's variants.
    pub(super) aliased: RangeSet,
    units: OnceLock<Units<'a>>,
    pub(super) package: OnceLock<Option<gimli::DwarfPackage<Reader<'a>>>>,
    damage: OnceLock<String>,
    pub(super) missing_part: OnceLock<String>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(binary: &Binary<'a>) -> Self {
        let mut at_zero = binary.symbols.iter().take_while(|symbol| symbol.address == 0);
        let at_zero = at_zero.find(|symbol| symbol.in_code && symbol.kind == SymbolKind::Function);
        let functions = binary.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        let aliases = functions
            .tuple_windows()
            .filter(|(one, next)| one.address == next.address && !are_variants(one.name.bytes(), next.name.bytes()));
        Self {
            binary: binary.debug_sections(),
            holder: binary.debug_file_path().unwrap_or(&binary.path).into(),
            code: binary.code_spans(),
            size_of_function_at_zero: at_zero.map(|symbol| symbol.size.into()),
            aliased: aliases.map(|(symbol, _)| span_at(symbol.address, 1)).collect(),
            units: OnceLock::new(),
            package: OnceLock::new(),
            damage: OnceLock::new(),
            missing_part: OnceLock::new(),
        }
    }

    pub fn is_present(&self) -> bool {
        self.binary.has_dwarf()
    }

    /// A fault met in what has been read so far.
    pub fn damage(&self) -> Option<&str> {
        self.damage.get().map(String::as_str)
    }

    /// A `.dwo` file or a supplementary file that was needed and not found.
    pub fn missing_part(&self) -> Option<&str> {
        self.missing_part.get().map(String::as_str)
    }

    pub fn code_by_unit(&self) -> Vec<RangeSet> {
        self.units().shares_of(&self.code).into_iter().map(|(_, share)| share).collect()
    }

    /// Damage costs the detail that it hides, and nothing else.
    pub(super) fn tolerate<T>(&self, part: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|fault| self.note_damage(part, fault)).ok()
    }

    pub(super) fn note_damage(&self, part: &str, fault: impl Display) {
        self.damage.get_or_init(|| format!("{part}: {fault}"));
    }

    pub(super) fn section(&self, file: &Binary<'a>, name: Option<&str>) -> Reader<'a> {
        let bytes = name.and_then(|name| self.tolerate(name, file.debug_section(name))).unwrap_or_default();
        Reader::new(bytes, if file.layout.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little })
    }

    pub(super) fn load(&self, file: &Binary<'a>, name_of: fn(SectionId) -> Option<&'static str>) -> Dwarf<'a> {
        let loaded = NEEDED.map(|id| self.section(file, name_of(id)));
        let pick = |id| NEEDED.iter().position(|&needed| needed == id).map(|index| loaded[index]);
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(pick(id).unwrap_or_default()));
        dwarf
    }

    /// Linkers leave the debug information of code that they discard, pointing at address 0 or nowhere.
    pub(super) fn was_kept(&self, span: &Span) -> bool {
        let is_real_at_zero = || self.size_of_function_at_zero == Some(length(span));
        self.code.get(span.start).is_some() && (span.start != 0 || is_real_at_zero())
    }

    /// Runs `work` on each unit that holds some of `wanted`, with its share of it.
    pub(super) fn in_units<T: Send>(
        &self,
        wanted: &RangeSet,
        work: impl Fn(&Unit<'a>, &RangeSet) -> T + Sync,
    ) -> Vec<T> {
        if wanted.entries().is_empty() {
            return Vec::new();
        }
        let shares = self.units().shares_of(wanted);
        let bytes = shares.iter().map(|(index, _)| self.units().bytes(*index)).sum();
        let results = parallel::map(&shares, bytes, |(index, share)| Some(work(self.unit(*index)?, share)));
        results.into_iter().flatten().collect()
    }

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
