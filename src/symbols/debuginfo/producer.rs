//! The compiler, the flags and the language of a unit.

use super::reader::DebugInfo;
use crate::model::compilation::{Compilation, Language};
use crate::support::Address;
use crate::support::text::lossy;

impl DebugInfo<'_> {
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
