//! What is special to programs that run with no operating system.

use super::file::{Binary, Binding, Container, Symbol, SymbolKind};
use crate::arch::{Machine, Microcontroller};
use crate::model::names;
use crate::support::Address;
use crate::support::ranges::Span;

impl Binary<'_> {
    pub(super) fn find_microcontroller(&self) -> Option<Microcontroller> {
        let is_fit = self.container == Container::Elf && self.layout.pointer_bytes == 4 && !self.layout.big_endian;
        let microcontroller = match self.machine {
            // Other Arm processors start in the A32 instruction set, which a Cortex-M lacks.
            Machine::Arm if self.symbols.iter().all(|it| it.mapping() != Some(b'a')) => Microcontroller::CortexM,
            Machine::RiscV => Microcontroller::RiscV32,
            _ => return None,
        };
        (is_fit && !self.is_a_linux_program() && self.section(".interp").is_none()).then_some(microcontroller)
    }

    /// As in `0x1a4 (in main)`.
    pub fn place_name(&self, address: Address) -> String {
        match self.code_section_at(address).and(self.function_before(address)) {
            Some(function) => format!("{address:#x} (in {})", names::short(function.name.bytes())),
            None => format!("{address:#x}"),
        }
    }

    /// The function that holds `address`, where it may be written in assembly, with neither a type nor a size.
    pub fn function_around(&self, address: Address) -> Option<Span> {
        let section = &self.code_section_at(address)?.span;
        let is_a_start =
            |it: &&Symbol| !it.is_mark() && (it.kind == SymbolKind::Function || it.binding != Binding::Local);
        let start = self.symbols_in(section.start..address + 1).iter().rfind(is_a_start);
        let end = self.symbols_in(address + 1..section.end).iter().find(is_a_start);
        Some(start.map_or(section.start, |it| it.address)..end.map_or(section.end, |it| it.address))
    }
}
