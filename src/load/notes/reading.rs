//! Notes on what went wrong while a module's debug information and names were read.

use super::Note;
use crate::model::names;
use crate::support::system::GNU_CPP_LIBRARY;
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

/// Ask last, since the reading is done on demand.
pub fn on_reading(binary: &Binary, debug: &DebugInfo) -> Vec<Note> {
    [damaged_debug_info(binary, debug), missing_dwo(debug), no_demangler()].into_iter().flatten().collect()
}

fn damaged_debug_info(binary: &Binary, debug: &DebugInfo) -> Option<Note> {
    let file = binary.debug_file_path().unwrap_or(&binary.path).display();
    Some(Note::new(
        "damaged-debug-info",
        format!(
            "Part of the debug information in {file} cannot be read ({}), so some lines and inlined functions are missing.",
            debug.damage()?
        ),
        "Copy or build the program again.",
    ))
}

fn missing_dwo(debug: &DebugInfo) -> Option<Note> {
    Some(Note::new(
        "missing-dwo",
        format!(
            "The debug file {} is missing or from another build, so its inlined functions have no names.",
            debug.missing_part()?
        ),
        "Put it beside the executable. A .dwp package can stand in for .dwo files.",
    ))
}

fn no_demangler() -> Option<Note> {
    names::gnu_demangler_is_missing().then(|| {
        Note::new(
            "no-demangler",
            format!("{GNU_CPP_LIBRARY} was not found, so some C++ names are not spelled as gprof spells them."),
            "Install GCC's C++ library, or pass --no-demangle.",
        )
    })
}
