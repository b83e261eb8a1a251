//! What a module's DWARF describes: how much of it is read, its scopes' functions, and the frame of each byte.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::bodies::LinkedBodyId;
use super::placement::Placement;
use crate::model::names;
use crate::model::profile::{BodyId, FrameId, FunctionId};
use crate::support::Address;
use crate::support::ranges::{RangeMap, Span};
use crate::symbols::debuginfo::{ScopeId, Scopes};

/// How much of the debug information is read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Coverage {
    /// Only the code that was sampled, which is quick. Calls are left out, and what else was inlined is unknown.
    Sampled,
    /// Also the code that made or took a counted call.
    Used,
    /// All of it, so it is known what was inlined and what has a body.
    Whole,
    /// The same, and inlined copies that never ran get frames too.
    EveryCopy,
}

#[derive(Clone, Copy)]
pub struct Detail {
    pub coverage: Coverage,
    /// Whether locations get their source lines.
    pub lines: bool,
}

impl Detail {
    pub const FUNCTIONS: Self = Self { coverage: Coverage::Whole, lines: false };
    pub const LINES: Self = Self { coverage: Coverage::Whole, lines: true };
    pub const INLINED_COPIES: Self = Self { coverage: Coverage::EveryCopy, lines: false };
}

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
        for &(ref span, scope) in self.scopes.spans_of_bodies() {
            let keeper = keepers.entry(span.start).or_insert(scope);
            if *keeper != scope {
                let is_better = self.names_the_body(scope, span.start, placement);
                is_dropped[if is_better { std::mem::replace(keeper, scope) } else { scope }] = true;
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

/// Which frame each byte of the code in use belongs to.
pub(super) struct Frames {
    /// Each body in the profile, with its own frame.
    pub roots: IndexVec<LinkedBodyId, Option<(BodyId, FrameId)>>,
    pub innermost: RangeMap<ScopeId>,
    /// The body that holds a scope, and the scope's frame or the nearest one around it.
    pub of_scope: IndexVec<ScopeId, Option<(LinkedBodyId, FrameId)>>,
}

impl Frames {
    pub fn body(&self, body: LinkedBodyId) -> Option<BodyId> {
        self.roots[body].map(|(body, _)| body)
    }

    /// Part of a body's code, cut wherever the innermost frame changes.
    pub fn split(&self, body: LinkedBodyId, span: Span) -> impl Iterator<Item = (Span, FrameId)> {
        self.innermost.split(span).filter_map(move |(span, scope)| match scope.and_then(|scope| self.of_scope[scope]) {
            Some((host, frame)) if host == body => Some((span, frame)),
            _ => Some((span, self.roots[body]?.1)),
        })
    }
}
