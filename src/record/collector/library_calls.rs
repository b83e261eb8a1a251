//! Finds the function that a call into a library has reached. The runtime counts such a call by its callee's name.

use goblin::elf::Elf;
use rustc_hash::FxHashMap;

use super::modules::Modules;
use super::space::AddressSpace;
use crate::model::capture::{Code, ModuleId};
use crate::support::Address;

const PROFILING_HOOKS: [&str; 3] = ["mcount", "_mcount", "__fentry__"];

#[derive(Default)]
pub struct Linker {
    by_module: FxHashMap<ModuleId, Symbols>,
}

#[derive(Default)]
struct Symbols {
    exports: FxHashMap<String, Address>,
    /// By the address of their name.
    imports: FxHashMap<Address, String>,
    counts_its_calls: bool,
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

impl Linker {
    fn symbols(&mut self, module: ModuleId, modules: &Modules) -> &Symbols {
        let read = || modules.files[module].bytes().and_then(Symbols::of).unwrap_or_default();
        self.by_module.entry(module).or_insert_with(read)
    }

    /// As for the loader, the first module that has the name wins. `None` if that counts its calls itself.
    pub fn callee_named_at(&mut self, name: Code, space: &AddressSpace, modules: &Modules) -> Option<Code> {
        let name = self.symbols(name.module, modules).imports.get(&name.start)?.clone();
        for &module in space.announced.iter().filter(|&&module| module != modules.runtime) {
            let symbols = self.symbols(module, modules);
            if let Some(&address) = symbols.exports.get(&name) {
                return (!symbols.counts_its_calls).then_some(Code::at(module, address));
            }
        }
        None
    }
}
