//! `gmonr top`.

use clap::Args;
use regex_lite::Regex;

use super::options::{Format, InputOptions, TableOptions};
use super::terminal::Terminal;
use crate::analysis::Analysis;
use crate::render::top::{By, Order, Query, Top};
use crate::render::write_json;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};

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
        if matches!(self.by, By::Line | By::File) && !matches!(self.sort, Order::Own) {
            return Err(Error::usage(
                "lines and files have only self time to sort by",
                "leave out --sort, or use --by function",
            ));
        }
        let arena = Arena::default();
        let program = self.input.open(&arena)?;
        let analysis = Analysis::new(&program);
        let top = Top::new(
            &analysis,
            &Query { by: self.by, order: self.sort, filter: self.filter.as_ref(), fold_system: self.fold_system },
        );
        let (out, limit) = (&mut terminal.out, self.table.limit(TableOptions::ROWS));
        let notes = || self.table.notes.on(&analysis, []);
        match self.table.format {
            Format::Table | Format::Markdown => top.write_table(out, &self.table.style(), limit)?,
            Format::Json => write_json(out, top.document(limit), &notes())?,
            Format::Csv => top.write_csv(out, limit)?,
        }
        terminal.write_notes(&notes())
    }
}
