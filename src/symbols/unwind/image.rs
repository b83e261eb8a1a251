//! Finds code and unwind tables in a module's ELF file.

use std::cell::OnceCell;
use std::path::Path;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use goblin::elf::Elf;
use goblin::elf::program_header::PT_GNU_EH_FRAME;

use super::rules::{Bytes, Rule};
use crate::arch::{Abi, Machine, Target};
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::ranges::Span;
use crate::symbols::binary::{Binary, Segments};

/// What is kept of a file between uses.
pub struct Headers {
    machine: Machine,
    abi: &'static Abi,
    segments: Segments,
    /// Read only once an address is not in the index of `.eh_frame`.
    unindexed: OnceCell<Unindexed>,
}

/// The tables that come without an index: `.debug_frame`, and the `.eh_frame` of a static program.
#[derive(Default)]
struct Unindexed {
    eh_frame_address: Address,
    eh_frame: Index,
    debug_frame_bytes: Vec<u8>,
    debug_frame: Index,
}

/// The code that each entry of a table covers, with the entry's offset, by address.
#[derive(Default)]
struct Index(Vec<(Span, usize)>);

#[derive(Clone, Copy)]
pub struct Image<'f> {
    pub path: &'f Path,
    pub bytes: &'f [u8],
    pub headers: &'f Headers,
}

impl Headers {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let machine = Machine::of_elf(Elf::parse_header(bytes).ok()?.e_machine);
        Self::with_abi(bytes, machine, Abi::of(machine)?)
    }

    pub fn with_abi(bytes: &[u8], machine: Machine, abi: &'static Abi) -> Option<Self> {
        Some(Self { machine, abi, segments: Segments::of(bytes)?, unindexed: OnceCell::new() })
    }
}

impl<'f> Image<'f> {
    pub fn abi(self) -> &'static Abi {
        self.headers.abi
    }

    fn bytes_from(self, address: Address) -> Option<&'f [u8]> {
        self.headers.segments.bytes_from(self.bytes, address)
    }

    pub fn code_from(self, address: Address) -> Option<&'f [u8]> {
        self.headers.segments.code_from(self.bytes, address)
    }

    /// Where the call before `address` leads, if there can be one, as there is before a true return address.
    pub fn call_before(self, address: Address) -> Option<Target> {
        let mut found = None;
        for start in address.saturating_sub(Machine::LONGEST_CALL)..address {
            let branch = self.code_from(start).and_then(|code| self.headers.machine.branch(code, start, || None));
            match branch.filter(|it| it.is_call && it.span.end == address).map(|call| call.target) {
                Some(Target::Direct(target)) if self.code_from(target).is_none() => {}
                Some(direct @ Target::Direct(_)) => return Some(self.through_stub(direct)),
                other => found = found.or(other),
            }
        }
        found
    }

    /// A call to a stub is a call through that stub's slot.
    pub fn through_stub(self, target: Target) -> Target {
        let Target::Direct(address) = target else { return target };
        let stub = self.code_from(address).and_then(|code| self.headers.machine.stub(code, address));
        stub.map_or(target, |stub| Target::Slot(stub.slot))
    }

    pub fn rule_at(self, address: Address) -> Option<Rule> {
        self.indexed_rule_at(address).or_else(|| {
            let tables = self.headers.unindexed.get_or_init(|| self.read_unindexed().unwrap_or_default());
            let in_eh_frame = self
                .eh_frame(tables.eh_frame_address)
                .and_then(|(section, bases)| tables.eh_frame.rule_at(&section, &bases, address, self.abi()));
            let (section, bases) = (self.debug_frame(&tables.debug_frame_bytes), BaseAddresses::default());
            in_eh_frame.or_else(|| tables.debug_frame.rule_at(&section, &bases, address, self.abi()))
        })
    }

    fn index_address(self) -> Option<Address> {
        Some(self.headers.segments.of_type(PT_GNU_EH_FRAME).next()?.p_vaddr)
    }

    pub fn indexed_rule_at(self, address: Address) -> Option<Rule> {
        let index_address = self.index_address()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
        let index = EhFrameHdr::new(self.bytes_from(index_address)?, LittleEndian);
        let index = index.parse(&bases, self.abi().word_bytes).ok()?;
        let (section, bases) = self.eh_frame(index.eh_frame_ptr().direct().ok()?)?;
        let bases = bases.set_eh_frame_hdr(index_address);
        let entry = index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
        Rule::from_table(&section, &bases, &entry, address, self.abi())
    }

    fn eh_frame(self, address: Address) -> Option<(EhFrame<Bytes<'f>>, BaseAddresses)> {
        let mut section = EhFrame::new(self.bytes_from(address)?, LittleEndian);
        section.set_address_size(self.abi().word_bytes);
        section.set_vendor(self.abi().dwarf_vendor);
        Some((section, BaseAddresses::default().set_eh_frame(address)))
    }

    fn debug_frame(self, bytes: &[u8]) -> DebugFrame<Bytes<'_>> {
        let mut section = DebugFrame::new(bytes, LittleEndian);
        section.set_address_size(self.abi().word_bytes);
        section.set_vendor(self.abi().dwarf_vendor);
        section
    }

    fn read_unindexed(self) -> Option<Unindexed> {
        let arena = Arena::default();
        let binary = Binary::parse(&arena, self.path, self.bytes).ok()?;
        let mut tables = Unindexed::default();
        if let (None, Some(section)) = (self.index_address(), binary.section(".eh_frame")) {
            tables.eh_frame_address = section.span.start;
            let (section, bases) = self.eh_frame(section.span.start)?;
            tables.eh_frame = Index::of(&section, &bases);
        }
        let debug_file = binary.own_debug_file();
        let bytes = debug_file.as_ref().unwrap_or(&binary).debug_section(".debug_frame").unwrap_or_default();
        tables.debug_frame = Index::of(&self.debug_frame(bytes), &BaseAddresses::default());
        tables.debug_frame_bytes = bytes.into();
        Some(tables)
    }
}

impl Index {
    fn of<'f, S: UnwindSection<Bytes<'f>>>(section: &S, bases: &BaseAddresses) -> Self {
        let (mut entries, mut found) = (section.entries(bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            // A linker leaves the entries of the functions that it drops, at address 0.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(S::cie_from_offset)
                && entry.initial_address() != 0
            {
                found.push((entry.initial_address()..entry.end_address(), entry.offset()));
            }
        }
        found.sort_unstable_by_key(|(span, _)| (span.start, span.end));
        Self(found)
    }

    fn rule_at<'f, S: UnwindSection<Bytes<'f>>>(
        &self,
        section: &S,
        bases: &BaseAddresses,
        address: Address,
        abi: &Abi,
    ) -> Option<Rule> {
        let &(_, offset) = self.0[..self.0.partition_point(|(span, _)| span.start <= address)].last()?;
        let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
        if entry.contains(address) { Rule::from_table(section, bases, &entry, address, abi) } else { None }
    }
}
