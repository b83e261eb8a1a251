//! What exact counts of calls and instructions say of a comparison's rows.

use super::comparison::Comparison;
use super::factors::Factors;
use super::risk::SAME_WORK;
use super::row::{Row, Verdict};
use super::side::{NEW, OLD};

/// A longer path or environment changes the counts of the loader and the C library by up to this share of the total.
const NEGLIGIBLE_COUNT: f64 = 0.0005;

impl Comparison<'_> {
    /// New calls over old calls, if both are exact.
    pub(super) fn calls_ratio(&self, row: &Row) -> Option<f64> {
        match row.calls() {
            [Some(old @ 1..), Some(new @ 1..)] if row.is_alike() && !self.calls_are_lossy() => {
                Some(new as f64 / old as f64)
            }
            _ => None,
        }
    }

    /// Old and new, in one run, of a function's own code or of the total.
    pub fn instructions(&self, row: &Row) -> Option<[f64; 2]> {
        let on = |side: usize| {
            let counted = self.sides[side].instructions.as_ref()?;
            if row.ids == [None; 2] { Some(counted.total) } else { counted.own.get(&row.ids[side]?).copied() }
        };
        Some([on(OLD)?, on(NEW)?])
    }

    pub(super) fn instructions_ratio(&self, row: &Row) -> Option<f64> {
        self.instructions(row).map(|[old, new]| new / old).filter(|ratio| ratio.is_normal())
    }

    pub(super) fn add_factors(&mut self) {
        let is_of_work = self.sides[NEW].is_of_cpu_time() || self.metric().has_exact_self;
        let divide = |row: &Row| {
            let test = row.test.as_ref().filter(|_| is_of_work && !self.method.normalize)?;
            let has_all_calls = row.figures.iter().flatten().all(|it| !it.calls.is_partial());
            let (calls, instructions) = (self.calls_ratio(row).filter(|_| has_all_calls), self.instructions_ratio(row));
            let factors = Factors::of(test, calls, instructions);
            let is_divided =
                matches!(row.verdict, Verdict::Slower | Verdict::Faster) && calls.or(instructions).is_some();
            is_divided.then(|| (factors, factors.kind(test)))
        };
        let divided: Vec<_> = self.rows.iter().chain([&self.total]).map(divide).collect();
        for (row, divided) in self.rows.iter_mut().chain([&mut self.total]).zip(divided) {
            (row.factors, row.kind) = divided.map_or((None, None), |(factors, kind)| (Some(factors), kind));
        }
    }

    /// The functions whose calls rose for certain, while their samples are too few to show what that costs.
    pub fn only_called_more(&self) -> impl Iterator<Item = &Row> {
        let is_in_doubt = |row: &&Row| !row.is_significant && row.test.is_some() && row.change(self.method) > 0.0;
        self.rows.iter().filter(is_in_doubt).filter(|row| self.calls_ratio(row).is_some_and(|it| it > 1.0 + SAME_WORK))
    }

    /// Whether it is a count that differs by no more than it would with another name for the program.
    pub fn is_negligible(&self, row: &Row) -> bool {
        let is_in_the_program =
            (0..2).any(|side| row.ids[side].is_some_and(|id| self.sides[side].is_in_executable(id)));
        !is_in_the_program && row.change(self.method).abs() < self.least_count()
    }

    fn least_count(&self) -> f64 {
        if self.metric().has_exact_self { NEGLIGIBLE_COUNT * self.total.values(self.method)[OLD] } else { 0.0 }
    }

    pub(super) fn excuse_negligible_counts(&mut self) {
        let (least, method) = (self.least_count(), self.method);
        let are_negligible: Vec<_> = self.rows.iter().chain([&self.total]).map(|row| self.is_negligible(row)).collect();
        for (row, is_negligible) in self.rows.iter_mut().chain([&mut self.total]).zip(are_negligible) {
            if is_negligible {
                (row.verdict, row.is_significant) = (Verdict::Unclear, false);
            }
            let [old, new] = row.inclusive_values(method);
            if row.inclusive_changed() && !row.is_significant && (new - old).abs() < least {
                row.inclusive_verdict = Some(Verdict::Unclear);
            }
        }
    }
}
