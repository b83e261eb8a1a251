//! Looks into and doctors 64-bit little-endian executables.

use bstr::ByteSlice;
use goblin::elf::Elf;

pub const COMPRESSED: u64 = 0x800;

/// Names and addresses.
pub fn functions(exe: &[u8]) -> Vec<(String, u64)> {
    let elf = Elf::parse(exe).unwrap();
    let defined = elf.syms.iter().filter(|symbol| symbol.is_function() && symbol.st_value != 0);
    defined.map(|symbol| (elf.strtab[symbol.st_name].into(), symbol.st_value)).collect()
}

pub fn address_of(exe: &[u8], function: &str) -> u64 {
    functions(exe).into_iter().find(|(name, _)| name == function).unwrap().1
}

pub fn span_of(exe: &[u8], function: &str) -> std::ops::Range<u64> {
    let elf = Elf::parse(exe).unwrap();
    let symbol = elf.syms.iter().find(|symbol| &elf.strtab[symbol.st_name] == function).unwrap();
    symbol.st_value..symbol.st_value + symbol.st_size
}

/// Where the section's header is, and its contents.
fn find(exe: &[u8], name: &str) -> (usize, std::ops::Range<usize>) {
    let elf = Elf::parse(exe).unwrap();
    let index = elf.section_headers.iter().position(|section| &elf.shdr_strtab[section.sh_name] == name).unwrap();
    (elf.header.e_shoff as usize + 64 * index, elf.section_headers[index].file_range().unwrap())
}

pub fn range_of(exe: &[u8], section: &str) -> std::ops::Range<usize> {
    find(exe, section).1
}

/// The executable with other contents and flags for one section.
pub fn with_section(exe: &[u8], name: &str, contents: &[u8], flags: u64) -> Vec<u8> {
    let (header, _) = find(exe, name);
    let mut doctored = [exe, contents].concat();
    for (field, value) in [(8, flags), (24, exe.len() as u64), (32, contents.len() as u64)] {
        doctored[header + field..][..8].copy_from_slice(&value.to_le_bytes());
    }
    doctored
}

pub fn with_size(exe: &[u8], section: &str, size: u64) -> Vec<u8> {
    let mut doctored = exe.to_vec();
    doctored[find(exe, section).0 + 32..][..8].copy_from_slice(&size.to_le_bytes());
    doctored
}

/// Renames a function in the symbols and in the DWARF. The new name must be no longer than the old.
pub fn renamed(exe: &[u8], old: &str, new: &[u8]) -> Vec<u8> {
    exe.replace(old, [new, &vec![0; old.len() - new.len()]].concat())
}
