//! What machine code does, in terms that hold for every processor.

use crate::support::Address;
use crate::support::ranges::Span;

/// By DWARF's number.
pub type Register = usize;

/// Bytes that read as a call or a jump. On x86 they may be parts of other instructions, so check the target.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub span: Span,
    pub target: Target,
    pub is_call: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Direct(Address),
    /// Read from this fixed address, as a library function's is from the offset table.
    Slot(Address),
    Computed,
}

/// Code that only jumps through a slot of the offset table.
pub struct Stub {
    pub start: Address,
    pub slot: Address,
}

/// One instruction, as far as it matters for finding callers.
pub struct Step {
    pub end: Address,
    pub flow: Flow,
    /// In the order in which they happen. A call has those that remain once it has returned.
    pub effects: Vec<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    Call(Target),
    Jump(Target),
    /// A conditional jump.
    Fork(Address),
    Return,
    Trap,
}

/// A change to a whole general register, or to a word of memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Add {
        to: Register,
        from: Register,
        amount: i64,
    },
    Load {
        to: Register,
        base: Register,
        offset: i64,
    },
    Store {
        from: Register,
        base: Register,
        offset: i64,
    },
    Mask {
        register: Register,
        mask: u64,
    },
    /// The register gets a value that is not followed.
    Forget(Register),
}
