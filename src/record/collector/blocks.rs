//! Matches the blocks of the shared memory with the processes and threads that they describe. The kernel tells of those
//! too, and either it or the runtime may be the only one to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};

use super::finder::{LoadedModule, LoadedModules};
use super::shared::{Shared, SharedMemory, text_of};
use crate::model::capture::ThreadId;
use crate::record::clocks::monotonic_nanoseconds;
use crate::record::layout::{self, Word, module, state};
use crate::replay::{Builder, Modules, Process, ProcessId, ProcessState, Processes};
use crate::support::text::as_path;

pub struct Blocks {
    pub memory: Arc<SharedMemory>,
    /// Processes that outlive the recording go on using their blocks.
    pub may_free: bool,
    /// Parts of the memory that made no sense.
    pub damaged_records: u64,
    /// The processes that the runtime entered.
    pub pids: FxHashSet<u32>,
    of_process: FxHashMap<ProcessId, usize>,
    of_thread: FxHashMap<ThreadId, usize>,
    /// By the runtime's serial number.
    by_serial: FxHashMap<u64, ProcessId>,
    /// The blocks that have been matched, or that proved to be damaged.
    seen: FxHashSet<usize>,
    loaded: LoadedModules,
}

impl Blocks {
    pub fn new(memory: SharedMemory, loaded: LoadedModules) -> Self {
        let (pids, of_process, of_thread, by_serial, seen) = Default::default();
        let memory = Arc::new(memory);
        Self { memory, may_free: true, damaged_records: 0, pids, of_process, of_thread, by_serial, seen, loaded }
    }

    /// `None` if the runtime has not entered it.
    pub fn process(&self, process: ProcessId) -> Option<&layout::Process> {
        self.memory.block(*self.of_process.get(&process)?)
    }

    pub fn thread(&self, thread: ThreadId) -> Option<&layout::Thread> {
        self.memory.block(*self.of_thread.get(&thread)?)
    }

    /// The blocks of the threads that are gone by now.
    pub fn of_ended_threads(&self) -> FxHashSet<usize> {
        self.memory.blocks().filter(|&(_, state)| state == state::ENDED_THREAD).map(|(block, _)| block).collect()
    }

    pub fn block_of(&self, thread: ThreadId) -> Option<usize> {
        self.of_thread.get(&thread).copied()
    }

    /// The processes that the runtime entered before `until`, each with its start and its block, in that order.
    pub fn new_processes(&mut self, until: u64) -> Vec<(u64, usize)> {
        let mut found = Vec::new();
        for (block, _) in self.memory.blocks().filter(|&(_, state)| state == state::PROCESS) {
            let shared = self.memory.block::<layout::Process>(block);
            let started = shared.map_or(0, |shared| shared.started.load(Relaxed));
            // A sandbox has no clock, and another time namespace has a different one.
            let started = if (1..=monotonic_nanoseconds()).contains(&started) { started } else { until };
            if started <= until && self.seen.insert(block) {
                match shared {
                    Some(shared) => found.push((started, shared.serial.load(Relaxed), block)),
                    None => self.damaged_records += 1,
                }
            }
        }
        found.sort_unstable();
        found.into_iter().map(|(started, _, block)| (started, block)).collect()
    }

    /// Takes in one of [`Self::new_processes`].
    pub fn add_process(&mut self, block: usize, processes: &mut Processes) {
        let Some(shared) = self.memory.block::<layout::Process>(block) else { return };
        let pid = u32::try_from(shared.pid.load(Relaxed)).ok().filter(|&pid| pid.cast_signed() > 0);
        let known = pid.and_then(|pid| processes.with_pid(pid));
        let process = match known.filter(|known| !self.of_process.contains_key(&known.id)) {
            Some(known) => known,
            None => processes.add(pid, ProcessState::Replaced),
        };
        process.rank = shared.rank.load(Relaxed).checked_sub(1).and_then(|rank| rank.try_into().ok());
        self.of_process.insert(process.id, block);
        self.pids.extend(pid);
        if self.by_serial.insert(shared.serial.load(Relaxed), process.id).is_some() {
            self.damaged_records += 1;
        }
    }

    /// `started` is a guess at when they did. A thread whose process appeared only just now is found the next time.
    pub fn add_threads(&mut self, started: f64, processes: &mut Processes, builder: &mut Builder) {
        for (block, _) in self.memory.blocks().filter(|&(_, it)| matches!(it, state::THREAD | state::ENDED_THREAD)) {
            if !self.seen.contains(&block)
                && let Some(shared) = self.memory.block::<layout::Thread>(block)
                && let Some(id) = self.by_serial.get(&shared.process_serial.load(Relaxed))
                && let Some(process) = processes.all.get_mut(id)
            {
                let tid = shared.tid.load(Relaxed) as u32;
                let known = process.thread(tid).map(|known| known.id).filter(|id| !self.of_thread.contains_key(id));
                let thread = known.unwrap_or_else(|| process.add_thread(tid, started, builder).id);
                self.of_thread.insert(thread, block);
                self.seen.insert(block);
            }
        }
    }

    pub fn load_modules(&mut self, process: &mut Process, modules: &mut Modules) {
        let block = self.of_process.get(&process.id);
        let Some(shared) = block.and_then(|&block| self.memory.block::<layout::Process>(block)) else { return };
        shared.modules.drain(process.state != ProcessState::Running, |record| {
            match read_module(record, &self.memory) {
                Some(loaded) => {
                    let module = self.loaded.identify(&loaded, process.pid, modules);
                    process.space.add_loaded(loaded.addresses, loaded.bias, module, modules);
                }
                None => self.damaged_records += 1,
            }
        });
    }

    /// Frees a block that held `contents`.
    pub fn free<T: ?Sized>(&self, block: usize, contents: &T) {
        if self.may_free {
            self.memory.free(block, contents);
        }
    }

    pub fn free_thread(&mut self, thread: ThreadId) {
        if let Some(block) = self.of_thread.remove(&thread) {
            self.release::<layout::Thread>(block);
        }
    }

    pub fn free_process(&mut self, process: ProcessId) {
        if let Some(block) = self.of_process.remove(&process) {
            self.release::<layout::Process>(block);
            self.by_serial.retain(|_, other| *other != process);
        }
    }

    fn release<T: Shared>(&mut self, block: usize) {
        if let Some(contents) = self.memory.block::<T>(block) {
            self.free(block, contents);
        }
        self.seen.remove(&block);
    }
}

/// `None` means that the record is damaged.
fn read_module(record: &[Word], memory: &SharedMemory) -> Option<LoadedModule> {
    let (fields, path) = record.split_first_chunk::<{ module::PATH }>()?;
    let field = |index: usize| fields[index].load(Relaxed);
    let copy = (field(module::COPY) as usize).checked_sub(1).and_then(|block| {
        let words: &[Word] = memory.slice(block, field(module::COPY_WORDS) as usize)?;
        let bytes = words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
        memory.free(block, words);
        Some(bytes)
    });
    Some(LoadedModule {
        addresses: field(module::START)..field(module::END),
        bias: field(module::BIAS),
        fingerprint: field(module::FINGERPRINT),
        path: as_path(&text_of(path)).into(),
        copy,
    })
}
