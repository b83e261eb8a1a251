//! An executable's sections and symbols with their names, and the lookups among them.

use std::cmp::Ordering;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::arch::{Machine, Microcontroller};
use crate::formats::gmon::Layout;
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::ranges::{RangeSet, Span};

/// Longer names are cut, so that a table without terminators cannot make every name huge.
const MAX_NAME_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Elf,
    Pe,
}

#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub span: Span,
    pub is_code: bool,
    pub(super) is_compressed: bool,
    /// Empty where the file holds no contents, as for the code in a separate debug file.
    pub(super) data: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    Local,
    Global,
    Weak,
    /// GNU's `STB_GNU_UNIQUE`, and bindings of other systems.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SymbolKind {
    Function,
    /// An IFUNC, whose code picks an implementation at load time.
    Resolver,
    Label,
}

/// A defined symbol that is not known to be data.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: Name<'a>,
    pub address: Address,
    /// Zero when the table does not say.
    pub size: u32,
    /// Local symbols of one object file share this number. Others have zero.
    pub object_file: u32,
    /// Its place in the symbol table.
    pub index: u32,
    pub binding: Binding,
    pub kind: SymbolKind,
    pub in_code: bool,
}

impl Symbol<'_> {
    /// Whether an assembler left it: ARM's mapping symbols, local labels and PE's section symbols name no code.
    pub fn is_mark(&self) -> bool {
        self.kind == SymbolKind::Label && (self.name.starts_with("$") || self.name.starts_with("."))
    }

    /// The letter of one of Arm's and RISC-V's mapping symbols, which say what kind of code or data starts there.
    pub(super) fn mapping(&self) -> Option<u8> {
        let is_mapping = self.kind == SymbolKind::Label && self.in_code && self.name.starts_with("$");
        if is_mapping { self.name.bytes().get(1).copied() } else { None }
    }
}

pub struct Binary<'a> {
    pub arena: &'a Arena,
    pub path: PathBuf,
    pub container: Container,
    pub machine: Machine,
    /// If it is firmware that gmonr can unwind.
    pub microcontroller: Option<Microcontroller>,
    pub layout: Layout,
    pub sections: Vec<Section<'a>>,
    /// By address, and at one address in the table's order.
    pub symbols: Vec<Symbol<'a>>,
    /// Whether they came from a table that `nm` printed.
    pub has_external_symbols: bool,
    /// Source names of the object files, by `Symbol::object_file` less one.
    pub(super) object_files: Vec<Name<'a>>,
    pub(super) imports: Vec<Name<'a>>,
    pub(super) slots: OnceLock<Vec<(Address, Name<'a>)>>,
    pub(super) is_object_file: bool,
    pub(super) debug_file: Option<Box<Binary<'a>>>,
}

impl<'a> Binary<'a> {
    pub(super) fn new(arena: &'a Arena, path: &Path, container: Container, machine: Machine, layout: Layout) -> Self {
        Self {
            arena,
            path: path.into(),
            container,
            machine,
            microcontroller: None,
            layout,
            sections: Vec::new(),
            symbols: Vec::new(),
            has_external_symbols: false,
            object_files: Vec::new(),
            imports: Vec::new(),
            slots: OnceLock::new(),
            is_object_file: false,
            debug_file: None,
        }
    }

    /// Of all its sections.
    pub fn size(&self) -> usize {
        self.sections.iter().map(|section| section.data.len()).sum()
    }

    pub fn has_symbols(&self) -> bool {
        self.symbols.iter().any(|symbol| symbol.in_code)
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    pub fn code_spans(&self) -> RangeSet {
        self.sections.iter().filter(|section| section.is_code).map(|section| section.span.clone()).collect()
    }

    /// `.text`, or all the code where the linker script has other names for it.
    pub fn text_span(&self) -> Span {
        self.section(".text").map(|text| text.span.clone()).unwrap_or_else(|| match self.code_spans().entries() {
            [] => 0..0,
            all => all[0].0.start..all[all.len() - 1].0.end,
        })
    }

    pub(super) fn code_section_at(&self, address: Address) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.is_code && section.span.contains(&address))
    }

    /// The machine code from `address` to the end of its section.
    pub fn code_from(&self, address: Address) -> Option<&'a [u8]> {
        let section = self.code_section_at(address)?;
        section.data.get(usize::try_from(address - section.span.start).ok()?..)
    }

    /// The program with the sections of the file that holds its DWARF, and without symbols.
    pub fn debug_sections(&self) -> Self {
        let sections = self.debug_file.as_deref().unwrap_or(self).sections.clone();
        Self { sections, ..Self::new(self.arena, &self.path, self.container, self.machine, self.layout) }
    }

    pub fn debug_file_path(&self) -> Option<&Path> {
        self.debug_file.as_deref().map(|file| file.path.as_path())
    }

    pub fn object_file(&self, number: u32) -> Option<Name<'a>> {
        self.object_files.get((number as usize).checked_sub(1)?).copied()
    }

    pub fn symbols_in(&self, span: Span) -> &[Symbol<'a>] {
        let rest = &self.symbols[self.symbols.partition_point(|symbol| symbol.address < span.start)..];
        &rest[..rest.partition_point(|symbol| symbol.address < span.end)]
    }

    /// The nearest function symbol at or before `address`, and of aliases the first. Labels may hide it.
    pub fn function_before(&self, address: Address) -> Option<&Symbol<'a>> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        let mut functions = before.iter().rev().take(64).filter(|symbol| symbol.kind == SymbolKind::Function);
        let last = functions.next()?;
        functions.take_while(|alias| alias.address == last.address).last().or(Some(last))
    }

    /// 32-bit Windows compilers put `_` before every name.
    pub fn has_underscore_prefix(&self) -> bool {
        self.container == Container::Pe && self.machine == Machine::X86
    }

    /// The name as the compiler's DWARF has it, without the target's decoration.
    pub fn undecorated<'n>(&self, name: Name<'n>) -> Name<'n> {
        match self.machine {
            Machine::PowerPc64 => name.without_prefix(b'.'),
            _ if self.has_underscore_prefix() => name.without_prefix(b'_'),
            _ => name,
        }
    }
}

/// The table from a name's first byte on. Most names are never read, so the end is found on demand.
#[derive(Clone, Copy, Default)]
pub struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn in_table(table: &'a [u8], offset: usize) -> Self {
        Self(table.get(offset..).unwrap_or_default())
    }

    pub fn bytes(self) -> &'a [u8] {
        let bounded = &self.0[..self.0.len().min(MAX_NAME_BYTES)];
        &bounded[..memchr::memchr(0, bounded).unwrap_or(bounded.len())]
    }

    /// Compares without any `@VERSION`.
    pub fn is(self, name: &str) -> bool {
        self.starts_with(name) && matches!(self.0[name.len()..], [] | [0 | b'@', ..])
    }

    /// Orders by bytes, without first finding either end.
    pub fn compare(self, other: Self) -> Ordering {
        let pairs = self.0.iter().zip(other.0).take(MAX_NAME_BYTES);
        let common = pairs.take_while(|(ours, theirs)| ours == theirs && **ours != 0).count();
        self.0.get(common).unwrap_or(&0).cmp(other.0.get(common).unwrap_or(&0))
    }

    /// Quicker to hash than its bytes. Equal names in different places of a table differ in it.
    pub fn identity(self) -> (*const u8, usize) {
        (self.0.as_ptr(), self.0.len())
    }

    /// Whole tables are searched with it, and nearly every name differs too early for `memcmp` to pay.
    pub fn starts_with(self, prefix: &str) -> bool {
        self.0.len() >= prefix.len() && self.0.iter().zip(prefix.as_bytes()).all(|(ours, theirs)| ours == theirs)
    }

    /// Counted up to two.
    pub fn leading_underscores(self) -> usize {
        self.0.iter().take(2).take_while(|&&byte| byte == b'_').count()
    }

    pub fn without_prefix(self, prefix: u8) -> Self {
        Self(self.0.strip_prefix(&[prefix]).unwrap_or(self.0))
    }

    /// The next string in the same table.
    pub fn following(self) -> Self {
        Self::in_table(self.0, self.bytes().len() + 1)
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.bytes().escape_ascii())
    }
}
