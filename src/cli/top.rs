//! `gmonr top`.

use clap::Args;
use regex_lite::Regex;

use super::options::{Format, InputOptions, TableOptions};
use super::terminal::Terminal;
use crate::analysis::Request;
use crate::notes;
use crate::query::{By, Order, Ranking, Times};
use crate::render::top::Top;
use crate::render::write_json;
use crate::support::error::{Error, Result};
use crate::symbolize::Detail;

#[derive(Args)]
pub struct Arguments {
    /// What one row is
    #[arg(long, value_enum, default_value = "function")]
    by: By,
    /// What to rank by
    #[arg(long, value_enum, default_value = "self")]
    sort: Order,
    /// Keep the rows whose readable name matches
    #[arg(long, value_name = "REGEX")]
    filter: Option<Regex>,
    /// Count code inlined from system headers, such as the STL, as the function that uses it
    #[arg(long)]
    fold_system: bool,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    input: InputOptions,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        if !self.by.has_callers() && self.sort != Order::Own {
            return Err(Error::usage(
                "lines, files and addresses have only self time to sort by",
                "leave out --sort, or use --by function",
            ));
        }
        let detail = if self.by.needs_lines() { Detail::LINES } else { Detail::FUNCTIONS };
        let analysis = self.input.open(Request { detail, fold_system: self.fold_system })?;
        let times = Times::of(&analysis.profile);
        let top = Top::new(&times, &Ranking { by: self.by, order: self.sort, filter: self.filter.as_ref() });
        let (out, limit) = (&mut terminal.out, self.table.limit(TableOptions::ROWS));
        let guesses =
            (self.sort == Order::Inclusive).then(|| notes::guessed_figures(&times, top.inclusive_times(limit)));
        let notes = self.table.notes.on(&analysis, guesses.flatten());
        match self.table.format {
            Format::Table | Format::Markdown => top.write_table(out, &self.table.style(), limit)?,
            Format::Json => write_json(out, top.document(limit), &notes)?,
            Format::Csv => top.write_csv(out, limit)?,
        }
        terminal.write_notes(&notes)
    }
}
