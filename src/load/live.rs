//! Opens the modules of a program that still runs, and keeps them from one copy of its samples to the next.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::model::capture::{Capture, Module, ModuleId, UNKNOWN_CODE};
use crate::support::arena::Arena;
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

pub type OpenModule<'a> = Rc<(Binary<'a>, DebugInfo<'a>)>;

pub struct LiveModules<'a> {
    arena: &'a Arena,
    /// The program's.
    debug_file: Option<&'a Path>,
    /// Only those with symbols, since stripped code is named where it has samples.
    known: FxHashMap<PathBuf, OpenModule<'a>>,
}

impl<'a> LiveModules<'a> {
    pub fn new(arena: &'a Arena, debug_file: Option<&'a Path>) -> Self {
        Self { arena, debug_file, known: FxHashMap::default() }
    }

    /// The same samples with only the modules that they use, the busiest program first, and those modules.
    pub fn open_for(&mut self, so_far: &Capture) -> (Capture, Vec<OpenModule<'a>>) {
        let mut used: IndexSet<ModuleId> = busiest_program(so_far).into_iter().collect();
        let mut capture = Capture { rate: so_far.rate, ..Capture::default() };
        capture.add(so_far, |_| Some(0), |module| ModuleId::new(used.insert_full(module).0));
        capture.modules = used.into_iter().map(|module| so_far.modules[module].clone()).collect();
        if capture.modules.is_empty() {
            capture.modules.push(Module { path: UNKNOWN_CODE.into(), origin: UNKNOWN_CODE.into() });
        }
        let modules = capture.modules.indices().map(|module| self.open(&capture, module)).collect();
        (capture, modules)
    }

    fn open(&mut self, capture: &Capture, id: ModuleId) -> OpenModule<'a> {
        let path = &capture.modules[id].path;
        if let Some(known) = self.known.get(path) {
            return known.clone();
        }
        let open = |debug_file| Binary::open(self.arena, path, debug_file).ok();
        let opened = path.is_absolute().then(|| open(self.debug_file.filter(|_| id == 0)).or_else(|| open(None)));
        let mut binary = opened.flatten().unwrap_or_else(|| Binary::without_file(self.arena, path));
        let has_symbols = binary.has_symbols();
        let in_use = capture.stacks.iter().map(|(_, stack)| stack.top).filter(|code| code.module == id);
        binary.name_stripped_code(in_use.map(|code| code.start));
        let debug = DebugInfo::new(&binary);
        let module = Rc::new((binary, debug));
        if has_symbols {
            self.known.insert(path.clone(), module.clone());
        }
        module
    }
}

fn busiest_program(capture: &Capture) -> Option<ModuleId> {
    let mut samples: FxHashMap<ModuleId, f64> = FxHashMap::default();
    for sample in capture.main_samples() {
        *samples.entry(capture.threads[sample.thread].identity.as_ref()?.program).or_default() += sample.weight;
    }
    samples.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(program, _)| program)
}
