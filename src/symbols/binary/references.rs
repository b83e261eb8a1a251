//! Finds the instructions that take a function's address, without disassembling.

use super::file::Binary;
use crate::support::Address;

impl Binary<'_> {
    /// Each instruction that puts one of `targets` into a register, with that target. `targets` must be sorted.
    pub fn references_to(&self, targets: &[Address]) -> Vec<(Address, Address)> {
        let is_target = |address| targets.binary_search(&address).is_ok();
        let code = self.sections.iter().filter(|section| section.is_code && !targets.is_empty());
        code.flat_map(|section| self.machine.addresses_taken(section.data, section.span.start, is_target)).collect()
    }
}
