//! The registers of a 64-bit Linux program or of 32-bit firmware, and the roles that the processor's ABI gives them.

use super::code::{Branch, Flow, Register, Step};
use crate::support::Address;

const MAX_REGISTERS: usize = 33;

pub struct Abi {
    pub word_bytes: u8,
    pub stack_pointer: Register,
    /// It points at a frame record: the caller's frame pointer, and above that the return address.
    pub frame_pointer: Register,
    /// It has the highest number.
    pub instruction_pointer: Register,
    /// Where a call leaves its return address, unless it pushes it.
    pub link_register: Option<Register>,
    /// The bits of a return address that are not its signature.
    pub address_mask: u64,
    pub system_call_arguments: [Register; 6],
    /// The instruction that makes a system call.
    pub system_call: &'static [u8],
    /// The code that a signal handler returns to.
    pub signal_return: &'static [u8],
    /// For each register, how far above that code's stack pointer the kernel has saved it.
    pub(super) signal_frame_offset: fn(Register) -> i64,
    /// For each register, its number in the kernel's `perf_regs.h`.
    pub(super) perf_number: fn(Register) -> u32,
    pub(super) step: fn(&[u8], Address) -> Option<Step>,
    pub dwarf_vendor: gimli::Vendor,
}

impl Abi {
    /// What microcontrollers have in common. With no kernel, they have no system calls, no signals and no perf.
    pub(super) const FIRMWARE: Self = Self {
        word_bytes: 4,
        stack_pointer: 0,
        frame_pointer: 0,
        instruction_pointer: 0,
        link_register: None,
        address_mask: 0xffff_fffe,
        system_call_arguments: [0; 6],
        system_call: b"",
        signal_return: b"",
        signal_frame_offset: |_| 0,
        perf_number: |_| 0,
        step: |_, _| None,
        dwarf_vendor: gimli::Vendor::Default,
    };

    fn registers(&self) -> impl Iterator<Item = Register> + use<> {
        0..=self.instruction_pointer
    }

    /// Decodes the instruction that `code` starts with, which is at `address`.
    pub fn step(&self, code: &[u8], address: Address) -> Option<Step> {
        (self.step)(code, address)
    }

    /// The call or jump that `code` starts with, where instructions are aligned to two bytes.
    pub(super) fn branch(&self, code: &[u8], address: Address) -> Option<Branch> {
        let step = address.is_multiple_of(2).then(|| self.step(code, address))??;
        let (Flow::Call(target) | Flow::Jump(target)) = step.flow else { return None };
        Some(Branch { span: address..step.end, target, is_call: step.flow == Flow::Call(target) })
    }

    /// The instructions of `code` one after another, up to the first that is invalid.
    pub fn steps(&self, code: &[u8], address: Address) -> impl Iterator<Item = Step> {
        std::iter::successors(self.step(code, address), move |last| {
            self.step(code.get(last.end.wrapping_sub(address) as usize..)?, last.end)
        })
    }

    /// Each register, with its distance from the stack pointer of [`Self::signal_return`].
    pub fn saved_by_a_signal(&self) -> impl Iterator<Item = (Register, i64)> {
        self.registers().map(|register| (register, (self.signal_frame_offset)(register)))
    }

    /// The registers to ask of `perf_event_open`.
    pub fn perf_register_mask(&self) -> u64 {
        self.registers().map(|register| 1 << (self.perf_number)(register)).sum()
    }
}

/// Unwinding forgets those that it cannot restore.
#[derive(Clone, Copy)]
pub struct Registers {
    pub abi: &'static Abi,
    values: [u64; MAX_REGISTERS],
    /// One bit for each.
    known: u64,
}

impl Registers {
    pub fn unknown(abi: &'static Abi) -> Self {
        Self { abi, values: [0; MAX_REGISTERS], known: 0 }
    }

    pub fn new(abi: &'static Abi, value_of: impl Fn(Register) -> Option<u64>) -> Self {
        let mut registers = Self::unknown(abi);
        for register in abi.registers() {
            registers.set(register, value_of(register));
        }
        registers
    }

    /// `value_of` is given perf's numbers.
    pub fn from_perf(abi: &'static Abi, value_of: impl Fn(u32) -> Option<u64>) -> Self {
        Self::new(abi, |register| value_of((abi.perf_number)(register)))
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        self.values.get(register).copied().filter(|_| self.known >> register & 1 == 1)
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[register] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
    }

    pub fn stack_pointer(&self) -> Option<u64> {
        self.get(self.abi.stack_pointer)
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(self.abi.frame_pointer)
    }

    pub fn instruction_pointer(&self) -> Option<u64> {
        self.get(self.abi.instruction_pointer)
    }

    /// The registers as they are once the running function has returned to `address`.
    pub fn returning_to(mut self, address: u64) -> Self {
        self.set(self.abi.instruction_pointer, Some(address & self.abi.address_mask));
        if let Some(link_register) = self.abi.link_register {
            self.set(link_register, None);
        }
        self
    }

    /// The caller's registers, if the running function has left the stack as the call did.
    pub fn after_a_return(mut self, word_at: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        if let Some(link_register) = self.abi.link_register {
            return Some(self.returning_to(self.get(link_register)?));
        }
        let top = self.stack_pointer()?;
        self.set(self.abi.stack_pointer, top.checked_add(8));
        Some(self.returning_to(word_at(top)?))
    }

    /// The caller's registers, as far as the frame record at `record` tells them.
    pub fn from_record(abi: &'static Abi, record: u64, word_at: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        let mut caller = Self::unknown(abi);
        caller.set(abi.frame_pointer, word_at(record));
        // A return address that the call pushed is at the top of its frame. Otherwise the record may be anywhere.
        caller.set(abi.stack_pointer, record.checked_add(16).filter(|_| abi.link_register.is_none()));
        Some(caller.returning_to(word_at(record.checked_add(8)?)?))
    }
}
