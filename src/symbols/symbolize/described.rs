//! DWARF's scopes beside the functions that they stand for.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::placement::Placement;
use crate::model::names;
use crate::model::profile::FunctionId;
use crate::support::Address;
use crate::symbols::debuginfo::{ScopeId, Scopes};

/// The scopes that DWARF describes, with the function and the symbol of each one that has a name.
pub(super) struct Described<'a> {
    pub scopes: Scopes<'a>,
    pub entry_of: IndexVec<ScopeId, usize>,
    pub entries: Vec<Option<(FunctionId, &'a [u8])>>,
}

impl<'a> Described<'a> {
    pub fn function(&self, scope: ScopeId) -> Option<FunctionId> {
        self.entries[self.entry_of[scope]].map(|(function, _)| function)
    }

    pub fn symbol(&self, scope: ScopeId) -> Option<&'a [u8]> {
        self.entries[self.entry_of[scope]].map(|(_, symbol)| symbol)
    }

    /// Functions that the linker folded into one all claim its code. It goes to the one whose symbol names the body.
    pub fn keep_one_of_folded_functions(&mut self, placement: &Placement) {
        let mut keepers: FxHashMap<Address, ScopeId> = FxHashMap::default();
        let mut is_dropped: IndexVec<ScopeId, _> = index_vec![false; self.scopes.list.len()];
        for &(ref span, scope) in
            self.scopes.spans.iter().filter(|(_, scope)| self.scopes.list[*scope].parent.is_none())
        {
            let keeper = keepers.entry(span.start).or_insert(scope);
            if *keeper != scope {
                let dropped = if self.names_the_body(scope, span.start, placement) {
                    std::mem::replace(keeper, scope)
                } else {
                    scope
                };
                is_dropped[dropped] = true;
            }
        }
        for (id, scope) in self.scopes.list.iter_enumerated() {
            is_dropped[id] |= scope.parent.is_some_and(|parent| is_dropped[parent]);
        }
        self.scopes.spans.retain(|&(_, scope)| !is_dropped[scope]);
    }

    fn names_the_body(&self, scope: ScopeId, address: Address, placement: &Placement) -> bool {
        let (Some(symbol), Some(body)) = (self.symbol(scope), placement.owners.get(address)) else { return false };
        let name = names::without_clone_suffix(placement.binary.undecorated(placement.bodies[body].name).bytes());
        // GCC's DWARF has only the plain name of a static C++ function.
        name == symbol
            || (!names::is_mangled(symbol) && names::short(name).rsplit("::").next().map(str::as_bytes) == Some(symbol))
    }
}
