//! ELF and PE executables, reduced to sections and symbols.

mod code;
mod debug_files;
mod elf;
mod file;
mod imports;
mod open;
mod other_names;
mod pe;
mod runtime;

pub use code::DirectCall;
pub use elf::Segments;
pub use file::{Binary, Binding, Container, Name, Symbol, SymbolKind};
pub use other_names::{NmLine, nm_lines};
pub use runtime::{is_counting_code, is_root_of_the_users_code, is_start_up_code};

pub use crate::arch::{Branch, Machine, Target};
