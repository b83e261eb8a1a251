//! The processors whose firmware gmonr can unwind.

use super::abi::Abi;
use super::{riscv, thumb};
use crate::support::Address;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Microcontroller {
    CortexM,
    RiscV32,
}

impl Microcontroller {
    pub fn abi(self) -> &'static Abi {
        match self {
            Self::CortexM => &thumb::ABI,
            Self::RiscV32 => &riscv::ABI,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CortexM => "a Cortex-M",
            Self::RiscV32 => "a 32-bit RISC-V",
        }
    }

    /// In DWARF's order, the names that each register goes by.
    pub fn register_names(self) -> impl Iterator<Item = Vec<&'static str>> {
        let names = match self {
            Self::CortexM => thumb::REGISTER_NAMES,
            Self::RiscV32 => riscv::REGISTER_NAMES,
        };
        names.split(' ').map(|aliases| aliases.split('/').collect())
    }

    /// From an ELF header's `e_entry`. Where the linker was told none, it gives an address that is no Thumb function's.
    pub fn entry_point(self, stated: Address) -> Option<Address> {
        (self != Self::CortexM || stated & 1 == 1).then_some(stated & !1)
    }

    /// Whether a return address says that there is no caller. A Cortex-M leaves such a value in the link register at
    /// a reset, at every exception, and at a call from the secure state.
    pub fn marks_the_first_frame(self, return_address: Address) -> bool {
        return_address == 0 || (self == Self::CortexM && return_address >= 0xfeff_fffe)
    }
}
