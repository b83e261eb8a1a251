//! Lines from STABS, which old MinGW writes in place of DWARF. GDB's manual "STABS Debug Format" describes it.

use nom::number::{self, Endianness};
use nom::{IResult, Parser};

use crate::support::Address;
use crate::support::ranges::RangeMap;
use crate::symbols::binary::{Binary, Container, Name};
use crate::symbols::debuginfo::SourceLine;

const HEADER: u8 = 0;
const FUNCTION: u8 = 0x24;
const LINE: u8 = 0x44;
const SOURCE: u8 = 0x64;
const INCLUDED_SOURCE: u8 = 0x84;
const RECORD_BYTES: usize = 12;

#[derive(Clone, Copy)]
pub struct StabsLine<'a> {
    pub function: &'a [u8],
    pub line: SourceLine<'a>,
}

struct Stab<'a> {
    text: &'a [u8],
    kind: u8,
    line: u16,
    value: Address,
}

/// For gprof, each line reaches to the next one, even over the code of other files. In an ELF file with any DWARF, it
/// reads no STABS.
pub fn stabs_lines<'a>(binary: &Binary<'a>) -> RangeMap<StabsLine<'a>> {
    if binary.container == Container::Elf && binary.has_dwarf() {
        return RangeMap::default();
    }
    let mut starts = Vec::new();
    let (mut folder, mut file, mut function): (&[u8], &[u8], _) = (b"", b"", None);
    for stab in stabs(binary) {
        match stab.kind {
            SOURCE if stab.text.is_empty() => (folder, function) = (b"", None),
            SOURCE if stab.text.ends_with(b"/") => folder = stab.text,
            SOURCE | INCLUDED_SOURCE if folder.is_empty() || stab.text.starts_with(b"/") => file = stab.text,
            SOURCE | INCLUDED_SOURCE => file = binary.arena.keep([folder, stab.text].concat()),
            FUNCTION if !stab.text.is_empty() => {
                function = stab.text.split(|&byte| byte == b':').next().map(|name| (name, stab.value));
            }
            LINE => {
                let Some((function, start)) = function else { continue };
                let line = SourceLine { file, line: stab.line.into() };
                starts.push((start + stab.value, StabsLine { function, line }));
            }
            _ => {}
        }
    }
    starts.sort_by_key(|(address, _)| *address);
    let ends = starts.iter().skip(1).map(|(address, _)| *address).chain([Address::MAX]);
    let spans = starts.iter().zip(ends).map(|(&(start, line), end)| (start..end, line));
    RangeMap::layered(spans.collect(), |_, _| ())
}

/// Each object file that the linker did not merge has a header, which gives the size of its part of the strings.
fn stabs<'a>(binary: &Binary<'a>) -> Vec<Stab<'a>> {
    let [records, strings] = [".stab", ".stabstr"].map(|name| binary.debug_section(name).unwrap_or_default());
    let order = if binary.layout.big_endian { Endianness::Big } else { Endianness::Little };
    let (mut stabs, mut part) = (Vec::new(), 0..0usize);
    for record in records.chunks_exact(RECORD_BYTES) {
        let fields: IResult<_, _, ()> =
            (number::u32(order), number::u8(), number::u8(), number::u16(order), number::u32(order)).parse(record);
        let Ok((_, (offset, kind, _, line, value))) = fields else { break };
        if kind == HEADER {
            part = part.end..part.end.saturating_add(value as usize);
        } else if [FUNCTION, LINE, SOURCE, INCLUDED_SOURCE].contains(&kind) {
            let text = Name::in_table(strings, part.start.saturating_add(offset as usize)).bytes();
            stabs.push(Stab { text, kind, line, value: value.into() });
        }
    }
    stabs
}
