//! Turns what one run measured into the files and the manifest's entry of a saved run.

use std::path::{Path, PathBuf};

use super::inbox::Inbox;
use super::profiles;
use super::session::Session;
use super::watch::Outcome;
use crate::formats::gmon::{DEFAULT_PROFILE, pid_in_name};
use crate::formats::saved::{Run, SavedRecording, recording};
use crate::model::capture::{Capture, Identity, ModuleId};
use crate::model::metric::Metric;
use crate::record::recorded::{Program, Recorded};
use crate::record::saving::{RECORDING, summarise, take_basic_blocks};
use crate::record::settings::Runtime;
use crate::replay::ModuleFile;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::saturating_sum;
use crate::symbols::binary::Binary;

/// glibc's, which a profile must have to be summed with those that glibc wrote.
const SYSTEM_RATE: u32 = 100;

/// Which of a command's programs are reported.
pub(super) struct Chosen<'r> {
    pub recorded: &'r Recorded,
    /// The main one comes first, and there is at least that.
    pub programs: Vec<ModuleId>,
}

impl Session {
    /// The programs to report are those built with `-pg` if there are any, and otherwise all.
    pub(super) fn choose<'r>(&self, recorded: &'r Recorded, has_profiles: bool) -> Option<Chosen<'r>> {
        let named = self.program.canonicalize().unwrap_or_default();
        let is_named = |module: ModuleId| recorded.files[module].path == named;
        let any_counts = has_profiles || recorded.programs.values().any(|program| program.counts_calls);
        let mut chosen: Vec<_> = (recorded.programs.iter())
            .filter(|&(&module, program)| match self.plan.executable {
                Some(_) => is_named(module),
                None => program.counts_calls || !any_counts,
            })
            .collect();
        chosen.sort_by_key(|&(&module, program)| {
            let has_file = recorded.files[module].bytes().is_some();
            let work = (program.samples, program.instructions);
            std::cmp::Reverse((has_file, any_counts && is_named(module), work, is_named(module), module))
        });
        let programs: Vec<_> = chosen.into_iter().map(|(&module, _)| module).collect();
        (!programs.is_empty()).then_some(Chosen { recorded, programs })
    }

    /// It lists no profiles if nothing was measured. The first run's `program` is the main one of all runs.
    pub(super) fn measured_run(
        &mut self,
        program: &ModuleFile,
        chosen: Option<&Chosen>,
        inbox: &Inbox,
        outcome: &Outcome,
    ) -> Result<Run> {
        if self.folder.modules.list.is_empty() {
            self.folder.modules.add(program, self.plan.debug_file.as_deref());
            if !program.is_in_place() {
                self.folder.copy_modules([program]);
            }
            self.folder.list_modules();
        }
        let mut run = Run { is_counted: self.plan.settings.counts_instructions, ..outcome.as_run() };
        let (arena, folder, manifest) = (Arena::default(), &self.folder.saved.folder, &self.folder.saved.manifest);
        let debug_file = manifest.debug_file.as_ref().map(|file| folder.join(file));
        let binary = Binary::open(&arena, &folder.join(&manifest.executable), debug_file.as_deref());
        // A launcher that is a script has no profiles of its own.
        if let Ok(binary) = &binary {
            let executable = Path::new(&self.folder.modules.list[0].origin);
            let kept = profiles::keep_own(&inbox.files, binary, executable, outcome, &mut self.remarks)?;
            run.profiles = kept.iter().map(|file| self.within_folder(file)).collect();
        }
        if let Some(chosen) = chosen {
            let binary = binary.as_ref().map_err(|error| Error::new(&error.cause, &error.hint))?;
            self.add_recording(&mut run, chosen, inbox, binary)?;
        }
        if self.plan.settings.runtime == Runtime::Gmonr && run.unrecorded_profiles().next().is_some() {
            let guess = "a process had its environment cleared, or ran in a container, under an emulator, under another user or on another host";
            self.remarks
                .fallback
                .get_or_insert(binary.ok().and_then(|it| it.obstacle_to_recording()).unwrap_or(guess).into());
        }
        if let Some(recording) = &mut run.recording {
            // The polls miss the end of each process, and all of a brief one.
            recording.polls.run_queue_seconds = recording.polls.run_queue_seconds.max(outcome.totals.ready_seconds);
        }
        Ok(run)
    }

    fn within_folder(&self, file: &Path) -> PathBuf {
        file.strip_prefix(&self.folder.saved.folder).unwrap_or(file).into()
    }

    fn add_recording(&mut self, run: &mut Run, chosen: &Chosen, inbox: &Inbox, binary: &Binary) -> Result<()> {
        let Chosen { recorded, programs: chosen } = chosen;
        let rate = recorded.capture.rate;
        let mut capture = Capture { rate, ..Capture::default() };
        let mut kept = rustc_hash::FxHashMap::default();
        capture.add(
            &recorded.capture,
            |thread| chosen.contains(&thread.identity.as_ref()?.program).then_some(0),
            |module| *kept.entry(module).or_insert_with(|| self.folder.modules.add(&recorded.files[module], None)),
        );
        let main = &recorded.programs[&chosen[0]];
        if main.has_heap {
            mark_partial_heap(&mut capture, chosen.iter().map(|program| &recorded.programs[program]));
        } else {
            // A launcher's heap would pass for the program's.
            capture.retain_metrics(|_, metric| !Metric::of_heap().contains(metric));
        }
        let file = inbox.free_name(RECORDING.as_ref());
        recording::write(&capture, &file)?;

        let pid = capture.threads.iter().filter_map(|thread| thread.identity.as_ref()?.pid).min().unwrap_or(0);
        let summary = inbox.free_name(format!("{DEFAULT_PROFILE}.{pid}").as_ref());
        let summary_rate = if run.profiles.is_empty() { rate } else { SYSTEM_RATE };
        let code = ModuleFile::as_it_is(&binary.path).segments.first_address()..binary.code_end().unwrap_or(0);
        // In another PID namespace, the name of a profile does not tell its process.
        let is_sampled = |profile: &&PathBuf| {
            run.profiles.len() <= main.unentered.len()
                || pid_in_name(profile).is_some_and(|pid| main.unentered.contains(&pid))
        };
        let counts: Vec<_> = run.profiles.iter().filter(is_sampled).cloned().collect();
        let is_in_a_profile =
            |identity: &Identity| !counts.is_empty() && identity.pid.is_some_and(|pid| main.unentered.contains(&pid));
        capture.samples.retain(|sample| !capture.threads[sample.thread].identity.as_ref().is_some_and(is_in_a_profile));
        // A counted run has them all already.
        if !run.is_counted && self.folder.saved.manifest.runs.iter().any(|earlier| earlier.is_counted) {
            capture.calls.clear();
        }
        let blocks = if run.is_counted { take_basic_blocks(&mut capture, binary) } else { Vec::new() };
        let mut gmon = summarise(&capture, code, summary_rate);
        gmon.blocks.extend(blocks);
        profiles::write(&gmon, binary, &summary)?;
        run.profiles.insert(0, self.within_folder(&summary));

        let seconds = |are_chosen: bool, samples: fn(&Program) -> u64| {
            let programs = recorded.programs.iter().filter(|(module, _)| chosen.contains(module) == are_chosen);
            saturating_sum(programs.map(|(_, program)| samples(program))) as f64 / f64::from(rate)
        };
        run.recording = Some(SavedRecording {
            file: self.within_folder(&file),
            summary: self.within_folder(&summary),
            counts,
            counting_seconds: seconds(true, |program| program.counting_samples),
            other_seconds: seconds(false, |program| program.samples),
            late_seconds: seconds(true, |program| program.late_samples),
            losses: recorded.losses.clone(),
            polls: recorded.polls.clone(),
        });
        if let Some(counters) = &mut run.counters {
            counters.processor.clone_from(&recorded.processor);
        }
        Ok(())
    }
}

fn mark_partial_heap<'p>(capture: &mut Capture, programs: impl Iterator<Item = &'p Program>) {
    let unsearched = "a process was killed, left running, in a sandbox or ended by a signal handler, so it was not searched for lost blocks";
    for program in programs {
        for metric in Metric::of_heap() {
            let is_unsearched = metric.name == Metric::LOST && program.lacks_lost_blocks;
            let partial = program.partial_heap.or(is_unsearched.then_some(unsearched));
            capture.metrics.add(Metric { partial: partial.map(Into::into), ..metric });
        }
    }
}
