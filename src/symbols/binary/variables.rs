//! The names of global and static variables, which the table of symbols leaves out until one is asked for.

use goblin::elf::sym::STT_OBJECT;

use super::elf::symbol_table;
use super::file::Binary;
use super::name::Name;
use crate::support::Address;

impl<'a> Binary<'a> {
    pub fn variable_at(&self, address: Address) -> Option<Name<'a>> {
        let file = self.debug_file.as_deref().unwrap_or(self);
        let (table, names) = (symbol_table(file.section(".symtab")?.data, self.layout).ok()?, file.section(".strtab")?);
        let mut variables = table.iter().filter(|symbol| symbol.st_type() == STT_OBJECT);
        let symbol = variables.find(|symbol| address.wrapping_sub(symbol.st_value) < symbol.st_size)?;
        Some(Name::in_table(names.data, symbol.st_name))
    }
}
