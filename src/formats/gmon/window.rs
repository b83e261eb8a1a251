//! Feeds nom's streaming parsers from a reader, so that a histogram never has to fit in memory.

use std::io::{self, Read};

use nom::Parser;

const CAPACITY: usize = 64 << 10;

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
