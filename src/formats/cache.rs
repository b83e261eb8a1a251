//! The user's cache folder, which holds the latest runs. Each entry is a saved run, or a link to one that `-o` saved.
//!
//! An entry is named `TIME-FOLDER`: when its run ended, and a hash of the working folder. So entries sort by age, and
//! many processes can add theirs at once with no lock.

use std::fs::{File, Metadata, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs, io};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::saved::is_saved_run;
use crate::support::arena::Arena;
use crate::support::files::paths_in;
use crate::support::system::inode_of;

const MOST_RUNS_OF_A_FOLDER: usize = 20;
const MOST_RUNS: usize = 100;
pub const MOST_BYTES: u64 = 1 << 30;
/// So many of the newest stay whatever their size, so that they can be compared.
pub const RUNS_ALWAYS_KEPT: usize = 2;

pub struct Cache {
    pub folder: PathBuf,
    working_folder: u32,
}

struct Entry {
    path: PathBuf,
    time: u64,
    working_folder: u32,
}

impl Cache {
    /// Where the XDG specification puts it. The folder may not exist yet.
    pub fn locate() -> io::Result<Self> {
        let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let parent = absolute("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let parent = parent.ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
        let working_folder = crc32fast::hash(env::current_dir()?.as_os_str().as_encoded_bytes());
        Ok(Self { folder: parent.join("gmonr"), working_folder })
    }

    /// A free name for a run that has just ended.
    pub fn new_entry(&self) -> PathBuf {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        // The system's clock may have been set back.
        let time = self.newest_first().first().map_or(now, |newest| now.max(newest.time.saturating_add(1)));
        self.folder.join(format!("{time:016x}-{:08x}", self.working_folder))
    }

    /// The saved runs that were recorded from the working folder, newest first.
    pub fn last_runs(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.newest_first().into_iter().filter(|entry| entry.working_folder == self.working_folder);
        let folders = entries.map(|entry| entry.path.read_link().unwrap_or(entry.path));
        folders.filter(|folder| is_saved_run(folder)).unique()
    }

    /// Removes the oldest entries that are beyond a bound, unless they are being read. Of a link, only the link goes.
    pub fn prune(&self) {
        let (mut kept, mut kept_files, mut bytes) = (Vec::new(), FxHashSet::default(), 0);
        for entry in self.newest_first() {
            let mut files = files_within(&entry.path);
            files.retain(|(_, file)| inode_of(file).is_none_or(|inode| !kept_files.contains(&inode)));
            let size: u64 = files.iter().map(|(_, file)| file.len()).sum();
            let of_same_folder = kept.iter().filter(|&&folder| folder == entry.working_folder).count();
            let fits = kept.len() < MOST_RUNS && of_same_folder < MOST_RUNS_OF_A_FOLDER && bytes + size <= MOST_BYTES;
            if fits || kept.len() < RUNS_ALWAYS_KEPT || is_held(&entry.path) {
                kept.push(entry.working_folder);
                kept_files.extend(files.iter().filter_map(|(_, file)| inode_of(file)));
                bytes += size;
            } else {
                _ = fs::remove_dir_all(&entry.path);
            }
        }
    }

    /// Turns each file of a run that is about to enter into a hard link, if an entry has the same, as it has libc.
    pub fn share_files_of(&self, run: &Path) {
        let key = |path: &Path, file: &Metadata| (path.file_name().map(ToOwned::to_owned), file.len());
        let older = self.newest_first().into_iter().flat_map(|entry| files_within(&entry.path));
        let alike = older.map(|(path, file)| (key(&path, &file), path)).into_group_map();
        for (path, file) in files_within(run) {
            let arena = Arena::default();
            let is_same = |other: &&PathBuf| arena.map(other).is_ok_and(|it| arena.map(&path).ok() == Some(it));
            if let Some(same) = alike.get(&key(&path, &file)).into_iter().flatten().find(is_same) {
                let link = run.with_extension("link");
                _ = fs::hard_link(same, &link).and_then(|()| fs::rename(&link, &path));
            }
        }
    }

    fn newest_first(&self) -> Vec<Entry> {
        let entries = paths_in(&self.folder).filter_map(Entry::named);
        entries.sorted_by_key(|entry| std::cmp::Reverse(entry.time)).collect()
    }
}

impl Entry {
    /// Anything with another kind of name is not gmonr's to remove.
    fn named(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (time, folder) = name.split_once('-').filter(|(time, folder)| time.len() == 16 && folder.len() == 8)?;
        let (time, working_folder) = (u64::from_str_radix(time, 16).ok()?, u32::from_str_radix(folder, 16).ok()?);
        Some(Self { path, time, working_folder })
    }
}

/// It follows no link.
fn files_within(path: &Path) -> Vec<(PathBuf, Metadata)> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => paths_in(path).flat_map(|path| files_within(&path)).collect(),
        Ok(found) if found.is_file() => vec![(path.into(), found)],
        _ => Vec::new(),
    }
}

/// Keeps a run in the cache for as long as the result lives. `None` for a folder that is no entry.
pub fn hold(folder: &Path) -> Option<File> {
    Entry::named(folder.into())?;
    File::open(folder).ok().filter(|folder| folder.try_lock_shared().is_ok())
}

fn is_held(entry: &Path) -> bool {
    entry.is_dir() && File::open(entry).is_ok_and(|folder| matches!(folder.try_lock(), Err(TryLockError::WouldBlock)))
}
