//! What all the views of a page share, so that it is stored once: full names, places and source text.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::comparison::ComparisonData;
use crate::model::profile::{FunctionId, Profile, Role, SourceLine, Text};
use crate::report::sources::Sources;
use crate::support::text::{lossy, printable};

const MAX_NAME_CHARACTERS: usize = 600;

/// A function's number on the page, which is the same in every view.
pub type Key = usize;

#[derive(Default, Serialize)]
pub struct Catalogue {
    functions: BTreeMap<Key, Entry>,
    #[serde(serialize_with = "as_list")]
    files: IndexMap<Text, File>,
    pub comparison: Option<ComparisonData>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    full_name: String,
    place: String,
    module: String,
    is_in_library: bool,
}

#[derive(Serialize)]
struct File {
    path: String,
    lines: BTreeMap<u32, String>,
}

impl Catalogue {
    pub fn add_function(&mut self, key: Key, profile: &Profile, id: FunctionId) {
        let function = &profile.functions[id];
        self.functions.entry(key).or_insert_with(|| Entry {
            full_name: printable(&function.name.full()).chars().take(MAX_NAME_CHARACTERS).collect(),
            place: function.place().map(SourceLine::short).unwrap_or_default(),
            module: printable(&profile.module_name(function.module)).into(),
            is_in_library: profile.modules[function.module].role != Role::Users,
        });
    }

    /// The number of the line's file, and whether its text was found.
    pub fn add_line(&mut self, at: &SourceLine, sources: &mut Sources) -> (usize, bool) {
        let entry = self.files.entry(at.file.clone());
        let number = entry.index();
        let file = entry.or_insert_with(|| File { path: lossy(&at.file), lines: BTreeMap::new() });
        if !file.lines.contains_key(&at.line) {
            file.lines.extend(sources.line(&at.file, at.line).map(|text| (at.line, text)));
        }
        (number, file.lines.contains_key(&at.line))
    }
}

fn as_list<S: Serializer>(files: &IndexMap<Text, File>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(files.values())
}
