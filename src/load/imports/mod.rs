//! Profiles that other tools wrote: `perf.data`, and folded stacks. Their contents tell them apart, not their names.

mod events;
mod mapped_files;
mod perf;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::formats::folded::{FoldedReader, is_folded};
use crate::formats::perf::{PerfData, is_perf_data};
use crate::model::profile::Profile;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::paths_in;
pub use perf::ImportedCapture;
use perf::PerfImporter;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const TELLING_BYTES: u64 = 16 << 10;
/// What comes from a pipe or was compressed is held in memory.
const MAX_HELD_BYTES: u64 = 4 << 30;

#[allow(clippy::large_enum_variant, reason = "a command has only one")]
pub enum Imported<'a> {
    /// It has names already.
    Folded(Profile),
    Perf(ImportedCapture<'a>),
}

/// A stream cannot be looked into beforehand, and no executable comes that way.
pub fn is_stream(path: &Path) -> bool {
    ["-", "/dev/stdin"].iter().any(|name| path == Path::new(name)) || (path.starts_with("/dev/fd") && !path.is_file())
}

pub fn is_import(path: &Path) -> bool {
    files_at(path).iter().all(|file| is_imported_file(file))
}

/// A folder that holds nothing else stands for its files, which are repeated runs.
pub fn files_at(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = paths_in(path).collect();
    files.sort();
    if files.is_empty() { vec![path.into()] } else { files }
}

fn is_imported_file(path: &Path) -> bool {
    let read_start = || start_of(&mut unpacked(File::open(path)?)?);
    path.is_file() && read_start().is_ok_and(|start| is_perf_data(&start) || is_folded(&start))
}

fn start_of(bytes: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    bytes.take(TELLING_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

fn unpacked(mut bytes: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let start = start_of(&mut bytes)?;
    let is_packed = start.starts_with(GZIP_MAGIC);
    let whole = io::Cursor::new(start).chain(bytes);
    Ok(if is_packed { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

/// The start of the contents, and the rest.
fn open(path: &Path) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut bytes = if path == Path::new("-") { unpacked(io::stdin()) } else { unpacked(File::open(path)?) }?;
    Ok((start_of(&mut bytes)?, bytes))
}

/// Each file is one run. `program` is an executable that has moved since perf recorded it.
pub fn read<'a>(
    arena: &'a Arena,
    paths: &[PathBuf],
    program: Option<&Path>,
    debug_file: Option<&Path>,
) -> Result<Imported<'a>> {
    let (mut folded, mut perf) = (None, None);
    for path in paths {
        let (start, rest) = open(path).map_err(|error| Error::reading(path, error))?;
        if is_perf_data(&start) {
            let data = PerfData::read(arena, path, whole_of(arena, path, start, rest)?)?;
            perf.get_or_insert_with(|| PerfImporter::new(arena, program)).add_run(path, &data)?;
        } else if is_folded(&start) || start.is_empty() {
            folded.get_or_insert_with(|| FoldedReader::new(path)).add_run(path, start.chain(rest))?;
        } else {
            let hint = "pass what `perf record` wrote, or lines such as `main;parse;read 30`";
            return Err(Error::in_file(path, "this is neither a perf.data nor folded stacks", hint));
        }
    }
    match (folded, perf) {
        (Some(folded), None) => Ok(Imported::Folded(folded.finish())),
        (None, Some(perf)) => Ok(Imported::Perf(perf.finish(&paths[0], debug_file)?)),
        _ => {
            Err(Error::in_file(&paths[0], "a perf.data cannot be summed with folded stacks", "pass files of one kind"))
        }
    }
}

fn whole_of<'a>(arena: &'a Arena, path: &Path, mut bytes: Vec<u8>, rest: impl Read) -> Result<&'a [u8]> {
    if let Some(plain) = arena.map(path).ok().filter(|plain| is_perf_data(plain) && !is_stream(path)) {
        return Ok(plain);
    }
    let length = rest.take(MAX_HELD_BYTES).read_to_end(&mut bytes).map_err(|error| Error::reading(path, error))?;
    if length as u64 == MAX_HELD_BYTES {
        return Err(Error::in_file(path, "a piped or compressed perf.data may have 4 GiB", "pass it as a plain file"));
    }
    Ok(arena.keep(bytes))
}
