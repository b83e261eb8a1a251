//! Recognises call instructions on x86 and AArch64, without disassembling.

use super::{Binary, Machine};
use crate::support::Address;
use crate::support::ranges::{Span, length, span_at};

const X86_CALL: u8 = 0xe8;
const X86_JUMP: u8 = 0xe9;
const X86_SHORT_JUMP: u8 = 0xeb;
/// The next byte says whether it is a call, a jump or something else, and where the operand is.
const X86_INDIRECT: u8 = 0xff;
/// Starts a conditional jump, among much else.
const X86_ESCAPE: u8 = 0x0f;
const X86_NOP: u8 = 0x90;
/// Without prefixes.
const LONGEST_CALL: u64 = 7;

/// Bytes that read as a call or a jump. On x86 they may be parts of other instructions, so check the target.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub span: Span,
    pub target: Target,
    pub is_call: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Direct(Address),
    /// Read from this fixed address, as a library function's is from the offset table.
    Slot(Address),
    Computed,
}

pub struct DirectCall {
    pub at: Address,
    pub returns_to: Address,
    pub target: Address,
}

impl Binary<'_> {
    pub fn can_find_calls(&self) -> bool {
        matches!(self.machine, Machine::X86 | Machine::X86_64 | Machine::Aarch64)
    }

    /// Those that start in `span`.
    pub fn branches(&self, span: Span) -> impl Iterator<Item = Branch> {
        let code = if self.can_find_calls() { self.code_from(span.start).unwrap_or_default() } else { &[] };
        (0..code.len().min(length(&span) as usize)).filter_map(move |offset| {
            let at = span.start + offset as u64;
            match self.machine {
                Machine::Aarch64 => aarch64_branch(at, &code[offset..]),
                _ => self.x86_branch(at, &code[offset..]),
            }
        })
    }

    /// What gprof takes for the direct calls that start in `span`. On AArch64 that includes jumps.
    pub fn direct_calls(&self, span: Span) -> impl Iterator<Item = DirectCall> {
        self.branches(span).filter_map(|branch| match branch.target {
            Target::Direct(target) if branch.is_call || self.machine == Machine::Aarch64 => {
                Some(DirectCall { at: branch.span.start, returns_to: branch.span.end, target })
            }
            _ => None,
        })
    }

    pub fn calls_returning_to(&self, returns: Span) -> impl Iterator<Item = Branch> {
        let section_start = self.code_section_at(returns.start).map_or(0, |section| section.span.start);
        let starts = returns.start.saturating_sub(LONGEST_CALL).max(section_start)..returns.end;
        self.branches(starts).filter(move |branch| branch.is_call && returns.contains(&branch.span.end))
    }

    /// Whether a call can end just before `address`. `None` if the code is missing or of another machine.
    pub fn follows_a_call(&self, address: Address) -> Option<bool> {
        let &last_byte = self.code_from(address.checked_sub(1)?)?.first()?;
        // A linker that turns an indirect call into a direct one may fill the spare byte after it.
        let filler = u64::from(last_byte == X86_NOP && self.machine != Machine::Aarch64);
        self.can_find_calls().then(|| self.calls_returning_to(span_at(address - filler, 1 + filler)).next().is_some())
    }

    fn x86_branch(&self, at: Address, code: &[u8]) -> Option<Branch> {
        let direct = |bytes: u64, distance: i32, is_call| {
            let span = span_at(at, bytes);
            Some(Branch { target: Target::Direct(span.end.wrapping_add_signed(distance.into())), span, is_call })
        };
        match *code {
            [X86_CALL, a, b, c, d, ..] => direct(5, i32::from_le_bytes([a, b, c, d]), true),
            [X86_JUMP, a, b, c, d, ..] => direct(5, i32::from_le_bytes([a, b, c, d]), false),
            [X86_ESCAPE, 0x80..=0x8f, a, b, c, d, ..] => direct(6, i32::from_le_bytes([a, b, c, d]), false),
            [X86_SHORT_JUMP, distance, ..] => direct(2, (distance as i8).into(), false),
            [X86_INDIRECT, mode, ref operand @ ..] if matches!(mode >> 3 & 7, 2 | 4) => {
                let span = span_at(at, 2 + x86_operand_bytes(mode, operand)?);
                let target = self.x86_slot(mode, operand, span.end).map_or(Target::Computed, Target::Slot);
                Some(Branch { span, target, is_call: mode >> 3 & 7 == 2 })
            }
            _ => None,
        }
    }

    fn x86_slot(&self, mode: u8, operand: &[u8], end: Address) -> Option<Address> {
        const FIXED: u8 = 0x05;
        const FROM_EBX: u8 = 0x83;
        let distance = i32::from_le_bytes(*operand.first_chunk()?);
        match (self.machine, mode & 0xc7) {
            (Machine::X86_64, FIXED) => Some(end.wrapping_add_signed(distance.into())),
            (Machine::X86, FIXED) => Some((distance as u32).into()),
            // Position-independent code keeps the offset table's address in EBX.
            (Machine::X86, FROM_EBX) => {
                let table = self.section(".got.plt").or_else(|| self.section(".got"))?;
                Some(table.span.start.wrapping_add_signed(distance.into()))
            }
            _ => None,
        }
    }
}

/// The length of the index byte and the displacement that follow a ModR/M byte.
fn x86_operand_bytes(mode: u8, operand: &[u8]) -> Option<u64> {
    let (form, register) = (mode >> 6, mode & 7);
    let has_index = form != 3 && register == 4;
    let base = if has_index { operand.first()? & 7 } else { register };
    let displacement = match (form, base) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    Some(u64::from(has_index) + displacement)
}

/// `b` and `bl`, and `br` and `blr` with their authenticating forms.
fn aarch64_branch(at: Address, code: &[u8]) -> Option<Branch> {
    let word = u32::from_le_bytes(*code.first_chunk()?);
    let (target, is_call) = match word {
        _ if !at.is_multiple_of(4) => return None,
        _ if word & 0x7c00_0000 == 0x1400_0000 => {
            (Target::Direct(at.wrapping_add_signed(((word as i32) << 6 >> 4).into())), word >> 31 == 1)
        }
        _ if word & 0xfedf_f000 == 0xd61f_0000 => (Target::Computed, word >> 21 & 1 == 1),
        _ => return None,
    };
    Some(Branch { span: span_at(at, 4), target, is_call })
}
