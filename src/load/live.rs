//! Opens the modules of a program that still runs, and keeps them from one copy of its samples to the next.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::modules::{addresses_in, open_module, with_used_modules};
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
        let mut capture = with_used_modules(so_far);
        if capture.modules.is_empty() {
            capture.modules.push(Module { path: PathBuf::new(), origin: UNKNOWN_CODE.into() });
        }
        let modules = capture.modules.indices().map(|module| self.open(&capture, module)).collect();
        (capture, modules)
    }

    fn open(&mut self, capture: &Capture, id: ModuleId) -> OpenModule<'a> {
        let Module { path, origin } = &capture.modules[id];
        if let Some(known) = self.known.get(origin) {
            return known.clone();
        }
        let open = |debug_file| open_module(self.arena, origin, Some(path), debug_file).ok();
        let opened = open(self.debug_file.filter(|_| id == 0)).or_else(|| open(None));
        let mut binary = opened.unwrap_or_else(|| Binary::without_file(self.arena, origin));
        let has_symbols = binary.has_symbols();
        binary.name_stripped_code(addresses_in(capture, id));
        let debug = DebugInfo::new(&binary);
        let module = Rc::new((binary, debug));
        if has_symbols {
            self.known.insert(origin.clone(), module.clone());
        }
        module
    }
}
