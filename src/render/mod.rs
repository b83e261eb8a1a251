//! Writes finished results as text, tables and JSON.

pub mod annotate;
pub mod clock;
pub mod csv;
pub mod diff;
pub mod export;
pub mod figures;
pub mod inline_tree;
pub mod inlines;
pub mod table;
pub mod top;

use std::io::{self, Write};

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::notes::Note;
use crate::source::SourceFunction;

const SCHEMA_VERSION: u32 = 1;

/// What every JSON document has.
#[derive(Serialize, JsonSchema)]
pub struct Document<T> {
    /// Keys may be added under one version, but none is removed or changes its meaning.
    schema_version: u32,
    #[serde(flatten)]
    content: T,
    notes: Vec<Note>,
}

pub fn write_json(out: &mut impl Write, content: impl Serialize, notes: &[Note]) -> io::Result<()> {
    serde_json::to_writer_pretty(
        &mut *out,
        &Document { schema_version: SCHEMA_VERSION, content, notes: notes.into() },
    )?;
    writeln!(out)
}

/// Whether a function passes a filter on its readable names.
pub fn passes(filter: Option<&Regex>, function: &SourceFunction) -> bool {
    filter.is_none_or(|filter| filter.is_match(&function.name.full()) || filter.is_match(&function.name.short()))
}
