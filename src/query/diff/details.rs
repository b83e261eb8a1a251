//! What a comparison learns from the builds' files, once it has its verdicts.

use super::comparison::Comparison;
use super::lines::{LineMatcher, LineRow, ReadLine};
use super::risk::{Evidence, Tests};
use super::row::Row;
use super::side::{Figures, Ids, NEW, OLD};
use super::sums::Sums;

impl Comparison<'_> {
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
