//! Runs a program, collects the profile of each of its processes, and saves them with the executable.

mod collect;
mod forks;
mod input;
mod keeper;
mod process;
mod signals;
mod summary;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::binary::Binary;
use crate::debuginfo::DebugInfo;
use crate::input::Input;
use crate::input::saved::{Manifest, Saved};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::folder_of;

const PROGRAM_FOLDER: &str = "program";

pub struct Plan {
    pub command: Vec<OsString>,
    /// The profiled program, if the command only launches it.
    pub executable: Option<PathBuf>,
    pub debug_file: Option<PathBuf>,
    pub runs: usize,
    pub destination: Option<PathBuf>,
    /// Keeps the program's output out of gmonr's own.
    pub divert_output: bool,
}

/// Runs that are complete but not yet saved. Dropping it removes them.
pub struct Session {
    draft: TempDir,
    pub manifest: Manifest,
    pub input: Input,
    /// Profiles left out of the sum, over all runs.
    pub forked_children: usize,
    pub other_programs: usize,
    /// Why the last run failed, if it did and still wrote a profile.
    pub failure: Option<Error>,
}

impl Plan {
    /// `progress` is told the number of each run as it starts.
    pub fn carry_out(&self, progress: impl Fn(usize)) -> Result<Session> {
        let name = Path::new(&self.command[0]);
        let program = which::which(name).map_err(|_| {
            Error::in_file(
                name,
                "no such program",
                "write ./NAME for one in this folder, and check that it is executable",
            )
        })?;
        let executable = self.executable.clone().unwrap_or(if name.is_file() && name.components().count() > 1 {
            name.into()
        } else {
            program
        });
        let input = Input { executable, debug_file: self.debug_file.clone(), ..Input::default() };
        let arena = Arena::default();
        // A wrong program is run all the same, since its own failure may be the better explanation.
        let binary = match input.open_program(&arena) {
            Err(error) if self.executable.is_some() || self.is_worth_mending(&arena, &input) => return Err(error),
            opened => opened.ok(),
        };
        let command = self.command.iter().map(|word| word.to_string_lossy().into()).collect();
        let manifest = Manifest { command, ..Manifest::default() };
        let mut session = Session {
            draft: self.draft_folder()?,
            manifest,
            input,
            forked_children: 0,
            other_programs: 0,
            failure: None,
        };
        if let Some(binary) = binary.as_ref().filter(|_| self.destination.is_some()) {
            session.keep_program(binary)?;
        }
        while session.manifest.runs.len() < self.runs && session.failure.is_none() {
            progress(session.manifest.runs.len() + 1);
            session.run_once(self, binary.as_ref())?;
        }
        session.input.runs = Input::of_saved(vec![Saved { folder: session.draft.path().into(), manifest: session.manifest.clone() }]).runs;
        Ok(session)
    }

    /// Whether the program would write a profile that gmonr could not read, as a stripped one does.
    fn is_worth_mending(&self, arena: &Arena, input: &Input) -> bool {
        Binary::open_part(arena, &input.executable).is_ok_and(|binary| binary.writes_a_profile())
    }

    /// Beside the destination, so that one rename completes it.
    fn draft_folder(&self) -> Result<TempDir> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".gmonr-");
        let Some(destination) = &self.destination else {
            return builder.tempdir().map_err(|error| Error::writing(&std::env::temp_dir(), error));
        };
        refuse_to_overwrite(destination)?;
        let parent = folder_of(destination);
        let create = fs::create_dir_all(parent)
            .and_then(|()| builder.permissions(fs::Permissions::from_mode(0o777)).tempdir_in(parent));
        create.map_err(|error| Error::writing(destination, error))
    }

    fn failure(&self, status: std::process::ExitStatus) -> Option<Error> {
        let program = Path::new(&self.command[0]);
        match status.signal() {
            Some(_) => Some(Error::in_file(
                program,
                format!("the program was killed ({status})"),
                "a profile is written on normal exit only, so mend the crash, or catch the signal and call exit",
            )),
            None => (!status.success()).then(|| {
                Error::in_file(
                    program,
                    format!("the program failed ({status})"),
                    "a failed run is not saved, so mend it and run again",
                )
            }),
        }
    }
}

fn refuse_to_overwrite(destination: &Path) -> Result<()> {
    let is_empty_folder = fs::read_dir(destination).is_ok_and(|mut entries| entries.next().is_none());
    match destination.symlink_metadata() {
        Ok(_) if !is_empty_folder => Err(Error::in_file(
            destination,
            "it exists already, and a saved run is never overwritten",
            "choose another name, or remove it",
        )),
        _ => Ok(()),
    }
}

impl Session {
    /// Copies the executable with its debug files, before a rebuild can change them.
    fn keep_program(&mut self, binary: &Binary) -> Result<()> {
        let keep = |path: &Path| {
            let kept = Path::new(PROGRAM_FOLDER).join(&*path.file_name().unwrap_or_default().to_string_lossy());
            let target = self.draft.path().join(&kept);
            let copy = fs::create_dir_all(folder_of(&target)).and_then(|()| fs::copy(path, &target));
            copy.map(|_| kept).map_err(|error| Error::writing(&target, error))
        };
        let package = Some(binary.path.with_added_extension("dwp")).filter(|package| package.is_file());
        DebugInfo::new(binary).split_files().iter().chain(&package).try_for_each(|path| keep(path).map(drop))?;
        self.manifest.executable = keep(&binary.path)?;
        if let Some(debug_file) = binary.debug_file_path() {
            let kept = self.manifest.executable.with_added_extension("debug");
            fs::copy(debug_file, self.draft.path().join(&kept)).map_err(|error| Error::writing(&kept, error))?;
            self.manifest.debug_file = Some(kept);
        }
        Ok(())
    }

    /// Moves the runs to `destination`, and reads them from there from now on.
    pub fn save(&mut self, destination: &Path) -> Result<()> {
        Saved { folder: self.draft.path().into(), manifest: self.manifest.clone() }.write()?;
        if let Err(error) = fs::rename(self.draft.path(), destination) {
            self.draft.disable_cleanup(true);
            let hint = format!("the runs are kept in {}, so rename that", self.draft.path().display());
            return Err(Error::in_file(destination, format!("cannot create it: {error}"), hint));
        }
        self.input = Input { typed: vec![destination.into()], ..Input::of_saved(vec![Saved { folder: destination.into(), manifest: self.manifest.clone() }]) };
        Ok(())
    }
}
