//! Checks that the target runs the code of the ELF file.
//!
//! A probe would need many seconds to read all of a large firmware, and for `qCRC` OpenOCD loads a program into the
//! target's memory. So pieces from all over the file are compared at the start, and any other once a stack has it.

use std::collections::BTreeMap;

use super::target::Target;
use crate::support::Address;
use crate::support::error::{Error, Result};
use crate::support::ranges::{RangeSet, Span, length, span_at};
use crate::symbols::binary::{Binary, SymbolKind};

const PIECE_BYTES: u64 = 256;
const FIRST_PIECES: usize = 128;

pub struct CodeCheck<'b> {
    binary: &'b Binary<'b>,
    /// By their ends.
    unchecked: BTreeMap<Address, Span>,
    /// Whether the target has other code, or none that can be read.
    pub has_failed: bool,
}

impl<'b> CodeCheck<'b> {
    /// Only functions count, because tools put checksums into vector tables and headers after linking.
    pub fn new(binary: &'b Binary<'b>) -> Self {
        let functions = binary.symbols.iter().filter(|it| it.in_code && it.kind == SymbolKind::Function);
        let functions: RangeSet = functions.map(|it| span_at(it.address, it.size.into())).collect();
        let code = if functions.bytes() > 0 { functions } else { binary.code_spans() };
        let mut unchecked = BTreeMap::new();
        for span in code.spans().map(|span| span_at(span.start, binary.code_in(&span).len() as u64)) {
            for start in span.clone().step_by(PIECE_BYTES as usize) {
                let end = span.end.min(start + PIECE_BYTES);
                unchecked.insert(end, start..end);
            }
        }
        Self { binary, unchecked, has_failed: false }
    }

    /// Smaller sections may hold code that the firmware has yet to copy into RAM.
    pub fn compare_largest_section(&mut self, target: &mut Target) -> Result<()> {
        let section = self.binary.code_spans().spans().max_by_key(length).unwrap_or_default();
        let pieces: Vec<_> = self.unchecked.values().filter(|it| section.contains(&it.start)).cloned().collect();
        let mut has_read_any = pieces.is_empty();
        for piece in pieces.iter().step_by(pieces.len().div_ceil(FIRST_PIECES).max(1)) {
            has_read_any |= self.compare(piece, target)?;
        }
        if !has_read_any {
            return Err(self.failure(format!("the target has no code that can be read at {:#x}", pieces[0].start)));
        }
        Ok(())
    }

    pub fn compare_around(&mut self, address: Address, target: &mut Target) -> Result<()> {
        match self.unchecked.range(address + 1..).next() {
            Some((_, piece)) if piece.contains(&address) => self.compare(&piece.clone(), target).map(drop),
            _ => Ok(()),
        }
    }

    /// Says whether the piece could be read.
    fn compare(&mut self, piece: &Span, target: &mut Target) -> Result<bool> {
        self.unchecked.remove(&piece.end);
        let Some(running) = target.read(piece)? else { return Ok(false) };
        let mut bytes = piece.clone().zip(running.iter().zip(self.binary.code_in(piece)));
        let Some((address, _)) = bytes.find(|(_, (running, built))| running != built) else { return Ok(true) };
        Err(self.failure(format!("the target has other code at {}", self.binary.place_name(address))))
    }

    fn failure(&mut self, evidence: String) -> Error {
        self.has_failed = true;
        let cause = format!("this is not the firmware that runs, since {evidence}");
        Error::in_file(&self.binary.path, cause, "flash this build, or name the ELF file that was flashed")
    }
}
