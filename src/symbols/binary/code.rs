//! Reads a binary's machine code. Calls, and instructions that take a function's address, are found without decoding.

use rustc_hash::FxHashSet;

use super::file::{Binary, Symbol};
use crate::arch::instructions::{Instruction, decode_aarch64, decode_riscv, decode_thumb, decode_x86_64};
use crate::arch::{Branch, Machine, Target};
use crate::support::Address;
use crate::support::error::{Error, Result};
use crate::support::ranges::{Span, length, span_at};

pub struct DirectCall {
    pub at: Address,
    pub returns_to: Address,
    pub target: Address,
}

impl Binary<'_> {
    pub fn can_find_calls(&self) -> bool {
        self.machine.can_find_calls()
    }

    /// Those that start in `span`.
    pub fn branches(&self, span: Span) -> impl Iterator<Item = Branch> {
        let is_readable = self.can_find_calls() || self.microcontroller.is_some();
        let code = if is_readable { self.code_from(span.start).unwrap_or_default() } else { &[] };
        let offset_table = || Some(self.section(".got.plt").or_else(|| self.section(".got"))?.span.start);
        (0..code.len().min(length(&span) as usize))
            .filter_map(move |offset| self.machine.branch(&code[offset..], span.start + offset as u64, offset_table))
    }

    /// What gprof takes for the direct calls that start in `span`. On AArch64 that includes jumps, and
    /// in firmware it finds none.
    pub fn direct_calls(&self, span: Span) -> impl Iterator<Item = DirectCall> {
        self.branches(span).filter_map(|branch| match branch.target {
            _ if !self.can_find_calls() => None,
            Target::Direct(target) if branch.is_call || self.machine == Machine::Aarch64 => {
                Some(DirectCall { at: branch.span.start, returns_to: branch.span.end, target })
            }
            _ => None,
        })
    }

    pub fn calls_returning_to(&self, returns: Span) -> impl Iterator<Item = Branch> {
        let section_start = self.code_section_at(returns.start).map_or(0, |section| section.span.start);
        let starts = returns.start.saturating_sub(Machine::LONGEST_CALL).max(section_start)..returns.end;
        self.branches(starts).filter(move |branch| branch.is_call && returns.contains(&branch.span.end))
    }

    /// Whether a call can end just before `address`. `None` if the code is missing or of another machine.
    pub fn follows_a_call(&self, address: Address) -> Option<bool> {
        let &last_byte = self.code_from(address.checked_sub(1)?)?.first()?;
        // A linker that turns an indirect call into a direct one may fill the spare byte after it.
        let filler = u64::from(self.machine.is_filler_after_a_call(last_byte));
        self.can_find_calls().then(|| self.calls_returning_to(span_at(address - filler, 1 + filler)).next().is_some())
    }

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

    /// In the instruction set that the code is written in.
    pub fn instructions_in(&self, span: &Span) -> Result<Vec<Instruction>> {
        match self.machine {
            Machine::X86_64 => Ok(decode_x86_64(span.start, self.code_in(span))),
            Machine::Aarch64 => Ok(decode_aarch64(span.start, self.code_in(span))),
            Machine::Arm => self.thumb_in(span),
            Machine::RiscV => {
                let attributes = self.section(".riscv.attributes").map_or(&[][..], |section| section.data);
                let has_zcmp = memchr::memmem::find(attributes, b"_zcmp").is_some();
                Ok(decode_riscv(span.start, self.code_in(span), self.layout.pointer_bytes == 8, has_zcmp))
            }
            _ => Err(self.cannot_decode()),
        }
    }

    /// As much of it as the file has.
    pub fn code_in(&self, span: &Span) -> &[u8] {
        let code = self.code_from(span.start).unwrap_or_default();
        code.get(..length(span) as usize).unwrap_or(code)
    }

    /// Constants and tables lie among the instructions, and are left out.
    fn thumb_in(&self, span: &Span) -> Result<Vec<Instruction>> {
        let before = self.symbols_in(0..span.start).iter().rev().find_map(|symbol| symbol.mapping());
        let changes = self.symbols_in(span.clone()).iter().filter_map(|it| Some((it.address, it.mapping()?)));
        let (mut start, mut kind, mut instructions) = (span.start, before.unwrap_or(b't'), Vec::new());
        for (end, next_kind) in changes.chain([(span.end, b'd')]) {
            match kind {
                b'a' if start < end => return Err(self.cannot_decode()),
                b't' => instructions.extend(decode_thumb(start, self.code_in(&(start..end)))),
                _ => {}
            }
            (start, kind) = (end, next_kind);
        }
        Ok(instructions)
    }

    fn cannot_decode(&self) -> Error {
        let cause = "its instructions are not those of x86-64, AArch64, Thumb or RISC-V, which gmonr decodes";
        let hint = "find the hot addresses with `gmonr top --by address`, and read them with objdump -d";
        Error::in_file(&self.path, cause, hint)
    }
}
