//! Turns a process's addresses into places in modules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use index_vec::IndexVec;
use procfs::process::{MMPermissions, MMapPath, Process};
use rustc_hash::FxHashMap;

use super::shared::text_of;
use crate::model::capture::{CUT_STACK, Code, ModuleId, UNKNOWN_CODE};
use crate::record::files::{ModuleFile, stamp_of};
use crate::record::layout::{self, MAX_MODULES};
use crate::support::text::as_path;

/// Generated code is in no module, and would otherwise have the map read for each of its samples.
const PAUSE_AFTER_A_VAIN_LOOK: Duration = Duration::from_millis(200);
pub const VDSO: &str = "linux-vdso.so.1";

/// The modules of all processes.
pub struct Modules {
    pub files: IndexVec<ModuleId, ModuleFile>,
    by_path_and_stamp: FxHashMap<(PathBuf, u64), ModuleId>,
    pub unknown: ModuleId,
    pub cut: ModuleId,
    pub runtime: ModuleId,
    vdso: ModuleId,
}

impl Modules {
    /// `vdso` is a copy of the code that the kernel puts in every process.
    pub fn new(runtime: &Path, vdso: &Path) -> Self {
        let mut files = IndexVec::new();
        let [unknown, cut] = [UNKNOWN_CODE, CUT_STACK].map(|name| files.push(ModuleFile::absent(name)));
        let vdso = files.push(ModuleFile::as_it_is(vdso).passing());
        let mut modules = Self { files, by_path_and_stamp: FxHashMap::default(), unknown, cut, runtime: unknown, vdso };
        modules.runtime = modules.find_current(runtime);
        modules
    }

    fn find_current(&mut self, path: &Path) -> ModuleId {
        self.find(path, path.metadata().map_or(0, |metadata| stamp_of(&metadata)))
    }

    fn find(&mut self, path: &Path, stamp: u64) -> ModuleId {
        if path == Path::new(VDSO) {
            return self.vdso;
        }
        if let Some(&known) = self.by_path_and_stamp.get(&(path.into(), stamp)) {
            return known;
        }
        let real = path.canonicalize().unwrap_or(path.into());
        let open = || self.files.push(ModuleFile::open(&real, stamp));
        let module = *self.by_path_and_stamp.entry((real.clone(), stamp)).or_insert_with(open);
        self.by_path_and_stamp.insert((path.into(), stamp), module);
        module
    }
}

struct Mapping {
    end: u64,
    bias: u64,
    module: ModuleId,
}

#[derive(Default)]
pub struct AddressSpace {
    /// By their start.
    mappings: BTreeMap<u64, Mapping>,
    pub program: Option<ModuleId>,
    listed: usize,
    /// The process whose map in `/proc` may be consulted.
    pid: Option<i32>,
    next_look: Option<Instant>,
}

impl AddressSpace {
    pub fn of(pid: Option<i32>) -> Self {
        Self { pid, ..Self::default() }
    }

    /// Takes in what the runtime has added to its list.
    pub fn update(&mut self, list: &layout::Modules, modules: &mut Modules) {
        let count = list.count.load(Relaxed) as usize;
        // Plug-ins that the list has no room for may share addresses, so they stay unknown.
        if count > MAX_MODULES {
            self.pid = None;
        }
        for entry in list.list.iter().take(count).skip(self.listed) {
            let end = entry.end.load(Acquire);
            if end == 0 {
                break;
            }
            let module = modules.find(&as_path(&text_of(&entry.path)), entry.stamp.load(Relaxed));
            self.add(entry.start.load(Relaxed), Mapping { end, bias: entry.bias.load(Relaxed), module });
            self.program.get_or_insert(module);
            self.listed += 1;
        }
    }

    fn add(&mut self, start: u64, mapping: Mapping) {
        self.mappings.retain(|&other_start, other| other.end <= start || other_start >= mapping.end);
        self.mappings.insert(start, mapping);
    }

    pub fn locate(&mut self, address: u64, modules: &mut Modules) -> Code {
        let found = self.known(address).or_else(|| self.look_for(address, modules));
        found.unwrap_or(Code::at(modules.unknown, 0))
    }

    pub fn known(&self, address: u64) -> Option<Code> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end).then(|| Code::at(mapping.module, address.wrapping_sub(mapping.bias)))
    }

    /// Finds a plug-in that the runtime has not met yet.
    fn look_for(&mut self, address: u64, modules: &mut Modules) -> Option<Code> {
        if self.next_look.is_some_and(|next| Instant::now() < next) {
            return None;
        }
        self.next_look = Some(Instant::now() + PAUSE_AFTER_A_VAIN_LOOK);
        let maps = Process::new(self.pid?).ok()?.maps().ok()?;
        let found = maps.iter().find(|map| (map.address.0..map.address.1).contains(&address))?;
        let (MMapPath::Path(path), true) = (&found.pathname, found.perms.contains(MMPermissions::EXECUTE)) else {
            return None;
        };
        let (module, (start, end)) = (modules.find_current(path), found.address);
        let bias = start.wrapping_sub(modules.files[module].address_of_code(found.offset)?);
        self.add(start, Mapping { end, bias, module });
        self.next_look = None;
        self.known(address)
    }
}
