//! A walk over a unit's entries that decodes only the attributes of interest.

use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitOffset, UnitRef};

use super::unit::Reader;
use crate::support::ranges::{Span, span_at};

type Value<'a> = AttributeValue<Reader<'a>>;

#[derive(Default)]
pub(super) struct Attributes<'a> {
    pub name: Option<Value<'a>>,
    pub linkage_name: Option<Value<'a>>,
    /// The abstract origin or the specification, which holds the rest.
    pub origin: Option<Value<'a>>,
    pub has_abstract_origin: bool,
    /// Of the call, for an inlined copy; of the declaration, for anything else.
    pub file: Option<u64>,
    pub line: Option<u32>,
    pub column: u32,
    pub is_external: bool,
    pub is_artificial: bool,
    pub sibling: Option<usize>,
    low_pc: Option<Value<'a>>,
    high_pc: Option<Value<'a>>,
    ranges: Option<Value<'a>>,
}

impl<'a> Attributes<'a> {
    /// Visits the code that the entry covers.
    pub fn each_span(
        &self,
        unit: UnitRef<Reader<'a>>,
        mut visit: impl FnMut(Span) -> gimli::Result<()>,
    ) -> gimli::Result<()> {
        if let Some(ranges) = self.ranges {
            return (unit.attr_ranges(ranges)?.into_iter().flatten())
                .try_for_each(|range| range.and_then(|it| visit(it.begin..it.end)));
        }
        let (Some(low), Some(high)) = (self.low_pc, self.high_pc) else { return Ok(()) };
        match (unit.attr_address(low)?, unit.attr_address(high)?) {
            (Some(low), Some(high)) => visit(low..high),
            (Some(low), None) => visit(span_at(low, high.udata_value().unwrap_or(0))),
            (None, _) => Ok(()),
        }
    }
}

fn offset_in(value: Value) -> Option<usize> {
    if let Value::UnitRef(offset) = value { Some(offset.0) } else { None }
}

pub(super) struct Entry<'u> {
    pub offset: usize,
    pub depth: isize,
    pub abbreviation: &'u Abbreviation,
}

impl Entry<'_> {
    pub fn has_code(&self) -> bool {
        self.abbreviation.attributes().iter().any(|it| matches!(it.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
    }
}

/// After `next`, call one of `read`, `read_sibling` and `pass`.
pub(super) struct Walk<'u, 'a> {
    unit: UnitRef<'u, Reader<'a>>,
    entries: EntriesRaw<'u, Reader<'a>>,
    base_depth: isize,
}

impl<'u, 'a> Walk<'u, 'a> {
    pub fn new(unit: UnitRef<'u, Reader<'a>>, start: Option<usize>) -> gimli::Result<Self> {
        Ok(Self { unit, entries: unit.unit.entries_raw(start.map(UnitOffset))?, base_depth: 0 })
    }

    pub fn next(&mut self) -> gimli::Result<Option<Entry<'u>>> {
        while !self.entries.is_empty() {
            let (offset, depth) = (self.entries.next_offset().0, self.base_depth + self.entries.next_depth());
            if let Some(abbreviation) = self.entries.read_abbreviation()? {
                return Ok(Some(Entry { offset, depth, abbreviation }));
            }
        }
        Ok(None)
    }

    pub fn pass(&mut self, entry: &Entry) -> gimli::Result<()> {
        self.entries.skip_attributes(entry.abbreviation.attributes())
    }

    pub fn read(&mut self, entry: &Entry) -> gimli::Result<Attributes<'a>> {
        let mut found = Attributes::default();
        for &specification in entry.abbreviation.attributes() {
            let mut next = || self.entries.read_attribute_inline(specification);
            let small = |number: Option<u64>| number.and_then(|number| number.try_into().ok());
            match specification.name() {
                gimli::DW_AT_name => found.name = Some(next()?.raw_value()),
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    found.linkage_name = Some(next()?.raw_value())
                }
                gimli::DW_AT_abstract_origin => {
                    (found.origin, found.has_abstract_origin) = (Some(next()?.raw_value()), true)
                }
                gimli::DW_AT_specification => found.origin = Some(next()?.raw_value()),
                gimli::DW_AT_decl_file | gimli::DW_AT_call_file => found.file = next()?.udata_value(),
                gimli::DW_AT_decl_line | gimli::DW_AT_call_line => found.line = small(next()?.udata_value()),
                gimli::DW_AT_decl_column | gimli::DW_AT_call_column => {
                    found.column = small(next()?.udata_value()).unwrap_or(0)
                }
                gimli::DW_AT_external => found.is_external = next()?.raw_value() == Value::Flag(true),
                gimli::DW_AT_artificial => found.is_artificial = next()?.raw_value() == Value::Flag(true),
                gimli::DW_AT_low_pc => found.low_pc = Some(next()?.raw_value()),
                gimli::DW_AT_high_pc => found.high_pc = Some(next()?.raw_value()),
                gimli::DW_AT_ranges => found.ranges = Some(next()?.value()),
                gimli::DW_AT_sibling => found.sibling = offset_in(next()?.raw_value()),
                _ => self.entries.skip_attributes(&[specification])?,
            }
        }
        Ok(found)
    }

    /// Passes over an entry's attributes and returns where its next sibling starts, if it says.
    pub fn read_sibling(&mut self, entry: &Entry) -> gimli::Result<Option<usize>> {
        // GCC puts that attribute last.
        let Some((last, others)) =
            entry.abbreviation.attributes().split_last().filter(|(last, _)| last.name() == gimli::DW_AT_sibling)
        else {
            return self.pass(entry).map(|()| None);
        };
        self.entries.skip_attributes(others)?;
        Ok(offset_in(self.entries.read_attribute_inline(*last)?.raw_value()))
    }

    /// Jumps over an entry's children where the compiler says how far that is. GCC does and LLVM does not.
    pub fn skip_children(&mut self, entry: &Entry, sibling: Option<usize>) -> gimli::Result<()> {
        if let Some(sibling) = sibling.filter(|&sibling| sibling > self.entries.next_offset().0) {
            *self = Self { base_depth: entry.depth, ..Self::new(self.unit, Some(sibling))? };
        }
        Ok(())
    }
}
