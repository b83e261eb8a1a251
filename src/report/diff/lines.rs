//! A comparison of source lines as a table.

use itertools::Itertools;

use super::table::tone;
use super::words::DiffReport;
use crate::model::profile::SourceLine;
use crate::query::diff::{LineRow, NEW, OLD, Row};
use crate::report::table::{Column, Table};
use crate::support::text::counted;

/// Unless a limit is given, a table shows this many of the lines with no clear change.
const LARGEST_OF_THE_REST: usize = 5;
const NAMED_LINES: usize = 3;

impl DiffReport<'_> {
    /// Also gives a sentence on the rows that it leaves out.
    pub(super) fn line_table(&self, limit: usize, picks_rows: bool) -> (Table, Option<String>) {
        let lines = &self.comparison.lines;
        let confirmed = lines.iter().filter(|line| line.row.is_significant).count();
        let wanted = if picks_rows { limit.min(confirmed + LARGEST_OF_THE_REST) } else { limit };
        let (shown, rest) = lines.split_at(wanted.min(lines.len()));

        let others = [
            ("Verdict", Column::Word),
            ("Function", Column::Name),
            ("Line", Column::Word),
            ("Remark", Column::Extra),
            ("Source", Column::Source),
        ];
        let mut table = Table::of_numbers(&["Old", "New", "Change", "±", "%"], &others);
        for (line, name) in shown.iter().zip(self.labels(shown.iter().map(|line| line.row.ids))) {
            let [old, new, change, margin, percent, verdict, ..] = self.cells(&line.row, String::new());
            let (place, text) = (place_of(line).map(SourceLine::short), text_of(line).cloned());
            let (place, text) = (place.unwrap_or_default(), text.unwrap_or_default());
            table.add([old, new, change, margin, percent, verdict, name, place, remark(line), text], tone(&line.row));
        }
        let left_out = format!("Left out: {}.", counted(rest.len(), "other line"));
        (table, (!rest.is_empty()).then_some(left_out))
    }

    /// Such as ", most of all at scan.c:12 (+400000)", if lines were compared.
    pub(super) fn where_it_rose(&self, function: &Row) -> String {
        let in_words = |line: &LineRow| {
            let rise = self.value_in_words(line.row.change(self.comparison.method));
            Some(format!("{} (+{rise})", place_of(line)?.short()))
        };
        let lines = self.comparison.risen_lines(function.ids).filter_map(in_words).take(NAMED_LINES).join(", ");
        if lines.is_empty() { lines } else { format!(", most of all at {lines}") }
    }
}

/// As the new side has it, if it does.
pub(super) fn place_of(line: &LineRow) -> Option<&SourceLine> {
    line.line.places.iter().flatten().next_back()
}

pub(super) fn text_of(line: &LineRow) -> Option<&String> {
    line.line.texts.iter().flatten().next_back()
}

fn remark(LineRow { line, .. }: &LineRow) -> String {
    match (&line.places, &line.texts) {
        _ if line.is_by_position => "matched by position".into(),
        (_, [Some(_), Some(_)]) if line.texts[OLD] != line.texts[NEW] => "edited".into(),
        ([Some(old), Some(new)], _) if old.line != new.line => format!("was line {}", old.line),
        _ => String::new(),
    }
}
