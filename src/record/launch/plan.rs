//! What to run and how, with the checks that can be made before it runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::attach::Attachment;
use super::executable;
use super::input::StandardInput;
use crate::record::saving::Destination;
use crate::record::settings::Settings;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::symbols::binary::Binary;

#[derive(Clone)]
pub struct Plan {
    pub command: Vec<OsString>,
    /// The one program to report, if the command starts several.
    pub executable: Option<PathBuf>,
    pub debug_file: Option<PathBuf>,
    pub destination: Destination,
    pub settings: Settings,
    pub input: StandardInput,
    /// Whether it runs more than once, so that a rebuild must be watched for.
    pub is_repeated: bool,
    /// Sends the program's standard output to standard error.
    pub divert_output: bool,
    /// The only core that the command may use.
    pub core: Option<usize>,
    /// The running process to record, which was started with `command`.
    pub attachment: Option<Attachment>,
}

impl Plan {
    /// The command's first word, which errors name.
    pub(super) fn name(&self) -> &Path {
        self.command[0].as_ref()
    }

    /// The file that the command names, or `executable`.
    pub(super) fn find_program(&self) -> Result<PathBuf> {
        if let Some(attachment) = self.attachment {
            return Ok(self.executable.clone().unwrap_or(attachment.command()?.0));
        }
        let found = executable::find(self.name())?;
        if let Some(missing) = self.executable.as_ref().filter(|path| !path.exists()) {
            return Err(Error::in_file(missing, "no such file", "give --exe the path of the program to report on"));
        }
        Ok(self.executable.clone().unwrap_or(found))
    }

    /// Otherwise `program` may be only a launcher.
    pub(super) fn is_known_to_be_profiled(&self, program: &Path) -> bool {
        self.executable.is_some() || self.debug_file.is_some() || is_built_with_pg(program)
    }

    /// A launcher that cannot be entered would hide from gmonr what it starts.
    pub(super) fn refuse_what_cannot_be_counted(&self, program: &Path) -> Result<()> {
        if !self.settings.counts_instructions {
            return Ok(());
        }
        let hint = "leave out --count to sample it instead";
        if cfg!(not(can_count)) {
            return Err(Error::usage("--count works only on x86-64 Linux with glibc", hint));
        }
        for path in [program.into(), which::which(self.name()).unwrap_or_default()] {
            if let Some(obstacle) = obstacle_to_recording(&path) {
                let cause = format!("its instructions cannot be counted, because {obstacle}");
                return Err(Error::in_file(&path, cause, hint));
            }
        }
        Ok(())
    }

    /// What keeps gmonr's runtime out of a program that is to be profiled. A launcher may be anything.
    pub(super) fn obstacle_in(&self, program: &Path) -> Result<Option<String>> {
        if self.attachment.is_some() || !self.is_known_to_be_profiled(program) {
            return Ok(None);
        }
        let arena = Arena::default();
        let binary = Binary::open(&arena, program, self.debug_file.as_deref())?;
        if binary.counts_calls() && !binary.has_symbols() {
            let hint = "run the unstripped file, or name its debug file with --debug-file";
            return Err(Error::in_file(program, "the executable is stripped, so its functions have no names", hint));
        }
        Ok(binary.obstacle_to_recording().map(Into::into))
    }
}

pub(super) fn is_built_with_pg(path: &Path) -> bool {
    Binary::open_part(&Arena::default(), path).is_ok_and(|binary| binary.writes_a_profile())
}

pub(super) fn obstacle_to_recording(path: &Path) -> Option<&'static str> {
    Binary::open_part(&Arena::default(), path).ok()?.obstacle_to_recording()
}
