//! The records of GNU, BSD and glibc's loader, and the window that they are read through. See `docs/formats.md`.

use std::io::{self, Read};

use nom::bytes::streaming::{tag, take};
use nom::combinator::{opt, verify};
use nom::number::{Endianness, streaming as number};
use nom::sequence::delimited;
use nom::{IResult, Parser};

use super::{ArcEnds, FileFormat, Layout, SampleUnit};
use crate::support::ranges::Span;

pub const MAGIC: &[u8] = b"gmon";
pub(super) const BSD44_VERSION: u32 = 0x51879;
/// Of the profile that glibc's loader writes for the library named in `LD_PROFILE`.
pub(super) const LOADER_VERSION: u32 = 0x1ffff;
pub(super) const HISTOGRAM_TAG: u8 = 0;
pub(super) const ARC_TAG: u8 = 1;
pub(super) const BLOCKS_TAG: u8 = 2;
const CAPACITY: usize = 64 << 10;

pub(super) struct HistogramHeader {
    pub span: Span,
    pub bin_count: u32,
    pub unit: SampleUnit,
}

impl Layout {
    fn endianness(self) -> Endianness {
        if self.big_endian { Endianness::Big } else { Endianness::Little }
    }

    pub(super) fn word(self, input: &[u8]) -> IResult<&[u8], u32> {
        number::u32(self.endianness()).parse(input)
    }

    fn pointer(self, input: &[u8]) -> IResult<&[u8], u64> {
        match self.pointer_bytes {
            4 => self.word(input).map(|(rest, word)| (rest, word.into())),
            _ => number::u64(self.endianness()).parse(input),
        }
    }

    pub(super) fn pointer_pair(self, input: &[u8]) -> IResult<&[u8], (u64, u64)> {
        (|i| self.pointer(i), |i| self.pointer(i)).parse(input)
    }

    pub(super) fn gnu_version(self, input: &[u8]) -> IResult<&[u8], u32> {
        delimited(tag(MAGIC), |i| self.word(i), take(12usize)).parse(input)
    }

    pub(super) fn gnu_histogram(self, input: &[u8]) -> IResult<&[u8], HistogramHeader> {
        let word = |i| self.word(i);
        (|i| self.pointer_pair(i), word, word, take(15usize).map_res(<[u8; 15]>::try_from), number::u8)
            .map(|((low, high), bin_count, rate, unit_name, unit_letter)| HistogramHeader {
                span: low..high,
                bin_count,
                unit: SampleUnit { rate, unit_name, unit_letter },
            })
            .parse(input)
    }

    pub(super) fn gnu_arc(self, input: &[u8]) -> IResult<&[u8], (ArcEnds, u64)> {
        let pointer = |i| self.pointer(i);
        (pointer, pointer, |i| self.word(i)).map(|(from, to, count)| (ArcEnds { from, to }, count.into())).parse(input)
    }

    /// Succeeds only if the header makes sense, since nothing else marks a BSD file.
    pub(super) fn bsd_header(self, input: &[u8]) -> IResult<&[u8], (HistogramHeader, FileFormat)> {
        let word = |i| self.word(i);
        let (rest, ((low, high), size)) = (|i| self.pointer_pair(i), word).parse(input)?;
        let version = nom::combinator::complete(verify(word, |&version| version == BSD44_VERSION));
        let (rest, rate) = opt(delimited(version, word, take(12usize))).parse(rest)?;
        let header_bytes = (input.len() - rest.len()) as u32;
        let bin_count = size.wrapping_sub(header_bytes) / 2;
        // Four bytes of text, read as a size, come to more than this.
        let looks_like_text = rate.is_none() && size >= 1 << 29;
        if size < header_bytes || looks_like_text || low >= high || u64::from(bin_count) > high - low {
            return nom::combinator::fail().parse(input);
        }
        let header = HistogramHeader { span: low..high, bin_count, unit: SampleUnit::seconds(rate.unwrap_or(100)) };
        Ok((rest, (header, if rate.is_some() { FileFormat::Bsd44 } else { FileFormat::OldBsd })))
    }

    pub(super) fn bsd_arc(self, input: &[u8]) -> IResult<&[u8], (ArcEnds, u64)> {
        let pointer = |i| self.pointer(i);
        (pointer, pointer, pointer).map(|(from, to, count)| (ArcEnds { from, to }, count)).parse(input)
    }

    /// Whether the file's first bytes are beyond doubt a profile in this layout.
    pub(super) fn explains(self, start: &[u8]) -> bool {
        let mut gnu = (|i| self.gnu_version(i), tag(&[HISTOGRAM_TAG][..]), |i| self.gnu_histogram(i));
        match gnu.parse(start) {
            Ok((_, (version, _, header))) => version == 1 && header.unit.unit_name() == b"seconds",
            Err(_) => matches!(self.bsd_header(start), Ok((_, (_, FileFormat::Bsd44)))),
        }
    }

    pub(super) fn describe(self) -> String {
        format!("{}-bit {}-endian", self.pointer_bytes * 8, if self.big_endian { "big" } else { "little" })
    }
}

/// Feeds nom's streaming parsers from a reader, so that a histogram never has to fit in memory.
pub struct Window<R> {
    source: R,
    buffer: Vec<u8>,
    consumed: usize,
    buffer_offset: u64,
}

impl<R: Read> Window<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::with_capacity(CAPACITY), consumed: 0, buffer_offset: 0 }
    }

    /// The position in the file of the next byte.
    pub fn offset(&self) -> u64 {
        self.buffer_offset + self.consumed as u64
    }

    /// The next bytes: at least `wanted`, unless the file ends first.
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        if self.buffer.len() - self.consumed < wanted {
            self.buffer_offset = self.offset();
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            let room = CAPACITY - self.buffer.len();
            self.source.by_ref().take(room as u64).read_to_end(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.consumed..])
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Reads one fixed-size record. `None` means that the file ends inside it.
    pub fn parse<T>(&mut self, parser: impl Fn(&[u8]) -> nom::IResult<&[u8], T>) -> io::Result<Option<T>> {
        const LARGEST_RECORD: usize = 64;
        let input = self.peek(LARGEST_RECORD)?;
        let Ok((rest, record)) = (&parser).parse(input) else { return Ok(None) };
        let length = input.len() - rest.len();
        self.consume(length);
        Ok(Some(record))
    }
}
