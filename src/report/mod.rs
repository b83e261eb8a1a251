//! Lays out the results of queries as tables, JSON, CSV and exports. It computes no figure of its own.

pub mod annotate;
pub mod assembly;
pub mod browser;
mod clock;
pub mod csv;
pub mod diff;
pub mod export;
pub mod figures;
mod file_calls;
pub mod finding;
pub mod findings;
mod heap;
pub mod inlines;
mod keys;
pub mod neighbours;
mod next_step;
pub mod page;
mod regions;
pub mod run;
mod scaling;
pub mod sources;
pub mod spread;
pub mod table;
pub mod timeline;
pub mod top;
pub mod tree;
mod waits;

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use crate::load::notes::Note;
use keys::{FunctionKeys, InclusiveKeys, SumKeys, TotalKeys, WaitKeys, columns_in_unit};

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
    let document = Document { schema_version: SCHEMA_VERSION, content, notes: notes.into() };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
