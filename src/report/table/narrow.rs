//! Makes a table fit a narrow terminal.

use textwrap::WordSeparator;
use textwrap::core::{Word, display_width};

use super::{Column, GAP, Table};

/// With less room than this, names are simply cut where the column ends.
const NARROWEST_NAME: usize = 20;

impl Table {
    /// Takes one measure after another, for as long as the table is too wide.
    pub(super) fn narrow_to(&mut self, width: u16) {
        if let Some(extra) = self.column_to_narrow(Column::Extra, width) {
            self.remove(extra);
        }
        while let Some(aside @ 1..) = self.column_to_narrow(Column::Aside, width) {
            self.move_beneath_names(aside);
        }
        if let Some(spare) = self.column_to_narrow(Column::Spare, width) {
            self.remove(spare);
        }
        if let Some(names) = self.column_to_narrow(Column::Name, width) {
            self.wrap_names(names, self.width_of(names).saturating_sub(self.excess_over(width)));
        }
    }

    fn column_to_narrow(&self, kind: Column, width: u16) -> Option<usize> {
        if self.excess_over(width) == 0 {
            return None;
        }
        self.columns.iter().position(|column| column.1 == kind)
    }

    fn excess_over(&self, width: u16) -> usize {
        let with_gaps: usize = (0..self.columns.len()).map(|column| self.width_of(column) + usize::from(GAP)).sum();
        with_gaps.saturating_sub((width + GAP).into())
    }

    fn wrap_names(&mut self, column: usize, room: usize) {
        if room < NARROWEST_NAME {
            return;
        }
        for (cells, _) in &mut self.rows {
            cells[column] = cells[column].lines().map(|line| wrap_at_scopes(line, room)).collect::<Vec<_>>().join("\n");
        }
    }

    fn width_of(&self, column: usize) -> usize {
        let lines = self.rows.iter().flat_map(|(cells, _)| cells[column].lines());
        lines.chain([self.columns[column].0.as_str()]).map(display_width).max().unwrap_or(0)
    }

    fn move_beneath_names(&mut self, column: usize) {
        let asides = self.remove(column);
        for ((cells, _), aside) in self.rows.iter_mut().zip(asides) {
            let name = &mut cells[column - 1];
            let indent = indent_beneath(name);
            aside.lines().for_each(|line| *name += &format!("\n{indent}{line}"));
        }
    }
}

/// A tree's branches go on past the extra lines.
fn indent_beneath(line: &str) -> String {
    let branches = line.chars().map_while(|mark| match mark {
        '│' | '├' => Some('│'),
        '└' | ' ' => Some(' '),
        _ => None,
    });
    branches.chain([' '; 2]).collect()
}

fn wrap_at_scopes(line: &str, room: usize) -> String {
    let indent: String = indent_beneath(line).chars().take(room / 2).collect();
    let words = WordSeparator::Custom(|line| {
        Box::new(line.split_inclusive(' ').flat_map(|word| word.split_inclusive("::")).map(Word::from))
    });
    textwrap::fill(line, textwrap::Options::new(room).subsequent_indent(&indent).word_separator(words))
}
