//! Temporary folders. A gmonr that is killed cannot remove its own, so the next one that works in that place does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::files::{HIDDEN_PREFIX, paths_in};
use super::system::is_own;

/// Locked for as long as the folder is in use. Once it is locked, it holds the id of the kernel that knows the lock.
const LOCK: &str = "lock";
/// On some network file systems, other hosts do not see the lock.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Dropping it removes the folder.
pub struct ScratchFolder {
    folder: TempDir,
    _lock: File,
}

impl ScratchFolder {
    pub fn create_in(parent: &Path) -> io::Result<Self> {
        for folder in paths_in(parent).filter(|path| is_hidden(path) && is_abandoned(path)) {
            _ = fs::remove_dir_all(folder);
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(HIDDEN_PREFIX).tempdir_in(parent)?;
        let mut lock = File::create(folder.path().join(LOCK))?;
        if lock.try_lock().is_ok() {
            _ = lock.write_all(&boot_id().unwrap_or_default());
        }
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Neither this gmonr nor a later one will remove it.
    pub fn keep(&mut self) {
        self.folder.disable_cleanup(true);
        _ = fs::remove_file(self.path().join(LOCK));
    }
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(HIDDEN_PREFIX.as_bytes()))
}

fn boot_id() -> Option<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id").ok()
}

fn is_abandoned(folder: &Path) -> bool {
    let Some(found) = folder.symlink_metadata().ok().filter(|it| it.is_dir() && is_own(it)) else {
        return false;
    };
    let lock = folder.join(LOCK);
    let is_old = found.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER));
    let is_from_here = fs::read(&lock).is_ok_and(|id| Some(id) == boot_id());
    let is_free = |lock: File| !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
    (is_old || is_from_here) && File::options().write(true).open(lock).is_ok_and(is_free)
}
