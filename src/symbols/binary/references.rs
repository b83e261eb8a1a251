//! Finds the instructions that take a function's address, without disassembling.

use super::file::{Binary, Symbol};
use crate::support::Address;

impl Binary<'_> {
    /// Each instruction that puts one of `targets` into a register, with that target. `targets` must be sorted.
    pub fn references_to(&self, targets: &[Address]) -> Vec<(Address, Address)> {
        let is_target = |address| targets.binary_search(&address).is_ok();
        let code = self.sections.iter().filter(|section| section.is_code && !targets.is_empty());
        code.flat_map(|section| self.machine.addresses_taken(section.data, section.span.start, is_target)).collect()
    }

    /// The implementations that an IFUNC chooses from at load time, among whatever other addresses it takes.
    pub fn choices_of(&self, resolver: &Symbol) -> impl Iterator<Item = Address> {
        let code = self.code_from(resolver.address).and_then(|code| code.get(..resolver.size as usize));
        let is_code = |address| self.code_section_at(address).is_some();
        self.machine.addresses_taken(code.unwrap_or_default(), resolver.address, is_code).into_iter().map(|(_, to)| to)
    }
}
