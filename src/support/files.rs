//! Reading and writing whole files.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::{Error, Result};

/// Sources, symbol tables and argument files.
const MAX_TEXT_BYTES: u64 = 256 << 20;

/// Reads a text file. One with a byte-order mark comes back as UTF-8 without it, and any other as it is.
pub fn read_text(path: &Path) -> Result<Vec<u8>> {
    read_through(path, |file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    read_through(path, |file| file)
}

/// The bound makes `/dev/zero` end too.
fn read_through<R: Read>(path: &Path, wrap: impl FnOnce(fs::File) -> R) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| wrap(file).take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::reading(path, error))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        let cause = format!("larger than the {} MiB allowed for a text file", MAX_TEXT_BYTES >> 20);
        return Err(Error::in_file(path, cause, "check that it is the file you meant"));
    }
    Ok(bytes)
}

/// The folder that holds `path`, which is never the empty path.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces `path` with what `fill` writes, or leaves it as it was.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let write = || {
        // Renaming over a link or a device such as /dev/stdout would destroy it.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            let mut out = BufWriter::new(fs::File::create(path)?);
            return fill(&mut out).and_then(|()| out.flush());
        }
        let target = path.canonicalize().unwrap_or(path.into());
        let mut draft = tempfile::Builder::new()
            .prefix(".gmonr-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(&target))?;
        let mut out = BufWriter::new(draft.as_file_mut());
        fill(&mut out)?;
        out.into_inner()?.sync_all()?;
        draft.persist(target)?;
        Ok(())
    };
    write().map_err(|error| Error::writing(path, error))
}
