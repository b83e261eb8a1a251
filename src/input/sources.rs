//! Finds source files, which may have moved since the build.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::support::files::{folders_around, read_text};
use crate::support::text::{as_path, lossy};

/// Files that were copied or checked out together differ by up to this much.
const COPYING_TIME: Duration = Duration::from_secs(2);

pub struct SourceFinder {
    folders: Vec<PathBuf>,
    built: Option<SystemTime>,
}

impl SourceFinder {
    /// Each of `lists` holds folders with `:` between them. After them come `GPROF_PATH` and the executable's folder.
    pub fn new(lists: &[PathBuf], executable: &Path) -> Self {
        let lists = lists.iter().map(Into::into).chain(std::env::var_os("GPROF_PATH"));
        let folders = lists.flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>());
        Self {
            folders: std::iter::once(".".into()).chain(folders).chain(folders_around(executable)).collect(),
            built: modified(executable),
        }
    }

    /// Tries the path as it was compiled, and then ever shorter tails of it under each folder.
    pub fn find(&self, path: &[u8]) -> Option<PathBuf> {
        let path = as_path(path);
        let tails =
            std::iter::successors(Some(path), |tail| without_first_part(tail)).filter(|tail| tail.is_relative());
        let moved = tails.flat_map(|tail| self.folders.iter().map(move |folder| folder.join(tail)));
        std::iter::once(path.into()).chain(moved).find(|path: &PathBuf| path.is_file())
    }

    pub fn is_newer_than_the_executable(&self, path: &[u8]) -> bool {
        let saved = self.find(path).and_then(|found| modified(&found));
        saved.zip(self.built).is_some_and(|(saved, built)| saved > built + COPYING_TIME)
    }

    pub fn lines_of(&self, path: &[u8]) -> Option<Vec<String>> {
        let mut text = lossy(&read_text(&self.find(path)?).ok()?);
        if ends_lines_at_a_lone_cr(as_path(path)) {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Some(text.lines().map(String::from).collect())
    }
}

/// Compilers of C and C++ do. Those of Fortran and Rust do not.
fn ends_lines_at_a_lone_cr(source: &Path) -> bool {
    let extension = source.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    !["rs", "f", "for", "f77", "f90", "f95", "f03", "f08"].contains(&extension.as_str())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}

fn without_first_part(path: &Path) -> Option<&Path> {
    let mut parts = path.components();
    parts.next().map(|_| parts.as_path())
}
