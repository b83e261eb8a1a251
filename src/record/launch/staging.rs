//! The hidden folder that holds the runs until they are saved.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::support::error::{Error, Result};
use crate::support::files::folder_of;

/// The runtime and a typical recording fit in this.
const STAGING_BYTES: usize = 256 << 10;

/// Beside the destination, so that one rename completes it.
pub(super) fn create(destination: Option<&Path>) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".gmonr-");
    let Some(destination) = destination else {
        let usual = std::env::temp_dir();
        let mut roomy = [&usual, Path::new("/dev/shm"), Path::new(".")].into_iter().filter(|it| has_room(it));
        let staging = roomy.find_map(|parent| builder.tempdir_in(parent).ok());
        return staging.map_or_else(|| builder.tempdir_in(&usual), Ok).map_err(|error| Error::writing(&usual, error));
    };
    check_destination(destination)?;
    let parent = folder_of(destination);
    let create = fs::create_dir_all(parent)
        .and_then(|()| builder.permissions(fs::Permissions::from_mode(0o777)).tempdir_in(parent));
    create.map_err(|error| Error::writing(destination, error))
}

/// A full disk would show only once the program has run.
fn has_room(folder: &Path) -> bool {
    tempfile::tempfile_in(folder).and_then(|mut probe| probe.write_all(&vec![0; STAGING_BYTES])).is_ok()
}

/// Refuses whatever the final rename would fail on.
fn check_destination(destination: &Path) -> Result<()> {
    let plain: PathBuf = destination.components().collect();
    let existing = match plain.symlink_metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && plain.file_name().is_some() => return Ok(()),
        found => found.map_err(|error| Error::writing(destination, error))?,
    };
    if !existing.is_dir() || !fs::read_dir(destination).is_ok_and(|mut entries| entries.next().is_none()) {
        let cause = "it exists already, and a saved run is never overwritten";
        return Err(Error::in_file(destination, cause, "choose another name, or remove it"));
    }
    let is_mount_point = folder_of(&plain).metadata().is_ok_and(|parent| parent.dev() != existing.dev());
    if plain.file_name().is_none() || is_mount_point {
        let hint = format!("name a new folder inside it, such as {}", destination.join("run").display());
        return Err(Error::in_file(destination, "this folder cannot be replaced by a saved run", hint));
    }
    Ok(())
}
