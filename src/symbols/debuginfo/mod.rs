//! Lines and inline stacks from DWARF. A unit is decoded only when a question touches it.

mod definitions;
mod entries;
mod lines;
mod scopes;
mod split;
mod unit;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::OnceLock;

use gimli::{EndianSlice, RunTimeEndian, SectionId};
use itertools::Itertools;

pub use definitions::{Definition, Enclosure};
pub use lines::Reading;
pub use scopes::{Keep, Scope, ScopeId, Scopes};
use unit::{Unit, Units};

use crate::support::parallel;
use crate::support::ranges::{RangeSet, Span, length, span_at};
use crate::symbols::binary::{Binary, SymbolKind};
use crate::symbols::names::are_variants;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;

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

/// A line of source. Line 0 marks code that the compiler could not tie to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine<'a> {
    pub file: &'a [u8],
    pub line: u32,
}

/// Where one debugging entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EntryId {
    unit: u32,
    offset: u32,
}

pub struct DebugInfo<'a> {
    binary: Binary<'a>,
    /// The file that holds the DWARF: the program, or its separate debug file.
    holder: PathBuf,
    code: RangeSet,
    size_of_function_at_zero: Option<u64>,
    /// The first byte of each function that has several names, other than a constructor's or destructor's variants.
    aliased: RangeSet,
    units: OnceLock<Units<'a>>,
    package: OnceLock<Option<gimli::DwarfPackage<Reader<'a>>>>,
    damage: OnceLock<String>,
    missing_part: OnceLock<String>,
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
    fn tolerate<T>(&self, part: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|fault| self.note_damage(part, fault)).ok()
    }

    fn note_damage(&self, part: &str, fault: impl Display) {
        self.damage.get_or_init(|| format!("{part}: {fault}"));
    }

    fn section(&self, file: &Binary<'a>, name: Option<&str>) -> Reader<'a> {
        let bytes = name.and_then(|name| self.tolerate(name, file.debug_section(name))).unwrap_or_default();
        Reader::new(bytes, if file.layout.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little })
    }

    fn load(&self, file: &Binary<'a>, name_of: fn(SectionId) -> Option<&'static str>) -> Dwarf<'a> {
        let loaded = NEEDED.map(|id| self.section(file, name_of(id)));
        let pick = |id| NEEDED.iter().position(|&needed| needed == id).map(|index| loaded[index]);
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(pick(id).unwrap_or_default()));
        dwarf
    }

    /// Linkers leave the debug information of code that they discard, pointing at address 0 or nowhere.
    fn was_kept(&self, span: &Span) -> bool {
        let is_real_at_zero = || self.size_of_function_at_zero == Some(length(span));
        self.code.get(span.start).is_some() && (span.start != 0 || is_real_at_zero())
    }

    /// Runs `work` on each unit that holds some of `wanted`, with its share of it.
    fn in_units<T: Send>(&self, wanted: &RangeSet, work: impl Fn(&Unit<'a>, &RangeSet) -> T + Sync) -> Vec<T> {
        if wanted.entries().is_empty() {
            return Vec::new();
        }
        let shares = self.units().shares_of(wanted);
        let bytes = shares.iter().map(|(index, _)| self.units().bytes(*index)).sum();
        let results = parallel::map(&shares, bytes, |(index, share)| Some(work(self.unit(*index)?, share)));
        results.into_iter().flatten().collect()
    }
}
