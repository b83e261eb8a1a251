//! What each counter counts.

use crate::support::Address;

/// Instructions that run one after another. A block without any counts the times that control takes one way.
#[derive(Clone, Debug)]
pub struct BasicBlock {
    pub address: Address,
    /// Of each instruction.
    pub lengths: Box<[u8]>,
    pub ending: Ending,
}

/// Where control goes from the end of a block, if the block's count tells that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Other,
    Call(Address),
    Jump(Address),
    /// The next block counts the times that it was not taken.
    Branch(Address),
}

impl Ending {
    pub fn target(self) -> Option<Address> {
        match self {
            Self::Call(target) | Self::Jump(target) | Self::Branch(target) => Some(target),
            Self::Other => None,
        }
    }
}

impl BasicBlock {
    /// The address of each instruction.
    pub fn instructions(&self) -> impl Iterator<Item = Address> {
        self.lengths.iter().scan(self.address, |next, &length| Some(std::mem::replace(next, *next + u64::from(length))))
    }

    pub fn end(&self) -> Address {
        self.address + self.lengths.iter().map(|&length| u64::from(length)).sum::<u64>()
    }
}
