//! The runs of one build of one command: what to run and how, from the checks before the first until they are saved.

use std::ffi::OsString;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::attach::Attachment;
use super::executable;
use super::input::StandardInput;
use super::remarks::Remarks;
use super::signals::{self, Requests};
use crate::record::live::Tap;
use crate::record::saving::{Destination, RunFolder};
use crate::record::settings::{Runtime, Settings};
use crate::replay::ModuleFile;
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

/// Dropping it removes the runs, unless they were saved. Several can record at once, on threads.
pub struct Session {
    pub(super) plan: Plan,
    /// The file that the command names, or `Plan::executable`.
    pub(super) program: PathBuf,
    /// What keeps gmonr's runtime out of that file.
    pub(super) obstacle: Option<String>,
    /// The same for any file, also one that may be only a launcher.
    pub(super) refuses_the_runtime: bool,
    pub folder: RunFolder,
    pub(super) builds: Builds,
    pub(super) requests: Requests,
    pub remarks: Remarks,
    /// Takes the next run's standard output and error, if they are to be shown only on a failure.
    pub(super) held_output: Option<fs::File>,
    /// Whether the user has asked gmonr to stop.
    pub was_stopped: bool,
    /// That of the last run that failed, as a shell reports it.
    pub exit_status: u8,
    /// For a live view.
    pub tap: Tap,
}

impl Session {
    /// Checks all that can be checked before the program runs.
    pub fn start(plan: Plan) -> Result<Self> {
        let program = plan.find_program()?;
        plan.refuse_what_cannot_be_counted(&program)?;
        let obstacle = plan.obstacle_in(&program)?.filter(|_| plan.settings.runtime == Runtime::Gmonr);
        signals::survive_the_file_size_limit();
        signals::survive_truncated_files();
        let requests = Requests::catch()
            .map_err(|error| Error::new(format!("cannot catch signals: {error}"), "raise `ulimit -n`"))?;
        let command = plan.command.iter().map(|word| word.to_string_lossy().into()).collect();
        let mut folder = RunFolder::create(&plan.destination, command)?;
        folder.saved.manifest.counts_library_calls = plan.settings.counts_library_calls;
        Ok(Self {
            refuses_the_runtime: obstacle_to_recording(&program).is_some(),
            builds: Builds::default(),
            plan,
            program,
            folder,
            requests,
            remarks: Remarks::default(),
            obstacle,
            held_output: None,
            was_stopped: false,
            exit_status: 0,
            tap: Tap::default(),
        })
    }

    /// In place of the terminal, which a live view has taken.
    pub fn read_input_from(&mut self, terminal: Arc<OwnedFd>) {
        self.plan.input = StandardInput::Terminal(terminal);
    }

    /// Whether the next runs are counted, or else timed.
    pub fn count_instructions(&mut self, counts: bool) {
        self.plan.settings.counts_instructions = counts;
    }

    pub fn run_count(&self) -> usize {
        self.folder.saved.manifest.runs.len()
    }

    pub(super) fn folder_of_run(&self, number: usize) -> PathBuf {
        self.folder.saved.folder.join(format!("run-{number}"))
    }

    pub(super) fn keep_only_the_first(&mut self, runs: usize) {
        for number in runs + 1..=self.run_count() {
            _ = fs::remove_dir_all(self.folder_of_run(number));
        }
        self.folder.saved.manifest.runs.truncate(runs);
    }

    /// How the last run ended, unless it was whole and succeeded.
    pub fn failure(&self) -> Option<&str> {
        self.folder.saved.manifest.runs.last()?.failure.as_deref()
    }
}

#[derive(Clone, Copy)]
struct Build {
    fingerprint: u64,
    /// These two are unknown for a file that was overwritten before the run ended.
    bytes: Option<u64>,
    checksum: Option<u32>,
}

/// The builds that each path had in the first run that used it. A file that is only touched or copied is no new build.
#[derive(Default)]
pub(super) struct Builds {
    by_name: FxHashMap<PathBuf, Vec<Build>>,
    checksums_by_path_and_stamp: FxHashMap<(PathBuf, Option<u64>), Option<u32>>,
}

impl Build {
    fn may_be(self, other: Self) -> bool {
        self.fingerprint == other.fingerprint
            && self.bytes.zip(other.bytes).is_none_or(|(one, other)| one == other)
            && self.checksum.zip(other.checksum).is_none_or(|(one, other)| one == other)
    }
}

impl Builds {
    /// Takes in the files of one run, each with its name, and gives a name that stood for another build before.
    pub fn find_rebuilt<'f>(
        &mut self,
        files: impl IntoIterator<Item = (&'f Path, &'f ModuleFile)>,
    ) -> Option<&'f Path> {
        let mut first_seen: FxHashMap<PathBuf, Vec<Build>> = FxHashMap::default();
        // Code that a run generates and removes again may differ each time.
        for (name, file) in files.into_iter().filter(|(name, _)| name.exists()) {
            let Some(fingerprint) = file.fingerprint() else { continue };
            let known = self.checksums_by_path_and_stamp.entry((file.path.clone(), file.stamp()));
            let checksum = *known.or_insert_with(|| file.bytes().map(crc32fast::hash));
            let build = Build { bytes: file.metadata().map(fs::Metadata::len), fingerprint, checksum };
            match self.by_name.get(name) {
                Some(earlier) if !earlier.iter().any(|earlier| earlier.may_be(build)) => return Some(name),
                Some(_) => {}
                None => first_seen.entry(name.into()).or_default().push(build),
            }
        }
        self.by_name.extend(first_seen);
        None
    }
}
