//! Notes on what went wrong while debug information, names and source files were read.

use super::Note;
use crate::model::names;
use crate::support::system::GNU_CPP_LIBRARY;
use crate::support::text::{counted, lossy};
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

/// Ask last, since the reading is done on demand.
pub fn on_reading(binary: &Binary, debug: &DebugInfo) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(damage) = debug.damage() {
        let file = binary.debug_file_path().unwrap_or(&binary.path).display();
        let message = format!(
            "Part of the debug information in {file} cannot be read ({damage}), so some lines and inlined functions \
             are missing."
        );
        notes.push(Note::new("damaged-debug-info", message, "Copy or build the program again."));
    }
    if let Some(file) = debug.missing_part() {
        let message =
            format!("The debug file {file} is missing or from another build, so its inlined functions have no names.");
        let hint = "Put it beside the executable. A .dwp package can stand in for .dwo files.";
        notes.push(Note::new("missing-dwo", message, hint));
    }
    if names::gnu_demangler_is_missing() {
        let message =
            format!("{GNU_CPP_LIBRARY} was not found, so some C++ names are not spelled as gprof spells them.");
        notes.push(Note::new("no-demangler", message, "Install GCC's C++ library, or pass --no-demangle."));
    }
    notes
}

pub fn missing_sources(paths: &[&[u8]]) -> Option<Note> {
    let others = match paths.len().checked_sub(1)? {
        0 => String::new(),
        others => format!(", nor {}", counted(others, "other file")),
    };
    let message = format!("The source file {} was not found{others}.", lossy(paths[0]));
    Some(Note::new("missing-source", message, "Pass the folder that holds the sources of this build with -I."))
}

pub fn changed_source(path: &[u8]) -> Note {
    let message = format!(
        "{} has changed since the program was built. If its lines moved, the times stand beside the wrong text.",
        lossy(path)
    );
    let hint = "Build and run the program again, or restore the source that it was built from.";
    Note::new("changed-source", message, hint)
}
