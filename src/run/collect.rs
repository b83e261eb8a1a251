//! One run: its profiles are gathered, and those that do not belong in the sum are set aside.

use std::fs;
use std::path::{Path, PathBuf};

use super::process::{self, Outcome};
use super::{Plan, Session, forks};
use crate::binary::{Binary, Container};
use crate::capture::gmon::Fit;
use crate::gmon;
use crate::input::DEFAULT_PROFILE;
use crate::input::saved::Run;
use crate::support::error::{Error, Result};

impl Session {
    pub(super) fn run_once(&mut self, plan: &Plan, binary: Option<&Binary>) -> Result<()> {
        let name = PathBuf::from(format!("run-{}", self.manifest.runs.len() + 1));
        let folder = self.draft.path().join(&name);
        fs::create_dir(&folder).map_err(|error| Error::writing(&folder, error))?;
        // MinGW's runtime ignores GMON_OUT_PREFIX.
        let stray =
            binary.is_some_and(|binary| binary.container == Container::Pe).then_some(Path::new(DEFAULT_PROFILE));
        if let Some(stray) = stray.filter(|stray| stray.exists()) {
            return Err(Error::in_file(
                stray,
                "a Windows program would overwrite it",
                "move it away, or run in another folder",
            ));
        }
        let outcome = process::run(&plan.command, &folder.join(DEFAULT_PROFILE), plan.divert_output);
        let outcome = outcome.map_err(|error| {
            Error::in_file(
                plan.command[0].as_ref(),
                format!("cannot run it: {error}"),
                "check that it is a program for this machine",
            )
        })?;
        if let Some(stray) = stray.filter(|stray| stray.exists()) {
            fs::copy(stray, folder.join(stray))
                .and_then(|_| fs::remove_file(stray))
                .map_err(|error| Error::writing(&folder, error))?;
        }
        let files = gmon::profiles_in(&folder).unwrap_or_default();
        let kept =
            binary.map_or(Ok(Vec::new()), |binary| self.sift(files, binary, &outcome, plan.executable.is_some()))?;
        self.failure = plan.failure(outcome.status);
        if kept.is_empty() {
            return Err(self.failure.take().unwrap_or_else(|| self.no_profile(binary)));
        }
        let Outcome { wall_seconds, user_seconds, system_seconds, .. } = outcome;
        let profiles = kept.iter().map(|file| name.join(file.file_name().unwrap_or_default())).collect();
        self.manifest.runs.push(Run { profiles, wall_seconds, user_seconds, system_seconds, ..Run::default() });
        Ok(())
    }

    /// Removes other programs' profiles and forked children's, and returns the rest.
    fn sift(
        &mut self,
        files: Vec<PathBuf>,
        binary: &Binary,
        outcome: &Outcome,
        has_launcher: bool,
    ) -> Result<Vec<PathBuf>> {
        let pid_of = |file: &Path| file.extension().and_then(|pid| pid.to_str()?.parse().ok()).unwrap_or(outcome.pid);
        let load = |file: &PathBuf| {
            gmon::load(std::slice::from_ref(file), binary.layout, None, &|| ()).map(|(profile, _)| profile)
        };
        let mut ours = Vec::new();
        for file in files {
            match load(&file)? {
                profile if Fit::of(binary, &profile).mismatch.is_none() => ours.push((file, profile)),
                _ => {
                    self.other_programs += 1;
                    fs::remove_file(&file).map_err(|error| Error::writing(&file, error))?;
                }
            }
        }
        // A parent comes before its children: it started afresh, or has more samples, or the lower number.
        let is_original = |pid| pid == outcome.pid || outcome.fork_flags.started_afresh(pid);
        ours.sort_by_key(|(file, profile)| {
            (!is_original(pid_of(file)), std::cmp::Reverse(profile.total_samples()), pid_of(file))
        });
        let mut kept: Vec<(PathBuf, gmon::Gmon)> = Vec::new();
        for (file, profile) in ours {
            let may_be_a_copy =
                pid_of(&file) != outcome.pid && outcome.fork_flags.may_be_a_copy(pid_of(&file), &profile, has_launcher);
            if may_be_a_copy && kept.iter().any(|(_, parent)| forks::repeats(&profile, parent)) {
                self.forked_children += 1;
                fs::remove_file(&file).map_err(|error| Error::writing(&file, error))?;
            } else {
                kept.push((file, profile));
            }
        }
        Ok(kept.into_iter().map(|(file, _)| file).collect())
    }

    fn no_profile(&self, binary: Option<&Binary>) -> Error {
        let (cause, hint) = match binary.filter(|binary| binary.writes_a_profile()) {
            None if binary.is_some_and(Binary::counts_calls) => (
                "no profile appeared, because it was compiled with -pg but not linked with it",
                "add -pg to the command that links",
            ),
            None => (
                "no profile of it appeared, because it was not built with -pg",
                "compile and link it with -pg, or if it only launches your program, name that with --exe",
            ),
            Some(_) if self.other_programs > 0 => {
                ("only other programs wrote profiles", "name the one that runs with --exe")
            }
            Some(_) => (
                "no profile appeared, although it was built with -pg: it left through _exit or exec, or was never started",
                "make it return from main or call exit",
            ),
        };
        Error::in_file(&self.input.executable, cause, hint)
    }
}
