//! Finds debug information: in other files, where GDB looks for it, and in sections that are compressed.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::ZlibDecoder;
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use ruzstd::decoding::StreamingDecoder;

use super::elf;
use super::file::{Binary, Name};
use crate::support::error::{Error, Result};
use crate::support::files::{folder_of, folders_around};
use crate::support::text::as_path;

/// Replaces `/usr/lib/debug`, as for a sysroot.
const DEBUG_ROOT_VARIABLE: &str = "GMONR_DEBUG_DIR";
const DEBUG_ROOT: &str = "/usr/lib/debug";

fn debug_root() -> PathBuf {
    std::env::var_os(DEBUG_ROOT_VARIABLE).map_or(DEBUG_ROOT.into(), PathBuf::from)
}

pub(super) fn debug_file_for<'a>(binary: &Binary<'a>, named: Option<&Path>) -> Result<Option<Binary<'a>>> {
    if let Some(path) = named {
        let debug = Binary::open_part(binary.arena, path)?;
        let ids_differ = binary.build_id().zip(debug.build_id()).is_some_and(|(ours, theirs)| ours != theirs);
        if ids_differ || debug.machine != binary.machine {
            let cause = format!("this debug file is from another build than {}", binary.path.display());
            return Err(Error::in_file(path, cause, "pass the one that was split from that executable"));
        }
        return Ok(Some(debug));
    }
    if binary.has_dwarf() {
        return Ok(None);
    }
    Ok(by_build_id(binary).or_else(|| by_debuglink(binary)))
}

fn path_for_build_id(id: &[u8]) -> Option<PathBuf> {
    let hex = hex::encode(&id[..id.len().min(64)]);
    let (folder, file) = hex.split_at_checked(2)?;
    Some(debug_root().join(format!(".build-id/{folder}/{file}.debug")))
}

fn by_build_id<'a>(binary: &Binary<'a>) -> Option<Binary<'a>> {
    let id = binary.build_id()?;
    let debug = Binary::open_part(binary.arena, &path_for_build_id(id)?).ok()?;
    (debug.build_id() == Some(id)).then_some(debug)
}

fn by_debuglink<'a>(binary: &Binary<'a>) -> Option<Binary<'a>> {
    let link = binary.section(".gnu_debuglink")?.data;
    let name = Name::new(link).bytes();
    let checksum = *link.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    let checksum = if binary.layout.big_endian { u32::from_be_bytes(checksum) } else { u32::from_le_bytes(checksum) };
    let real_home = folder_of(&binary.path.canonicalize().ok()?).to_owned();
    let homes = folders_around(&binary.path).into_iter().flat_map(|home| [home.clone(), home.join(".debug")]);
    homes
        .chain(real_home.strip_prefix("/").map(|from_root| debug_root().join(from_root)))
        .map(|folder| folder.join(as_path(name)))
        .find(|path| binary.arena.map(path).is_ok_and(|bytes| crc32fast::hash(bytes) == checksum))
        .and_then(|path| Binary::open_part(binary.arena, &path).ok())
}

/// Names the supplementary file into which `dwz` moved what several programs' DWARF had in common.
pub struct SupplementLink<'a> {
    pub path: Cow<'a, Path>,
    id: &'a [u8],
}

impl<'a> SupplementLink<'a> {
    /// From GNU's section, or from DWARF 5's, which has a version and a flag first and the length of the id before it.
    fn of(file: &Binary<'a>) -> Option<Self> {
        let (text, length_bytes) = match file.section(".gnu_debugaltlink") {
            Some(section) => (section.data, 0),
            None => (file.debug_section(".debug_sup").ok()?.get(3..)?, 1),
        };
        let name = Name::new(text).bytes();
        Some(Self { path: as_path(name), id: text.get(name.len() + 1 + length_bytes..)? })
    }

    /// `holder` is the file with this link, and `program` the executable that it describes.
    pub fn open(&self, holder: &Path, program: &Binary<'a>) -> Option<Binary<'a>> {
        let mut paths: Vec<_> = folders_around(holder).iter().map(|home| home.join(&self.path)).collect();
        paths.extend(self.path.strip_prefix(DEBUG_ROOT).map(|rest| debug_root().join(rest)));
        paths.extend(path_for_build_id(self.id));
        for home in [folders_around(holder), folders_around(&program.path)].concat() {
            paths.push(home.join(self.path.file_name()?));
        }
        let is_meant = |file: &Binary| file.build_id().or_else(|| Some(SupplementLink::of(file)?.id)) == Some(self.id);
        paths.iter().filter_map(|path| Binary::open_part(program.arena, path).ok()).find(is_meant)
    }
}

impl<'a> Binary<'a> {
    /// The debug file that is found without being named.
    pub fn own_debug_file(&self) -> Option<Self> {
        debug_file_for(self, None).ok()?
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        const NOTE_HEADER_BYTES: usize = 16;
        self.section(".note.gnu.build-id")?.data.get(NOTE_HEADER_BYTES..)
    }

    pub fn supplement_link(&self) -> Option<SupplementLink<'a>> {
        SupplementLink::of(self).filter(|link| !link.path.as_os_str().is_empty())
    }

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

const ELFCOMPRESS_ZSTD: u32 = 2;

/// Real DWARF shrinks by a factor of 2 to 20. A section that claims far more is a bomb.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_ALLOWED_BYTES: u64 = 16 << 20;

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
