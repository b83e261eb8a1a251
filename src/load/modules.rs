//! Opens the modules of a capture, whether that was saved, imported or is still being recorded.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::formats::jit_map;
use crate::model::capture::{Capture, Module, ModuleId, UNKNOWN_CODE};
use crate::model::metric::DEFAULT_METRIC;
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

/// `origin` is where the module was when it ran, and `file` is where it is now, unless it is lost.
pub fn open_module<'a>(
    arena: &'a Arena,
    origin: &Path,
    file: Option<&Path>,
    debug_file: Option<&Path>,
) -> Result<Binary<'a>> {
    let Some(file) = file.filter(|file| !file.as_os_str().is_empty()) else {
        return Ok(Binary::without_file(arena, origin));
    };
    if jit_map::is_one(origin) {
        let mut binary = Binary::without_file(arena, origin);
        binary.add_names(jit_map::read(file)?);
        return Ok(binary);
    }
    Binary::open(arena, file, debug_file)
}

/// The addresses in one module that the stacks and the calls refer to.
pub fn addresses_in(capture: &Capture, module: ModuleId) -> impl Iterator<Item = Address> {
    let in_stacks = capture.stacks.iter().map(|(_, stack)| stack.top);
    let in_calls = capture.calls.iter().flat_map(|call| [call.returns_to, call.callee]);
    in_stacks.chain(in_calls).filter(move |code| code.module == module).map(|code| code.start)
}

/// The same capture with only the modules that it uses. The busiest program comes first.
pub fn with_used_modules(all: &Capture) -> Capture {
    let paths_of = |module: ModuleId| (&all.modules[module].path, &all.modules[module].origin);
    let mut used: IndexSet<_> = busiest_program(all).map(paths_of).into_iter().collect();
    let mut capture = Capture { rate: all.rate, ..Capture::default() };
    capture.add(all, |thread| Some(thread.run), |module| ModuleId::new(used.insert_full(paths_of(module)).0));
    let modules = used.into_iter().map(|(path, origin)| Module { path: path.clone(), origin: origin.clone() });
    Capture { modules: modules.collect(), ..capture }
}

/// By the first metric. The others only decide a tie.
fn busiest_program(capture: &Capture) -> Option<ModuleId> {
    let mut weights: FxHashMap<ModuleId, [f64; 2]> = FxHashMap::default();
    for sample in &capture.samples {
        let program = capture.threads[sample.thread].identity.as_ref()?.program;
        weights.entry(program).or_default()[usize::from(sample.metric != DEFAULT_METRIC)] += sample.weight;
    }
    let by_weight = |a: &(ModuleId, [f64; 2]), b: &(ModuleId, [f64; 2])| {
        a.1[0].total_cmp(&b.1[0]).then(a.1[1].total_cmp(&b.1[1])).then(a.0.cmp(&b.0))
    };
    weights.into_iter().max_by(by_weight).map(|(program, _)| program)
}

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
