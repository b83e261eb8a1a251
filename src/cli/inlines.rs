//! `gmonr inlines`.

use clap::Args;
use regex_lite::Regex;

use super::options::{Format, InputOptions, TableOptions};
use super::terminal::Terminal;
use crate::analysis::Analysis;
use crate::render::inlines::Inlines;
use crate::render::{inline_tree, write_json};
use crate::source::Coverage;
use crate::support::arena::Arena;
use crate::support::error::Result;

#[derive(Args)]
pub struct Arguments {
    /// Also show cold functions, every call site and the internals of system headers
    #[arg(long)]
    all: bool,
    /// Keep the functions whose readable name matches, hot or cold
    #[arg(long, value_name = "REGEX")]
    filter: Option<Regex>,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    input: InputOptions,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        let arena = Arena::default();
        let program = self.input.open(&arena)?;
        let analysis = Analysis::of_coverage(&program, Coverage::EveryCopy);
        let inlines = Inlines::new(&analysis, self.filter.as_ref());
        let (out, limit) = (&mut terminal.out, self.table.limit(if self.all { usize::MAX } else { 15 }));
        let notes = || self.table.notes.on(&analysis, []);
        match self.table.format {
            Format::Table | Format::Markdown => {
                inlines.write_table(out, &self.table.style(), limit, self.all)?;
                inline_tree::write(out, &analysis, &self.table.style(), self.filter.as_ref(), self.all)?;
            }
            Format::Json => write_json(out, inlines.document(limit), &notes())?,
            Format::Csv => inlines.write_csv(out, limit)?,
        }
        terminal.write_notes(&notes())
    }
}
