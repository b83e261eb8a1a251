//! Call stacks as a prefix tree, so that stacks with the same callers share their memory.

use std::hash::Hash;
use std::ops::Index;

use index_vec::{IndexVec, index_vec};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

index_vec::define_index_type! { pub struct StackId = u32; }

/// A stack is its innermost entry on top of a shorter stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack<T> {
    /// It comes earlier in the list.
    pub caller: Option<StackId>,
    pub top: T,
}

#[derive(Clone, Debug)]
pub struct Stacks<T>(IndexSet<Stack<T>, FxBuildHasher>);

impl<T> Default for Stacks<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Copy + Eq + Hash> Stacks<T> {
    /// Equal stacks get the same id.
    pub fn push(&mut self, caller: Option<StackId>, top: T) -> StackId {
        StackId::new(self.0.insert_full(Stack { caller, top }).0)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Callers come before their callees.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StackId, Stack<T>)> + Clone {
        self.0.iter().enumerate().map(|(index, &stack)| (StackId::new(index), stack))
    }

    /// For each stack, whether it is one of `stacks` or lies beneath one.
    pub fn with_callers(&self, stacks: impl Iterator<Item = StackId>) -> IndexVec<StackId, bool> {
        let mut is_used = index_vec![false; self.len()];
        stacks.for_each(|stack| is_used[stack] = true);
        for (id, stack) in self.iter().rev() {
            if let Some(caller) = stack.caller {
                is_used[caller] |= is_used[id];
            }
        }
        is_used
    }

    /// A stack's entries, from the innermost outwards.
    pub fn entries(&self, id: StackId) -> impl Iterator<Item = T> {
        std::iter::successors(Some(id), |&id| self[id].caller).map(|id| self[id].top)
    }
}

impl<T> Index<StackId> for Stacks<T> {
    type Output = Stack<T>;

    fn index(&self, id: StackId) -> &Stack<T> {
        &self.0[id.index()]
    }
}
