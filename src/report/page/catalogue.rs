//! What all the shapes of a page share, so that it is stored once: functions, lines and source text.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::capture::CUT_STACK;
use crate::model::profile::{FunctionId, Role, SourceLine, Text};
use crate::query::digest::Digest;
use crate::support::text::{lossy, printable};

const MAX_NAME_CHARACTERS: usize = 600;
const LEFT_OUT: &str = "[left out of the page]";

/// A function's number on the page, which is the same in every shape.
pub type Key = usize;
/// Stands for all the functions and frames that the page has no room for.
pub const LEFT_OUT_KEY: Key = 0;

/// Stands in a column of numbers where there is no value.
pub const NONE: isize = -1;

pub fn or_none(number: Option<usize>) -> isize {
    number.map_or(NONE, usize::cast_signed)
}

pub struct Catalogue {
    pub functions: BTreeMap<Key, Described>,
    /// Each with the number of its file.
    lines: IndexSet<(usize, u32), FxBuildHasher>,
    files: IndexMap<Text, BTreeMap<u32, String>, FxBuildHasher>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    name: String,
    full_name: String,
    place: String,
    path: String,
    line: isize,
    pub module: String,
    is_in_library: bool,
    is_inlined: bool,
    is_startup: bool,
    is_gap: bool,
}

impl Catalogue {
    pub fn new() -> Self {
        let (name, module) = (String::from(LEFT_OUT), String::from(LEFT_OUT));
        let gap = Described { full_name: name.clone(), name, module, line: NONE, ..Described::default() };
        Self { functions: [(LEFT_OUT_KEY, gap)].into(), lines: IndexSet::default(), files: IndexMap::default() }
    }

    pub fn add_function(&mut self, key: Key, name: &str, digest: &Digest, id: FunctionId) -> &mut Described {
        let profile = digest.times.profile;
        let (function, module) = (&profile.functions[id], &profile.modules[profile.functions[id].module]);
        let line = self.line(function.line.as_ref());
        self.functions.entry(key).or_insert_with(|| Described {
            name: name.into(),
            full_name: printable(&function.name.full()).chars().take(MAX_NAME_CHARACTERS).collect(),
            place: function.place().map(SourceLine::short).unwrap_or_default(),
            path: function.place().map(SourceLine::full).unwrap_or_default(),
            line,
            module: printable(&profile.module_name(function.module)).into(),
            is_in_library: module.role != Role::Users,
            is_inlined: function.is_inlined,
            is_startup: digest.is_start_up[id],
            is_gap: module.path.as_os_str() == CUT_STACK,
        })
    }

    /// The line's number on the page.
    pub fn line(&mut self, at: Option<&SourceLine>) -> isize {
        or_none(at.filter(|at| at.line > 0).map(|at| {
            let file = self.files.entry(at.file.clone());
            let number = self.lines.insert_full((file.index(), at.line)).0;
            file.or_default();
            number
        }))
    }

    pub fn add_text(&mut self, at: &SourceLine, text: String) {
        self.files.entry(at.file.clone()).or_default().insert(at.line, text);
    }

    pub fn lines(&self) -> Value {
        let (files, numbers): (Vec<_>, Vec<_>) = self.lines.iter().copied().unzip();
        json!({ "file": files, "number": numbers })
    }

    pub fn files(&self) -> Value {
        self.files.iter().map(|(path, text)| json!({ "path": lossy(path), "text": text })).collect()
    }
}
