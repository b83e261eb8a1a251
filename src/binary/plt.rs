//! Names the stubs through which a program calls shared libraries. They have no symbols of their own.

use goblin::elf::RelocSection;
use rustc_hash::FxHashMap;

use super::{Binary, Machine, Name, Section, elf};
use crate::support::Address;
use crate::support::ranges::{Span, span_at};

impl<'a> Binary<'a> {
    pub fn plt_sections(&self) -> impl Iterator<Item = &Section<'a>> {
        [".plt", ".plt.sec", ".plt.got", ".iplt"]
            .into_iter()
            .filter_map(|name| self.section(name))
            .filter(|it| it.is_code)
    }

    /// Each stub with the library function that it leads to.
    pub fn plt_stubs(&self) -> Vec<(Span, Name<'a>)> {
        let (header_bytes, stub_bytes) = match self.machine {
            Machine::X86_64 => return self.x86_64_stubs(),
            Machine::X86 => (16, 16),
            Machine::Aarch64 | Machine::RiscV => (32, 16),
            Machine::Arm => (20, 12),
            Machine::S390 => (32, 32),
            _ => return Vec::new(),
        };
        let slots = [self.relocated_slots(".rela.plt"), self.relocated_slots(".rel.plt")].concat();
        // Linkers lay stubs out in other ways too, and no name is better than a wrong one.
        let expected_end =
            |plt: &Section| plt.span.start.saturating_add(header_bytes + stub_bytes * slots.len() as u64);
        let Some(plt) = self.section(".plt").filter(|plt| plt.span.end == expected_end(plt)) else { return Vec::new() };
        let starts = (plt.span.start.saturating_add(header_bytes)..plt.span.end).step_by(stub_bytes as usize);
        starts.zip(slots).map(|(start, (_, name))| (span_at(start, stub_bytes), name)).collect()
    }

    /// Every kind of x86-64 stub jumps through its function's slot in the offset table.
    fn x86_64_stubs(&self) -> Vec<(Span, Name<'a>)> {
        let slots: FxHashMap<_, _> =
            [".rela.plt", ".rela.dyn"].iter().flat_map(|name| self.relocated_slots(name)).collect();
        let mut stubs = Vec::new();
        for section in self.plt_sections() {
            let stub_bytes = if section.name == b".plt.got" && section.data.starts_with(b"\xff\x25") { 8 } else { 16 };
            for (start, code) in section.span.clone().step_by(stub_bytes).zip(section.data.chunks(stub_bytes)) {
                let name = code.windows(6).position(|jump| jump.starts_with(b"\xff\x25")).and_then(|jump| {
                    let distance = i32::from_le_bytes(*code[jump + 2..].first_chunk()?);
                    slots.get(&start.wrapping_add_signed(jump as i64 + 6 + i64::from(distance)))
                });
                stubs.extend(name.map(|&name| (span_at(start, stub_bytes as u64), name)));
            }
        }
        stubs
    }

    /// The addresses that a relocation section fills with the address of a named function.
    fn relocated_slots(&self, section: &str) -> Vec<(Address, Name<'a>)> {
        let read = || {
            let (data, names) = (self.section(section)?.data, self.section(".dynstr")?.data);
            let symbols = elf::symbol_table(self.section(".dynsym")?.data, self.layout).ok()?;
            let relocations =
                RelocSection::parse(data, 0, data.len(), section.starts_with(".rela"), elf::context(self.layout))
                    .ok()?;
            let named = relocations.iter().filter(|relocation| relocation.r_sym != 0);
            Some(
                named
                    .filter_map(|it| Some((it.r_offset, Name::in_table(names, symbols.get(it.r_sym)?.st_name))))
                    .collect(),
            )
        };
        read().unwrap_or_default()
    }
}
