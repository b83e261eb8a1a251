//! Debug sections, decompressed where they need it.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use ruzstd::decoding::StreamingDecoder;

use super::elf;
use super::file::Binary;

const ELFCOMPRESS_ZSTD: u32 = 2;

/// Real DWARF shrinks by a factor of 2 to 20. A section that claims far more is a bomb.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_ALLOWED_BYTES: u64 = 16 << 20;

impl<'a> Binary<'a> {
    /// The contents of a `.debug_*` section. A missing one is empty.
    pub fn debug_section(&self, name: &str) -> io::Result<&'a [u8]> {
        let (method, size, packed) = match (self.section(name), self.section(&name.replacen('.', ".z", 1))) {
            (Some(section), _) if !section.is_compressed => return Ok(section.data),
            (Some(section), _) => {
                let context = elf::context(self.layout);
                let header = CompressionHeader::parse(section.data, 0, context).map_err(io::Error::other)?;
                (header.ch_type, header.ch_size, &section.data[CompressionHeader::size(context)..])
            }
            // Before ELF had a flag for it, GNU tools renamed the section and wrote their own header.
            (None, Some(section)) => match section.data.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk) {
                Some((size, packed)) => (ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), packed),
                None => return Ok(section.data),
            },
            (None, None) => return Ok(&[]),
        };
        if size > ALWAYS_ALLOWED_BYTES.max(packed.len() as u64 * MAX_EXPANSION) {
            return Err(io::Error::other(format!("it claims to expand from {} to {size} bytes", packed.len())));
        }
        Ok(self.arena.keep(decompress(method, packed, size)?))
    }

    pub fn has_dwarf(&self) -> bool {
        [".debug_info", ".zdebug_info"].iter().any(|name| self.section(name).is_some_and(|it| !it.span.is_empty()))
    }
}

fn decompress(method: u32, mut packed: &[u8], size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match method {
        ELFCOMPRESS_ZLIB => drop(ZlibDecoder::new(packed).take(size).read_to_end(&mut bytes)?),
        // lld compresses in parallel and so writes many frames.
        ELFCOMPRESS_ZSTD => {
            while !packed.is_empty() && (bytes.len() as u64) < size {
                let frame = StreamingDecoder::new(&mut packed).map_err(io::Error::other)?;
                frame.take(size - bytes.len() as u64).read_to_end(&mut bytes)?;
            }
        }
        _ => return Err(io::Error::other(format!("compression method {method} is unknown"))),
    }
    Ok(bytes)
}
