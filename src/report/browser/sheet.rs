//! What the browser can look at, the rows that it becomes, and how their columns are fitted to the screen.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use textwrap::core::display_width;

use super::scope::Scope;
use crate::model::profile::{FunctionId, SourceLine};
use crate::report::table::{Column, Table, Tone};

const GAP: usize = 2;
/// Columns of figures make way until names have this much room, or a third of the screen if that is more.
const ROOM_FOR_NAMES: usize = 24;
const NARROWEST_ASIDE: usize = 10;

/// Tells a row from the others, and stays the same in another metric or a later profile.
pub type RowKey = u64;

#[derive(Clone, Default, PartialEq)]
pub enum Page {
    Changes,
    #[default]
    Ranking,
    Tree,
    /// With the branch that fills the width, unless all do.
    Flame(Option<RowKey>),
    Neighbours(FunctionId),
    Source(FunctionId),
    /// It opens at the costliest instruction of `line`. `copy` chooses among the bodies that hold the function.
    Instructions {
        function: FunctionId,
        line: Option<SourceLine>,
        copy: usize,
    },
    Metrics,
    Threads,
    Keys,
    Notes,
    Output,
}

/// Where Enter leads.
#[derive(Clone, Default)]
pub enum Target {
    #[default]
    Nowhere,
    Page(Page),
    /// Another row of this sheet.
    Row(usize),
    Scope(Box<Scope>),
    /// A line of source, in another metric if need be.
    Finding {
        metric: String,
        function: FunctionId,
        line: Option<SourceLine>,
    },
}

#[derive(Default)]
pub struct Sheet {
    pub heading: Vec<String>,
    /// Each with its widest cell, or 0 if it is blank throughout.
    pub columns: Vec<(String, Column, usize)>,
    pub rows: Vec<Row>,
    /// The places of the rows that Tab visits, the costliest first.
    pub hottest: Vec<usize>,
    pub first_cursor: usize,
    /// Whether it has only the first rows, which is quicker.
    pub is_partial: bool,
    /// For the status line, when the row at the cursor has nothing to say.
    pub legend: String,
}

#[derive(Default)]
pub struct Row {
    pub cells: Vec<String>,
    pub tone: Option<Tone>,
    pub key: RowKey,
    pub target: Target,
    pub function: Option<FunctionId>,
    /// The side of a comparison that `function` is of, if it is not the page's.
    pub side: Option<usize>,
    /// Its own share of the total in percent, which gives it its colour.
    pub heat: f64,
    /// For the status line.
    pub detail: Option<String>,
    /// In a tree or a flame graph.
    pub depth: usize,
    /// Its part of a flame graph's width, from 0 to 1.
    pub extent: Range<f64>,
}

pub fn key_of(value: impl Hash) -> RowKey {
    FxBuildHasher.hash_one(value)
}

impl Page {
    pub fn instructions(function: FunctionId) -> Self {
        Self::Instructions { function, line: None, copy: 0 }
    }

    pub fn function(&self) -> Option<FunctionId> {
        match *self {
            Self::Neighbours(function) | Self::Source(function) | Self::Instructions { function, .. } => Some(function),
            _ => None,
        }
    }

    /// The same page in another profile. `None` if that lacks its function.
    pub fn translated(&self, translate: impl Fn(FunctionId) -> Option<FunctionId>) -> Option<Self> {
        let mut page = self.clone();
        if let Self::Neighbours(function) | Self::Source(function) | Self::Instructions { function, .. } = &mut page {
            *function = translate(*function)?;
        }
        Some(page)
    }

    /// Whether it is shown over another page, and has no place of its own in the way back.
    pub fn is_overlay(&self) -> bool {
        matches!(self, Self::Metrics | Self::Threads | Self::Keys | Self::Notes | Self::Output)
    }
}

impl Sheet {
    /// Each of the table's rows gives its cells to one of `rows`.
    pub fn of(table: Table, rows: impl IntoIterator<Item = Row>) -> Self {
        let Table { columns, rows: cells } = table;
        let rows: Vec<_> =
            rows.into_iter().zip(cells).map(|(row, (cells, tone))| Row { cells, tone: Some(tone), ..row }).collect();
        let measured = columns.into_iter().enumerate().map(|(column, (title, kind))| {
            let widest = rows.iter().map(|row| display_width(&row.cells[column])).max().unwrap_or(0);
            let width = if widest == 0 { 0 } else { widest.max(display_width(&title)) };
            (title, kind, width)
        });
        Self { columns: measured.collect(), rows, ..Self::default() }
    }

    pub fn of_lines(heading: &str, lines: impl IntoIterator<Item = String>) -> Self {
        let mut table = Table::new(&[("", Column::Source)]);
        lines.into_iter().for_each(|line| table.add([line], Tone::Plain));
        Self { heading: vec![heading.into()], ..Self::of(table, (0..).map(|key| Row { key, ..Row::default() })) }
    }

    /// The column of names or of code.
    pub fn main_column(&self) -> usize {
        self.columns.iter().position(|(_, kind, _)| matches!(kind, Column::Name | Column::Source)).unwrap_or(0)
    }

    /// The text is searched as it stands, and with no capital letter in either case.
    pub fn matches(&self, row: &Row, wanted: &str) -> bool {
        let is_exact = wanted.contains(char::is_uppercase);
        let mut texts = row.cells.iter().zip(&self.columns).filter(|(_, (_, kind, _))| !kind.is_figure());
        texts.any(|(text, _)| if is_exact { text.contains(wanted) } else { text.to_lowercase().contains(wanted) })
    }
}

impl Row {
    /// Enter leads to the function's source.
    pub fn of_function(function: FunctionId, key: RowKey) -> Self {
        Self { function: Some(function), key, target: Target::Page(Page::Source(function)), ..Self::default() }
    }
}

pub struct Columns<'c> {
    sheet: &'c Sheet,
    /// 0 for one that is left out.
    widths: Vec<usize>,
}

impl<'c> Columns<'c> {
    pub fn fit(sheet: &'c Sheet, screen: usize) -> Self {
        let mut widths: Vec<_> = sheet.columns.iter().map(|&(.., width)| width).collect();
        let main = sheet.main_column();
        let Some(&wanted) = widths.get(main) else { return Self { sheet, widths } };
        let room = |widths: &[usize]| {
            screen.saturating_sub(widths[..main].iter().filter(|&&width| width > 0).map(|width| width + GAP).sum())
        };
        let of_kind = |kind| (1..main).rev().filter(move |&column| sheet.columns[column].1 == kind);
        for column in of_kind(Column::Spare).chain(of_kind(Column::Number)) {
            if room(&widths) < wanted.min(ROOM_FOR_NAMES.max(screen / 3)) {
                widths[column] = 0;
            }
        }
        let room = room(&widths);
        let aside = match sheet.columns.get(main + 1) {
            Some(&(_, Column::Aside, width)) => width.min(room.saturating_sub(wanted + GAP).max(room / 4)),
            Some(&(_, _, width)) => width.min(room.saturating_sub(wanted + GAP)),
            None => 0,
        };
        let is_of_use = widths.get(main + 1).is_some_and(|&whole| aside > 0 && aside >= whole.min(NARROWEST_ASIDE));
        widths[main..].fill(0);
        widths[main] = wanted.min(if is_of_use { room.saturating_sub(aside + GAP) } else { room });
        if is_of_use {
            widths[main + 1] = aside;
        }
        Self { sheet, widths }
    }

    pub fn main_width(&self) -> usize {
        self.widths.get(self.sheet.main_column()).copied().unwrap_or(0)
    }

    pub fn titles(&self) -> String {
        self.line(self.sheet.columns.iter().map(|(title, ..)| title), 0)
    }

    /// The main column loses its first `shift` cells.
    pub fn line<'t>(&self, cells: impl IntoIterator<Item = &'t String>, shift: usize) -> String {
        let (mut line, main) = (String::new(), self.sheet.main_column());
        for (column, (cell, &width)) in cells.into_iter().zip(&self.widths).enumerate().filter(|(_, it)| *it.1 > 0) {
            let text = clipped(cell, if column == main { shift } else { 0 }, width);
            let padding = " ".repeat(width.saturating_sub(display_width(&text)));
            line += &if self.sheet.columns[column].1.is_figure() { padding + &text } else { text + &padding };
            line += &" ".repeat(GAP);
        }
        line
    }
}

/// At most `width` cells of the text, after its first `shift`. An ellipsis shows that more follows.
pub fn clipped(text: &str, shift: usize, width: usize) -> String {
    let fits = display_width(text) <= shift + width;
    let (mut kept, mut cells) = (String::new(), 0);
    for character in text.chars() {
        let start = cells;
        cells += display_width(character.encode_utf8(&mut [0; 4]));
        if cells + usize::from(!fits) > shift + width {
            break;
        }
        if start >= shift {
            kept.push(character);
        }
    }
    if fits || width == 0 { kept } else { kept + "…" }
}
