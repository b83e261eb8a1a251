//! Source paths in one spelling, and which of them belong to the toolchain.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::debuginfo;
use crate::profile::{SourceLine, Text};
use crate::support::text::as_path;

const SYSTEM_FOLDERS: [&str; 12] = [
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/gcc-cross/",
    "/lib/clang/",
    "-linux-gnu/include/",
    "-mingw32/include/",
    "/mingw64/include/",
    "/lib/rustlib/",
    "/rust/deps/",
    "/rustc/",
];

#[derive(Default)]
pub(super) struct Paths {
    /// By the address of the text, which is far quicker to hash. Each unit has one copy of a path.
    known: FxHashMap<*const u8, (Text, bool)>,
}

impl Paths {
    /// Units reach one header by different routes, such as `a/../h.h` and `b/../h.h`.
    pub fn tidy(&mut self, at: debuginfo::SourceLine) -> SourceLine {
        SourceLine { file: self.look_up(at.file).0.clone(), line: at.line }
    }

    pub fn is_system(&mut self, at: debuginfo::SourceLine) -> bool {
        self.look_up(at.file).1
    }

    fn look_up(&mut self, path: &[u8]) -> &(Text, bool) {
        self.known.entry(path.as_ptr()).or_insert_with(|| {
            let tidy = path_clean::clean(as_path(path)).into_os_string().into_encoded_bytes();
            let is_system = SYSTEM_FOLDERS.iter().any(|folder| tidy.contains_str(folder));
            (tidy.into(), is_system)
        })
    }
}
