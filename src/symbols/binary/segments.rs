//! An ELF file's program headers, which say how it lies in memory. Reading them needs no sections and no symbols.

use goblin::container::Ctx;
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::{Elf, ProgramHeader};

use crate::support::Address;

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

    /// From `address` to the end of its segment. `bytes` are the whole file.
    #[cfg(has_runtime)]
    pub fn code_from<'b>(&self, bytes: &'b [u8], address: Address) -> Option<&'b [u8]> {
        let mut code = self.of_type(PT_LOAD).filter(|segment| segment.is_executable());
        let segment = code.find(|segment| address.wrapping_sub(segment.p_vaddr) < segment.p_filesz)?;
        bytes.get(segment.file_range())?.get(address.wrapping_sub(segment.p_vaddr) as usize..)
    }

    /// `bytes` are the whole file.
    pub fn has_build_id(&self, bytes: &[u8], id: &[u8]) -> bool {
        let mut notes = self.of_type(PT_NOTE).filter_map(|segment| bytes.get(segment.file_range()));
        notes.any(|notes| memchr::memmem::find(notes, id).is_some())
    }
}
