//! The text of a profile's source lines, and the notes on files that are missing or have changed.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use crate::load::notes::{self, Note};
use crate::load::{CompiledFile, Source, SourceFinder};
use crate::model::profile::{Profile, SourceLine, Text};
use crate::support::text::{as_path, file_name};

/// Minified or generated code can have lines of any length.
const MAX_LINE_CHARACTERS: usize = 400;
/// Enough to recognise a file by. Each name has to be demangled.
const MAX_FUNCTIONS_OF_A_FILE: usize = 64;

pub struct Sources<'s> {
    finder: &'s SourceFinder,
    profile: &'s Profile,
    /// Those that have been asked for.
    files: IndexMap<Text, Option<Source>>,
    /// Those that need no note if they are missing.
    excused: FxHashSet<Text>,
}

impl<'s> Sources<'s> {
    pub fn new(finder: &'s SourceFinder, profile: &'s Profile) -> Self {
        Self { finder, profile, files: IndexMap::new(), excused: FxHashSet::default() }
    }

    pub fn line(&mut self, file: &Text, line: u32) -> Option<String> {
        let read = || self.finder.read(file, || files_named(self.profile, file_name(file)));
        let source = self.files.entry(file.clone()).or_insert_with(read).as_ref()?;
        Some(source.lines.get(line as usize - 1)?.chars().take(MAX_LINE_CHARACTERS).collect())
    }

    /// Only from a file that is still as it was compiled.
    pub fn unchanged_line(&mut self, at: &SourceLine) -> Option<String> {
        self.line(&at.file, at.line).filter(|_| self.files[&at.file].as_ref().is_some_and(|it| !it.has_changed))
    }

    pub fn excuse(&mut self, file: &Text) {
        self.excused.insert(file.clone());
    }

    pub fn notes(&self) -> Vec<Note> {
        let is_missed = |(path, source): &(&Text, &Option<Source>)| source.is_none() && !self.excused.contains(*path);
        let missing: Vec<_> = self.files.iter().filter(is_missed).map(|(path, _)| &path[..]).collect();
        let changed = self.files.iter().find(|(_, source)| source.as_ref().is_some_and(|source| source.has_changed));
        let changed = changed.map(|(path, _)| notes::changed_source(path));
        notes::missing_sources(&missing).into_iter().chain(changed).collect()
    }
}

fn files_named<'p>(profile: &'p Profile, name: &[u8]) -> Vec<CompiledFile<'p>> {
    let mut files: IndexMap<&[u8], Vec<(u32, String)>> = IndexMap::new();
    for function in &profile.functions {
        let Some(at) = function.line.as_ref().filter(|at| file_name(&at.file) == name) else { continue };
        let functions = files.entry(&at.file).or_default();
        if functions.len() < MAX_FUNCTIONS_OF_A_FILE {
            functions.extend(identifier_in(&function.name.short()).map(|name| (at.line, name.into())));
        }
    }
    files.into_iter().map(|(path, functions)| CompiledFile { path: as_path(path), functions }).collect()
}

/// The last part of a qualified name. Operators and lambdas have none that is a word.
fn identifier_in(name: &str) -> Option<&str> {
    name.rsplit("::").next().filter(|last| last.chars().all(|c| c.is_alphanumeric() || c == '_'))
}
