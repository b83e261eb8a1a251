//! Finds source files, which may have moved since the build.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashSet;

use crate::formats::saved::Saved;
use crate::model::profile::Profile;
use crate::support::files::{folders_around, last_change, read_text};
use crate::support::text::{as_path, lossy};

/// Files that were copied or checked out together differ by up to this much.
const COPYING_TIME: Duration = Duration::from_secs(2);

pub struct SourceFinder {
    folders: Vec<PathBuf>,
    built: Option<SystemTime>,
    checksums: BTreeMap<String, u32>,
}

pub struct Source {
    pub lines: Vec<String>,
    /// Since it was compiled.
    pub has_changed: bool,
}

/// What the debug information says of a source file.
pub struct CompiledFile<'c> {
    pub path: Cow<'c, Path>,
    /// The line and the unqualified name of each function in it.
    pub functions: Vec<(u32, String)>,
}

impl SourceFinder {
    /// Each of `lists` holds folders with `:` between them, or `;` on Windows. After them come `GPROF_PATH` and the
    /// executable's folder.
    pub fn new(lists: &[PathBuf], executable: &Path) -> Self {
        let lists = lists.iter().map(Into::into).chain(std::env::var_os("GPROF_PATH"));
        let folders = lists.flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>());
        Self {
            folders: std::iter::once(".".into()).chain(folders).chain(folders_around(executable)).collect(),
            built: last_change(executable),
            checksums: BTreeMap::new(),
        }
    }

    /// Copying a saved run resets the times of its files, so its manifest has the last word.
    pub fn trusting(mut self, saved: &[Saved]) -> Self {
        let stated = saved.first().and_then(|saved| saved.manifest.modules.first()?.modified);
        self.built = stated.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds))).or(self.built);
        self.checksums = saved.iter().flat_map(|saved| saved.manifest.sources.clone()).collect();
        self
    }

    /// The first file that `path` may have become, as gprof would take it.
    pub fn find(&self, path: &[u8]) -> Option<PathBuf> {
        self.candidates(&as_path(path)).next()
    }

    /// Reads the file that was compiled as `path`. One that has moved must pass for it among its `namesakes`, which
    /// are all the program's files of that base name.
    pub fn read<'n>(&self, path: &[u8], namesakes: impl FnOnce() -> Vec<CompiledFile<'n>>) -> Option<Source> {
        let (path, namesakes) = (&*as_path(path), LazyCell::new(namesakes));
        self.candidates(path).find_map(|found| {
            let lines = lines_in(&found)?;
            let has_changed = self.has_changed(path, &found);
            let is_where_it_was = found == path && path.is_absolute();
            (is_where_it_was || passes_for(path, &found, &lines, &namesakes)).then_some(Source { lines, has_changed })
        })
    }

    /// The checksum of a file that is still as it was compiled.
    fn checksum_if_unchanged(&self, path: &[u8]) -> Option<u32> {
        let found = self.find(path)?;
        if self.has_changed(&as_path(path), &found) { None } else { checksum(&found) }
    }

    /// Judges by the checksum if that is known, and otherwise by the time.
    fn has_changed(&self, path: &Path, found: &Path) -> bool {
        if let Some(&then) = self.checksums.get(&*path.to_string_lossy()) {
            return checksum(found) != Some(then);
        }
        let (Some(saved), Some(built)) = (last_change(found), self.built) else { return false };
        saved.duration_since(built).is_ok_and(|age| age > COPYING_TIME)
    }

    /// The path as it was compiled, and then ever shorter tails of it under each folder.
    fn candidates(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let tails =
            std::iter::successors(Some(path), |tail| without_first_part(tail)).filter(|tail| tail.is_relative());
        let moved = tails.flat_map(|tail| self.folders.iter().map(move |folder| folder.join(tail)));
        std::iter::once(path.into()).chain(moved).filter(|path: &PathBuf| path.is_file())
    }
}

/// The checksum of each source file of the code that ran, unless it is newer than the module that it was compiled into.
pub fn unchanged_sources(profile: &Profile) -> BTreeMap<String, u32> {
    let functions = profile.locations.iter().flat_map(|location| profile.inline_chain(location.frame));
    let functions = functions.map(|frame| profile.function_of(frame));
    let files: FxHashSet<_> = functions.filter_map(|it| Some((it.module, &it.line.as_ref()?.file))).collect();
    let unchanged = files.into_iter().filter_map(|(module, file)| {
        let finder = SourceFinder::new(&[], &profile.modules[module].path);
        Some((lossy(file), finder.checksum_if_unchanged(file)?))
    });
    unchanged.collect()
}

/// Whether `found` holds the functions of `path`, and is no other of the program's files.
fn passes_for(path: &Path, found: &Path, lines: &[String], namesakes: &[CompiledFile]) -> bool {
    let found = path_clean::clean(std::path::absolute(found).unwrap_or(found.into()));
    let likeness = |file: &CompiledFile| {
        let parts = found.components().rev().zip(file.path.components().rev());
        (parts.take_while(|(ours, theirs)| ours == theirs).count(), file.is_declared_in(lines))
    };
    let Some(wanted) = namesakes.iter().find(|file| file.path == path) else { return true };
    let is_another = |file: &&CompiledFile| !file.path.ends_with(path) && !path.ends_with(&file.path);
    // A file that kept its whole path may have been edited, which has a note of its own.
    let is_plausible = found.ends_with(path) || wanted.is_declared_in(lines);
    is_plausible && namesakes.iter().filter(is_another).all(|other| likeness(other) < likeness(wanted))
}

impl CompiledFile<'_> {
    /// Whether the text has one of its functions on the right line, or a macro there that may have written it.
    fn is_declared_in(&self, lines: &[String]) -> bool {
        let is_macro = |word: &str| word.len() > 1 && word.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        let declares = |(line, name): &(u32, String)| {
            let text = lines.get((*line as usize).wrapping_sub(1)).map_or("", String::as_str);
            let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.any(|word| word.eq_ignore_ascii_case(name) || (is_macro(word) && text.contains(&format!("{word}("))))
        };
        self.functions.is_empty() || self.functions.iter().any(declares)
    }
}

fn lines_in(source: &Path) -> Option<Vec<String>> {
    let mut text = lossy(&read_text(source).ok()?);
    if ends_lines_at_a_lone_cr(source) {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    Some(text.lines().map(String::from).collect())
}

/// Compilers of C and C++ do. Those of Fortran and Rust do not.
fn ends_lines_at_a_lone_cr(source: &Path) -> bool {
    let extension = source.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    !["rs", "f", "for", "f77", "f90", "f95", "f03", "f08"].contains(&extension.as_str())
}

fn checksum(path: &Path) -> Option<u32> {
    Some(crc32fast::hash(&read_text(path).ok()?))
}

fn without_first_part(path: &Path) -> Option<&Path> {
    let mut parts = path.components();
    parts.next().map(|_| parts.as_path())
}
