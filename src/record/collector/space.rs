//! Turns a process's addresses into places in modules.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use procfs::process::{MMPermissions, MMapPath, Process};

use super::modules::{Announced, Modules};
use super::shared::{SharedMemory, text_of};
use crate::formats::perf::record::Mapping;
use crate::model::capture::{Code, ModuleId};
use crate::record::layout::{Word, module};
use crate::support::text::as_path;

/// Generated code is in no module, and would otherwise have the map read for each of its samples.
const PAUSE_AFTER_A_VAIN_SEARCH: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
struct Region {
    end: u64,
    bias: u64,
    module: ModuleId,
    /// The runtime is a better witness than the kernel, since it has seen the contents.
    is_announced: bool,
}

#[derive(Default)]
pub struct AddressSpace {
    /// By their start.
    regions: BTreeMap<u64, Region>,
    /// Ranges that two modules have had in turn, so that a count does not tell whose it is.
    reused: Vec<Range<u64>>,
    pub program: Option<ModuleId>,
    /// Those that the runtime has announced, in the loader's order.
    pub announced: IndexSet<ModuleId>,
    pub generated: Option<ModuleId>,
    pid: Option<u32>,
    next_search: Option<Instant>,
}

/// The code in a process's map, as the kernel's sampler would have reported it.
pub fn mappings_of(pid: u32) -> Vec<Mapping> {
    let maps = Process::new(pid.cast_signed()).and_then(|process| process.maps());
    let code = maps.into_iter().flatten().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    let mappings = code.filter_map(|map| {
        let path = match map.pathname {
            MMapPath::Path(path) => path,
            MMapPath::Vdso => "[vdso]".into(),
            _ => return None,
        };
        let (addresses, inode) = (map.address.0..map.address.1, Some(map.inode));
        Some(Mapping { pid, addresses, file_offset: map.offset, path, inode, build_id: None, is_kernel: false })
    });
    mappings.collect()
}

impl AddressSpace {
    pub fn of(pid: Option<u32>) -> Self {
        Self { pid, ..Self::default() }
    }

    pub fn forked(&self, pid: u32) -> Self {
        Self { regions: self.regions.clone(), program: self.program, ..Self::of(Some(pid)) }
    }

    /// Takes in a record of the runtime's. `None` means that it is damaged.
    pub fn add_announced(&mut self, record: &[Word], memory: &SharedMemory, modules: &mut Modules) -> Option<()> {
        let (fields, path) = record.split_first_chunk::<{ module::PATH }>()?;
        let field = |index: usize| fields[index].load(Relaxed);
        let copy = (field(module::COPY) as usize).checked_sub(1).and_then(|block| {
            let words: &[Word] = memory.slice(block, field(module::COPY_WORDS) as usize)?;
            let bytes = words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
            memory.free(block, words);
            Some(bytes)
        });
        let (start, path) = (field(module::START), as_path(&text_of(path)).into());
        let id = modules.announced(Announced { start, fingerprint: field(module::FINGERPRINT), path, copy }, self.pid);
        // The kernel takes the loader for the program if that is what was run.
        if self.announced.is_empty() && id != modules.unknown {
            self.program = Some(id);
        }
        self.announced.insert(id);
        self.add(start, Region { end: field(module::END), bias: field(module::BIAS), module: id, is_announced: true });
        Some(())
    }

    pub fn add_mapped(&mut self, mapping: &Mapping, modules: &mut Modules) {
        let Range { start, end } = mapping.addresses;
        if self.overlapping(start..end).any(|(_, region)| region.is_announced) {
            return;
        }
        let placed = modules.mapped(mapping).and_then(|module| match modules.files[module].bytes() {
            Some(_) => Some((module, modules.files[module].segments.address_of_code(mapping.file_offset)?)),
            None => Some((module, mapping.file_offset)),
        });
        match placed {
            Some((module, address)) => {
                self.program.get_or_insert(module);
                self.add(start, Region { end, bias: start.wrapping_sub(address), module, is_announced: false });
            }
            None => _ = self.remove(start..end),
        }
    }

    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Region)> {
        let before_the_end = self.regions.range(..range.end).rev().map(|(&start, &region)| (start, region));
        before_the_end.take_while(move |(_, region)| region.end > range.start)
    }

    pub fn has_any_of(&self, range: Range<u64>) -> bool {
        self.overlapping(range).next().is_some()
    }

    fn remove(&mut self, range: Range<u64>) -> Vec<(u64, Region)> {
        let removed: Vec<_> = self.overlapping(range).collect();
        for (start, _) in &removed {
            self.regions.remove(start);
        }
        removed
    }

    fn add(&mut self, start: u64, region: Region) {
        for (other_start, other) in self.remove(start..region.end) {
            if other.is_announced && other != region {
                self.reused.push(start.max(other_start)..region.end.min(other.end));
            }
        }
        self.regions.insert(start, region);
    }

    pub fn locate(&mut self, address: u64, modules: &mut Modules) -> Code {
        let found = self.known(address).or_else(|| self.search(address, modules));
        found.unwrap_or_else(|| Code::at(*self.generated.get_or_insert_with(|| modules.generated()), address))
    }

    /// For an address that has been counted over the whole life of a thread.
    pub fn locate_counted(&mut self, address: u64, modules: &mut Modules) -> Code {
        match self.reused.iter().any(|range| range.contains(&address)) {
            true => Code::at(modules.unknown, 0),
            false => self.locate(address, modules),
        }
    }

    pub fn known(&self, address: u64) -> Option<Code> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address < region.end).then(|| Code::at(region.module, address.wrapping_sub(region.bias)))
    }

    /// Finds a plug-in that nobody has told of yet.
    fn search(&mut self, address: u64, modules: &mut Modules) -> Option<Code> {
        if self.next_search.is_some_and(|next| Instant::now() < next) {
            return None;
        }
        if let Some(mapping) = mappings_of(self.pid?).iter().find(|mapping| mapping.addresses.contains(&address)) {
            self.add_mapped(mapping, modules);
        }
        self.next_search = self.known(address).is_none().then(|| Instant::now() + PAUSE_AFTER_A_VAIN_SEARCH);
        self.known(address)
    }
}
