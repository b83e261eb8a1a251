//! Source paths in one spelling, and which of them belong to the toolchain.

use std::os::unix::ffi::OsStringExt;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::debuginfo::SourceLine;
use crate::support::arena::Arena;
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

pub(super) struct Paths<'a> {
    arena: &'a Arena,
    /// By the address of the text, which is far quicker to hash. Each unit has one copy of a path.
    known: FxHashMap<*const u8, (&'a [u8], bool)>,
}

impl<'a> Paths<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self { arena, known: FxHashMap::default() }
    }

    /// Units reach one header by different routes, such as `a/../h.h` and `b/../h.h`.
    pub fn tidy(&mut self, at: SourceLine<'a>) -> SourceLine<'a> {
        SourceLine { file: self.look_up(at.file).0, ..at }
    }

    pub fn is_system(&mut self, at: SourceLine<'a>) -> bool {
        self.look_up(at.file).1
    }

    fn look_up(&mut self, path: &'a [u8]) -> (&'a [u8], bool) {
        *self.known.entry(path.as_ptr()).or_insert_with(|| {
            let tidy = self.arena.keep(path_clean::clean(as_path(path)).into_os_string().into_vec());
            (tidy, SYSTEM_FOLDERS.iter().any(|folder| tidy.contains_str(folder)))
        })
    }
}
