//! Tables and the sentences around them, for a terminal of any width or as Markdown.

mod branches;
mod markdown;

use std::io::{self, Write};

use comfy_table::{Attribute, Cell, CellAlignment, Color, ColumnConstraint, ContentArrangement, presets};
use textwrap::WordSeparator;
use textwrap::core::{Word, display_width};

use crate::query::Spelling;
use crate::support::text::printable;
pub use branches::branch_marks;

const GAP: u16 = 2;
/// With less room than this, names are simply cut where the column ends.
const NARROWEST_NAME: usize = 20;

#[derive(Clone, Copy)]
pub struct TableStyle {
    pub markdown: bool,
    pub width: Option<u16>,
    pub colour: bool,
    pub spelling: Spelling,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Number,
    /// A number that a narrow terminal does without.
    Spare,
    Word,
    /// Wraps where it has to.
    Name,
    /// Follows a name, and moves beneath it in a narrow terminal.
    Aside,
    /// Text that a narrow terminal does without.
    Extra,
    /// Cut off at the terminal's edge.
    Source,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Bad,
    Good,
    Faint,
}

pub struct Table {
    pub(super) columns: Vec<(String, Column)>,
    /// The cells are free of control characters.
    pub(super) rows: Vec<(Vec<String>, Tone)>,
}

impl Column {
    pub fn is_figure(self) -> bool {
        matches!(self, Self::Number | Self::Spare)
    }
}

impl TableStyle {
    /// The sentences beneath a table, after a blank line, if there are any.
    pub fn write_closing(&self, out: &mut impl Write, sentences: &[String]) -> io::Result<()> {
        if sentences.is_empty() { Ok(()) } else { self.write_paragraph(out, &sentences.join(" ")) }
    }

    /// After a blank line.
    pub fn write_paragraph(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        writeln!(out)?;
        self.write_text(out, text)
    }

    /// A line directly above a table. Markdown needs a blank line between the two.
    pub fn write_caption(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        self.write_text(out, text)?;
        if self.markdown { writeln!(out) } else { Ok(()) }
    }

    pub fn write_text(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        let text = printable(text);
        match (self.markdown, self.width) {
            (true, _) => writeln!(out, "{}", markdown::escape(&text)),
            (false, Some(width)) => writeln!(out, "{}", textwrap::fill(&text, wrapping(width))),
            (false, None) => writeln!(out, "{text}"),
        }
    }
}

/// Breaks only at blanks, so that options and paths stay whole.
pub fn wrapping(width: u16) -> textwrap::Options<'static> {
    textwrap::Options::new(width.into()).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

impl Table {
    pub fn new(columns: &[(&str, Column)]) -> Self {
        Self { columns: columns.iter().map(|&(title, kind)| (title.into(), kind)).collect(), rows: Vec::new() }
    }

    /// It starts with columns of numbers.
    pub fn of_numbers(titles: &[&str], others: &[(&str, Column)]) -> Self {
        let numbers: Vec<_> = titles.iter().map(|&title| (title, Column::Number)).collect();
        Self::new(&[&numbers, others].concat())
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = String>, tone: Tone) {
        self.add_lines(cells.into_iter().map(|cell| vec![cell]), tone);
    }

    /// A row whose cells may have several lines.
    pub fn add_lines(&mut self, cells: impl IntoIterator<Item = Vec<String>>, tone: Tone) {
        let cells =
            cells.into_iter().map(|lines| lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"));
        self.rows.push((cells.collect(), tone));
    }

    /// Columns that are blank throughout are left out.
    pub fn write(mut self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        while let Some(blank) =
            (0..self.columns.len()).find(|&column| self.rows.iter().all(|(cells, _)| cells[column].is_empty()))
        {
            self.remove(blank);
        }
        if style.markdown {
            return self.write_markdown(out);
        }
        if let Some(width) = style.width {
            self.narrow_to(width);
        }
        writeln!(out, "{}", self.lay_out(style).trim_fmt())
    }

    fn write_markdown(&self, out: &mut impl Write) -> io::Result<()> {
        let mut write_row = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
        write_row(self.columns.iter().map(|(title, _)| title.clone()).collect())?;
        write_row(self.columns.iter().map(|(_, kind)| if kind.is_figure() { "--:" } else { "---" }.into()).collect())?;
        self.rows.iter().try_for_each(|(cells, _)| {
            let cells = cells.iter().zip(&self.columns).map(|(cell, (_, kind))| {
                let quote =
                    if matches!(kind, Column::Name | Column::Source) { markdown::code_span } else { markdown::escape };
                // Inside a table, even a code span needs its `|` escaped.
                cell.lines().map(|line| quote(line).replace('|', r"\|")).collect::<Vec<_>>().join("<br>")
            });
            write_row(cells.collect())
        })
    }

    fn remove(&mut self, column: usize) -> Vec<String> {
        self.columns.remove(column);
        self.rows.iter_mut().map(|(cells, _)| cells.remove(column)).collect()
    }

    fn lay_out(&self, style: &TableStyle) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).force_no_tty().set_truncation_indicator("…").style_text_only();
        if style.colour {
            table.enforce_styling();
        }
        if let Some(width) = style.width {
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
        }
        table.set_header(self.columns.iter().map(|(title, _)| Cell::new(title).add_attribute(Attribute::Bold)));
        let has_source = self.columns.iter().any(|(_, kind)| *kind == Column::Source);
        for (cells, tone) in &self.rows {
            let mut row = comfy_table::Row::from(cells.iter().map(|text| match tone {
                Tone::Plain => Cell::new(text),
                Tone::Bad => Cell::new(text).fg(Color::DarkRed),
                Tone::Good => Cell::new(text).fg(Color::DarkGreen),
                Tone::Faint => Cell::new(text).add_attribute(Attribute::Dim),
            }));
            if has_source {
                row.max_height(1);
            }
            table.add_row(row);
        }
        for (column, (_, kind)) in table.column_iter_mut().zip(&self.columns) {
            column.set_padding((if column.index == 0 { 0 } else { GAP }, 0));
            // Code has no good place to break, so lines are filled to the edge.
            column.set_delimiter(if *kind == Column::Aside { ' ' } else { '\0' });
            if kind.is_figure() || *kind == Column::Word {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
            if kind.is_figure() {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table
    }
}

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
