//! What a recording and an import share.

mod module_file;

pub use module_file::ModuleFile;
