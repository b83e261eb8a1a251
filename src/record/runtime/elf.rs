//! Reads a module's ELF structures where the loader has mapped them.

use core::ops::Range;

use crate::dynamic::{Dynamic, Reference};
use crate::libc::{self, LoadedObject};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
const PT_GNU_RELRO: u32 = 0x6474_e552;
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

/// A module that stays loaded for as long as this is used.
#[derive(Clone, Copy)]
pub struct Image {
    pub bias: u64,
    pub name: *const u8,
    pub segments: &'static [Segment],
}

/// Whether the name of the file at `path` starts with one of these.
pub fn is_one_of(path: &[u8], names: &[&str]) -> bool {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    names.iter().any(|name| libc::begins(file, name.as_bytes()))
}

/// The first answer that a module gives, in the loader's order. It takes the loader's lock.
pub fn find_in_images<T>(ask: impl Fn(Image) -> Option<T>) -> Option<T> {
    let mut answer = None;
    libc::for_each_object(&mut |object| answer = answer.take().or_else(|| ask(Image::of(object))));
    answer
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

    pub fn is_one_of(self, names: &[&str]) -> bool {
        is_one_of(self.name(), names)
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

    fn range_of_kind(self, kind: u32) -> Option<Range<u64>> {
        self.segments.iter().find(|segment| segment.kind == kind).map(|segment| self.range_of(segment))
    }

    pub fn dynamic(self) -> Option<Dynamic> {
        // SAFETY: that segment is the dynamic section.
        Some(unsafe { Dynamic::at(self.range_of_kind(PT_DYNAMIC)?.start, self.bias) })
    }

    pub fn imports(self) -> impl Iterator<Item = Reference> {
        self.dynamic().into_iter().flat_map(Dynamic::imports)
    }

    /// Whether the loader has made the page read-only.
    pub fn is_protected_after_relocation(self, page: u64) -> bool {
        let end = page + libc::page_bytes();
        self.range_of_kind(PT_GNU_RELRO).is_some_and(|range| range.start < end && end <= range.end)
    }

    /// The code around `address` that has one entry in the unwind table.
    pub fn function_at(self, address: u64) -> Option<Range<u64>> {
        /// The version of `.eh_frame_hdr`, and the encodings that every linker gives its fields.
        const USUAL_FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        let header = self.range_of_kind(PT_GNU_EH_FRAME).filter(|range| range.end - range.start >= 12)?.start;
        let place = |offset: i32| header.wrapping_add_signed(offset.into());
        // SAFETY: the header is followed by that many pairs of a function and its entry, in order.
        unsafe {
            let [form, _, count] = (header as *const [u32; 3]).read_unaligned();
            if form.to_le_bytes() != USUAL_FORM {
                return None;
            }
            let table = core::slice::from_raw_parts((header + 12) as *const [i32; 2], count as usize);
            let index = table.partition_point(|&[start, _]| place(start) <= address).checked_sub(1)?;
            let [start, entry] = table.get(index)?.map(place);
            let [_, _, stated_start, bytes] = (entry as *const [i32; 4]).read_unaligned();
            let has_usual_form = (entry + 8).wrapping_add_signed(stated_start.into()) == start;
            Some(start..start + u64::from(bytes.cast_unsigned()))
                .filter(|range| has_usual_form && range.contains(&address))
        }
    }

    /// The address of the function, if the module has it.
    #[cfg(heap)]
    pub fn exports(self, name: &[u8]) -> Option<usize> {
        self.dynamic()?.function(name, crate::dynamic::Version::Default)
    }
}
