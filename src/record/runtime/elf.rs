//! Reads a module's ELF structures where the loader has mapped them.

use core::ops::Range;

use crate::libc::{self, LoadedObject};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const MAGIC: u32 = 0x464c_457f;
const SECTION_HEADER_BYTES: u64 = 64;

/// `Elf64_Ehdr`.
#[repr(C)]
struct Header {
    magic: u32,
    _kind_and_entry: [u32; 7],
    segments_offset: u64,
    sections_offset: u64,
    _flags_and_sizes: [u16; 4],
    segment_count: u16,
    _section_bytes: u16,
    section_count: u16,
}

/// `Elf64_Phdr`.
#[repr(C)]
pub struct Segment {
    pub kind: u32,
    flags: u32,
    _offset: u64,
    address: u64,
    _physical_address_and_file_bytes: [u64; 2],
    pub bytes: u64,
    _alignment: u64,
}

/// `Elf64_Sym`.
#[repr(C)]
pub struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    pub value: u64,
    _bytes: u64,
}

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: u64,
    kind: u32,
    symbol: u32,
    _addend: u64,
}

/// A function of another module, and the slot that the loader puts its address in.
pub struct Import {
    pub relocation: u32,
    pub slot: u64,
    pub name: *const u8,
}

/// A module that stays loaded for as long as this is used.
#[derive(Clone, Copy)]
pub struct Image {
    pub bias: u64,
    pub name: *const u8,
    pub segments: &'static [Segment],
}

impl Symbol {
    pub fn is_import(&self) -> bool {
        self.section == 0
    }
}

impl Segment {
    pub fn is_code(&self) -> bool {
        self.flags & 1 != 0
    }

    pub fn is_writable(&self) -> bool {
        self.flags & 2 != 0
    }
}

impl Image {
    pub fn of(object: &LoadedObject) -> Self {
        // SAFETY: the loader passes that many program headers.
        let segments = unsafe { core::slice::from_raw_parts(object.segments.cast(), object.segment_count.into()) };
        Self { bias: object.bias, name: object.name, segments }
    }

    /// # Safety
    /// The module must be loaded, and `start` its first address.
    pub unsafe fn at(start: u64, bias: u64, name: *const u8) -> Option<Self> {
        // SAFETY: the first page is readable, and the program headers are checked to lie within it.
        unsafe {
            let header = &*(start as *const Header);
            let (offset, count) = (header.segments_offset, usize::from(header.segment_count));
            let is_mapped =
                header.magic == MAGIC && offset.saturating_add((count * size_of::<Segment>()) as u64) <= 4096;
            is_mapped.then(|| Self { bias, name, segments: core::slice::from_raw_parts((start + offset) as _, count) })
        }
    }

    pub fn name(self) -> &'static [u8] {
        // SAFETY: the loader's names end in a zero byte.
        unsafe { libc::bytes_of(self.name) }
    }

    /// Whether its file's name starts with one of these.
    pub fn is_one_of(self, names: &[&str]) -> bool {
        let file = self.name().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        names.iter().any(|name| libc::begins(file, name.as_bytes()))
    }

    pub fn loaded(self) -> impl Iterator<Item = &'static Segment> {
        self.segments.iter().filter(|segment| segment.kind == PT_LOAD)
    }

    pub fn range_of(self, segment: &Segment) -> Range<u64> {
        let start = self.bias.wrapping_add(segment.address);
        start..start + segment.bytes
    }

    pub fn pages_of(self, segment: &Segment) -> Range<u64> {
        let (Range { start, end }, page) = (self.range_of(segment), libc::page_bytes());
        start & !(page - 1)..(end + page - 1) & !(page - 1)
    }

    /// All its pages.
    pub fn span(self) -> Range<u64> {
        let start = self.loaded().next().map_or(0, |first| self.pages_of(first).start);
        start..self.loaded().last().map_or(0, |last| self.pages_of(last).end)
    }

    /// From its first page to the last one with code.
    pub fn span_of_code(self) -> Range<u64> {
        let (all, last) = (self.span(), self.loaded().filter(|segment| segment.is_code()).last());
        all.start..last.map_or(all.end, |last| self.pages_of(last).end)
    }

    /// Linkers put the section headers at the end of the file.
    pub fn file_bytes(self) -> u64 {
        // SAFETY: the first page is readable.
        let header = unsafe { &*(self.span().start as *const Header) };
        header.sections_offset.saturating_add(u64::from(header.section_count) * SECTION_HEADER_BYTES)
    }

    fn dynamic(self, tag: u64) -> Option<u64> {
        let range = self.range_of(self.segments.iter().find(|segment| segment.kind == PT_DYNAMIC)?);
        // SAFETY: the segment is a list of these pairs.
        let entries = range.step_by(16).map(|address| unsafe { *(address as *const [u64; 2]) });
        Some(entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?[1])
    }

    /// glibc adds the bias to these, unless the section is read-only.
    fn dynamic_address(self, tag: u64) -> Option<u64> {
        self.dynamic(tag)
            .map(|address| if self.span().contains(&address) { address } else { self.bias.wrapping_add(address) })
    }

    fn relocations(self, address_tag: u64, size_tag: u64) -> &'static [Relocation] {
        let Some((address, bytes)) = self.dynamic_address(address_tag).zip(self.dynamic(size_tag)) else { return &[] };
        // SAFETY: the loader has read the same table.
        unsafe { core::slice::from_raw_parts(address as _, bytes as usize / size_of::<Relocation>()) }
    }

    /// Unlike `dlsym`, it allocates no message for a name that is missing.
    #[cfg(heap)]
    pub fn exports(self, name: &[u8]) -> Option<()> {
        const DT_GNU_HASH: u64 = 0x6fff_fef5;
        let hash = name.iter().fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let table = self.dynamic_address(DT_GNU_HASH)? as *const u32;
        // SAFETY: the loader searches the same table. Its chains have each symbol's hash, and mark their end in bit 0.
        unsafe {
            let [bucket_count, first_symbol, filter_words] = *table.cast::<[u32; 3]>();
            let buckets = table.add(4 + 2 * filter_words as usize);
            let index = (*buckets.add(hash.checked_rem(bucket_count)? as usize)).checked_sub(first_symbol)?;
            let mut link = buckets.add(bucket_count as usize + index as usize);
            while *link | 1 != hash | 1 {
                link = (*link & 1 == 0).then(|| link.add(1))?;
            }
        }
        Some(())
    }

    /// Leaves out functions with a calling convention of their own, which are marked in `other`.
    pub fn imports(self) -> impl Iterator<Item = Import> {
        const DT_STRTAB: u64 = 5;
        const DT_SYMTAB: u64 = 6;
        const DT_RELA_AND_SIZE: (u64, u64) = (7, 8);
        const DT_JMPREL_AND_SIZE: (u64, u64) = (23, 2);
        const STT_OBJECT: u8 = 1;
        let tables = self.dynamic_address(DT_SYMTAB).zip(self.dynamic_address(DT_STRTAB));
        let lists = [DT_RELA_AND_SIZE, DT_JMPREL_AND_SIZE].map(|(address, size)| self.relocations(address, size));
        lists.into_iter().flatten().filter(|relocation| relocation.symbol != 0).filter_map(move |relocation| {
            let (symbols, names) = tables?;
            // SAFETY: the loader has read the same symbol.
            let symbol = unsafe { &*(symbols as *const Symbol).add(relocation.symbol as usize) };
            (symbol.is_import() && symbol.info & 15 != STT_OBJECT && symbol.other < 4).then(|| Import {
                relocation: relocation.kind,
                slot: self.bias.wrapping_add(relocation.offset),
                name: (names + u64::from(symbol.name)) as _,
            })
        })
    }
}
