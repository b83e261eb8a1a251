//! Reading and writing whole files.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::Builder;

use super::error::{Error, Result};
use super::system;

/// Sources, symbol tables and argument files.
const MAX_TEXT_BYTES: u64 = 256 << 20;
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Starts the name of each file or folder that is not complete yet.
pub const HIDDEN_PREFIX: &str = ".gmonr-";

/// Reads a text file. One with a byte-order mark comes back as UTF-8 without it, and any other as it is.
pub fn read_text(path: &Path) -> Result<Vec<u8>> {
    read_through(path, |file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    read_through(path, |file| file)
}

/// The bound makes `/dev/zero` end too.
fn read_through<R: Read>(path: &Path, wrap: impl FnOnce(File) -> R) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| wrap(file).take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::reading(path, error))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        let cause = format!("larger than the {} MiB allowed for a text file", MAX_TEXT_BYTES >> 20);
        return Err(Error::in_file(path, cause, "check that it is the file you meant"));
    }
    Ok(bytes)
}

/// Of a regular file.
pub fn last_change(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|found| found.is_file())?.modified().ok()
}

/// There are none if the folder cannot be read.
pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folder that holds `path`, which is never the empty path.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The folders where a file's companions may be: that of the real file, and that of a link to it.
pub fn folders_around(path: &Path) -> Vec<PathBuf> {
    names_of(path).iter().map(|name| folder_of(name).into()).collect()
}

/// The real name of a file, and then the given one if that is a link.
pub fn names_of(path: &Path) -> Vec<PathBuf> {
    match path.canonicalize() {
        Ok(real) if path.is_symlink() => vec![real, path.into()],
        _ => vec![path.into()],
    }
}

/// Replaces the file at `path` with what `fill` writes, or leaves it as it was. A device, pipe or open descriptor is
/// written in place.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = Destination::of(path).and_then(|destination| match destination {
        Destination::Stream(stream) => write_buffered(&stream, fill),
        Destination::File(target) => replace(&target, fill),
    });
    written.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => error.into(),
        _ => Error::writing(path, error),
    })
}

enum Destination {
    Stream(File),
    /// A regular file, or a name that is still free.
    File(PathBuf),
}

impl Destination {
    /// Follows links one at a time, since `/dev/stdout` leads through a descriptor to a file that nobody named.
    fn of(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if let Some(stream) = system::open_stream(&path)? {
                return Ok(Self::Stream(stream));
            }
            let Ok(next) = path.read_link() else { return Ok(Self::File(path)) };
            path = folder_of(&path).canonicalize()?.join(next);
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }
}

/// The new file has no name until it is complete, so nothing is left behind if gmonr is stopped or killed.
fn replace(target: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let (folder, old) = (folder_of(target), target.metadata().ok());
    let mut unnamed = tempfile::tempfile_in(folder)?;
    write_buffered(&unnamed, fill)?;
    let mut builder = Builder::new();
    builder.prefix(HIDDEN_PREFIX);
    let hidden = match system::link_in(folder, &builder, &unnamed, old.as_ref()) {
        Ok(linked) => linked,
        Err(_) => {
            let mut copy = system::create_in(folder, &mut builder, old.as_ref())?;
            unnamed.rewind()?;
            io::copy(&mut unnamed, copy.as_file_mut())?;
            copy.as_file().sync_all()?;
            copy.into_temp_path()
        }
    };
    Ok(hidden.persist(target)?)
}

fn write_buffered(file: &File, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    fill(&mut out)?;
    out.flush()
}
