//! The compiler, the flags and the language of a unit.

use gimli::AttributeValue;

use super::reader::DebugInfo;
use crate::model::compilation::{Compilation, Language};
use crate::support::Address;
use crate::support::text::lossy;

impl DebugInfo<'_> {
    pub fn compilation_at(&self, address: Address) -> Option<Compilation> {
        let part = self.entries_of(self.unit(self.units().owners.get(address)?)?);
        let root = part.unit.entry(part.unit.root_offset()).ok()?;
        let producer = part.reference().attr_string(root.attr_value(gimli::DW_AT_producer)?).ok()?;
        let name = match root.attr_value(gimli::DW_AT_language) {
            Some(AttributeValue::Language(language)) => language.static_string().unwrap_or_default(),
            _ => "",
        };
        let languages = [("C_plus_plus", Language::Cpp), ("Fortran", Language::Fortran), ("Rust", Language::Rust)];
        let language = languages.into_iter().find(|(part, _)| name.contains(part)).map(|(_, language)| language);
        Some(Compilation::new(&lossy(producer.slice()), language.unwrap_or_default()))
    }
}
