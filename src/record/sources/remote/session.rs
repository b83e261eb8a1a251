//! One recording of firmware, from the check that the target runs this code to the moment that it is saved.
//!
//! A probe would need many seconds to read all of a large firmware, and for `qCRC` OpenOCD loads a program into the
//! target's memory. So pieces from all over the file are compared at the start, and any other once a stack has it.

use std::collections::BTreeMap;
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
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;
use crate::support::ranges::{RangeSet, Span, length, span_at};
use crate::support::system::StopRequests;
use crate::symbols::binary::{Binary, SymbolKind};
use crate::symbols::unwind::FirmwareUnwinder;

const DEFAULT_FREQUENCY: u32 = 100;
const PIECE_BYTES: u64 = 256;
const FIRST_PIECES: usize = 128;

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

pub struct CodeCheck<'b> {
    binary: &'b Binary<'b>,
    /// By their ends.
    unchecked: BTreeMap<Address, Span>,
    /// Whether the target has other code, or none that can be read.
    pub has_failed: bool,
}

impl<'b> CodeCheck<'b> {
    /// Only functions count, because tools put checksums into vector tables and headers after linking.
    pub fn new(binary: &'b Binary<'b>) -> Self {
        let functions = binary.symbols.iter().filter(|it| it.in_code && it.kind == SymbolKind::Function);
        let functions: RangeSet = functions.map(|it| span_at(it.address, it.size.into())).collect();
        let code = if functions.bytes() > 0 { functions } else { binary.code_spans() };
        let mut unchecked = BTreeMap::new();
        for span in code.spans().map(|span| span_at(span.start, binary.code_in(&span).len() as u64)) {
            for start in span.clone().step_by(PIECE_BYTES as usize) {
                let end = span.end.min(start + PIECE_BYTES);
                unchecked.insert(end, start..end);
            }
        }
        Self { binary, unchecked, has_failed: false }
    }

    /// Smaller sections may hold code that the firmware has yet to copy into RAM.
    pub fn compare_largest_section(&mut self, target: &mut Target) -> Result<()> {
        let section = self.binary.code_spans().spans().max_by_key(length).unwrap_or_default();
        let pieces: Vec<_> = self.unchecked.values().filter(|it| section.contains(&it.start)).cloned().collect();
        let mut has_read_any = pieces.is_empty();
        for piece in pieces.iter().step_by(pieces.len().div_ceil(FIRST_PIECES).max(1)) {
            has_read_any |= self.compare(piece, target)?;
        }
        if !has_read_any {
            return Err(self.failure(format!("the target has no code that can be read at {:#x}", pieces[0].start)));
        }
        Ok(())
    }

    pub fn compare_around(&mut self, address: Address, target: &mut Target) -> Result<()> {
        match self.unchecked.range(address + 1..).next() {
            Some((_, piece)) if piece.contains(&address) => self.compare(&piece.clone(), target).map(drop),
            _ => Ok(()),
        }
    }

    /// Says whether the piece could be read.
    fn compare(&mut self, piece: &Span, target: &mut Target) -> Result<bool> {
        self.unchecked.remove(&piece.end);
        let Some(running) = target.read(piece)? else { return Ok(false) };
        let mut bytes = piece.clone().zip(running.iter().zip(self.binary.code_in(piece)));
        let Some((address, _)) = bytes.find(|(_, (running, built))| running != built) else { return Ok(true) };
        Err(self.failure(format!("the target has other code at {}", self.binary.place_name(address))))
    }

    fn failure(&mut self, evidence: String) -> Error {
        self.has_failed = true;
        let cause = format!("this is not the firmware that runs, since {evidence}");
        Error::in_file(&self.binary.path, cause, "flash this build, or name the ELF file that was flashed")
    }
}
