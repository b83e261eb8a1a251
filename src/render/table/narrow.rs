//! Makes a table fit a narrow terminal.

use textwrap::WordSeparator;
use textwrap::core::{Word, display_width};

use super::{Column, GAP, Table};

/// With less room than this, names are simply cut where the column ends.
const NARROWEST_NAME: usize = 20;

impl Table {
    pub(super) fn narrow_to(&mut self, width: u16) {
        let excess = |table: &Self| {
            (0..table.columns.len())
                .map(|column| table.width_of(column) + usize::from(GAP))
                .sum::<usize>()
                .saturating_sub((width + GAP).into())
        };
        let find =
            |table: &Self, kind| table.columns.iter().position(|column| column.1 == kind).filter(|_| excess(table) > 0);
        if let Some(extra) = find(self, Column::Extra) {
            self.remove(extra);
        }
        if let Some(aside) = find(self, Column::Aside).filter(|&column| column > 0) {
            self.move_beneath_names(aside);
        }
        if let Some(spare) = find(self, Column::Spare) {
            self.remove(spare);
        }
        if let Some(names) = find(self, Column::Name) {
            let room = self.width_of(names).saturating_sub(excess(self));
            for (cells, _) in self.rows.iter_mut().filter(|_| room >= NARROWEST_NAME) {
                cells[names] =
                    cells[names].lines().map(|line| wrap_at_scopes(line, room)).collect::<Vec<_>>().join("\n");
            }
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
