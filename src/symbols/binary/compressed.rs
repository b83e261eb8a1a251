//! Debug sections and packed symbol tables, decompressed where they need it.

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
        let (method, size, packed) = match (self.section(name), self.section(&gnu_compressed(name))) {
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
        if is_a_bomb(packed, size) {
            return Err(io::Error::other(format!("it claims to expand from {} to {size} bytes", packed.len())));
        }
        Ok(self.arena.keep(decompress(method, packed, size)?))
    }

    /// Fedora and its kin strip a file's symbols, and keep those of its local functions in `.gnu_debugdata`, as a small
    /// ELF file packed with xz.
    pub(super) fn mini_debug_info(&self) -> Option<Binary<'a>> {
        let mut packed = self.section(".gnu_debugdata")?.data;
        if is_a_bomb(packed, unpacked_size_of_xz(packed)?) {
            return None;
        }
        let mut bytes = Vec::new();
        lzma_rs::xz_decompress(&mut packed, &mut bytes).ok()?;
        elf::parse(self.arena, &self.path, self.arena.keep(bytes)).ok()
    }

    pub fn has_dwarf(&self) -> bool {
        self.has_debug_section(".debug_info")
    }

    pub fn has_debug_section(&self, name: &str) -> bool {
        [name, &gnu_compressed(name)].iter().any(|name| self.section(name).is_some_and(|it| !it.span.is_empty()))
    }
}

fn gnu_compressed(name: &str) -> String {
    name.replacen('.', ".z", 1)
}

fn is_a_bomb(packed: &[u8], size: u64) -> bool {
    size > ALWAYS_ALLOWED_BYTES.max(packed.len() as u64 * MAX_EXPANSION)
}

/// The decoder has no limit of its own, but holds each LZMA2 chunk to the size that its header states.
fn unpacked_size_of_xz(packed: &[u8]) -> Option<u64> {
    const STREAM_HEADER_BYTES: usize = 12;
    let checksum_bytes = [0, 4, 4, 4, 8, 8, 8, 16, 16, 16, 32].get(usize::from(*packed.get(7)?))?;
    let size_at = |at: usize| Some(usize::from(u16::from_be_bytes(*packed.get(at..)?.first_chunk()?)) + 1);
    let (mut at, mut size) = (STREAM_HEADER_BYTES, 0);
    // A zero ends the blocks, and within a block the chunks.
    while let header_words @ 1.. = *packed.get(at)? {
        at += 4 * (usize::from(header_words) + 1);
        while let control @ 1.. = *packed.get(at)? {
            size += size_at(at + 1)? as u64 + if control < 0x80 { 0 } else { u64::from(control & 0x1f) << 16 };
            at +=
                if control < 0x80 { 3 + size_at(at + 1)? } else { 5 + usize::from(control >= 0xc0) + size_at(at + 3)? };
        }
        at = (at + 1).next_multiple_of(4) + checksum_bytes;
    }
    Some(size)
}

fn decompress(method: u32, mut packed: &[u8], size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize)?;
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
