//! Finds the instructions that take a function's address, on x86-64, without disassembling.

use super::{Binary, Machine};
use crate::support::Address;

const LEA: u8 = 0x8d;

impl Binary<'_> {
    /// Each instruction that puts one of `targets` into a register, with that target. `targets` must be sorted.
    pub fn references_to(&self, targets: &[Address]) -> Vec<(Address, Address)> {
        let mut references = Vec::new();
        if self.machine != Machine::X86_64 || targets.is_empty() {
            return references;
        }
        for section in self.sections.iter().filter(|section| section.is_code) {
            for (bytes, at) in section.data.windows(6).zip(section.span.clone()) {
                let target = match *bytes {
                    // Position-independent code: lea DISTANCE(%rip), REGISTER.
                    [LEA, operands, a, b, c, d] if operands & 0xc7 == 0x05 => {
                        at.wrapping_add(6).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())
                    }
                    // Other code: mov $ADDRESS, REGISTER. A small address would match many constants.
                    [0xb8..=0xbf, a, b, c @ 0x20..=0xff, d, _] => u32::from_le_bytes([a, b, c, d]).into(),
                    _ => continue,
                };
                if targets.binary_search(&target).is_ok() {
                    references.push((at, target));
                }
            }
        }
        references
    }
}
