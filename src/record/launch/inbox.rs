//! Takes in the `gmon.out` files that a run's processes write.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::formats::gmon::{DEFAULT_PROFILE, pid_in_name};
use crate::support::error::{Error, Result};
use crate::support::files::last_change;

const INCOMING: &str = "incoming";
const EARLIER_PROFILE: &str = "earlier";

pub(super) struct Inbox {
    folder: PathBuf,
    pub files: Vec<PathBuf>,
    /// When the `gmon.out` in the working folder was last changed before the run, if there is one.
    earlier: Option<SystemTime>,
}

impl Inbox {
    /// MinGW's runtime ignores the prefix, as does a process whose environment was cleared. So a copy is kept of the
    /// `gmon.out` that they would overwrite.
    pub fn new(folder: &Path) -> Result<Self> {
        let (incoming, stray) = (folder.join(INCOMING), Path::new(DEFAULT_PROFILE));
        fs::create_dir_all(&incoming).map_err(|error| Error::writing(folder, error))?;
        let inbox = Self { folder: folder.into(), files: Vec::new(), earlier: last_change(stray) };
        if inbox.earlier.is_some() {
            _ = fs::copy(stray, incoming.with_file_name(EARLIER_PROFILE));
        }
        Ok(inbox)
    }

    /// glibc writes each process's profile to this path with `.PID` added.
    pub fn prefix(&self) -> PathBuf {
        self.folder.join(INCOMING).join(DEFAULT_PROFILE)
    }

    /// A name in the run's folder that no profile has yet.
    pub fn free_name(&self, name: &Path) -> PathBuf {
        let first = self.folder.join(name);
        let numbered = (2..).map(|number| first.with_added_extension(number.to_string()));
        std::iter::once(first.clone()).chain(numbered).find(|path| !path.exists()).expect("the numbers do not end")
    }

    /// Moves new files out of the way at once, since a process on another host may have the same number.
    pub fn claim(&mut self) {
        for entry in fs::read_dir(self.folder.join(INCOMING)).into_iter().flatten().flatten() {
            let target = self.free_name(entry.file_name().as_ref());
            if fs::rename(entry.path(), &target).is_ok() {
                self.files.push(target);
            }
        }
    }

    pub fn has_one_of(&self, pid: u32) -> bool {
        self.files.iter().any(|file| pid_in_name(file) == Some(pid))
    }

    pub fn has_stray(&self) -> bool {
        last_change(DEFAULT_PROFILE.as_ref()).is_some_and(|now| Some(now) != self.earlier)
    }

    /// Takes the `gmon.out` of the working folder, and puts back the one that was there.
    pub fn claim_stray(&mut self) -> Result<()> {
        let (stray, target) = (Path::new(DEFAULT_PROFILE), self.free_name(DEFAULT_PROFILE.as_ref()));
        fs::copy(stray, &target).map_err(|error| Error::writing(&target, error))?;
        self.files.push(target);
        let restored = match self.earlier {
            None => fs::remove_file(stray),
            Some(time) => fs::copy(self.folder.join(EARLIER_PROFILE), stray)
                .and_then(|_| fs::File::open(stray)?.set_modified(time)),
        };
        restored.map_err(|error| Error::writing(stray, error))
    }

    pub fn close(&mut self) {
        _ = fs::remove_dir_all(self.folder.join(INCOMING));
        _ = fs::remove_file(self.folder.join(EARLIER_PROFILE));
    }
}
