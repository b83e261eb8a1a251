//! What a comparison learns from the builds' files, once it has its verdicts.

use itertools::Itertools;

use super::code::CodeReader;
use super::comparison::Comparison;
use super::lines::{LineMatcher, LineRow, ReadLine};
use super::risk::{Evidence, Tests};
use super::row::Row;
use super::side::{Figures, Ids, NEW, OLD};
use super::sums::Sums;
use crate::query::causes::Cause;
use crate::support::arena::Arena;

/// The machine code is compared for so many of the confirmed changes, and for as many of the largest functions.
const FUNCTIONS_READ: usize = 20;

impl Comparison<'_> {
    pub fn compare_code(&mut self, folds_system: bool) {
        let arena = Arena::default();
        let mut reader = CodeReader::new(&arena, self.sides, folds_system);
        let confirmed = self.rows.iter().filter(|row| row.is_significant).take(FUNCTIONS_READ);
        let by_size = self.rows.iter().sorted_by(|a, b| b.most_percent().total_cmp(&a.most_percent()));
        for row in confirmed.chain(by_size.take(FUNCTIONS_READ)).unique_by(|row| row.ids) {
            self.code.extend(reader.compare(row.ids, row.is_significant).map(|change| (row.ids, change)));
        }
    }

    /// A cause that only the slower side has may be why it is slower.
    pub fn compare_causes(&mut self, causes: &[Vec<Cause>; 2]) {
        for row in self.rows.iter().filter(|row| row.is_significant) {
            let Some(code) = self.code.get_mut(&row.ids) else { continue };
            let here = |side: usize| causes[side].iter().filter(move |cause| Some(cause.function) == row.ids[side]);
            let slower = if row.change(self.method) > 0.0 { NEW } else { OLD };
            let is_its_own = |cause: &&Cause| here(1 - slower).all(|other| other.code() != cause.code());
            code.causes[slower] = here(slower).filter(is_its_own).cloned().collect();
        }
    }

    /// Judges the lines in place of the functions, and so with all of the risk. Confirmed changes come first.
    pub fn compare_lines(&mut self, read: ReadLine) {
        let (matcher, mut evidence, mut lines) = (LineMatcher::new(self.sides), Vec::new(), Vec::new());
        for function in self.rows.iter().filter(|row| self.covers(row)) {
            for (line, sums) in matcher.lines_of(function.ids, read) {
                let own = self.contrast(|side| sums[side].clone().unwrap_or(Sums::zero(self.sides[side].runs())));
                let is_alike = sums.iter().all(Option::is_some);
                evidence.push(Evidence { own: Some(own), is_alike, ..Evidence::default() });
                let figures = [OLD, NEW].map(|side| Some(self.figures_of(side, sums[side].as_ref()?)));
                lines.push(LineRow { row: Row::unjudged(function.ids, figures), line });
            }
        }
        let tests = Tests::of([None, None, None], evidence, self.method.risk(), self.allowance());
        for (line, test) in lines.iter_mut().zip(tests.own) {
            line.row.accept(test.filter(|_| !self.is_negligible(&line.row)));
        }
        let size = |line: &LineRow| line.row.change(self.method).abs();
        lines.sort_by(|a, b| b.row.is_significant.cmp(&a.row.is_significant).then(size(b).total_cmp(&size(a))));
        self.lines = lines;
    }

    fn figures_of(&self, side: usize, sums: &Sums) -> Figures {
        let (side, samples) = (self.sides[side], sums.total());
        let percent = side.times.total.percent(samples);
        Figures { percent, inclusive_percent: percent, ..Figures::whole(side.mean(samples)) }
    }

    /// A function's lines that are confirmed to have risen, the most first.
    pub fn risen_lines(&self, ids: Ids) -> impl Iterator<Item = &LineRow> {
        let of_function = self.lines.iter().filter(move |line| line.row.ids == ids);
        of_function.filter(|line| line.row.is_significant && line.row.change(self.method) > 0.0)
    }
}
