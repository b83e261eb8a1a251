//! What each function will cost with a far larger input.

use super::comparison::Comparison;
use super::growth::Growth;
use super::row::Row;
use super::side::{NEW, OLD};

/// In seconds. It stands for the time of a function that has calls and too few samples.
const COST_OF_A_CALL: f64 = 1e-9;
/// A function with this share of another's cost, and an exponent that is higher by this much, catches up with it at the
/// projected size.
const RIVAL_SHARE: f64 = 0.1;
const RIVAL_EXPONENT: f64 = 0.5;

impl Comparison<'_> {
    /// With a scale: the function that will cost most at the projected size, and its share of that cost in percent.
    pub fn dominant_at_scale(&self) -> Option<(&Row, f64)> {
        let first = self.rows.first().filter(|row| row.growth.is_some() && self.projected_cost(row) > 0.0)?;
        let all: f64 = self.rows.iter().map(|row| self.projected_cost(row)).sum();
        Some((first, 100.0 * self.projected_cost(first) / all))
    }

    /// A function that may overtake the dominant one, if only its growth were known.
    pub fn rival_at_scale(&self) -> Option<&Row> {
        let (first, _) = self.dominant_at_scale()?;
        let may_outgrow = |row: &&Row| match row.growth {
            Some(growth) => growth.exponent > first.growth.map_or(0.0, |it| it.exponent) + RIVAL_EXPONENT,
            None => row.values(self.method)[OLD] == 0.0,
        };
        let rival = self.rows[1..].iter().filter(may_outgrow).max_by(|a, b| self.cost(a).total_cmp(&self.cost(b)))?;
        (self.cost(rival) >= RIVAL_SHARE * self.cost(first)).then_some(rival)
    }

    pub(super) fn add_growth(&mut self, scale: f64) {
        let allowance = self.allowance();
        let mut rows = std::mem::take(&mut self.rows);
        for row in &mut rows {
            row.growth = Growth::of(self.calls_that_cost(row), row.test.as_ref(), allowance, scale);
        }
        self.total.growth = Growth::of([None; 2], self.total.test.as_ref(), allowance, scale);
        rows.sort_by(|a, b| self.projected_cost(b).total_cmp(&self.projected_cost(a)));
        self.rows = rows;
    }

    /// Calls stand for CPU time, and say nothing of how waiting or memory grows. Of a recursion that was inlined into
    /// itself only some levels are counted, and their share changes with its depth.
    fn calls_that_cost(&self, row: &Row) -> [Option<u64>; 2] {
        let is_unrolled = row.figures.iter().flatten().any(|it| it.calls.is_partial() && it.recursive_calls > 0);
        if self.sides[NEW].is_of_cpu_time() && self.covers(row) && !is_unrolled { row.calls() } else { [None; 2] }
    }

    fn projected_cost(&self, row: &Row) -> f64 {
        self.cost(row) * row.growth.map_or(1.0, |growth| growth.projection())
    }

    fn cost(&self, row: &Row) -> f64 {
        let of_calls = COST_OF_A_CALL * self.calls_that_cost(row)[NEW].unwrap_or(0) as f64;
        row.values(self.method)[NEW].max(of_calls)
    }
}
