//! Decodes a binary's code in the instruction set that it is written in.

use super::file::Binary;
use crate::arch::Machine;
use crate::arch::instructions::{Instruction, decode_aarch64, decode_riscv, decode_thumb, decode_x86_64};
use crate::support::error::{Error, Result};
use crate::support::ranges::{Span, length};

impl Binary<'_> {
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
