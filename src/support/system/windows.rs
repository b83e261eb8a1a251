//! Windows.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::path::{Component, Path, PathBuf, Prefix};

use tempfile::{Builder, NamedTempFile, TempPath};

/// MinGW keeps it beside its compilers, and so on `PATH`.
pub const GNU_CPP_LIBRARY: &str = "libstdc++-6.dll";

/// A path as a profile holds it, with `/` between its parts.
pub fn portable_bytes(path: PathBuf) -> Vec<u8> {
    path.to_string_lossy().replace('\\', "/").into_bytes()
}

pub fn permissions_for_a_copy(original: &Metadata) -> Permissions {
    original.permissions()
}

/// Opens `path` if it names a device or a pipe. Made absolute, `NUL` and `CON` become `\\.\NUL` and `\\.\CON`.
pub fn open_stream(path: &Path) -> io::Result<Option<File>> {
    match std::path::absolute(path)?.components().next() {
        Some(Component::Prefix(start)) if matches!(start.kind(), Prefix::DeviceNS(_)) => {
            File::options().write(true).open(path).map(Some)
        }
        _ => Ok(None),
    }
}

/// A new file, which takes its permissions from the folder.
pub fn create_in(folder: &Path, builder: &mut Builder, _old: Option<&Metadata>) -> io::Result<NamedTempFile> {
    builder.tempfile_in(folder)
}

/// Windows cannot give a name to a file that has none.
pub fn link_in(_: &Path, _: &Builder, _: &File, _: Option<&Metadata>) -> io::Result<TempPath> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The standard library does not tell a file's index here.
pub fn inode_of(_: &Metadata) -> Option<u64> {
    None
}

/// Each user has a temporary folder of their own.
pub fn is_own(_: &Metadata) -> bool {
    true
}

/// A folder takes its permissions from its parent, and the user's own folders are private.
pub fn create_private(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)
}

pub fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

/// It needs the developer mode, or a privilege.
pub fn link_to_folder(folder: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_dir(folder, link)
}
