//! Runs a program, collects what each of its processes measured, and saves that with the program's files.

mod affinity;
mod choice;
mod collect;
mod failures;
mod forks;
mod input;
mod modules;
mod notes;
mod pairs;
mod process_tree;
mod profiles;
mod signals;
mod staging;
mod subreaper;
mod summary;
mod watch;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub use input::StandardInput;
use modules::{KeptModules, unchanged_sources};
pub use notes::{on_session, processes};
pub use pairs::Pairs;
pub use process_tree::Member;
use signals::Requests;

use crate::formats::saved::{Manifest, Saved};
use crate::load::Input;
use crate::model::profile::Profile;
use crate::record::settings::{Runtime, Settings};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::symbols::binary::Binary;

#[derive(Clone)]
pub struct Plan {
    pub command: Vec<OsString>,
    /// The one program to report, if the command starts several.
    pub executable: Option<PathBuf>,
    pub debug_file: Option<PathBuf>,
    pub destination: Option<PathBuf>,
    pub settings: Settings,
    pub input: StandardInput,
    /// Keeps the program's output out of gmonr's own.
    pub divert_output: bool,
    /// The only core that the command may use.
    pub core: Option<usize>,
}

/// Tells the user that the command has ended, and that these processes of it are waited for.
pub type OnLingering = fn(&[Member]);

/// Runs of one command that are not saved yet. Dropping it removes them. Several can record at once, on threads.
pub struct Session {
    plan: Plan,
    /// The file that the command names, or `Plan::executable`.
    program: PathBuf,
    staging: TempDir,
    pub saved: Saved,
    modules: KeptModules,
    requests: Requests,
    pub remarks: Remarks,
    /// Whether the user has asked gmonr to stop.
    pub was_stopped: bool,
}

/// What was left out or done another way, over all runs.
#[derive(Default)]
pub struct Remarks {
    /// Why gmonr's runtime did not record the program, or some of its processes.
    pub fallback: Option<String>,
    /// Profiles from which a parent's part was taken out.
    pub forked_children: usize,
    /// Profiles that are kept whole, although they may repeat a parent's calls.
    pub doubtful_children: usize,
    pub other_profiles: usize,
    pub left_running: Vec<Member>,
    /// Processes whose work neither runtime measured.
    pub unrecorded: Vec<Member>,
    /// The `gmon.out` in the working folder changed, and it is not known by whom.
    pub has_stray_profile: bool,
}

impl Plan {
    /// Checks all that can be checked before the program runs.
    pub fn start(mut self) -> Result<Session> {
        let name = Path::new(&self.command[0]);
        let found = which::which(name).map_err(|_| {
            Error::in_file(
                name,
                "no such program",
                "write ./NAME for one in this folder, and check that it is executable",
            )
        })?;
        if let Some(missing) = self.executable.as_ref().filter(|path| !path.exists()) {
            return Err(Error::in_file(missing, "no such file", "give --exe the path of the program to report on"));
        }
        let is_path = name.is_file() && name.components().count() > 1;
        let program = self.executable.clone().unwrap_or(if is_path { name.into() } else { found });
        let (runtime, fallback) = match (self.settings.runtime, self.obstacle_in(&program)?) {
            (Runtime::Gmonr, Some(obstacle)) => (Runtime::System, Some(obstacle)),
            (asked_for, _) => (asked_for, None),
        };
        self.settings.runtime = runtime;

        signals::survive_the_file_size_limit();
        let requests = Requests::catch();
        let staging = staging::create(self.destination.as_deref())?;
        let folder = std::path::absolute(staging.path()).map_err(|error| Error::writing(staging.path(), error))?;
        let command = self.command.iter().map(|word| word.to_string_lossy().into()).collect();
        Ok(Session {
            modules: KeptModules::new(&folder, self.destination.is_some()),
            saved: Saved { folder, manifest: Manifest { command, ..Manifest::default() } },
            plan: self,
            program,
            staging,
            requests,
            remarks: Remarks { fallback, ..Remarks::default() },
            was_stopped: false,
        })
    }

    /// Otherwise `program` may be only a launcher.
    fn is_known_to_be_profiled(&self, program: &Path) -> bool {
        self.executable.is_some() || self.debug_file.is_some() || is_built_with_pg(program)
    }

    /// What keeps gmonr's runtime out of a program that is to be profiled. A launcher may be anything.
    fn obstacle_in(&self, program: &Path) -> Result<Option<String>> {
        if !self.is_known_to_be_profiled(program) {
            return Ok(None);
        }
        let arena = Arena::default();
        let input = Input { executable: program.into(), debug_file: self.debug_file.clone(), ..Input::default() };
        let binary = match Binary::open(&arena, program, self.debug_file.as_deref()) {
            Ok(binary) if !binary.counts_calls() => binary,
            // The counts of a stripped program would have no names, and that is better said before it runs.
            _ => input.open_program(&arena)?,
        };
        Ok(binary.obstacle_to_recording().map(Into::into))
    }
}

fn is_built_with_pg(path: &Path) -> bool {
    Binary::open_part(&Arena::default(), path).is_ok_and(|binary| binary.writes_a_profile())
}

impl Session {
    /// The runs so far, from where they are now.
    pub fn input(&self) -> Input {
        Input { typed: self.plan.destination.iter().cloned().collect(), ..Input::of_saved(vec![self.saved.clone()]) }
    }

    /// How the last run ended, unless it was whole and succeeded.
    pub fn failure(&self) -> Option<&str> {
        self.saved.manifest.runs.last()?.failure.as_deref()
    }

    /// Moves the runs to the plan's destination, if it has one. Their `profile` tells which sources to keep track of.
    pub fn save(&mut self, profile: Option<&Profile>) -> Result<()> {
        let Some(destination) = &self.plan.destination else { return Ok(()) };
        if let Some(error) = self.modules.failure.take() {
            return Err(error);
        }
        self.saved.manifest.sources = profile.map(unchanged_sources).unwrap_or_default();
        self.saved.write()?;
        if let Err(error) = fs::rename(self.staging.path(), destination.components().collect::<PathBuf>()) {
            self.staging.disable_cleanup(true);
            let hint = format!("the runs are kept in {}, so rename that", self.staging.path().display());
            return Err(Error::in_file(destination, format!("cannot create it: {error}"), hint));
        }
        self.saved.folder = destination.clone();
        Ok(())
    }
}
