//! Demangling: full names as GNU spells them, and short ones for tables.

mod ada;
#[allow(unsafe_code, reason = "it calls GNU's demangler")]
mod cpp;
mod mangling;
mod short;
mod suffixes;

pub use cpp::gnu_demangler_is_missing;
pub use mangling::{
    BYTES_PER_NAME, Demangling, are_variants, canonical, full, full_text, is_in_a_standard_library, is_mangled,
    is_new_or_delete, is_rust,
};
pub use short::{Templates, short, shortened, simplified};
pub use suffixes::{as_called, is_gcc_region, is_region, without_clone_suffix, without_version};
