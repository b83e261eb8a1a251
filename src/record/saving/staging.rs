//! The private folder that holds the runs until they are complete, and their move from there to the destination.

use std::cell::OnceCell;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::formats::cache::{self, Cache};
use crate::formats::saved::{MANIFEST, is_saved_run};
use crate::model::note::quoted;
use crate::support::error::{Error, Result};
use crate::support::files::{folder_of, paths_in};
use crate::support::scratch::{ScratchFolder, is_hidden};
use crate::support::system::{create_private, is_own, link_to_folder, make_private};

/// A typical recording fits in this.
const ROOM_TO_START: usize = 256 << 10;

#[derive(Clone)]
pub enum Destination {
    /// A new or empty folder that the user named.
    Folder(PathBuf),
    Cache,
    Nowhere,
}

pub struct Staging {
    /// Becomes the saved run. It has the mode of any new folder, and `private` shields it until then.
    pub runs: PathBuf,
    private: ScratchFolder,
    target: Target,
}

enum Target {
    New(PathBuf),
    /// The runs move into the very folder, which so keeps its mode, its owner and its mount.
    Empty(PathBuf),
    Cache(Cache, OnceCell<PathBuf>),
    /// With the reason.
    None(String),
}

impl Staging {
    /// It is on the destination's file system, so that renaming completes the run.
    pub fn create(destination: &Destination) -> Result<Self> {
        match destination {
            Destination::Folder(folder) => Self::for_folder(folder),
            Destination::Cache => Self::in_cache().or_else(|error| Self::temporary(error.cause)),
            Destination::Nowhere => Self::temporary(String::new()),
        }
    }

    fn within(parent: &Path, target: Target) -> io::Result<Self> {
        let private = ScratchFolder::create_in(parent)?;
        let runs = std::path::absolute(private.path())?.join("runs");
        fs::create_dir(&runs)?;
        Ok(Self { runs, private, target })
    }

    fn for_folder(folder: &Path) -> Result<Self> {
        let plain: PathBuf = folder.components().collect();
        let created = match plain.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && plain.file_name().is_some() => {
                let parent = folder_of(&plain);
                fs::create_dir_all(parent).and_then(|()| Self::within(parent, Target::New(plain.clone())))
            }
            Err(error) => Err(error),
            Ok(_) if fs::read_dir(folder).is_ok() && paths_in(folder).all(|path| is_hidden(&path)) => {
                Self::within(folder, Target::Empty(plain))
            }
            Ok(_) => {
                let cause = "it exists already, and a saved run is never overwritten";
                return Err(Error::in_file(folder, cause, "choose another name, or remove it"));
            }
        };
        created.map_err(|error| Error::writing(folder, error))
    }

    fn in_cache() -> Result<Self> {
        let cache = open_cache()?;
        let folder = cache.folder.clone();
        let staging = check_room(&folder).and_then(|()| Self::within(&folder, Target::Cache(cache, OnceCell::new())));
        staging.map_err(|error| Error::writing(&folder, error))
    }

    fn temporary(reason: String) -> Result<Self> {
        let usual = std::env::temp_dir();
        let roomy = [&usual, Path::new("/dev/shm"), Path::new(".")].into_iter().find(|it| check_room(it).is_ok());
        Self::within(roomy.unwrap_or(&usual), Target::None(reason)).map_err(|error| Error::writing(&usual, error))
    }

    /// How many bytes of executables and libraries are worth copying. `None` if the runs will not be kept.
    pub fn room_for_copies(&self) -> Option<u64> {
        match self.target {
            Target::New(_) | Target::Empty(_) => Some(u64::MAX),
            Target::Cache(..) => Some(cache::MOST_BYTES / cache::RUNS_ALWAYS_KEPT as u64),
            Target::None(_) => None,
        }
    }

    /// Other hosts of a job can load the runtime from a destination that they share. But root's processes may change
    /// their user, and could then not enter the private folder.
    #[cfg(target_os = "linux")]
    pub fn home_of_runtime(&self) -> PathBuf {
        match self.target {
            Target::New(_) | Target::Empty(_) if !rustix::process::geteuid().is_root() => self.private.path().into(),
            _ => std::env::temp_dir(),
        }
    }

    /// The command may have removed the folder, as `git clean` does.
    pub fn restore(&self, run: &Path) -> Result<()> {
        let restored = create_private(self.private.path()).and_then(|()| fs::create_dir_all(run));
        restored.map_err(|error| Error::writing(run, error))
    }

    pub fn target(&self) -> Option<&Path> {
        match &self.target {
            Target::New(folder) | Target::Empty(folder) => Some(folder),
            Target::Cache(cache, entry) => Some(entry.get_or_init(|| cache.new_entry())),
            Target::None(_) => None,
        }
    }

    pub fn move_to_target(&mut self) -> Result<PathBuf> {
        let target = self.target().map(Path::to_owned).unwrap_or_default();
        let moved = match &self.target {
            Target::None(reason) => return Err(Error::new(reason, "")),
            Target::Cache(cache, _) => {
                cache.share_files_of(&self.runs);
                let moved = make_private(&self.runs).and_then(|()| fs::rename(&self.runs, &target));
                cache.prune();
                return moved.map_err(|error| Error::writing(&target, error)).map(|()| target);
            }
            Target::New(_) if !target.exists() => fs::rename(&self.runs, &target),
            Target::New(_) | Target::Empty(_) => move_contents(&self.runs, &target),
        };
        if let Err(error) = moved {
            self.private.keep();
            let hint = format!("the runs are kept in {}, so rename that", quoted(&self.runs));
            return Err(Error::in_file(&target, format!("cannot save the runs there: {error}"), hint));
        }
        link_from_the_cache(&target);
        Ok(target)
    }
}

/// The manifest goes last, so the folder never looks complete before it is.
fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    let place_of = |path: &Path| to.join(path.file_name().unwrap_or_default());
    let paths: Vec<_> = paths_in(from).sorted_by_key(|path| path.ends_with(MANIFEST)).collect();
    if is_saved_run(to) || paths.iter().any(|path| place_of(path).exists()) {
        return Err(io::Error::other("something else has filled it meanwhile"));
    }
    fs::create_dir_all(to)?;
    paths.iter().try_for_each(|path| fs::rename(path, place_of(path)))
}

/// A run that was saved elsewhere is the last run all the same.
fn link_from_the_cache(folder: &Path) {
    if let (Ok(cache), Ok(folder)) = (open_cache(), folder.canonicalize()) {
        _ = link_to_folder(&folder, &cache.new_entry());
        cache.prune();
    }
}

fn open_cache() -> Result<Cache> {
    let cache = Cache::locate().map_err(|error| Error::new(format!("the cache folder is not known: {error}"), ""))?;
    let created = create_private(&cache.folder).and_then(|()| cache.folder.metadata());
    if !is_own(&created.map_err(|error| Error::writing(&cache.folder, error))?) {
        return Err(Error::in_file(&cache.folder, "it belongs to another user", ""));
    }
    Ok(cache)
}

/// A full disk would otherwise show only once the program has run.
fn check_room(folder: &Path) -> io::Result<()> {
    tempfile::tempfile_in(folder)?.write_all(&vec![0; ROOM_TO_START])
}
