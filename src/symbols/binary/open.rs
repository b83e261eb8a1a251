//! Opens an executable with its debug file, or says what the file is instead.

use std::path::Path;

use super::file::Binary;
use super::{debug_files, elf, pe};
use crate::arch::Machine;
use crate::formats::{folded, gmon};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};

impl<'a> Binary<'a> {
    /// Opens a linked program, together with its separate debug file if it has one.
    pub fn open(arena: &'a Arena, path: &Path, debug_file: Option<&Path>) -> Result<Self> {
        let mut binary = Self::open_part(arena, path)?;
        if binary.is_object_file {
            let hint = "pass the executable that it was linked into";
            return Err(Error::in_file(path, "this is an object file, not a linked program", hint));
        }
        if let Some(mut debug) = debug_files::debug_file_for(&binary, debug_file)? {
            if !binary.has_symbols() {
                binary.symbols = std::mem::take(&mut debug.symbols);
                binary.object_files = std::mem::take(&mut debug.object_files);
            }
            binary.debug_file = Some(Box::new(debug));
        }
        if !binary.has_symbols()
            && let Some(mini) = binary.mini_debug_info()
        {
            elf::add_exported_functions(&mut binary);
            binary.symbols.extend(mini.symbols);
            binary.object_files = mini.object_files;
        }
        if binary.machine == Machine::PowerPc64 {
            elf::add_entry_points(&mut binary);
        }
        binary.symbols.sort_by_key(|symbol| symbol.address);
        binary.microcontroller = binary.find_microcontroller();
        Ok(binary)
    }

    /// Opens any one ELF or PE file: a program, a debug file or a `.dwo`.
    pub fn open_part(arena: &'a Arena, path: &Path) -> Result<Self> {
        Self::parse(arena, path, arena.map(path).map_err(|error| Error::reading(path, error))?)
    }

    /// As [`Self::open_part`], for a file that is in memory.
    pub fn parse(arena: &'a Arena, path: &Path, data: &'a [u8]) -> Result<Self> {
        let parsed = match data {
            [0x7f, b'E', b'L', b'F', ..] => elf::parse(arena, path, data),
            [b'M', b'Z', ..] => pe::parse(arena, path, data),
            _ => return Err(not_an_executable(path, data)),
        };
        parsed.map_err(|error| {
            let cause = format!("the executable is damaged or truncated ({error})");
            Error::in_file(path, cause, "copy or link it again")
        })
    }
}

fn not_an_executable(path: &Path, data: &[u8]) -> Error {
    let start = &data[..data.len().min(1024)];
    let name = path.file_name().unwrap_or_default().display();
    let (cause, hint) = match start {
        [] => ("the file is empty", "write it again, or check that it is the file you meant".into()),
        _ if folded::is_callgrind(start) => {
            ("this is a Callgrind file, which gmonr writes but does not read", "open it with KCachegrind".into())
        }
        _ if start.starts_with(gmon::MAGIC) || name.to_string().starts_with("gmon.") => {
            ("this is a profile, not an executable", format!("pass the executable first: gmonr EXE {}", path.display()))
        }
        [b'#', b'!', ..] if memchr::memmem::find(start, b"libtool").is_some() => (
            "this is a libtool wrapper script, not the executable",
            format!("pass the real program, usually {}", path.with_file_name(".libs").join(name.to_string()).display()),
        ),
        [b'#', b'!', ..] => ("this is a script, not an executable", "pass the compiled program that it starts".into()),
        _ if start.starts_with(b"PERFILE") => (
            "this is a recording by perf, not an executable",
            format!("gprof's report needs a gmon.out, but `gmonr top {}` reads this", path.display()),
        ),
        _ if start.starts_with(b"!<arch>") => {
            ("this is a static library", "pass the executable that it was linked into".into())
        }
        _ => ("not an ELF or PE executable", "pass the program that wrote the profile: gmonr EXE gmon.out".into()),
    };
    Error::in_file(path, cause, hint)
}
