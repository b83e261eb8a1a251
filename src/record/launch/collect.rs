//! One run: the command is started, and what both runtimes measured is gathered.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustc_hash::FxHashSet;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::executable;
use super::inbox::Inbox;
use super::measurements::Chosen;
use super::process_tree::Member;
use super::profiles;
use super::session::{Session, is_built_with_pg};
use super::watch::{OnLingering, Outcome, Watch};
use crate::formats::gmon::DEFAULT_PROFILE;
use crate::record::collector::Collector;
use crate::record::recorded::{Program, Recorded};
use crate::record::settings::{Access, Runtime};
use crate::replay::ModuleFile;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::text::counted;
use crate::symbols::binary::Binary;

impl Session {
    /// Adds a run, even one that failed. It is an error, and adds none, if nothing was measured or if the program is not
    /// the build that the earlier runs measured.
    pub fn run_once(&mut self, on_lingering: OnLingering) -> Result<()> {
        let folder = self.folder_of_run(self.run_count() + 1);
        self.add_run(&folder, on_lingering).inspect_err(|_| _ = std::fs::remove_dir_all(&folder))
    }

    fn add_run(&mut self, folder: &Path, on_lingering: OnLingering) -> Result<()> {
        // The program may be rebuilt while it runs.
        let (name, named) = (self.program.clone(), ModuleFile::as_it_is(&self.program));
        self.refuse_a_rebuild([(name.as_path(), &named)])?;
        let mut inbox = Inbox::new(folder)?;
        let mut collector = self.collector()?;
        let outcome = match (self.plan.attachment, &mut collector) {
            (Some(attachment), Some(collector)) => attachment.watch(collector, &mut self.requests, &self.tap)?,
            _ => (self.launch(collector.as_mut(), &mut inbox, on_lingering))
                .map_err(|error| executable::why_not_started(self.plan.name(), &error))?,
        };
        self.note_the_end(&outcome);
        self.folder.staging.restore(folder)?;
        let recorded = collector.map(Collector::finish).map(with_unentered_counting);
        let gathered = self.gather_profiles(&mut inbox, recorded.as_ref(), &outcome);
        inbox.close();
        gathered?;
        if let Some(recorded) = &recorded {
            self.remarks.unrecorded.extend(unrecorded_members(recorded, &outcome));
        }

        self.require_counts(recorded.as_ref(), outcome.pid)?;
        let chosen = recorded.as_ref().and_then(|recorded| self.choose(recorded, !inbox.files.is_empty()));
        let writer = self.writer_of(&inbox.files, &outcome).map(|path| ModuleFile::as_it_is(&path));
        let loaded = recorded.iter().flat_map(|recorded| &recorded.files).chain(&writer);
        self.refuse_a_rebuild(loaded.map(|file| (file.path.as_path(), file)))?;
        let program = match &chosen {
            Some(Chosen { recorded, programs }) => &recorded.files[programs[0]],
            None => writer.as_ref().filter(|writer| writer.path != named.path).unwrap_or(&named),
        };
        let run = self.measured_run(program, chosen.as_ref(), &inbox, &outcome)?;
        if run.profiles.is_empty() {
            return Err(self.nothing_measured(run.failure.as_deref(), !inbox.files.is_empty()));
        }
        self.note_unserved_options(chosen.as_ref());
        self.folder.copy_modules([program].into_iter().chain(recorded.iter().flat_map(|recorded| &recorded.files)));
        self.folder.saved.manifest.runs.push(run);
        Ok(())
    }

    /// Once the command itself is counted, the runtime tells of all that it misses.
    fn require_counts(&self, recorded: Option<&Recorded>, pid: u32) -> Result<()> {
        let Some(recorded) = recorded.filter(|it| self.plan.settings.counts_instructions && !it.pids.contains(&pid))
        else {
            return Ok(());
        };
        let guess = "gmonr's runtime could not enter it, as under setuid or `ulimit -v`";
        let reason = recorded.losses.uncounted_programs.values().next().map_or(guess, String::as_str);
        let cause = format!("its instructions were not counted, because {reason}");
        Err(Error::in_file(self.plan.name(), cause, "leave out --count to sample it instead"))
    }

    /// Zeros would mislead where the runtime could not count.
    fn note_unserved_options(&mut self, chosen: Option<&Chosen>) {
        let outside =
            "gmonr's runtime could not enter it: it must be linked dynamically with glibc, and keep LD_PRELOAD";
        let programs: Vec<_> = match chosen {
            Some(Chosen { recorded, programs }) => {
                programs.iter().map(|&it| (&recorded.files[it].path, recorded.programs[&it].clone())).collect()
            }
            None => vec![(&self.program, Program::default())],
        };
        for (path, program) in programs {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let unentered = (!program.was_entered).then_some(outside);
            if self.plan.settings.records_heap && !program.has_heap {
                let reason =
                    unentered.or(program.hidden_heap).unwrap_or("`ulimit -v` or `ulimit -f` left no room to record it");
                self.remarks.unseen_heaps.insert(name.clone().into(), reason);
            }
            if self.plan.settings.counts_library_calls {
                self.remarks.uncounted_programs.extend(unentered.map(|reason| (name.into(), reason)));
            }
        }
    }

    fn refuse_a_rebuild<'f>(&mut self, files: impl IntoIterator<Item = (&'f Path, &'f ModuleFile)>) -> Result<()> {
        if !self.plan.is_repeated {
            return Ok(());
        }
        let Some(rebuilt) = self.builds.find_rebuilt(files) else { return Ok(()) };
        let cause =
            format!("it was rebuilt after {}, and two builds cannot be summed", counted(self.run_count(), "run"));
        Err(Error::in_file(rebuilt, cause, "record the new build by itself, once the build has finished"))
    }

    /// Without one, the C library's runtime is left to do what it can, unless an option asks for more.
    fn collector(&mut self) -> Result<Option<Collector>> {
        let settings = &self.plan.settings;
        let access = match (self.plan.attachment, &self.obstacle) {
            _ if settings.runtime == Runtime::System => return Ok(None),
            (Some(attachment), _) => Access::Attach(attachment.pid),
            (None, Some(_)) => Access::FromOutside,
            (None, None) if self.refuses_the_runtime => Access::PreloadIntoChildren,
            (None, None) => Access::Preload,
        };
        let is_asked_for =
            settings.option_for_the_kernel().or(settings.option_for_the_runtime().filter(|_| access.preloads()));
        match Collector::new(&self.folder.staging.home_of_runtime(), settings, access) {
            Err(error) if is_asked_for.is_none() && self.plan.attachment.is_none() => {
                self.remarks.fallback =
                    Some(self.obstacle.clone().unwrap_or(format!("it could not be set up ({})", error.cause)));
                self.remarks.setup_failure = self.obstacle.is_none().then_some(error);
                Ok(None)
            }
            collector => collector.map(Some),
        }
    }

    fn launch(
        &mut self,
        collector: Option<&mut Collector>,
        inbox: &mut Inbox,
        on_lingering: OnLingering,
    ) -> io::Result<Outcome> {
        let (input, feeder) = self.plan.input.open()?;
        let output = if self.plan.divert_output { io::stderr().into() } else { Stdio::inherit() };
        let mut command = Command::new(&self.plan.command[0]);
        command.args(&self.plan.command[1..]).env("GMON_OUT_PREFIX", inbox.prefix()).stdin(input).stdout(output);
        if let Some(file) = &self.held_output {
            command.stdout(file.try_clone()?).stderr(file.try_clone()?);
        }
        if let Some(collector) = &collector {
            collector.preload_into(&mut command);
        }
        if let Some(core) = self.plan.core {
            // The command's threads and children inherit that, and gmonr itself stays free to use the other cores.
            let mut cores = CpuSet::new();
            cores.set(core);
            // SAFETY: the system call is safe between fork and exec.
            unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &cores)?)) };
        }
        let is_preloaded = collector.is_some() && self.obstacle.is_none();
        let is_known = self.plan.executable.is_some() || (!is_preloaded && is_built_with_pg(&self.program));
        let executable = is_known.then_some(self.program.as_path());
        let Self { requests, tap, .. } = self;
        let outcome = Watch { collector, is_preloaded, inbox, requests, executable, on_lingering, tap }.run(command)?;
        if let Some(feeder) = feeder.filter(|feeder| feeder.is_finished()) {
            feeder.join().expect("the feeder does not panic")?;
        }
        Ok(outcome)
    }

    fn note_the_end(&mut self, outcome: &Outcome) {
        self.was_stopped = outcome.stopped_by.is_some();
        self.remarks.left_running.extend(outcome.left_running.iter().cloned());
        if outcome.exit_status() != 0 {
            self.exit_status = outcome.exit_status();
        }
    }

    /// Something else may write `gmon.out` in the working folder, so it is taken only if a process of the run lacks one.
    fn gather_profiles(&mut self, inbox: &mut Inbox, recorded: Option<&Recorded>, outcome: &Outcome) -> Result<()> {
        inbox.claim();
        if !inbox.has_stray() || self.plan.attachment.is_some() {
            return Ok(());
        }
        let has_counts = recorded.is_some_and(|it| it.programs.values().any(|it| it.counts_calls && it.was_entered));
        let is_recorded = |pid| recorded.is_some_and(|recorded| recorded.pids.contains(&pid));
        let unaccounted = outcome.tree.seen.values().filter(|it| !is_recorded(it.pid) && !inbox.has_one_of(it.pid));
        let mut programs = unaccounted.filter_map(|member| member.executable.as_deref());
        let has_no_other = inbox.files.is_empty() && !has_counts;
        if (has_no_other && self.may_have_written_gmon_out(outcome)) || programs.any(is_built_with_pg) {
            return inbox.claim_stray();
        }
        self.remarks.has_stray_profile = true;
        Ok(())
    }

    /// A command without `-pg` may have copied or unpacked the file, which must then stay where it is.
    fn may_have_written_gmon_out(&self, outcome: &Outcome) -> bool {
        self.plan.is_known_to_be_profiled(&self.program) || self.writer_of(&[DEFAULT_PROFILE.into()], outcome).is_some()
    }

    /// The executable behind a launcher that wrote one of these profiles: a word of the command, or one that was seen.
    fn writer_of(&self, files: &[PathBuf], outcome: &Outcome) -> Option<PathBuf> {
        if self.plan.executable.is_some() || files.is_empty() {
            return None;
        }
        let words = self.plan.command.iter().map(|word| which::which(word).unwrap_or(word.into()));
        let seen = outcome.tree.seen.values().filter_map(|member| member.executable.clone());
        let mut tried = FxHashSet::default();
        words.chain(seen).filter(|path| tried.insert(path.clone())).find(|path| {
            let arena = Arena::default();
            Binary::open(&arena, path, None).is_ok_and(|binary| {
                binary.writes_a_profile() && files.iter().any(|file| profiles::written_by(&binary, file).is_some())
            })
        })
    }

    fn nothing_measured(&self, failure: Option<&str>, has_other_profiles: bool) -> Error {
        if let Some(failure) = failure {
            let hint = "the C library's runtime writes a profile on normal exit only, so make the program call exit";
            let cause = format!("the program {failure}, and no profile appeared");
            return Error::in_file(self.plan.name(), cause, hint);
        }
        if let Some(attachment) = self.plan.attachment {
            let cause = format!("process {} ended, or did not run this program", attachment.pid);
            return Error::in_file(&self.program, cause, "start it with `gmonr run -- PROGRAM`");
        }
        let arena = Arena::default();
        let binary = Binary::open(&arena, &self.program, self.plan.debug_file.as_deref()).ok();
        if let Some(error) = &self.remarks.setup_failure
            && !binary.as_ref().is_some_and(Binary::counts_calls)
        {
            return Error::new(format!("nothing was recorded, because {}", error.cause), &error.hint);
        }
        let (cause, hint) = match binary {
            _ if has_other_profiles => ("only other programs wrote profiles", "name the one that runs with --exe"),
            Some(binary) if binary.writes_a_profile() => (
                "no profile appeared, although it was built with -pg: it left through _exit or exec, or was never started",
                "make it return from main or call exit",
            ),
            Some(binary) if binary.counts_calls() => (
                "no profile appeared, because it was compiled with -pg but not linked with it",
                "add -pg to the command that links",
            ),
            _ => (
                "it was not built with -pg, and gmonr's runtime did not run in it, so nothing was measured",
                "compile and link it with -pg, or if it only launches your program, name that with --exe",
            ),
        };
        let fallback =
            self.remarks.fallback.as_ref().map(|why| format!(" (gmonr's runtime was not used, because {why})"));
        Error::in_file(&self.program, format!("{cause}{}", fallback.unwrap_or_default()), hint)
    }
}

/// Where the runtime did not go or counted instructions, only the file tells whether a program counts its calls.
fn with_unentered_counting(mut recorded: Recorded) -> Recorded {
    for (&module, program) in recorded.programs.iter_mut().filter(|(_, it)| !it.was_entered || it.instructions > 0) {
        program.counts_calls =
            recorded.files[module].bytes().is_some() && is_built_with_pg(&recorded.files[module].path);
    }
    recorded
}

/// Processes that worked, in a program that was not sampled and that wrote no profile of its own.
fn unrecorded_members(recorded: &Recorded, outcome: &Outcome) -> Vec<Member> {
    // After `chroot`, the kernel's records have only the end of a path.
    let recorded_paths = || recorded.programs.keys().filter_map(|&it| recorded.files[it].path.strip_prefix("/").ok());
    let was_entered = |path: &Path| recorded_paths().any(|recorded| path.ends_with(recorded));
    // A program that is started by naming the loader has the loader as its executable.
    let is_loader = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-linux"));
    let is_unmeasured =
        |path: &Path| path.exists() && !was_entered(path) && !is_loader(path) && !is_built_with_pg(path);
    let working = outcome.tree.seen.values().filter(|member| member.has_worked);
    working.filter(|member| member.executable.as_deref().is_some_and(is_unmeasured)).cloned().collect()
}
