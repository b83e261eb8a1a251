//! One run: what both runtimes measured is gathered, and what does not belong to the program is set aside.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::choice::Chosen;
use super::failures::failure_of;
use super::profiles::{self, Inbox};
use super::summary::summarise;
use super::watch::{Outcome, Watch};
use super::{Member, OnLingering, Session, affinity, is_built_with_pg};
use crate::formats::saved::{Run, SavedRecording, recording};
use crate::load::DEFAULT_PROFILE;
use crate::model::capture::Capture;
use crate::record::{Collector, ModuleFile, Program, Recorded, Runtime};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::saturating_sum;
use crate::symbols::binary::Binary;

const RECORDING: &str = "recording.jsonl.gz";
/// glibc's, which a profile must have to be summed with those that glibc wrote.
const SYSTEM_RATE: u32 = 100;

impl Session {
    /// Adds a run, even one that failed. It is an error if nothing was measured.
    pub fn run_once(&mut self, on_lingering: OnLingering) -> Result<()> {
        let folder = self.saved.folder.join(format!("run-{}", self.saved.manifest.runs.len() + 1));
        let mut inbox = Inbox::new(&folder)?;
        // The program may be rebuilt while it runs.
        let named = ModuleFile::as_it_is(&self.program);
        let mut collector = self.collector();
        let outcome = self.launch(collector.as_mut(), &mut inbox, on_lingering).map_err(|error| {
            let cause = format!("cannot run it: {error}");
            Error::in_file(self.plan.command[0].as_ref(), cause, "check that it is a program for this machine")
        })?;
        self.was_stopped = outcome.stopped_by.is_some();
        self.remarks.left_running.extend(outcome.left_running.iter().cloned());
        let recorded = collector.map(Collector::finish);
        let gathered = self.gather_profiles(&mut inbox, recorded.as_ref(), &outcome);
        inbox.close();
        gathered?;
        if let Some(recorded) = &recorded {
            self.remarks.unrecorded.extend(unrecorded_members(recorded, &outcome));
        }

        let Outcome { wall_seconds, user_seconds, system_seconds, .. } = outcome;
        let mut run =
            Run { wall_seconds, user_seconds, system_seconds, failure: failure_of(&outcome), ..Run::default() };
        let chosen = recorded.and_then(|recorded| self.choose(recorded, !inbox.files.is_empty()));
        if self.modules.list.is_empty() {
            self.keep_the_main_program(chosen.as_ref(), &inbox, &outcome, named);
        }
        self.add_measurements(&mut run, chosen.as_ref(), &inbox, &outcome)?;
        if run.profiles.is_empty() {
            _ = std::fs::remove_dir_all(&folder);
            return Err(self.nothing_measured(run.failure.as_deref(), !inbox.files.is_empty()));
        }
        self.saved.manifest.modules = self.modules.list.clone();
        self.saved.manifest.runs.push(run);
        Ok(())
    }

    fn collector(&mut self) -> Option<Collector> {
        if self.plan.settings.runtime == Runtime::System {
            return None;
        }
        let collector = Collector::new(&self.saved.folder, &self.plan.settings);
        if let Err(error) = &collector {
            self.remarks.fallback = Some(format!("it could not be set up ({error})"));
        }
        collector.ok()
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
        if let Some(collector) = &collector {
            collector.preload_into(&mut command);
        }
        if let Some(core) = self.plan.core {
            affinity::pin(&mut command, core);
        }
        let is_known = self.plan.executable.is_some() || (collector.is_none() && is_built_with_pg(&self.program));
        let executable = is_known.then_some(self.program.as_path());
        let outcome =
            Watch { collector, inbox, requests: &mut self.requests, executable, on_lingering }.run(command)?;
        if let Some(feeder) = feeder.filter(|feeder| feeder.is_finished()) {
            feeder.join().expect("the feeder does not panic")?;
        }
        Ok(outcome)
    }

    /// Something else may write `gmon.out` in the working folder, so it is taken only if a process of the run lacks one.
    fn gather_profiles(&mut self, inbox: &mut Inbox, recorded: Option<&Recorded>, outcome: &Outcome) -> Result<()> {
        inbox.claim();
        if !inbox.has_stray() {
            return Ok(());
        }
        let has_counts = recorded.is_some_and(|it| it.programs.values().any(|program| program.counts_calls));
        let is_recorded = |pid| recorded.is_some_and(|recorded| recorded.pids.contains(&pid));
        let unaccounted = outcome.tree.seen.values().filter(|it| !is_recorded(it.pid) && !inbox.has_one_of(it.pid));
        let mut programs = unaccounted.filter_map(|member| member.executable.as_deref());
        let has_no_other = inbox.files.is_empty() && !has_counts;
        if (has_no_other && self.could_have_written_the_stray(outcome)) || programs.any(is_built_with_pg) {
            return inbox.claim_stray();
        }
        self.remarks.has_stray_profile = true;
        Ok(())
    }

    /// A command without `-pg` may have copied or unpacked the file, which must then stay where it is.
    fn could_have_written_the_stray(&self, outcome: &Outcome) -> bool {
        self.plan.is_known_to_be_profiled(&self.program) || self.writer_of(&[DEFAULT_PROFILE.into()], outcome).is_some()
    }

    /// `named` is the command's own file, as it was before the run.
    fn keep_the_main_program(&mut self, chosen: Option<&Chosen>, inbox: &Inbox, outcome: &Outcome, named: ModuleFile) {
        if let Some(Chosen { recorded, programs }) = chosen {
            return self.keep_program(&recorded.files[programs[0]]);
        }
        match self.writer_of(&inbox.files, outcome).map(|path| ModuleFile::as_it_is(&path)) {
            Some(writer) if writer.path != named.path => self.keep_program(&writer),
            _ => self.keep_program(&named),
        }
    }

    fn keep_program(&mut self, file: &ModuleFile) {
        self.modules.keep(file, self.plan.debug_file.as_deref());
        let program = &self.modules.list[0];
        self.saved.manifest.executable = program.file.clone().unwrap_or(file.path.clone());
        self.saved.manifest.debug_file = program.debug_file.clone();
    }

    fn within_folder(&self, file: &Path) -> PathBuf {
        file.strip_prefix(&self.saved.folder).unwrap_or(file).into()
    }

    fn add_measurements(
        &mut self,
        run: &mut Run,
        chosen: Option<&Chosen>,
        inbox: &Inbox,
        outcome: &Outcome,
    ) -> Result<()> {
        let (arena, input) = (Arena::default(), self.input());
        let binary = Binary::open(&arena, &input.executable, input.debug_file.as_deref());
        // A launcher that is a script has no profiles of its own.
        if let Ok(binary) = &binary {
            self.add_profiles(run, inbox, binary, outcome)?;
        }
        match chosen {
            Some(chosen) => self.add_recording(run, chosen, inbox, &binary?),
            None => Ok(()),
        }
    }

    fn add_profiles(&mut self, run: &mut Run, inbox: &Inbox, binary: &Binary, outcome: &Outcome) -> Result<()> {
        let executable = Path::new(&self.modules.list[0].origin);
        let kept = profiles::sift(&inbox.files, binary, executable, outcome, &mut self.remarks)?;
        if self.plan.settings.runtime == Runtime::Gmonr && !kept.is_empty() {
            let guess = "a process had its environment cleared, or ran under an emulator, under another user or on another host";
            self.remarks.fallback.get_or_insert(binary.obstacle_to_recording().unwrap_or(guess).into());
        }
        run.profiles = kept.iter().map(|file| self.within_folder(file)).collect();
        Ok(())
    }

    fn add_recording(&mut self, run: &mut Run, chosen: &Chosen, inbox: &Inbox, binary: &Binary) -> Result<()> {
        let Chosen { recorded, programs: chosen } = chosen;
        let rate = recorded.capture.rate;
        let mut capture = Capture { rate, ..Capture::default() };
        let mut kept = rustc_hash::FxHashMap::default();
        capture.add(
            &recorded.capture,
            |thread| chosen.contains(&thread.identity.as_ref()?.program).then_some(0),
            |module| *kept.entry(module).or_insert_with(|| self.modules.keep(&recorded.files[module], None)),
        );
        let file = inbox.free_name(RECORDING.as_ref());
        recording::write(&capture, &file)?;

        let pid = capture.threads.iter().filter_map(|thread| thread.identity.as_ref()?.pid).min().unwrap_or(0);
        let summary = inbox.free_name(format!("{DEFAULT_PROFILE}.{pid}").as_ref());
        let summary_rate = if run.profiles.is_empty() { rate } else { SYSTEM_RATE };
        let first_address = ModuleFile::as_it_is(&binary.path).first_address();
        profiles::write(&summarise(&capture, binary, first_address, summary_rate), binary, &summary)?;
        run.profiles.insert(0, self.within_folder(&summary));

        let seconds = |are_chosen: bool, samples: fn(&Program) -> u64| {
            let programs = recorded.programs.iter().filter(|(module, _)| chosen.contains(module) == are_chosen);
            saturating_sum(programs.map(|(_, program)| samples(program))) as f64 / f64::from(rate)
        };
        run.recording = Some(SavedRecording {
            file: self.within_folder(&file),
            summary: self.within_folder(&summary),
            counting_seconds: seconds(true, |program| program.counting_samples),
            other_seconds: seconds(false, |program| program.samples),
            lost_seconds: seconds(true, |program| program.lost_samples),
            late_seconds: seconds(true, |program| program.late_samples),
            unrecorded_threads: recorded.losses.unrecorded_threads,
            damaged_records: recorded.losses.damaged_records,
            looks: recorded.looks.clone(),
        });
        Ok(())
    }
}

/// Processes that worked, in a program that the runtime never entered and that wrote no profile of its own.
fn unrecorded_members(recorded: &Recorded, outcome: &Outcome) -> Vec<Member> {
    let was_entered = |path: &Path| recorded.programs.keys().any(|&program| recorded.files[program].path == path);
    // A program that is started by naming the loader has the loader as its executable.
    let is_loader = |path: &Path| path.file_name().is_some_and(|name| name == "ld-linux-x86-64.so.2");
    let is_unmeasured =
        |path: &Path| path.exists() && !was_entered(path) && !is_loader(path) && !is_built_with_pg(path);
    let working = outcome.tree.seen.values().filter(|member| member.has_worked);
    working.filter(|member| member.executable.as_deref().is_some_and(is_unmeasured)).cloned().collect()
}
