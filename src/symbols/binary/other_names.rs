//! Names for code that come from outside its symbol table: from `nm`, a list, its exports or its unwind tables.

use std::path::Path;

use bstr::ByteSlice;
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use rustc_hash::{FxHashMap, FxHashSet};

use super::elf;
use super::file::{Binary, Binding, Container, Name, Section, Symbol, SymbolKind};
use crate::arch::Machine;
use crate::formats::gmon::Layout;
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::read_text;
use crate::support::ranges::{RangeSet, Span, length, span_at};
use crate::support::text::lossy;

impl<'a> Binary<'a> {
    /// All its code is one function that is named after the module.
    pub fn without_file(arena: &'a Arena, path: &Path) -> Self {
        let layout = Layout { big_endian: false, pointer_bytes: 8 };
        let mut binary = Self::new(arena, path, Container::Elf, Machine::X86_64, layout);
        let span = 0..u64::MAX;
        binary.sections.push(Section { name: b".text", span, is_code: true, is_compressed: false, data: &[] });
        let name = binary.file_name();
        binary.add_names([(0..0, if name.starts_with('[') { name } else { format!("<{name}>") })]);
        binary
    }

    /// A function with an empty span reaches to the next.
    pub fn add_names(&mut self, functions: impl IntoIterator<Item = (Span, String)>) {
        for (span, name) in functions {
            let name = Name::new(self.arena.keep(name.into()));
            self.add_function(name, span, Binding::Global);
        }
        self.symbols.sort_by_key(|symbol| symbol.address);
    }

    /// Takes the exported functions. Each of the others that holds one of `addresses` is named by its start, so that no
    /// time goes to an exported function that merely comes before it.
    pub fn name_stripped_code(&mut self, addresses: impl Iterator<Item = Address>) {
        if self.has_symbols() {
            return;
        }
        elf::add_exported_functions(self);
        let named: RangeSet = self.symbols.iter().map(|symbol| span_at(symbol.address, symbol.size.into())).collect();
        let stubs: RangeSet = self.plt_sections().map(|section| section.span.clone()).collect();
        let unnamed = addresses.filter(|&address| named.get(address).is_none() && stubs.get(address).is_none());
        let functions: FxHashSet<Span> = unnamed.filter_map(|address| self.bounds_in_eh_frame(address)).collect();
        let (chosen, file) = (self.names_of_choices(), self.file_name());
        self.add_names(functions.into_iter().map(|span| {
            let name = chosen.get(&span.start).cloned().unwrap_or_else(|| format!("{file}+{:#x}", span.start));
            (span, name)
        }));
    }

    /// `memcmp` is only a resolver, and the code that it chooses has no symbol. That code gets its best-known name.
    fn names_of_choices(&self) -> FxHashMap<Address, String> {
        let mut resolvers: Vec<_> = self.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Resolver).collect();
        resolvers.sort_by_key(|it| (it.name.leading_underscores(), it.binding != Binding::Global, it.name.bytes()));
        let choices =
            resolvers.into_iter().rev().flat_map(|it| self.choices_of(it).map(|start| (start, lossy(it.name.bytes()))));
        choices.collect()
    }

    fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    fn add_function(&mut self, name: Name<'a>, span: Span, binding: Binding) {
        self.symbols.push(Symbol {
            name,
            address: span.start,
            size: length(&span).try_into().unwrap_or(u32::MAX),
            object_file: 0,
            index: self.symbols.len() as u32,
            binding,
            kind: SymbolKind::Function,
            in_code: true,
        });
    }

    fn bounds_in_eh_frame(&self, address: Address) -> Option<Span> {
        let (index, tables) = (self.section(".eh_frame_hdr")?, self.section(".eh_frame")?);
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.span.start).set_eh_frame(tables.span.start);
        let index = EhFrameHdr::new(index.data, LittleEndian).parse(&bases, 8).ok()?;
        let tables = EhFrame::new(tables.data, LittleEndian);
        let entry = index.table()?.fde_for_address(&tables, &bases, address, EhFrame::cie_from_offset).ok()?;
        Some(span_at(entry.initial_address(), entry.len()))
    }

    /// Replaces the symbols with the `t` and `T` lines of a table.
    pub fn use_symbol_table(&mut self, path: &Path) -> Result<()> {
        let lines = nm_lines(self.arena.keep(read_text(path)?));
        self.symbols.clear();
        for line in lines.filter(|line| matches!(line.letter, b't' | b'T')) {
            let binding = if line.letter == b't' { Binding::Local } else { Binding::Global };
            self.add_function(Name::new(line.name), line.address..line.address, binding);
        }
        self.has_external_symbols = true;
        self.symbols.sort_by_key(|symbol| symbol.address);
        if self.symbols.is_empty() {
            let hint = "pass the output of `nm EXE`";
            return Err(Error::in_file(path, "no line has the form `ADDRESS T NAME`", hint));
        }
        Ok(())
    }
}

pub struct NmLine<'a> {
    /// What `nm --print-file-name` puts first. Empty without that option.
    pub file: &'a [u8],
    pub address: Address,
    pub letter: u8,
    pub name: &'a [u8],
}

/// The lines of the form `[FILE:]ADDRESS LETTER NAME`.
pub fn nm_lines(text: &[u8]) -> impl Iterator<Item = NmLine<'_>> {
    text.split(|byte| b"\r\n".contains(byte)).filter_map(|line| {
        // A file name may hold blanks and colons, so try each colon.
        let starts = std::iter::once(0).chain(memchr::memchr_iter(b':', line).map(|colon| colon + 1).take(16));
        starts.into_iter().find_map(|start| {
            let mut fields = line[start..].split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
            let address = Address::from_str_radix(fields.next()?.to_str().ok()?.trim_start_matches("0x"), 16).ok()?;
            let &[letter] = fields.next()? else { return None };
            Some(NmLine { file: &line[..start.saturating_sub(1)], address, letter, name: fields.next()? })
        })
    })
}
