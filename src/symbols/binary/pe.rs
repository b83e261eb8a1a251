//! PE executables from MinGW and Cygwin, which keep a COFF symbol table and DWARF.

use std::path::Path;

use goblin::error::{Error, Result};
use goblin::pe::header::{self, Header};
use goblin::pe::section_table::{IMAGE_SCN_CNT_CODE, IMAGE_SCN_MEM_EXECUTE, SIZEOF_SECTION_TABLE, SectionTable};
use goblin::pe::symbol::{self, COFF_SYMBOL_SIZE, SymbolTable};

use super::file::{Binary, Binding, Container, Name, Section, Symbol, SymbolKind};
use crate::arch::Machine;
use crate::formats::gmon::Layout;
use crate::support::arena::Arena;
use crate::support::ranges::span_at;

pub(super) fn parse<'a>(arena: &'a Arena, path: &Path, data: &'a [u8]) -> Result<Binary<'a>> {
    let malformed = |fault: &str| Error::Malformed(fault.into());
    let header = Header::parse(data)?;
    let coff = header.coff_header;
    let optional = header.optional_header.ok_or_else(|| malformed("it has no optional header"))?;
    let machine = match coff.machine {
        header::COFF_MACHINE_X86 => Machine::X86,
        header::COFF_MACHINE_X86_64 => Machine::X86_64,
        header::COFF_MACHINE_ARM64 => Machine::Aarch64,
        _ => Machine::Other,
    };
    let layout = Layout { big_endian: false, pointer_bytes: if optional.container()?.is_big() { 8 } else { 4 } };
    let mut binary = Binary::new(arena, path, Container::Pe, machine, layout);

    let symbols_start = coff.pointer_to_symbol_table as usize;
    let names_start = symbols_start + SymbolTable::size(coff.number_of_symbol_table as usize);
    let (symbols, names) = (data.get(symbols_start..names_start).zip(data.get(names_start..)))
        .ok_or_else(|| malformed("its symbols lie beyond the end of the file"))?;

    let headers_size = header::SIZEOF_PE_MAGIC + header::SIZEOF_COFF_HEADER + usize::from(coff.size_of_optional_header);
    let mut offset = header.dos_header.pe_pointer as usize + headers_size;
    for _ in 0..coff.number_of_sections {
        let section = SectionTable::parse(data, &mut offset, names_start)?;
        let name = match section.name_offset()? {
            Some(long_name) => Name::in_table(names, long_name),
            None => Name::new(&data[offset - SIZEOF_SECTION_TABLE..][..section.name.len()]),
        };
        // The stored size is rounded up to the file's alignment.
        let stored = section.size_of_raw_data.min(section.virtual_size) as usize;
        let address = optional.windows_fields.image_base.saturating_add(section.virtual_address.into());
        let rest = data.get(section.pointer_to_raw_data as usize..);
        binary.sections.push(Section {
            name: name.bytes(),
            span: span_at(address, section.virtual_size.into()),
            is_code: section.characteristics & (IMAGE_SCN_CNT_CODE | IMAGE_SCN_MEM_EXECUTE) != 0,
            is_compressed: false,
            data: rest.and_then(|rest| rest.get(..stored)).unwrap_or_default(),
        });
    }
    read_symbols(&mut binary, symbols, names)?;
    Ok(binary)
}

fn read_symbols<'a>(binary: &mut Binary<'a>, table: &'a [u8], names: &'a [u8]) -> Result<()> {
    // A name is stored in place, or as four zeros and an offset.
    let name_in = |field: &'a [u8]| match *field {
        [0, 0, 0, 0, a, b, c, d, ..] => Name::in_table(names, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => Name::new(field),
    };
    for (index, _, entry) in SymbolTable::parse(table, 0, table.len() / COFF_SYMBOL_SIZE)?.iter() {
        let (record, following) = table[index * COFF_SYMBOL_SIZE..].split_at(COFF_SYMBOL_SIZE);
        let binding = match entry.storage_class {
            symbol::IMAGE_SYM_CLASS_FILE => {
                binary.object_files.push(name_in(following.get(..COFF_SYMBOL_SIZE).unwrap_or_default()));
                continue;
            }
            symbol::IMAGE_SYM_CLASS_EXTERNAL => Binding::Global,
            symbol::IMAGE_SYM_CLASS_WEAK_EXTERNAL => Binding::Weak,
            symbol::IMAGE_SYM_CLASS_STATIC | symbol::IMAGE_SYM_CLASS_LABEL => Binding::Local,
            _ => continue,
        };
        let section = binary.sections.get((entry.section_number as usize).wrapping_sub(1));
        let Some(section) = section.filter(|section| section.is_code) else { continue };
        let is_function = entry.derived_type() == symbol::IMAGE_SYM_DTYPE_FUNCTION;
        binary.symbols.push(Symbol {
            name: name_in(&record[..entry.name.len()]),
            address: section.span.start.saturating_add(entry.value.into()),
            size: 0,
            object_file: if binding == Binding::Local { binary.object_files.len() as u32 } else { 0 },
            index: index as u32,
            binding,
            kind: if is_function { SymbolKind::Function } else { SymbolKind::Label },
            in_code: true,
        });
    }
    Ok(())
}
