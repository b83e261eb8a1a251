//! All that knows a register or an instruction. Each processor has a file, and the other files are the terms in which
//! they answer.

mod aarch64;
mod abi;
mod code;
pub mod instructions;
mod machine;
mod riscv;
#[cfg(has_runtime)]
pub mod system_calls;
mod thumb;
#[cfg(can_count)]
pub mod translation;
mod x86;

pub use abi::{Abi, Registers};
pub use code::{Branch, Effect, Flow, Register, Stub, Target};
pub use machine::{Machine, Microcontroller};
