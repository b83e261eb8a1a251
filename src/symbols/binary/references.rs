//! Finds the instructions that take a function's address, without disassembling.

use rustc_hash::FxHashSet;

use super::file::{Binary, Symbol};
use crate::support::Address;

impl Binary<'_> {
    /// Each instruction that puts one of `targets` into a register, with that target. `targets` must be sorted.
    pub fn references_to(&self, targets: &[Address]) -> Vec<(Address, Address)> {
        let is_target = |address| targets.binary_search(&address).is_ok();
        let code = self.sections.iter().filter(|section| section.is_code && !targets.is_empty());
        code.flat_map(|section| self.machine.addresses_taken(section.data, section.span.start, is_target)).collect()
    }

    /// Those of `targets` that a pointer may lead to, since the code or the data hold their address. `targets` must be
    /// sorted, and the machine little-endian.
    pub fn pointed_to(&self, targets: &[Address]) -> FxHashSet<Address> {
        let mut found: FxHashSet<_> = self.references_to(targets).into_iter().map(|(_, target)| target).collect();
        let (Some(&first), Some(&last)) = (targets.first(), targets.last()) else { return found };
        for section in self.sections.iter().filter(|section| section.span.start != 0) {
            for &bytes in section.data.array_windows() {
                let address = (first >> 32 << 32) | Address::from(u32::from_le_bytes(bytes));
                if (first..=last).contains(&address) && targets.binary_search(&address).is_ok() {
                    found.insert(address);
                }
            }
        }
        found
    }

    /// The implementations that an IFUNC chooses from at load time, among whatever other addresses it takes.
    pub fn choices_of(&self, resolver: &Symbol) -> impl Iterator<Item = Address> {
        let code = self.code_from(resolver.address).and_then(|code| code.get(..resolver.size as usize));
        let is_code = |address| self.code_section_at(address).is_some();
        self.machine.addresses_taken(code.unwrap_or_default(), resolver.address, is_code).into_iter().map(|(_, to)| to)
    }
}
