//! One recording of firmware, from the checks before it to the moment that it is saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sampler::{LABELS, Sampler};
use super::target::Target;
use crate::formats::gmon::{self, DEFAULT_PROFILE, FileFormat};
use crate::formats::saved::{Run, SavedRecording, recording};
use crate::record::live::Tap;
use crate::record::saving::{Destination, RECORDING, RunFolder, summarise};
use crate::replay::ModuleFile;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;
use crate::support::system::StopRequests;
use crate::symbols::binary::Binary;
use crate::symbols::unwind::FirmwareUnwinder;

const DEFAULT_FREQUENCY: u32 = 100;

pub struct RemotePlan {
    /// `HOST:PORT`.
    pub server: String,
    pub firmware: PathBuf,
    pub debug_file: Option<PathBuf>,
    pub destination: Destination,
    /// Halts do not count, so that two recordings cover as much of the firmware's work.
    pub duration: Option<Duration>,
    /// Samples in each second that the target runs.
    pub frequency: Option<u32>,
}

pub struct RemoteSession {
    plan: RemotePlan,
    pub folder: RunFolder,
    /// For a live view.
    pub tap: Tap,
}

impl RemoteSession {
    pub fn start(plan: RemotePlan) -> Result<Self> {
        open(&Arena::default(), &plan.firmware, plan.debug_file.as_deref())?;
        let mut folder = RunFolder::create(&plan.destination, vec![plan.firmware.to_string_lossy().into()])?;
        // The firmware may be rebuilt meanwhile, so it is copied first.
        let file = ModuleFile::as_it_is(&plan.firmware);
        folder.modules.add(&file, plan.debug_file.as_deref());
        for label in LABELS {
            folder.modules.add(&ModuleFile::absent(label), None);
        }
        folder.copy_modules([&file]);
        Ok(Self { plan, folder, tap: Tap::default() })
    }

    /// After an error, the folder still has the samples so far, unless they are of another firmware.
    pub fn record(&mut self, stop_requests: &StopRequests) -> Result<()> {
        let (plan, arena, saved) = (&self.plan, Arena::default(), &self.folder.saved);
        let debug_file = saved.manifest.debug_file.as_ref().map(|file| saved.folder.join(file));
        let (mut binary, bytes) = open(&arena, &saved.folder.join(&saved.manifest.executable), debug_file.as_deref())?;
        binary.path.clone_from(&plan.firmware);
        let unwinder = FirmwareUnwinder::new(&binary, bytes).ok_or_else(|| not_firmware(&plan.firmware))?;
        let target = Target::connect(&plan.server, unwinder.processor)?;
        let mut sampler = Sampler::new(&binary, unwinder, plan.frequency.unwrap_or(DEFAULT_FREQUENCY));
        let sampled = sampler.run(target, |sampler| {
            self.tap.offer(|| sampler.capture());
            !stop_requests.has_come() && plan.duration.is_none_or(|duration| sampler.running < duration)
        });
        if sampler.samples > 0 && !sampler.check.has_failed {
            let run = self.write_run(&sampler, &binary, sampled.as_ref().err())?;
            self.folder.saved.manifest.runs.push(run);
            return sampled;
        }
        sampled.and(Err(Error::new("the recording ended before its first sample", "let the firmware run for longer")))
    }

    fn write_run(&self, sampler: &Sampler, binary: &Binary, error: Option<&Error>) -> Result<Run> {
        let (capture, folder, own) = (sampler.capture(), &self.folder.saved.folder, "run-1");
        // Only `/` means the same on every system.
        let [file, summary] = [RECORDING, DEFAULT_PROFILE].map(|name| PathBuf::from(format!("{own}/{name}")));
        fs::create_dir(folder.join(own)).map_err(|error| Error::writing(folder, error))?;
        recording::write(&capture, &folder.join(&file))?;
        // A histogram from flash to RAM would be huge.
        let histogram = summarise(&capture, binary.text_span(), capture.rate);
        write_atomically(&folder.join(&summary), |out| gmon::write(&histogram, binary.layout, FileFormat::Gnu, out))?;
        Ok(Run {
            profiles: vec![summary.clone()],
            wall_seconds: sampler.elapsed().as_secs_f64(),
            user_seconds: sampler.running.as_secs_f64(),
            halted_seconds: Some(sampler.halted.as_secs_f64()),
            recording: Some(SavedRecording { file, summary, ..SavedRecording::default() }),
            failure: error.map(|error| format!("was not sampled to the end ({})", error.cause)),
            ..Run::default()
        })
    }
}

fn open<'a>(arena: &'a Arena, path: &Path, debug_file: Option<&Path>) -> Result<(Binary<'a>, &'a [u8])> {
    let binary = Binary::open(arena, path, debug_file)?;
    if binary.microcontroller.is_none() {
        return Err(not_firmware(path));
    }
    if !binary.has_symbols() {
        let hint = "name the unstripped file, or its debug file with --debug-file";
        return Err(Error::in_file(path, "the firmware is stripped, so its functions have no names", hint));
    }
    Ok((binary, arena.map(path).map_err(|error| Error::reading(path, error))?))
}

fn not_firmware(path: &Path) -> Error {
    let cause = "it is not firmware for a Cortex-M or a 32-bit RISC-V, which is all that --remote can sample";
    Error::in_file(path, cause, "name the ELF file that was flashed")
}
