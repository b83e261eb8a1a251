//! `gmonr inlines`.

use clap::Args;
use regex_lite::Regex;

use super::options::{Format, SelectionOptions, TableOptions};
use super::terminal::Terminal;
use crate::query::{Inlines, Times};
use crate::report::inlines::{self, InlineTables};
use crate::report::write_json;
use crate::support::error::Result;
use crate::symbols::symbolize::Detail;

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
    input: SelectionOptions,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        let analysis = self.input.open(self.table.functions.request(Detail::INLINED_COPIES).without_callers())?;
        let inlines = Inlines::new(&analysis.view(), self.filter.as_ref());
        let (out, limit) = (&mut terminal.out, self.table.limit(if self.all { usize::MAX } else { 15 }));
        let notes = self.table.notes.on(&analysis, []);
        match self.table.format {
            Format::Table | Format::Markdown => {
                let (times, style) = (&Times::of(analysis.view()), self.table.style());
                InlineTables { inlines: &inlines, times, style, everything: self.all }.write(out, limit)?;
            }
            Format::Json => write_json(out, inlines::document(&inlines, limit), &notes)?,
            Format::Csv => inlines::write_csv(out, &inlines::document(&inlines, limit), &inlines.total)?,
        }
        terminal.write_notes(&notes)
    }
}
