//! Symbol tables as `nm` prints them.

use std::path::Path;

use bstr::ByteSlice;

use super::file::{Binary, Binding, Symbol, SymbolKind};
use super::name::Name;
use crate::support::Address;
use crate::support::error::{Error, Result};
use crate::support::files::read_text;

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

impl Binary<'_> {
    /// Replaces the symbols with the `t` and `T` lines of a table.
    pub fn use_symbol_table(&mut self, path: &Path) -> Result<()> {
        let lines = nm_lines(self.arena.keep(read_text(path)?));
        self.symbols = (lines.filter(|line| matches!(line.letter, b't' | b'T')))
            .zip(0..)
            .map(|(line, index)| Symbol {
                index,
                name: Name::new(line.name),
                address: line.address,
                size: 0,
                object_file: 0,
                binding: if line.letter == b't' { Binding::Local } else { Binding::Global },
                kind: SymbolKind::Function,
                in_code: true,
            })
            .collect();
        self.has_external_symbols = true;
        self.symbols.sort_by_key(|symbol| symbol.address);
        if self.symbols.is_empty() {
            let hint = "pass the output of `nm EXE`";
            return Err(Error::in_file(path, "no line has the form `ADDRESS T NAME`", hint));
        }
        Ok(())
    }
}
