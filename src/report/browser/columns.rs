//! Fits a sheet's columns to the screen, with each row on one line.

use textwrap::core::display_width;

use super::sheet::Sheet;
use crate::report::table::Column;

const GAP: usize = 2;
/// Columns of figures make way until names have this much room, or a third of the screen if that is more.
const ROOM_FOR_NAMES: usize = 24;
const NARROWEST_ASIDE: usize = 10;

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
