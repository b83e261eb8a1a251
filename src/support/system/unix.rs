//! Linux, macOS and their relatives.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempPath};

use crate::support::files::folder_of;

/// macOS has a library of that name too, but with another demangler, so there it is Homebrew's.
pub const GNU_CPP_LIBRARY: &str =
    if cfg!(target_os = "macos") { "/opt/homebrew/lib/gcc/current/libstdc++.6.dylib" } else { "libstdc++.so.6" };

pub fn is_own(file: &Metadata) -> bool {
    // SAFETY: it touches no memory. Under fakeroot, only the C library agrees with the owners that files show.
    file.uid() == unsafe { libc::geteuid() }
}

/// With its parents, so that only its owner can enter it.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    std::fs::set_permissions(folder, Permissions::from_mode(0o700))
}

pub fn link_to_folder(folder: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(folder, link)
}

/// What the hard links of one file have in common.
pub fn inode_of(file: &Metadata) -> Option<u64> {
    Some(file.ino())
}

/// A path as a profile holds it, with `/` between its parts.
pub fn portable_bytes(path: PathBuf) -> Vec<u8> {
    path.into_os_string().into_vec()
}

/// A copy must not be setuid.
pub fn permissions_for_a_copy(original: &Metadata) -> Permissions {
    Permissions::from_mode(original.mode() & 0o777)
}

/// Opens `path` if that very name, with no link followed, stands for a descriptor, a device or a pipe.
pub fn open_stream(path: &Path) -> io::Result<Option<File>> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(None) };
    let folder = folder_of(path).canonicalize()?;
    let is_in_proc = folder.starts_with("/proc") && folder.ends_with("fd");
    if is_in_proc && folder.starts_with(Path::new("/proc/self").canonicalize()?) {
        return duplicate(path).map(Some);
    }
    if is_in_proc || folder == Path::new("/dev/fd") || !(metadata.is_file() || metadata.is_symlink()) {
        return File::options().append(true).open(path).map(Some);
    }
    Ok(None)
}

/// Opening `/proc/self/fd/N` anew would not share the descriptor's position with the shell.
fn duplicate(link: &Path) -> io::Result<File> {
    let number: RawFd = link.file_name().unwrap_or_default().to_string_lossy().parse().map_err(io::Error::other)?;
    // SAFETY: its link in /proc shows that the descriptor is open.
    unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned().map(File::from)
}

/// A new file with the owner and mode of the `old` one that it will replace.
pub fn create_in(folder: &Path, builder: &mut Builder, old: Option<&Metadata>) -> io::Result<NamedTempFile> {
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let new = builder.permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    take_after(new.as_file(), old)?;
    Ok(new)
}

/// Gives a name to a file that was opened with `O_TMPFILE`, which only Linux and its local file systems have.
#[cfg(target_os = "linux")]
pub fn link_in(folder: &Path, builder: &Builder, unnamed: &File, old: Option<&Metadata>) -> io::Result<TempPath> {
    use rustix::fs::{AtFlags, CWD, linkat};
    use std::os::fd::AsRawFd;

    take_after(unnamed, old)?;
    unnamed.sync_all()?;
    let from = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
    let link = |to: &Path| Ok(linkat(CWD, &from, CWD, to, AtFlags::SYMLINK_FOLLOW)?);
    Ok(builder.make_in(folder, link)?.into_temp_path())
}

#[cfg(not(target_os = "linux"))]
pub fn link_in(_: &Path, _: &Builder, _: &File, _: Option<&Metadata>) -> io::Result<TempPath> {
    Err(io::ErrorKind::Unsupported.into())
}

fn take_after(new: &File, old: Option<&Metadata>) -> io::Result<()> {
    let Some(old) = old else { return Ok(()) };
    // Only root may give a file away, and only a member may choose its group.
    _ = fchown(new, None, Some(old.gid()));
    _ = fchown(new, Some(old.uid()), None);
    new.set_permissions(old.permissions())
}
