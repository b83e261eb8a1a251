//! Tables and text as GitHub's Markdown.

use std::io::{self, Write};

use super::{Column, Table};

impl Table {
    pub(super) fn write_markdown(&self, out: &mut impl Write) -> io::Result<()> {
        let mut write_row = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
        write_row(self.columns.iter().map(|(title, _)| title.clone()).collect())?;
        write_row(
            self.columns
                .iter()
                .map(|(_, kind)| if matches!(kind, Column::Number | Column::Spare) { "--:" } else { "---" }.into())
                .collect(),
        )?;
        self.rows.iter().try_for_each(|(cells, _)| {
            let cells = cells.iter().zip(&self.columns).map(|(cell, (_, kind))| {
                let quote = if matches!(kind, Column::Name | Column::Source) { code_span } else { escape };
                cell.lines().map(quote).collect::<Vec<_>>().join("<br>")
            });
            write_row(cells.collect())
        })
    }
}

pub(super) fn escape(text: &str) -> String {
    text.chars().flat_map(|c| r"\`*_<>[]&|~#$@".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Inside a table, even a code span needs its `|` escaped.
fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", text.replace('|', r"\|"))
}
