//! The folder that `gmonr run -o` saves. `docs/formats.md` describes it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Input;
use crate::support::error::{Error, Result};
use crate::support::files::{read_text, write_atomically};

const MANIFEST: &str = "manifest.json";
const FORMAT_VERSION: u32 = 1;

/// Paths are relative to the folder.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub command: Vec<String>,
    pub executable: PathBuf,
    pub debug_file: Option<PathBuf>,
    pub runs: Vec<Run>,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub profiles: Vec<PathBuf>,
    pub wall_seconds: f64,
    pub user_seconds: f64,
    pub system_seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

impl Manifest {
    pub fn write(&self, folder: &Path) -> Result<()> {
        let versioned = Versioned { format_version: FORMAT_VERSION, content: self };
        write_atomically(&folder.join(MANIFEST), |out| {
            serde_json::to_writer_pretty(&mut *out, &versioned).map_err(Into::into).and_then(|()| writeln!(out))
        })
    }

    pub fn input(&self, folder: &Path) -> Input {
        Input {
            executable: folder.join(&self.executable),
            runs: self
                .runs
                .iter()
                .map(|run| run.profiles.iter().map(|profile| folder.join(profile)).collect())
                .collect(),
            debug_file: self.debug_file.as_ref().map(|file| folder.join(file)),
            ..Input::default()
        }
    }
}

pub fn is_saved_run(path: &Path) -> bool {
    path.join(MANIFEST).is_file()
}

pub(super) fn open(folder: &Path) -> Result<Input> {
    if !is_saved_run(folder) {
        let hint = format!("for a folder of profiles, name the executable first: gmonr EXE {}", folder.display());
        return Err(Error::in_file(
            folder,
            format!("not a run saved by `gmonr run -o`, as it has no {MANIFEST}"),
            hint,
        ));
    }
    let path = folder.join(MANIFEST);
    let text = read_text(&path)?;
    let damaged = |fault: &dyn std::fmt::Display| {
        Error::in_file(&path, format!("the manifest is damaged: {fault}"), "restore it, or save the run again")
    };
    let Versioned { format_version, content } =
        serde_json::from_slice::<Versioned<serde_json::Value>>(&text).map_err(|error| damaged(&error))?;
    if format_version != FORMAT_VERSION {
        return Err(Error::in_file(
            &path,
            format!("it has format version {format_version}, and this gmonr reads version {FORMAT_VERSION}"),
            "upgrade gmonr",
        ));
    }
    let manifest: Manifest = serde_json::from_value(content).map_err(|error| damaged(&error))?;
    if manifest.runs.is_empty() || manifest.runs.iter().any(|run| run.profiles.is_empty()) {
        return Err(damaged(&"it lists no profiles for a run"));
    }
    Ok(manifest.input(folder))
}
