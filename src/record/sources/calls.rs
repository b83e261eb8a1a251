//! Counted calls: those of code that was built with `-pg`, and with `--library-calls` those into libraries. The runtime
//! counts a call into a library by its callee's name, which is resolved here as the loader would.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use goblin::elf::Elf;
use rustc_hash::FxHashMap;

use crate::model::capture::{Call, Code, ModuleId};
use crate::record::collector::finder::VDSO;
use crate::record::collector::source::{Context, Source};
use crate::record::layout::{BY_NAME, option};
use crate::record::settings::Settings;
use crate::replay::{ActiveThread, AddressSpace, Modules, Process};
use crate::support::Address;

const PROFILING_HOOKS: [&str; 3] = ["mcount", "_mcount", "__fentry__"];

#[derive(Default)]
struct Calls {
    by_module: FxHashMap<ModuleId, Symbols>,
}

#[derive(Default)]
struct Symbols {
    exports: FxHashMap<String, Address>,
    /// By the address of their name.
    imports: FxHashMap<Address, String>,
    counts_its_calls: bool,
}

pub fn start(settings: &Settings, context: &mut Context) -> Option<Box<dyn Source>> {
    if settings.counts_library_calls {
        context.blocks.memory.head().options.fetch_or(option::COUNTS_LIBRARY_CALLS, Relaxed);
    }
    Some(Box::new(Calls::default()))
}

impl Source for Calls {
    fn drain(&mut self, process: &mut Process, context: &mut Context) {
        if let Some(shared) = context.blocks.process(process.id).filter(|_| process.space.program.is_some()) {
            let counts_calls = shared.counts_calls.load(Relaxed) != 0;
            context.program_of(process).counts_calls |= counts_calls;
        }
    }

    fn close_thread(&mut self, thread: &ActiveThread, process: &mut Process, context: &mut Context) {
        let Context { blocks, replay, losses, .. } = context;
        let (space, modules) = (&mut process.space, &mut replay.modules);
        for (index, block) in blocks.thread(thread.id).iter().flat_map(|shared| &shared.tables).enumerate() {
            let Some(block) = (block.load(Acquire) as usize).checked_sub(1) else { return };
            let Some(table) = blocks.memory.table(block, index) else {
                losses.damaged_records += 1;
                return;
            };
            for call in table[1..].iter().filter(|call| call.callee.load(Acquire) != 0) {
                let returns_to = space.locate_counted(call.returns_to.load(Relaxed), modules);
                let (callee, count) = (call.callee.load(Relaxed), call.count.load(Relaxed));
                let place = space.locate_counted(callee & !BY_NAME, modules);
                let callee =
                    if callee & BY_NAME == 0 { Some(place) } else { self.callee_named_at(place, space, modules) };
                if let Some(callee) = callee {
                    replay.builder.add_call(Call { thread: thread.id, returns_to, callee, count });
                }
            }
            blocks.free(block, table);
        }
    }

    fn finish(&mut self, context: &mut Context) {
        context.losses.uncounted_modules = context.blocks.memory.head().uncounted_modules.load(Relaxed);
    }
}

impl Symbols {
    fn of(bytes: &[u8]) -> Option<Self> {
        let (elf, mut symbols) = (Elf::parse(bytes).ok()?, Self::default());
        let names = elf.dynamic.as_ref()?.dyns.iter().find(|it| it.d_tag == goblin::elf::dynamic::DT_STRTAB)?.d_val;
        for (index, symbol) in elf.dynsyms.iter().enumerate() {
            let name = elf.dynstrtab.get_at(symbol.st_name)?;
            let is_an_old_version =
                elf.versym.as_ref().and_then(|all| all.get_at(index)).is_some_and(|it| it.is_hidden());
            if symbol.st_shndx == 0 {
                symbols.counts_its_calls |= PROFILING_HOOKS.contains(&name);
                symbols.imports.insert(names.wrapping_add(symbol.st_name as u64), name.into());
            } else if !is_an_old_version || !symbols.exports.contains_key(name) {
                symbols.exports.insert(name.into(), symbol.st_value);
            }
        }
        Some(symbols)
    }
}

impl Calls {
    fn symbols(&mut self, module: ModuleId, modules: &Modules) -> &Symbols {
        let read = || modules.files[module].bytes().and_then(Symbols::of).unwrap_or_default();
        self.by_module.entry(module).or_insert_with(read)
    }

    /// As for the loader, the first module that has the name wins. `None` if that counts its calls itself.
    fn callee_named_at(&mut self, name: Code, space: &AddressSpace, modules: &Modules) -> Option<Code> {
        let name = self.symbols(name.module, modules).imports.get(&name.start)?.clone();
        // The loader does not search the vDSO, although that has some of the C library's names.
        let is_searched =
            |module: ModuleId| Some(module) != modules.runtime && !modules.files[module].path.ends_with(VDSO);
        for module in space.loaded.iter().copied().filter(|&module| is_searched(module)) {
            let symbols = self.symbols(module, modules);
            if let Some(&address) = symbols.exports.get(&name) {
                return (!symbols.counts_its_calls).then_some(Code::at(module, address));
            }
        }
        None
    }
}
