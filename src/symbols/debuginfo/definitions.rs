//! What a function is called, where it is written, what it is written inside, and how it was compiled.

use gimli::{AttributeValue, DwLang, DwTag};

use super::entries::{Attributes, Walk};
use super::reader::DebugInfo;
use super::unit::{EntryId, Reader, SourceLine, Unit};
use crate::model::compilation::{Compilation, Language};
use crate::support::text::lossy;
use crate::support::{Address, parallel};

/// Real chains of origins have up to four links. A longer one is a loop.
const MAX_LINKS: usize = 16;
const MAX_ENCLOSURES: usize = 32;
/// About as much work as decoding this many bytes in a row.
const BYTES_PER_LOOKUP: usize = 256;
const UNMANGLED_LANGUAGES: [DwLang; 6] = [
    gimli::DW_LANG_C,
    gimli::DW_LANG_C89,
    gimli::DW_LANG_C99,
    gimli::DW_LANG_C11,
    gimli::DW_LANG_C17,
    gimli::DW_LANG_Mips_Assembler,
];

#[derive(Clone, Copy, Debug)]
pub struct Definition<'a> {
    pub name: Option<&'a [u8]>,
    pub linkage_name: Option<&'a [u8]>,
    pub location: Option<SourceLine<'a>>,
    pub column: u32,
    pub is_external: bool,
    /// Made up by the compiler, as an OpenMP body is.
    pub is_artificial: bool,
    /// Whether the language is one like C, where the plain name is the symbol.
    pub is_unmangled: bool,
    /// Whether it comes from a `.dwo` file.
    pub is_split: bool,
    /// How many abstract origins had to be followed to find a name.
    pub origins_followed: u8,
    /// The end of the chain of origins: the entry that stands inside the class or namespace.
    pub declaration: EntryId,
}

/// A namespace, module, type or function that something is declared in.
#[derive(Clone, Copy, Debug)]
pub struct Enclosure<'a> {
    pub is_function: bool,
    pub is_type: bool,
    pub definition: Definition<'a>,
}

impl<'a> DebugInfo<'a> {
    pub fn definitions(&self, functions: &[EntryId]) -> Vec<Definition<'a>> {
        parallel::map(functions, functions.len() * BYTES_PER_LOOKUP, |&function| self.definition(function))
    }

    fn definition(&self, start: EntryId) -> Definition<'a> {
        let mut found = Definition {
            name: None,
            linkage_name: None,
            location: None,
            column: 0,
            is_external: false,
            is_artificial: false,
            is_unmangled: false,
            is_split: false,
            origins_followed: 0,
            declaration: start,
        };
        let (mut file, mut line) = (None, None);
        let mut next = Some(start);
        for _ in 0..MAX_LINKS {
            let Some(at) = next.take() else { break };
            let Some((unit, attributes)) = self.attributes(at) else { break };
            let text = |value| self.text(unit, value);
            found.name = found.name.or_else(|| attributes.name.and_then(text));
            found.linkage_name = found.linkage_name.or_else(|| attributes.linkage_name.and_then(text));
            file = file.or_else(|| unit.path(attributes.file?));
            line = line.or(attributes.line.map(|line| (line, attributes.column)));
            found.is_external |= attributes.is_external;
            found.is_artificial |= attributes.is_artificial;
            found.is_unmangled = self.is_unmangled(unit);
            found.is_split = unit.linked.unit.dwo_id.is_some();
            found.origins_followed +=
                u8::from(attributes.has_abstract_origin && found.name.or(found.linkage_name).is_none());
            found.declaration = at;
            next = attributes.origin.and_then(|origin| self.resolve(at, origin));
        }
        if next.is_some() {
            self.note_damage(".debug_info", "entries refer to each other in a loop");
        }
        found.location = file.zip(line).map(|(file, (line, _))| SourceLine { file, line });
        found.column = line.map_or(0, |(_, column)| column);
        found
    }

    fn attributes(&self, at: EntryId) -> Option<(&Unit<'a>, Attributes<'a>)> {
        let unit = self.unit(at.unit)?;
        let read = Walk::new(self.entries_of(unit).reference(), Some(at.offset as usize)).and_then(|mut walk| {
            let entry = walk.next()?.ok_or(gimli::Error::NoEntryAtGivenOffset(at.offset.into()))?;
            walk.read(&entry)
        });
        Some((unit, self.tolerate(".debug_info", read)?))
    }

    fn text(&self, unit: &Unit<'a>, value: AttributeValue<Reader<'a>>) -> Option<&'a [u8]> {
        let part = self.entries_of(unit);
        // A missing supplementary file has its own note.
        if matches!(value, AttributeValue::DebugStrRefSup(_)) && part.dwarf.sup().is_none() {
            return None;
        }
        self.tolerate(".debug_str", part.reference().attr_string(value)).map(|text| text.slice())
    }

    fn is_unmangled(&self, unit: &Unit<'a>) -> bool {
        *unit.is_unmangled.get_or_init(|| self.language(unit).is_some_and(|it| UNMANGLED_LANGUAGES.contains(&it)))
    }

    pub(super) fn language(&self, unit: &Unit<'a>) -> Option<DwLang> {
        let unit = &self.entries_of(unit).unit;
        match unit.entry(unit.root_offset()).ok()?.attr_value(gimli::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        }
    }

    /// Follows a reference. Link-time optimisation and `dwz` make them cross units.
    pub(super) fn resolve(&self, from: EntryId, reference: AttributeValue<Reader<'a>>) -> Option<EntryId> {
        let units = self.units();
        let (unit, offset) = match reference {
            AttributeValue::UnitRef(offset) => (from.unit, offset.0),
            AttributeValue::DebugInfoRef(offset) if !units.is_supplementary(from.unit) => units.holding(offset.0)?,
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset) => {
                units.holding_in_supplement(offset.0)?
            }
            _ => return None,
        };
        if unit != from.unit {
            self.lend_language(from.unit, unit);
        }
        Some(EntryId { unit, offset: offset.try_into().ok()? })
    }

    /// The partial units of `dwz` state no language, and have that of the units that use them.
    fn lend_language(&self, user: u32, used: u32) {
        if let Some((user, used)) = self.unit(user).zip(self.unit(used))
            && used.is_unmangled.get().is_none()
        {
            let lender = if self.language(used).is_some() { used } else { user };
            _ = used.is_unmangled.set(self.is_unmangled(lender));
        }
    }

    /// What stands around each entry, outermost first. `entries` must be sorted and distinct.
    pub fn enclosures(&self, entries: &[EntryId]) -> Vec<Vec<Enclosure<'a>>> {
        let by_unit: Vec<_> = entries.chunk_by(|a, b| a.unit == b.unit).collect();
        let bytes = by_unit.iter().map(|entries| self.units().bytes(entries[0].unit)).sum();
        let found = parallel::map(&by_unit, bytes, |entries| {
            let mut found = Vec::new();
            self.tolerate(".debug_info", self.find_enclosures(entries, &mut found));
            found.resize(entries.len(), Vec::new());
            found
        });
        found.into_iter().flatten().collect()
    }

    /// Entries do not point to their parents, so this descends from the root, once for all of them.
    fn find_enclosures(&self, targets: &[EntryId], found: &mut Vec<Vec<Enclosure<'a>>>) -> gimli::Result<()> {
        let Some(unit) = self.unit(targets[0].unit) else { return Ok(()) };
        let mut walk = Walk::new(self.entries_of(unit).reference(), None)?;
        let mut open: Vec<(isize, DwTag, usize)> = Vec::new();
        while found.len() < targets.len()
            && let Some(entry) = walk.next()?
        {
            while open.pop_if(|(depth, ..)| *depth >= entry.depth).is_some() {}
            while targets.get(found.len()).is_some_and(|target| target.offset as usize <= entry.offset) {
                let nearest = &open[open.len().saturating_sub(MAX_ENCLOSURES)..];
                found.push(nearest.iter().filter_map(|&(_, tag, offset)| self.enclosure(unit, tag, offset)).collect());
            }
            if !entry.abbreviation.has_children() {
                walk.pass(&entry)?;
                continue;
            }
            open.push((entry.depth, entry.abbreviation.tag(), entry.offset));
            let next_target = targets.get(found.len()).map_or(0, |target| target.offset as usize);
            let sibling = walk.read_sibling(&entry)?;
            walk.skip_children(&entry, sibling.filter(|&sibling| sibling <= next_target))?;
        }
        Ok(())
    }

    fn enclosure(&self, unit: &Unit<'a>, tag: DwTag, offset: usize) -> Option<Enclosure<'a>> {
        let is_function = tag == gimli::DW_TAG_subprogram;
        let is_type = matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type);
        let names_things = is_function || is_type || matches!(tag, gimli::DW_TAG_namespace | gimli::DW_TAG_module);
        let entry = EntryId { unit: unit.index, offset: offset as u32 };
        names_things.then(|| Enclosure { is_function, is_type, definition: self.definition(entry) })
    }

    pub fn compilation_at(&self, address: Address) -> Option<Compilation> {
        let unit = self.unit(self.units().owners.get(address)?)?;
        let part = self.entries_of(unit);
        let root = part.unit.entry(part.unit.root_offset()).ok()?;
        let producer = part.reference().attr_string(root.attr_value(gimli::DW_AT_producer)?).ok()?;
        let name = self.language(unit).and_then(|language| language.static_string()).unwrap_or_default();
        let languages = [("C_plus_plus", Language::Cpp), ("Fortran", Language::Fortran), ("Rust", Language::Rust)];
        let language = languages.into_iter().find(|(part, _)| name.contains(part)).map(|(_, language)| language);
        Some(Compilation::new(&lossy(producer.slice()), language.unwrap_or_default()))
    }
}
