//! The processors that gmonr knows of, and those whose firmware it can unwind. Each question about machine code is
//! passed on to one processor's file here.

use goblin::elf::header;

use super::abi::Abi;
use super::code::{Branch, Stub};
use super::{aarch64, riscv, thumb, x86};
use crate::support::Address;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Machine {
    X86,
    X86_64,
    Aarch64,
    Arm,
    Mips,
    PowerPc64,
    RiscV,
    S390,
    Other,
}

impl Abi {
    /// Of the programs that gmonr can record here.
    pub const HOST: &Self = if cfg!(target_arch = "aarch64") { &aarch64::ABI } else { &x86::ABI };

    /// `None` if that machine's stacks cannot be unwound.
    pub fn of(machine: Machine) -> Option<&'static Self> {
        match machine {
            Machine::X86_64 => Some(&x86::ABI),
            Machine::Aarch64 => Some(&aarch64::ABI),
            _ => None,
        }
    }
}

impl Machine {
    /// Of any call that [`Self::branch`] finds, without its prefixes.
    pub const LONGEST_CALL: u64 = 8;

    /// Of the programs that gmonr can record here.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// From an ELF header's `e_machine`.
    pub fn of_elf(code: u16) -> Self {
        match code {
            header::EM_386 => Self::X86,
            header::EM_X86_64 => Self::X86_64,
            header::EM_AARCH64 => Self::Aarch64,
            header::EM_ARM => Self::Arm,
            header::EM_MIPS => Self::Mips,
            header::EM_PPC64 => Self::PowerPc64,
            header::EM_RISCV => Self::RiscV,
            header::EM_S390 => Self::S390,
            _ => Self::Other,
        }
    }

    /// In its most compact instruction set.
    pub fn instruction_alignment(self) -> u64 {
        match self {
            Self::X86 | Self::X86_64 | Self::Other => 1,
            Self::Arm | Self::Mips | Self::RiscV | Self::S390 => 2,
            Self::Aarch64 | Self::PowerPc64 => 4,
        }
    }

    pub fn can_find_calls(self) -> bool {
        matches!(self, Self::X86 | Self::X86_64 | Self::Aarch64)
    }

    /// The call or jump that `code` starts with, which is at `at`. Only 32-bit x86 asks where the offset table is.
    /// Arm is read as Thumb and RISC-V as 32-bit, so ask about those only for a microcontroller.
    #[inline(always)]
    pub fn branch(self, code: &[u8], at: Address, offset_table: impl Fn() -> Option<Address>) -> Option<Branch> {
        match self {
            Self::X86 | Self::X86_64 => x86::branch(code, at, self == Self::X86_64, offset_table),
            Self::Aarch64 => aarch64::branch(code, at),
            Self::Arm => thumb::ABI.branch(code, at),
            Self::RiscV => riscv::ABI.branch(code, at),
            _ => None,
        }
    }

    /// Whether a linker may have put this byte between a call and its return address.
    pub fn is_filler_after_a_call(self, byte: u8) -> bool {
        matches!(self, Self::X86 | Self::X86_64) && byte == x86::NOP
    }

    /// The stub that starts at `at`, where `code` does.
    pub fn stub(self, code: &[u8], at: Address) -> Option<Stub> {
        match self {
            Self::X86_64 => x86::stub(code, at),
            Self::Aarch64 => aarch64::stub(code, at),
            _ => None,
        }
    }

    /// Each place in `code` that seems to put an address into a register, with that address, if it `is_wanted`.
    pub fn addresses_taken(
        self,
        code: &[u8],
        start: Address,
        is_wanted: impl Fn(Address) -> bool,
    ) -> Vec<(Address, Address)> {
        match self {
            Self::X86_64 => x86::addresses_taken(code, start).filter(|it| is_wanted(it.1)).collect(),
            Self::Aarch64 => aarch64::addresses_taken(code, start).filter(|it| is_wanted(it.1)).collect(),
            _ => Vec::new(),
        }
    }
}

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
