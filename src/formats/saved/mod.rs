//! The folder that `gmonr run -o` saves. `docs/formats.md` describes it.

pub mod recording;
mod rows;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::capture::Capture;
pub use crate::model::run::{Run, SavedRecording};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::{read_text, write_atomically};

pub const MANIFEST: &str = "manifest.json";
const FORMAT_VERSION: u32 = 4;
pub const SIDES: [&str; 2] = ["old", "new"];

/// Paths are relative to the folder. What format 1 lacks has a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: FormatVersion,
    pub command: Vec<String>,
    pub executable: PathBuf,
    pub debug_file: Option<PathBuf>,
    /// Those that the recordings refer to. The executable comes first.
    #[serde(default)]
    pub modules: Vec<SavedModule>,
    /// The CRC-32 of each source file that was still as it had been compiled.
    #[serde(default)]
    pub sources: BTreeMap<String, u32>,
    #[serde(default)]
    pub counts_library_calls: bool,
    /// If it is one side of a `gmonr diff --run`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairs: Option<SavedPairs>,
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPairs {
    /// Only the other side has the same.
    pub id: String,
    /// Whether each pair ran at once, on one core.
    pub together: bool,
    /// Among how many looks at the pairs the risk is divided, if a gate decided when to stop.
    #[serde(default)]
    pub looks: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedModule {
    /// Where it was when it ran.
    pub origin: String,
    pub file: Option<PathBuf>,
    pub debug_file: Option<PathBuf>,
    /// The CRC-32 of the file.
    pub checksum: Option<u32>,
    /// When it was built, in seconds since 1970.
    pub modified: Option<u64>,
}

/// A manifest with the folder that it is in.
#[derive(Clone, Debug)]
pub struct Saved {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

/// By default, the one that this release writes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FormatVersion(u32);

impl Default for FormatVersion {
    fn default() -> Self {
        Self(FORMAT_VERSION)
    }
}

/// What every format has.
#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
}

pub fn is_saved_run(path: &Path) -> bool {
    path.join(MANIFEST).is_file()
}

/// The two saved runs within the folder of a `gmonr diff --run -o`.
pub fn sides_in(folder: &Path) -> [PathBuf; 2] {
    SIDES.map(|side| folder.join(side))
}

fn not_a_saved_run(folder: &Path) -> Error {
    let [old, new] = sides_in(folder);
    if is_saved_run(&old) && is_saved_run(&new) {
        let hint = format!("name one of them: {} or {}", old.display(), new.display());
        return Error::in_file(folder, "it holds the two sides of a comparison", hint);
    }
    let hint = format!("for a folder of profiles, name the executable first: gmonr EXE {}", folder.display());
    Error::in_file(folder, format!("not a run saved by `gmonr run -o`, as it has no {MANIFEST}"), hint)
}

impl SavedModule {
    /// Whether it stands for a file that cannot be had. A name in brackets is only a label.
    pub fn is_missing(&self) -> bool {
        self.file.is_none() && !self.origin.starts_with('[')
    }
}

impl Saved {
    pub fn write(&self) -> Result<()> {
        write_atomically(&self.folder.join(MANIFEST), |out| {
            serde_json::to_writer_pretty(&mut *out, &self.manifest).map_err(Into::into).and_then(|()| writeln!(out))
        })
    }

    pub fn open(folder: &Path) -> Result<Self> {
        if !is_saved_run(folder) {
            return Err(not_a_saved_run(folder));
        }
        let path = folder.join(MANIFEST);
        let text = read_text(&path)?;
        let damaged = |fault: &dyn std::fmt::Display| {
            Error::in_file(&path, format!("the manifest is damaged: {fault}"), "restore it, or save the run again")
        };
        let Versioned { format_version } = serde_json::from_slice(&text).map_err(|error| damaged(&error))?;
        if !(1..=FORMAT_VERSION).contains(&format_version) {
            let cause =
                format!("it has format version {format_version}, and this gmonr reads versions 1 to {FORMAT_VERSION}");
            return Err(Error::in_file(&path, cause, "upgrade gmonr"));
        }
        let manifest: Manifest = serde_json::from_slice(&text).map_err(|error| damaged(&error))?;
        if manifest.runs.is_empty() || manifest.runs.iter().any(|run| run.profiles.is_empty()) {
            return Err(damaged(&"it lists no profiles for a run"));
        }
        if manifest.modules.is_empty() && manifest.runs.iter().any(|run| run.recording.is_some()) {
            return Err(damaged(&"it lists no modules for its recordings"));
        }
        let mut saved = Self { folder: folder.into(), manifest };
        saved.forget_missing_libraries();
        saved.check_modules()?;
        Ok(saved)
    }

    /// The result lists no modules itself. It numbers them as the manifest does.
    pub fn read_recording(&self, file: &Path) -> Result<Capture> {
        let (path, modules) = (self.folder.join(file), self.manifest.modules.len());
        match self.manifest.format_version {
            FormatVersion(..=2) => recording::read_format_2(&path, modules),
            _ => recording::read(&path, modules),
        }
    }

    /// A library may have been taken out of the folder, to save room or because it may not be passed on. One that
    /// could not be copied into it may have been upgraded since.
    fn forget_missing_libraries(&mut self) {
        for library in self.manifest.modules.iter_mut().skip(1) {
            let has_changed = |file: &Path| library.checksum.is_some_and(|it| checksum_of(file).ok() != Some(it));
            library.file.take_if(|file| !self.folder.join(&file).exists() || (file.is_absolute() && has_changed(file)));
        }
    }

    /// Another build would lend its names to the recorded addresses.
    fn check_modules(&self) -> Result<()> {
        for module in &self.manifest.modules {
            if let (Some(file), Some(stated)) = (&module.file, module.checksum)
                && checksum_of(&self.folder.join(file))? != stated
            {
                let cause = "it has changed since the run was saved";
                return Err(Error::in_file(&self.folder.join(file), cause, "restore it, or save the run again"));
            }
        }
        Ok(())
    }

    /// The manifest and the files of the runs.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let runs = self.manifest.runs.iter();
        let of_runs = runs.flat_map(|run| run.profiles.iter().chain(run.recording.iter().map(|it| &it.file)));
        of_runs.map(|file| self.folder.join(file)).chain([self.folder.join(MANIFEST)])
    }

    /// The CRC-32 of the executable, which format 1 does not state.
    pub fn program_checksum(&self) -> Result<u32> {
        let stated = self.manifest.modules.first().and_then(|program| program.checksum);
        stated.map_or_else(|| checksum_of(&self.folder.join(&self.manifest.executable)), Ok)
    }
}

fn checksum_of(path: &Path) -> Result<u32> {
    Arena::default().map(path).map(crc32fast::hash).map_err(|error| Error::reading(path, error))
}
