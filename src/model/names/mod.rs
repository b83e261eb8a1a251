//! Demangling: full names as GNU spells them, and short ones for tables.

mod ada;
mod cpp;
mod mangling;
mod short;

pub use cpp::gnu_demangler_is_missing;
pub use mangling::{
    BYTES_PER_NAME, Demangling, are_variants, canonical, full, full_text, is_mangled, is_rust, without_clone_suffix,
};
pub use short::{Templates, short, shortened, simplified};
