//! ELF and PE executables, reduced to sections and symbols.

mod calls;
mod compressed;
mod elf;
mod file;
mod firmware;
mod instructions;
mod libraries;
mod name;
mod nm;
mod open;
mod pe;
mod plt;
mod references;
mod runtime;
mod segments;
mod separate;
mod stripped;
mod variables;

pub use calls::DirectCall;
pub use file::{Binary, Binding, Container, Symbol, SymbolKind};
pub use name::Name;
pub use nm::{NmLine, nm_lines};
pub use runtime::{is_counting_code, is_root_of_the_users_code, is_start_up_code};
pub use segments::Segments;

pub use crate::arch::{Branch, Machine, Target};
