//! Notes on the source files that a view shows.

use super::Note;
use crate::support::text::{counted, lossy};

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
