//! Counted calls: those of code that was built with `-pg`, and with `--library-calls` those into libraries. The runtime
//! counts a call into a library by its callee's name, which is resolved here as the loader would.
//!
//! The counts of those calls are checked against the references that the runtime could not redirect, and against the
//! calls that samples show. A function that either of them reaches gets a call with a count of zero.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use goblin::elf::Elf;
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::capture::{Call, Code, ModuleId, ThreadId};
use crate::model::observation::{Fact, Observation};
use crate::record::collector::finder::VDSO;
use crate::record::collector::source::{Context, Source};
use crate::record::layout::{BY_NAME, UNCOUNTED, option, starts_a_region};
use crate::record::settings::Settings;
use crate::replay::{ActiveThread, AddressSpace, Builder, Modules, Process};
use crate::support::Address;

const PROFILING_HOOKS: [&str; 3] = ["mcount", "_mcount", "__fentry__"];
/// Its own calls are not meant to be counted.
const C_LIBRARY: [&str; 6] = ["libc.", "libc-", "libpthread.", "libpthread-", "libdl.", "libdl-"];
/// Neither are calls from or into these.
const LOADER_AND_RUNTIME: [&str; 3] = ["ld-", VDSO, "gmonr-runtime"];

#[derive(Default)]
struct Calls {
    by_module: FxHashMap<ModuleId, Symbols>,
    counts_library_calls: bool,
    /// The return addresses of the counted calls.
    counted_sites: FxHashSet<Code>,
    /// Each program with the library functions that it was seen to call, and with those that it can call uncounted.
    counted: FxHashSet<(Option<ModuleId>, Code)>,
    unredirected: IndexMap<(Option<ModuleId>, Code), ThreadId>,
    /// The return address and the callee of each call into a library that is on a sample's stack.
    sampled: IndexMap<(Code, Code), ThreadId>,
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
    Some(Box::new(Calls { counts_library_calls: settings.counts_library_calls, ..Calls::default() }))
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
        if self.counts_library_calls {
            self.note_sampled_calls(thread.id, space.program, &replay.builder, modules);
        }
        for (index, block) in blocks.thread(thread.id).iter().flat_map(|shared| &shared.tables).enumerate() {
            let Some(block) = (block.load(Acquire) as usize).checked_sub(1) else { return };
            let Some(table) = blocks.memory.table(block, index) else {
                losses.damaged_records += 1;
                return;
            };
            for call in table[1..].iter().filter(|call| call.callee.load(Acquire) != 0) {
                let [returns_to, callee, count] =
                    [&call.returns_to, &call.callee, &call.count].map(|it| it.load(Relaxed));
                let place = space.locate_counted(callee & !BY_NAME, modules);
                let site = (returns_to != UNCOUNTED).then(|| space.locate_counted(returns_to, modules));
                self.counted_sites.extend(site.filter(|_| self.counts_library_calls));
                let is_by_name = callee & BY_NAME != 0;
                if let Some(site) = site.filter(|_| is_by_name && self.starts_a_region(place, modules)) {
                    let (frames, fact) =
                        (vec![Code::at(site.module, site.start.wrapping_sub(1))], Fact::Regions { count });
                    replay.builder.add_observation(Observation { thread: thread.id, frames, seconds: 0.0, fact });
                }
                if is_by_name && !self.counts_library_calls {
                    continue;
                }
                let callee = if is_by_name { self.callee_named_at(place, space, modules) } else { Some(place) };
                match (site, callee) {
                    (Some(returns_to), Some(callee)) => {
                        replay.builder.add_call(Call { thread: thread.id, returns_to, callee, count });
                        self.counted.extend(is_by_name.then_some((space.program, callee)));
                    }
                    (None, Some(callee)) => _ = self.unredirected.insert((space.program, callee), thread.id),
                    (_, None) => {}
                }
            }
            blocks.free(block, table);
        }
    }

    fn finish(&mut self, context: &mut Context) {
        context.losses.uncounted_modules = context.blocks.memory.head().uncounted_modules.load(Relaxed);
        let unredirected = self.unredirected.iter().filter(|(function, _)| self.counted.contains(function));
        let sampled = self.sampled.iter().filter(|((site, _), _)| !self.counted_sites.contains(site));
        let unredirected = unredirected.map(|(&(_, callee), &thread)| (thread, callee));
        let returns_to = Code::at(context.replay.modules.unknown, 0);
        for (thread, callee) in unredirected.chain(sampled.map(|(&(_, callee), &thread)| (thread, callee))) {
            context.replay.builder.add_call(Call { thread, returns_to, callee, count: 0 });
        }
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
    fn note_sampled_calls(
        &mut self,
        thread: ThreadId,
        program: Option<ModuleId>,
        builder: &Builder,
        modules: &Modules,
    ) {
        let is_one_of = |code: Code, names: &[&str]| {
            let file = &modules.files[code.module];
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            file.bytes().is_none() || names.iter().any(|start| name.starts_with(start))
        };
        let mut seen = FxHashSet::default();
        for sample in builder.samples_of(thread) {
            let outwards = std::iter::successors(Some(sample.stack), |&stack| builder.stacks[stack].caller);
            for stack in outwards.take_while(|&stack| seen.insert(stack)).map(|stack| builder.stacks[stack]) {
                // The outermost frame is the start-up code.
                let Some(caller) = stack.caller.map(|it| builder.stacks[it]).filter(|it| it.caller.is_some()) else {
                    break;
                };
                let (call, callee) = (caller.top, stack.top);
                let leads_into_a_library = call.module != callee.module && Some(callee.module) != program;
                if leads_into_a_library
                    && !is_one_of(call, &C_LIBRARY)
                    && ![call, callee].into_iter().any(|end| is_one_of(end, &LOADER_AND_RUNTIME))
                    && !self.symbols(callee.module, modules).counts_its_calls
                {
                    self.sampled.insert((Code::at(call.module, call.start.wrapping_add(1)), callee), thread);
                }
            }
        }
    }

    fn symbols(&mut self, module: ModuleId, modules: &Modules) -> &Symbols {
        let read = || modules.files[module].bytes().and_then(Symbols::of).unwrap_or_default();
        self.by_module.entry(module).or_insert_with(read)
    }

    fn starts_a_region(&mut self, name: Code, modules: &Modules) -> bool {
        self.symbols(name.module, modules).imports.get(&name.start).is_some_and(|name| starts_a_region(name.as_bytes()))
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
