//! Reads the recordings in saved folders as one capture.

use std::path::{Path, PathBuf};

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::Input;
use super::modules::{addresses_in, open_module};
use crate::formats::gmon::pid_in_name;
use crate::formats::saved::{Run, Saved, SavedModule};
use crate::model::capture::{Call, Capture, Identity, Module, ModuleId, ThreadId};
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::symbols::binary::Binary;
use crate::symbols::fit::Fit;

/// The capture of all runs, and its modules.
pub struct Recordings<'a> {
    pub capture: Capture,
    pub binaries: IndexVec<ModuleId, Binary<'a>>,
    /// Two folders have the same module if its name and its contents are the same.
    by_name_and_checksum: FxHashMap<(PathBuf, Option<u32>), ModuleId>,
}

impl Input {
    pub fn saved_runs(&self) -> impl Iterator<Item = &Run> {
        self.saved.iter().flat_map(|saved| &saved.manifest.runs)
    }

    pub fn has_recordings(&self) -> bool {
        self.saved_runs().any(|run| run.recording.is_some())
    }

    pub fn is_all_recorded(&self) -> bool {
        self.has_recordings() && self.saved_runs().all(|run| run.unrecorded_profiles().next().is_none())
    }

    /// Processes that ran under the system's runtime are included. The lowest rate holds, so that no sample counts twice.
    pub fn open_recordings<'a>(&self, arena: &'a Arena) -> Result<Recordings<'a>> {
        let program = Binary::open(arena, &self.executable, self.debug_file.as_deref())?;
        let capture = Capture::of_program(&program, 0);
        let mut all =
            Recordings { capture, binaries: vec![program].into(), by_name_and_checksum: FxHashMap::default() };
        if let Some(program) = self.saved[0].manifest.modules.first() {
            all.capture.modules[0].origin = program.origin.clone().into();
        }
        for (folder, saved) in self.saved.iter().enumerate() {
            for (index, run) in saved.manifest.runs.iter().enumerate() {
                let first_thread = all.capture.threads.len();
                if let Some(recording) = &run.recording {
                    all.add_recording(arena, saved, &recording.file, index)?;
                }
                for profile in run.recording.iter().flat_map(|recording| &recording.counts) {
                    all.add_counts(self, saved.folder.join(profile), first_thread)?;
                }
                for profile in run.unrecorded_profiles() {
                    all.add_profile(self, saved.folder.join(profile), index)?;
                }
                for thread in &mut all.capture.threads.raw[first_thread..] {
                    if let Some(identity) = &mut thread.identity {
                        identity.folder = folder;
                    }
                }
            }
        }
        for (module, binary) in all.binaries.iter_mut_enumerated() {
            binary.name_stripped_code(addresses_in(&all.capture, module));
        }
        if self.saved_runs().all(|run| run.is_counted) {
            all.capture.retain_metrics(|_, metric| metric.has_exact_self);
        }
        Ok(all)
    }
}

impl<'a> Recordings<'a> {
    fn add_recording(&mut self, arena: &'a Arena, saved: &Saved, file: &Path, run: usize) -> Result<()> {
        let mut modules = vec![ModuleId::new(0)];
        for module in saved.manifest.modules.iter().skip(1) {
            modules.push(self.open(arena, &saved.folder, module)?);
        }
        self.add(&saved.read_recording(file)?, run, &modules);
        Ok(())
    }

    fn read_profile(&self, input: &Input, path: PathBuf) -> Result<Capture> {
        let binary = &self.binaries[0];
        let (gmon, _) = input.sum(binary, &[path], &|_| ())?;
        let mut capture = Capture::of_program(binary, gmon.unit().rate);
        capture.add_gmon(0, binary, &gmon, Fit::of(binary, &gmon));
        Ok(capture)
    }

    /// Gives a profile's calls to the main thread of its process, which is among those from `first_thread` on.
    fn add_counts(&mut self, input: &Input, path: PathBuf, first_thread: usize) -> Result<()> {
        let (pid, threads) = (pid_in_name(&path), &self.capture.threads);
        let is_main = |&thread: &ThreadId| threads[thread].identity.as_ref().map(|it| (it.program == 0, it.tid == pid));
        let Some(thread) = threads.indices().skip(first_thread).max_by_key(is_main) else { return Ok(()) };
        let calls = self.read_profile(input, path)?.calls;
        self.capture.calls.extend(calls.into_iter().map(|call| Call { thread, ..call }));
        Ok(())
    }

    /// The file stands for a process, whose threads are not told apart.
    fn add_profile(&mut self, input: &Input, path: PathBuf, run: usize) -> Result<()> {
        let (program, pid) = (ModuleId::new(0), pid_in_name(&path));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let mut sampled = self.read_profile(input, path)?;
        sampled.threads[0].identity = Some(Identity { pid, name, ..Identity::of(program) });
        self.add(&sampled, run, &[program]);
        self.capture.profiles += 1;
        Ok(())
    }

    fn open(&mut self, arena: &'a Arena, folder: &Path, module: &SavedModule) -> Result<ModuleId> {
        let origin = Path::new(&module.origin);
        let name = if module.checksum.is_some() { origin.file_name().unwrap_or_default().as_ref() } else { origin };
        let key = (name.into(), module.checksum);
        if let Some(&known) = self.by_name_and_checksum.get(&key) {
            return Ok(known);
        }
        let [file, debug_file] = [&module.file, &module.debug_file].map(|file| Some(folder.join(file.as_ref()?)));
        let binary = open_module(arena, origin, file.as_deref(), debug_file.as_deref())?;
        let id = self.capture.modules.push(Module { path: binary.path.clone(), origin: origin.into() });
        self.binaries.push(binary);
        self.by_name_and_checksum.insert(key, id);
        Ok(id)
    }

    fn add(&mut self, part: &Capture, run: usize, modules: &[ModuleId]) {
        self.capture.lower_rate_to(part.rate);
        self.capture.add(part, |_| Some(run), |module| modules[module.index()]);
    }
}
