//! Turns one process's addresses into places in modules.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;

use super::modules::Modules;
use crate::formats::perf::record::Mapping;
use crate::model::capture::{Code, ModuleId};

#[derive(Clone, Copy, PartialEq)]
struct Region {
    end: u64,
    /// What the loader added to the linker's addresses.
    bias: u64,
    module: ModuleId,
    /// Whether the runtime reported it. That has seen the contents, so it overrules the kernel's record of a file.
    is_verified: bool,
}

#[derive(Default)]
pub struct AddressSpace {
    pid: Option<u32>,
    /// By their start.
    regions: BTreeMap<u64, Region>,
    /// Ranges that two modules have had in turn, so that a count does not tell whose it is.
    reused: Vec<Range<u64>>,
    pub program: Option<ModuleId>,
    /// The modules that the runtime has reported, in the loader's order.
    pub loaded: IndexSet<ModuleId>,
    /// The module for code that is in no file, once any has been met.
    pub generated: Option<ModuleId>,
}

impl AddressSpace {
    pub fn of(pid: Option<u32>) -> Self {
        Self { pid, ..Self::default() }
    }

    pub fn forked(&self, pid: u32) -> Self {
        Self { regions: self.regions.clone(), program: self.program, ..Self::of(Some(pid)) }
    }

    /// Adds a whole module, as the runtime reports it. A module that had any of these addresses is gone altogether.
    pub fn add_loaded(&mut self, addresses: Range<u64>, bias: u64, module: ModuleId, modules: &Modules) {
        // The kernel takes the loader for the program if that is what was run.
        if self.loaded.is_empty() && module != modules.unknown {
            self.program = Some(module);
        }
        self.loaded.insert(module);
        let region = Region { end: addresses.end, bias, module, is_verified: true };
        for (start, old) in self.remove_overlapping(addresses.clone()) {
            if old.is_verified && old != region {
                self.reused.push(start.max(addresses.start)..old.end.min(addresses.end));
            }
        }
        self.regions.insert(addresses.start, region);
    }

    /// Adds code that the kernel has mapped. The first file is the program.
    pub fn add_mapping(&mut self, mapping: &Mapping, modules: &mut Modules) {
        let file = self.add_region(mapping, modules);
        self.program = self.program.or(file);
    }

    /// Of what was there before, the parts on either side remain. Returns the module, if the mapping is of a file.
    fn add_region(&mut self, mapping: &Mapping, modules: &mut Modules) -> Option<ModuleId> {
        let Range { start, end } = mapping.addresses;
        if self.overlapping(start..end).any(|(_, region)| region.is_verified) {
            return None;
        }
        // A program is never unloaded. So this is its own code, which it has copied, as onto huge pages.
        let place = place_in_a_file(mapping, modules);
        if place.is_none() && self.overlapping(start..end).any(|(_, region)| Some(region.module) == self.program) {
            return None;
        }
        for (old_start, old) in self.remove_overlapping(start..end) {
            if old_start < start {
                self.regions.insert(old_start, Region { end: start, ..old });
            }
            if old.end > end {
                self.regions.insert(end, old);
            }
        }
        let (module, linked_at) = place.unwrap_or_else(|| (self.generated(modules), start));
        self.regions.insert(start, Region { end, bias: start.wrapping_sub(linked_at), module, is_verified: false });
        place.map(|_| module)
    }

    fn generated(&mut self, modules: &mut Modules) -> ModuleId {
        *self.generated.get_or_insert_with(|| modules.add_generated())
    }

    /// Call it when the process has ended, since a JIT compiler adds to its map until then.
    pub fn name_generated_code(&self, was_running: bool, modules: &mut Modules) {
        if let Some((generated, pid)) = self.generated.zip(self.pid)
            && let Some(map) = modules.finder.jit_map_of(pid, was_running)
        {
            modules.files[generated] = map;
        }
    }

    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Region)> {
        let before_the_end = self.regions.range(..range.end).rev().map(|(&start, &region)| (start, region));
        before_the_end.take_while(move |(_, region)| region.end > range.start)
    }

    pub fn has_code_in(&self, range: Range<u64>) -> bool {
        self.overlapping(range).next().is_some()
    }

    fn remove_overlapping(&mut self, range: Range<u64>) -> Vec<(u64, Region)> {
        let removed: Vec<_> = self.overlapping(range).collect();
        for (start, _) in &removed {
            self.regions.remove(start);
        }
        removed
    }

    /// Looks only at the modules that are known already.
    pub fn known(&self, address: u64) -> Option<Code> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address < region.end).then(|| Code::at(region.module, address.wrapping_sub(region.bias)))
    }

    /// An unknown address is in a plug-in that nobody has reported yet, or else in generated code.
    pub fn locate(&mut self, address: u64, modules: &mut Modules) -> Code {
        if let Some(code) = self.known(address) {
            return code;
        }
        if let Some(mapping) = self.pid.and_then(|pid| modules.finder.mapping_at(pid, address)) {
            // It cannot name the program: just after `exec`, the record of that mapping may still be on its way.
            self.add_region(&mapping, modules);
        }
        self.known(address).unwrap_or_else(|| Code::at(self.generated(modules), address))
    }

    /// For an address that has been counted over the whole life of a thread.
    pub fn locate_counted(&mut self, address: u64, modules: &mut Modules) -> Code {
        if self.reused.iter().any(|range| range.contains(&address)) {
            return Code::at(modules.unknown, 0);
        }
        self.locate(address, modules)
    }
}

/// The module that a mapping shows, and the linker's address for the start of the mapping.
fn place_in_a_file(mapping: &Mapping, modules: &mut Modules) -> Option<(ModuleId, u64)> {
    let file = modules.finder.file_of(mapping)?;
    let linked_at = match file.metadata() {
        Some(_) => file.segments.address_of_code(mapping.file_offset)?,
        None => mapping.file_offset,
    };
    Some((modules.add(file), linked_at))
}
