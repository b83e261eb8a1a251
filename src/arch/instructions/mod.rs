//! Decodes machine code, for the processors that `annotate --asm` knows.

mod aarch64;
mod dataflow;
mod instruction;
mod iteration;
mod riscv;
mod thumb;
mod x86_64;

pub use aarch64::decode as decode_aarch64;
pub use dataflow::{Access, FIRST_VECTOR, Operation, RegisterSet};
pub use instruction::{Control, Element, Instruction, Width, Work, texts_without_addresses};
pub use iteration::{CACHE_LINE_BYTES, Iteration, Walk};
pub use riscv::decode as decode_riscv;
pub use thumb::decode as decode_thumb;
pub use x86_64::decode as decode_x86_64;

/// For the processor that gmonr itself runs on.
#[cfg(has_runtime)]
pub fn decode_host(address: crate::support::Address, code: &[u8]) -> Vec<Instruction> {
    if cfg!(target_arch = "x86_64") { decode_x86_64(address, code) } else { decode_aarch64(address, code) }
}
