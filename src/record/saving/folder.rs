//! The runs so far and their modules, which become a saved run at the end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::modules::KeptModules;
use super::staging::{Destination, Staging};
use crate::formats::saved::{Manifest, Saved};
use crate::model::note::Note;
use crate::replay::ModuleFile;
use crate::support::error::Result;
use crate::support::text::first_few;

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
