//! Reads a halted target's stack as the unwinder asks for it.

use rustc_hash::FxHashMap;

use super::target::Target;
use crate::support::Address;
use crate::support::error::{Error, Result};
use crate::support::ranges::{Span, span_at};

/// A probe takes as long for a request as for many words, and a frame's saved registers lie together. Memory and
/// peripherals never share a block that is aligned to its size.
const BLOCK_BYTES: u64 = 32;
/// To read a peripheral has effects, so an address further above the stack pointer is not trusted.
const MAX_STACK_BYTES: u64 = 1 << 20;

pub struct StackReader<'t> {
    target: &'t mut Target,
    stack: Span,
    blocks: FxHashMap<Address, Option<Vec<u8>>>,
    error: Option<Error>,
}

impl<'t> StackReader<'t> {
    pub fn new(target: &'t mut Target, stack_pointer: Address) -> Self {
        Self { target, stack: span_at(stack_pointer, MAX_STACK_BYTES), blocks: FxHashMap::default(), error: None }
    }

    pub fn word_at(&mut self, address: Address) -> Option<u64> {
        if self.error.is_some() || !self.stack.contains(&address) || !address.is_multiple_of(4) {
            return None;
        }
        let aligned = address - address % BLOCK_BYTES;
        let block = aligned.max(self.stack.start)..aligned + BLOCK_BYTES;
        let read = || self.target.read(&block).map_err(|error| self.error = Some(error)).ok()?;
        let bytes = self.blocks.entry(aligned).or_insert_with(read).as_ref()?;
        Some(u32::from_le_bytes(*bytes[(address - block.start) as usize..].first_chunk()?).into())
    }

    /// An error if the connection failed meanwhile.
    pub fn finish(self) -> Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}
