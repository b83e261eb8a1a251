//! The runs so far and the modules that they used, which become a saved run at the end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustc_hash::{FxHashMap, FxHashSet};

use super::staging::{Destination, Staging};
use crate::formats::saved::{Manifest, Saved, SavedModule};
use crate::model::capture::ModuleId;
use crate::model::note::Note;
use crate::replay::ModuleFile;
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::support::files::folder_of;
use crate::support::text::first_few;
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

pub const RECORDING: &str = "recording.jsonl.gz";

/// Dropping it removes the runs, unless they were saved.
pub struct RunFolder {
    pub staging: Staging,
    /// In the staging folder.
    pub saved: Saved,
    pub modules: KeptModules,
    is_named: bool,
    /// Why the cache could not take the runs.
    not_cached: Option<String>,
}

impl RunFolder {
    pub fn create(destination: &Destination, command: Vec<String>) -> Result<Self> {
        let staging = Staging::create(destination)?;
        Ok(Self {
            modules: KeptModules::new(&staging.runs, staging.room_for_copies()),
            saved: Saved { folder: staging.runs.clone(), manifest: Manifest { command, ..Manifest::default() } },
            staging,
            is_named: matches!(destination, Destination::Folder(_)),
            not_cached: None,
        })
    }

    /// Of these files, those that the runs refer to.
    pub fn copy_modules<'f>(&mut self, files: impl IntoIterator<Item = &'f ModuleFile>) {
        for file in files {
            self.modules.copy(file);
        }
        self.list_modules();
    }

    pub fn list_modules(&mut self) {
        let (manifest, program) = (&mut self.saved.manifest, &self.modules.list[0]);
        manifest.executable = program.file.clone().unwrap_or(program.origin.clone().into());
        manifest.debug_file = program.debug_file.clone();
        manifest.modules = self.modules.list.clone();
    }

    /// Where `save` will put the runs. Ask only when the last of them has ended.
    pub fn future_path(&self) -> Option<&Path> {
        self.staging.target()
    }

    /// Gives the folder that holds the runs from now on. There is none if the cache cannot take them, which is no error.
    /// `sources` are the checksums of the program's source files.
    pub fn save(&mut self, sources: BTreeMap<String, u32>) -> Result<Option<PathBuf>> {
        self.saved.manifest.sources = sources;
        match self.saved.write().and_then(|()| self.staging.move_to_target()) {
            Ok(folder) => Ok(Some(folder)),
            Err(error) if self.is_named => Err(error),
            Err(error) => {
                self.not_cached = Some(error.cause);
                Ok(None)
            }
        }
    }

    /// On what could not be kept.
    pub fn note(&self) -> Option<Note> {
        self.not_cached.as_deref().map(not_saved).or_else(|| uncopied_files(&self.modules.uncopied))
    }
}

fn not_saved(reason: &str) -> Note {
    let message = format!("The run was not kept in the cache: {reason}.");
    Note::new("not-saved", message, "Save it with -o DIR, or set XDG_CACHE_HOME to a folder that you can write to.")
}

fn uncopied_files(files: &[(PathBuf, String)]) -> Option<Note> {
    let list = first_few(files.iter().map(|(path, why)| format!("{} ({why})", path.display())));
    let message = format!(
        "The saved run has no copy of {list}. It reads the original, and loses its function names if that is rebuilt or removed."
    );
    let hint = "For a run that stands alone, record it again with -o on a disk that has room.";
    (!files.is_empty()).then(|| Note::new("uncopied-files", message, hint))
}

/// They are copied with their debug files, so that a rebuild cannot spoil a saved run and another machine can read it.
pub struct KeptModules {
    folder: PathBuf,
    /// The bytes that may still be copied. Without it, only files that are no longer in their place are.
    room: Option<u64>,
    pub list: Vec<SavedModule>,
    by_path_and_stamp: FxHashMap<(PathBuf, Option<u64>), ModuleId>,
    copy_was_tried: FxHashSet<ModuleId>,
    /// Each file that could not be copied, with the reason. It is read from where it is, for as long as it is there.
    uncopied: Vec<(PathBuf, String)>,
}

impl KeptModules {
    fn new(folder: &Path, room: Option<u64>) -> Self {
        let (list, by_path_and_stamp, copy_was_tried, uncopied) = Default::default();
        Self { folder: folder.into(), room, list, by_path_and_stamp, copy_was_tried, uncopied }
    }

    /// The first module to be added is the program.
    pub fn add(&mut self, file: &ModuleFile, debug_file: Option<&Path>) -> ModuleId {
        let next = ModuleId::new(self.list.len());
        let id = *self.by_path_and_stamp.entry((file.path.clone(), file.stamp())).or_insert(next);
        if id == next {
            self.list.push(SavedModule {
                origin: file.path.to_string_lossy().into(),
                file: file.is_in_place().then(|| file.path.clone()),
                debug_file: debug_file.and_then(|path| std::path::absolute(path).ok()),
                checksum: None,
                modified: file.modified_seconds(),
            });
        }
        id
    }

    /// Call it after the recording is written, which must not lose the last of the disk to copies.
    fn copy(&mut self, file: &ModuleFile) {
        let Some(&id) = self.by_path_and_stamp.get(&(file.path.clone(), file.stamp())) else { return };
        let is_wanted = self.room.is_some() || !file.is_in_place();
        let Some(bytes) = file.bytes().filter(|_| is_wanted && self.copy_was_tried.insert(id)) else { return };
        self.list[id.index()].checksum = Some(crc32fast::hash(bytes));
        let home = if id == 0 { "program".to_owned() } else { format!("modules/{}", id.index()) };
        // Only `/` means the same on every system.
        let kept = PathBuf::from(format!("{home}/{}", file.path.file_name().unwrap_or_default().display()));
        // A file that is gone from its place is needed for the report, whatever its size.
        let size = if file.is_in_place() { bytes.len() as u64 } else { 0 };
        if self.write(&file.path, size, &kept, |target| file.copy_to(target)) {
            self.list[id.index()].file = Some(kept.clone());
            self.copy_debug_files(id, file, &kept);
        }
    }

    fn copy_debug_files(&mut self, id: ModuleId, file: &ModuleFile, kept: &Path) {
        // They are found from the place of the original.
        let original = if file.is_in_place() { file.path.clone() } else { self.folder.join(kept) };
        let arena = Arena::default();
        let Ok(binary) = Binary::open(&arena, &original, self.list[id.index()].debug_file.as_deref()) else { return };
        if let Some(debug_file) = binary.debug_file_path() {
            let copy = kept.with_added_extension("debug");
            let is_copied = self.copy_plain(debug_file, &copy);
            self.list[id.index()].debug_file =
                if is_copied { Some(copy) } else { std::path::absolute(debug_file).ok() };
        }
        for (from, to) in DebugInfo::new(&binary).split_files(kept) {
            self.copy_plain(&from, &to);
        }
    }

    fn copy_plain(&mut self, from: &Path, kept: &Path) -> bool {
        let size = from.metadata().map_or(0, |found| found.len());
        self.write(from, size, kept, |target| fs::copy(from, target).map(drop))
    }

    /// Whether `fill` made the copy of `from`. Half a copy is removed.
    fn write(&mut self, from: &Path, size: u64, kept: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> bool {
        let target = self.folder.join(kept);
        let written = match self.room {
            Some(room) if size > room => Err(io::Error::other("too large for the cache")),
            _ => fs::create_dir_all(folder_of(&target)).and_then(|()| fill(&target)),
        };
        match &written {
            Ok(()) => self.room = self.room.map(|room| room - size),
            Err(error) => {
                _ = fs::remove_file(&target);
                self.uncopied.push((from.into(), error.to_string()));
            }
        }
        written.is_ok()
    }
}
