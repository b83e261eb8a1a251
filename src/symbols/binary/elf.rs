//! ELF's sections, symbols and program headers. `Elf::parse` would decode far more than is needed, and refuse a whole
//! file for one non-UTF-8 name.

use std::path::Path;

use goblin::container::{Container as Width, Ctx, Endian};
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::section_header::{SHF_COMPRESSED, SHN_UNDEF, SHN_XINDEX, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{self, STT_OBJECT};
use goblin::elf::{Elf, ProgramHeader, SectionHeader, Symtab, header};
use goblin::error::{Error, Result};

use super::file::{Binary, Binding, Container, Name, Section, Symbol, SymbolKind};
use crate::arch::Machine;
use crate::formats::gmon::Layout;
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::ranges::span_at;

pub(super) fn context(layout: Layout) -> Ctx {
    let width = if layout.pointer_bytes == 8 { Width::Big } else { Width::Little };
    Ctx::new(width, if layout.big_endian { Endian::Big } else { Endian::Little })
}

pub(super) fn symbol_table(data: &[u8], layout: Layout) -> Result<Symtab<'_>> {
    let context = context(layout);
    Symtab::parse(data, 0, data.len() / sym::Sym::size(context.container), context)
}

pub(super) fn parse<'a>(arena: &'a Arena, path: &Path, data: &'a [u8]) -> Result<Binary<'a>> {
    let header = Elf::parse_header(data)?;
    let pointer_bytes = if header.container()?.is_big() { 8 } else { 4 };
    let layout = Layout { big_endian: !header.endianness()?.is_little(), pointer_bytes };
    let mut binary = Binary::new(arena, path, Container::Elf, Machine::of_elf(header.e_machine), layout);
    binary.is_object_file = header.e_type == header::ET_REL;

    let headers = SectionHeader::parse(data, header.e_shoff as usize, header.e_shnum.into(), context(layout))?;
    let contents = |index: usize| headers.get(index).and_then(|section| data.get(section.file_range()?));
    let names_index = match (u32::from(header.e_shstrndx), headers.first()) {
        (SHN_XINDEX, Some(first)) => first.sh_link,
        (index, _) => index,
    };
    let section_names = contents(names_index as usize).unwrap_or_default();
    binary.sections = (headers.iter().enumerate())
        .map(|(index, section)| Section {
            name: Name::in_table(section_names, section.sh_name).bytes(),
            span: span_at(section.sh_addr, section.sh_size),
            is_code: section.is_executable(),
            is_compressed: section.sh_flags & u64::from(SHF_COMPRESSED) != 0,
            data: contents(index).unwrap_or_default(),
        })
        .collect();

    let table_of = |kind| {
        let Some(index) = headers.iter().position(|section| section.sh_type == kind) else { return Ok(None) };
        let (table, names) = (contents(index).zip(contents(headers[index].sh_link as usize)))
            .ok_or_else(|| Error::Malformed("its symbols lie beyond the end of the file".into()))?;
        symbol_table(table, layout).map(|table| Some((table, names)))
    };
    if let Some((table, names)) = table_of(SHT_SYMTAB)? {
        read_symbols(&mut binary, &table, names);
    }
    // A debug file keeps the header of `.dynsym` without its contents.
    if let Ok(Some((table, names))) = table_of(SHT_DYNSYM) {
        let undefined = table.iter().skip(1).filter(|symbol| symbol.st_shndx == SHN_UNDEF as usize);
        binary.imports = undefined.map(|symbol| Name::in_table(names, symbol.st_name)).collect();
    }
    Ok(binary)
}

fn read_symbols<'a>(binary: &mut Binary<'a>, table: &Symtab, names: &'a [u8]) {
    // On these targets a function's lowest address bit selects the compact instruction set.
    let mode_bit = u64::from(matches!(binary.machine, Machine::Arm | Machine::Mips));
    binary.symbols.reserve(table.len());
    for symbol in table.iter().filter(|symbol| symbol.st_shndx != SHN_UNDEF as usize) {
        let name = Name::in_table(names, symbol.st_name);
        let kind = match symbol.st_type() {
            sym::STT_FILE => {
                binary.object_files.push(name);
                continue;
            }
            sym::STT_OBJECT if symbol.st_bind() != sym::STB_WEAK => SymbolKind::Label,
            sym::STT_OBJECT | sym::STT_COMMON | sym::STT_SECTION => continue,
            sym::STT_FUNC => SymbolKind::Function,
            sym::STT_GNU_IFUNC => SymbolKind::Resolver,
            _ => SymbolKind::Label,
        };
        let binding = match symbol.st_bind() {
            sym::STB_LOCAL => Binding::Local,
            sym::STB_GLOBAL => Binding::Global,
            sym::STB_WEAK => Binding::Weak,
            _ => Binding::Other,
        };
        let in_code = binary.sections.get(symbol.st_shndx).is_some_and(|section| section.is_code);
        if symbol.st_type() == sym::STT_OBJECT && !in_code {
            continue;
        }
        binary.symbols.push(Symbol {
            name,
            address: if kind == SymbolKind::Label { symbol.st_value } else { symbol.st_value & !mode_bit },
            size: symbol.st_size.try_into().unwrap_or(0),
            object_file: if binding == Binding::Local { binary.object_files.len() as u32 } else { 0 },
            index: binary.symbols.len() as u32,
            binding,
            kind,
            in_code,
        });
    }
}

/// In PowerPC64's first ABI a function's symbol names a descriptor. Its code goes by `.name`.
pub(super) fn add_entry_points(binary: &mut Binary) {
    let Some(descriptors) = binary.section(".opd").cloned() else { return };
    let mut described: Vec<_> =
        binary.symbols.iter().filter(|it| descriptors.span.contains(&it.address)).copied().collect();
    described.sort_by_key(|it| (it.address, it.binding != Binding::Global, it.binding == Binding::Weak));
    described.dedup_by_key(|symbol| symbol.address);
    for symbol in described {
        let descriptor = descriptors.data.get((symbol.address - descriptors.span.start) as usize..);
        if let Some(&entry) = descriptor.and_then(|bytes| bytes.first_chunk()) {
            let name = Name::new(binary.arena.keep([b".", symbol.name.bytes()].concat()));
            let address = if binary.layout.big_endian { u64::from_be_bytes(entry) } else { u64::from_le_bytes(entry) };
            // Compilers disagree on whether the size is the code's or the descriptor's.
            binary.symbols.push(Symbol { name, address, size: 0, in_code: true, ..symbol });
        }
    }
}

/// The functions in `.dynsym`, which stripping leaves. One without a size could claim code that is not its own.
pub(super) fn add_exported_functions(binary: &mut Binary) {
    let (Some(table), Some(names)) = (binary.section(".dynsym"), binary.section(".dynstr")) else { return };
    let (Ok(table), names) = (symbol_table(table.data, binary.layout), names.data) else { return };
    read_symbols(binary, &table, names);
    binary.symbols.retain(|symbol| symbol.in_code && symbol.size > 0);
}

/// The program headers, which say how a file lies in memory. Reading them needs no sections and no symbols.
#[derive(Default)]
pub struct Segments(Vec<ProgramHeader>);

impl Segments {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let header = Elf::parse_header(bytes).ok()?;
        let context = Ctx::new(header.container().ok()?, header.endianness().ok()?);
        ProgramHeader::parse(bytes, header.e_phoff as usize, header.e_phnum.into(), context).ok().map(Self)
    }

    pub fn of_type(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.0.iter().filter(move |segment| segment.p_type == kind)
    }

    pub fn first_address(&self) -> Address {
        self.of_type(PT_LOAD).next().map_or(0, |segment| segment.p_vaddr)
    }

    /// The linker's address for the page of code at `offset` in the file.
    pub fn address_of_code(&self, offset: u64) -> Option<Address> {
        let mut code = self.of_type(PT_LOAD).filter(|segment| segment.is_executable());
        let segment = code.find(|segment| offset < segment.p_offset.saturating_add(segment.p_filesz))?;
        Some(segment.p_vaddr.wrapping_sub(segment.p_offset).wrapping_add(offset))
    }

    fn segment_at(&self, address: Address) -> Option<&ProgramHeader> {
        self.of_type(PT_LOAD).find(|it| address.wrapping_sub(it.p_vaddr) < it.p_filesz)
    }

    /// From `address` to the end of its segment. `bytes` are the whole file.
    pub fn bytes_from<'b>(&self, bytes: &'b [u8], address: Address) -> Option<&'b [u8]> {
        let segment = self.segment_at(address)?;
        let whole = bytes.get(segment.p_offset as usize..)?.get(..segment.p_filesz as usize)?;
        whole.get(address.wrapping_sub(segment.p_vaddr) as usize..)
    }

    /// The same, if that segment holds code.
    pub fn code_from<'b>(&self, bytes: &'b [u8], address: Address) -> Option<&'b [u8]> {
        if self.segment_at(address)?.is_executable() { self.bytes_from(bytes, address) } else { None }
    }

    /// `bytes` are the whole file.
    pub fn has_build_id(&self, bytes: &[u8], id: &[u8]) -> bool {
        let mut notes = self.of_type(PT_NOTE).filter_map(|segment| bytes.get(segment.file_range()));
        notes.any(|notes| memchr::memmem::find(notes, id).is_some())
    }
}

impl<'a> Binary<'a> {
    /// The table of symbols leaves variables out, so they are read only when one is asked for.
    pub fn variable_at(&self, address: Address) -> Option<Name<'a>> {
        let file = self.debug_file.as_deref().unwrap_or(self);
        let (table, names) = (symbol_table(file.section(".symtab")?.data, self.layout).ok()?, file.section(".strtab")?);
        let mut variables = table.iter().filter(|symbol| symbol.st_type() == STT_OBJECT);
        let symbol = variables.find(|symbol| address.wrapping_sub(symbol.st_value) < symbol.st_size)?;
        Some(Name::in_table(names.data, symbol.st_name))
    }
}
