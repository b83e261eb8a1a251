//! What a program takes from shared libraries: which of them are its own, and the stubs through which it calls them.

use std::path::Path;

use bstr::ByteSlice;
use goblin::elf::dynamic::DT_NEEDED;
use goblin::elf::{Reloc, RelocSection};
use rustc_hash::FxHashMap;

use super::elf;
use super::file::{Binary, Container, Name, Section, SymbolKind};
use crate::arch::{Branch, Machine, Stub, Target};
use crate::support::Address;
use crate::support::files::folders_around;
use crate::support::ranges::{Span, span_at};
use crate::support::text::as_path;

impl<'a> Binary<'a> {
    pub fn plt_sections(&self) -> impl Iterator<Item = &Section<'a>> {
        let names = [".plt", ".plt.sec", ".plt.got", ".iplt"];
        names.into_iter().filter_map(|name| self.section(name)).filter(|it| it.is_code)
    }

    /// Each stub with the library function that it leads to.
    pub fn plt_stubs(&self) -> Vec<(Span, Name<'a>)> {
        match self.machine {
            Machine::X86 | Machine::X86_64 => self.decoded_stubs(16, |section| self.x86_jumps(section)),
            Machine::Aarch64 => self.decoded_stubs(24, |section| self.aligned_stubs(section)),
            Machine::RiscV => self.counted_stubs(32, 16),
            Machine::Arm => self.counted_stubs(20, 12),
            Machine::S390 => self.counted_stubs(32, 32),
            _ => Vec::new(),
        }
    }

    /// Stubs vary with the linker and its options, but each jumps through its function's slot in the offset table.
    fn decoded_stubs(&self, longest: u64, jumps_in: impl Fn(&Section) -> Vec<Stub>) -> Vec<(Span, Name<'a>)> {
        let names: FxHashMap<_, _> = self.slots().collect();
        let mut stubs = Vec::new();
        for section in self.plt_sections() {
            let mut end = section.span.end;
            for Stub { start: stub, slot } in jumps_in(section).into_iter().rev() {
                if let Some(&name) = names.get(&slot) {
                    stubs.push((stub..end.min(stub.saturating_add(longest)), name));
                    end = stub;
                }
            }
        }
        stubs
    }

    fn x86_jumps(&self, section: &Section) -> Vec<Stub> {
        let mut jumps = Vec::new();
        for Branch { span, target, is_call } in self.branches(section.span.clone()) {
            if !is_call && let Target::Slot(slot) = target {
                // A stub of 8 bytes starts with its jump. In one of 16, an `endbr` and mold's `mov` may come first.
                let offset = span.start - section.span.start;
                let before_the_jump = if offset.is_multiple_of(8) { 0 } else { offset % 16 };
                jumps.push(Stub { start: span.start - before_the_jump, slot });
            }
        }
        jumps
    }

    fn aligned_stubs(&self, section: &Section) -> Vec<Stub> {
        let starts = (0..section.data.len()).zip(section.span.clone()).step_by(4);
        let mut stubs: Vec<_> =
            starts.filter_map(|(offset, at)| self.machine.stub(&section.data[offset..], at)).collect();
        // One with a landing pad is found again after it.
        stubs.dedup_by_key(|stub| stub.slot);
        stubs
    }

    /// Stubs of one size, in the order of their relocations.
    fn counted_stubs(&self, header_bytes: u64, stub_bytes: u64) -> Vec<(Span, Name<'a>)> {
        let slots = [self.relocated_slots(".rela.plt"), self.relocated_slots(".rel.plt")].concat();
        // Linkers lay stubs out in other ways too, and no name is better than a wrong one.
        let expected_end =
            |plt: &Section| plt.span.start.saturating_add(header_bytes + stub_bytes * slots.len() as u64);
        let Some(plt) = self.section(".plt").filter(|plt| plt.span.end == expected_end(plt)) else { return Vec::new() };
        let starts = (plt.span.start.saturating_add(header_bytes)..plt.span.end).step_by(stub_bytes as usize);
        starts.zip(slots).map(|(start, (_, name))| (span_at(start, stub_bytes), name)).collect()
    }

    /// The entries of the offset table, each with the name of the function whose address the loader puts there.
    pub fn slots(&self) -> impl Iterator<Item = (Address, Name<'a>)> {
        let tables = [".rela.plt", ".rela.dyn", ".rela.iplt", ".rel.plt", ".rel.dyn"];
        let read = || tables.into_iter().flat_map(|table| self.relocated_slots(table)).collect();
        self.slots.get_or_init(read).iter().copied()
    }

    /// The addresses that a relocation section fills with the address of a named function.
    fn relocated_slots(&self, section: &str) -> Vec<(Address, Name<'a>)> {
        let contents = |name| self.section(name).map_or(&[][..], |section| section.data);
        let (data, has_addends) = (contents(section), section.starts_with(".rela"));
        let (Ok(relocations), Ok(symbols)) = (
            RelocSection::parse(data, 0, data.len(), has_addends, elf::context(self.layout)),
            elf::symbol_table(contents(".dynsym"), self.layout),
        ) else {
            return Vec::new();
        };
        let names = contents(".dynstr");
        let name_of = |relocation: Reloc| match relocation.r_sym {
            0 if section.ends_with("plt") => self.resolver_at(relocation.r_addend? as Address),
            0 => None,
            index => Some(Name::in_table(names, symbols.get(index)?.st_name)),
        };
        relocations.iter().filter_map(|relocation| Some((relocation.r_offset, name_of(relocation)?))).collect()
    }

    /// A static program has stubs too, for the functions whose code is picked at load time.
    fn resolver_at(&self, address: Address) -> Option<Name<'a>> {
        let resolvers = self.symbols_in(span_at(address, 1)).iter().filter(|it| it.kind == SymbolKind::Resolver);
        resolvers.map(|symbol| symbol.name).min_by_key(|name| name.leading_underscores())
    }

    pub fn own_libraries(&self) -> Vec<&'a [u8]> {
        let mut names = match self.container {
            Container::Elf => self.needed_libraries(),
            Container::Pe => self.dlls_beside_it(),
        };
        names.retain(|name| !is_runtime(name) && !is_installed(&as_path(name)));
        names
    }

    fn needed_libraries(&self) -> Vec<&'a [u8]> {
        let (Some(entries), Some(names)) = (self.section(".dynamic"), self.section(".dynstr")) else {
            return Vec::new();
        };
        let number = |bytes: &[u8]| {
            let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
            if self.layout.big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
        };
        let width = self.layout.pointer_bytes;
        let needed = entries.data.chunks_exact(2 * width).filter(|entry| number(&entry[..width]) == DT_NEEDED);
        needed.map(|entry| Name::in_table(names.data, number(&entry[width..]) as usize).bytes()).collect()
    }

    /// Windows looks for a DLL first in the program's folder.
    fn dlls_beside_it(&self) -> Vec<&'a [u8]> {
        let strings = self.section(".idata").map_or(&[][..], |imports| imports.data).split(|&byte| byte == 0);
        let homes = folders_around(&self.path);
        let dlls = strings.filter(|name| name.ends_with(b".dll"));
        dlls.filter(|name| homes.iter().any(|home| home.join(as_path(name)).is_file())).collect()
    }
}

/// What compilers link by themselves. A cross compiler's are in no system folder.
const RUNTIME_LIBRARIES: &str = "ld ld64 libasan libatomic libc libc++ libc++abi libdl libgcc_s libgcc_s_dw2 libgcc_s_seh \
    libgfortran libgomp libm libmvec libomp libpthread libquadmath librt libssp libstd libstdc++ libubsan libunwind \
    libwinpthread";

fn is_runtime(library: &[u8]) -> bool {
    let stem = &library[..library.find_byteset(".-").unwrap_or(library.len())];
    RUNTIME_LIBRARIES.split_whitespace().any(|known| known.as_bytes() == stem)
}

fn is_installed(library: &Path) -> bool {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", &multiarch];
    library.is_relative() && folders.iter().any(|folder| Path::new(folder).join(library).exists())
}
