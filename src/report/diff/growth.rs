//! How each function grows with the input, as a table and in sentences.

use super::words::DiffReport;
use crate::query::diff::{Growth, GrowthSource, NEW, Order, PROJECTED_SCALE, Row};
use crate::report::table::{Column, Table, Tone};
use crate::support::text::counted;

impl DiffReport<'_> {
    /// Also gives a sentence on the rows that it leaves out.
    pub(super) fn growth_table(&self, rows: &[&Row], limit: usize, picks_rows: bool) -> (Table, Option<String>) {
        let is_shown = |row: &&Row| row.growth.is_some() || row.is_only_called_now() || !picks_rows;
        let shown: Vec<_> = rows.iter().copied().filter(is_shown).take(limit).collect();
        let mut table = Table::new(&[
            ("Growth", Column::Number),
            ("Interval", Column::Number),
            ("Order", Column::Word),
            ("From", Column::Word),
            ("Old", Column::Spare),
            ("New", Column::Spare),
            ("Calls", Column::Number),
            ("Function", Column::Name),
        ]);
        let all = || shown.iter().copied().chain([&self.comparison.total]);
        for (row, name) in all().zip(self.labels(all().map(|row| row.ids))) {
            let growth = row.growth.map(|growth| self.growth_cells(growth)).unwrap_or_default();
            table.add(growth.into_iter().chain(self.value_cells(row)).chain([self.calls_cell(row), name]), Tone::Plain);
        }
        let left_out = format!("Left out: {}.", counted(rows.len() - shown.len(), "smaller function"));
        (table, (shown.len() < rows.len()).then_some(left_out))
    }

    fn growth_cells(&self, growth: Growth) -> [String; 4] {
        let exponent = if growth.exponent.is_finite() { format!("{:.2}", growth.exponent) } else { "?".into() };
        [exponent, interval(growth), growth.order().map_or("unclear", order_name).into(), self.source(growth)]
    }

    /// Such as "2.00, quadratic".
    pub fn growth_in_short(&self, growth: Growth) -> String {
        let [exponent, _, order, _] = self.growth_cells(growth);
        format!("{exponent}, {order}")
    }

    fn source(&self, growth: Growth) -> String {
        if growth.source == GrowthSource::Calls { "calls".into() } else { self.quantity() }
    }

    /// Such as "with exponent 2.00 (quadratic, from its calls)".
    pub(super) fn growth_in_words(&self, growth: Growth) -> String {
        let order = growth.order().map_or(String::new(), |order| format!("{}, ", order_name(order)));
        let exponent = match growth.interval {
            [low, high] if is_exact([low, high]) => format!("{:.2}", growth.exponent),
            _ => interval(growth),
        };
        format!("with exponent {exponent} ({order}from its {})", self.source(growth))
    }

    pub(super) fn growth_introduction(&self, scale: f64) -> String {
        let source = if self.comparison.sides[NEW].is_of_cpu_time() { "calls, or else from self " } else { "self " };
        format!(
            "Growth is the exponent for an input {scale} times as large: 1 is linear, and 2 is quadratic. It comes from \
             {source}{}.",
            self.quantity()
        )
    }

    pub(super) fn growth_outcome(&self) -> String {
        let Some((row, percent)) = self.comparison.dominant_at_scale() else {
            return "The runs are too short to show which function will dominate. Give the program more work.".into();
        };
        if let Some(rival) = self.comparison.rival_at_scale() {
            let (first, rival) = (self.name(row.ids), self.name(rival.ids));
            return format!(
                "At {PROJECTED_SCALE} times the new size, {first} or {rival} will be the largest. The smaller input has too \
                 little of {rival} to tell."
            );
        }
        let growth = row.growth.map_or(String::new(), |growth| format!(" It grows {}.", self.growth_in_words(growth)));
        let standing = if percent > 50.0 { "dominate" } else { "be the largest" };
        format!("At {PROJECTED_SCALE} times the new size, {} will {standing}.{growth}", self.name(row.ids))
    }
}

fn is_exact([low, high]: [f64; 2]) -> bool {
    high - low < 0.005
}

fn interval(growth: Growth) -> String {
    match growth.interval {
        [low, high] if is_exact([low, high]) => "exact".into(),
        [f64::NEG_INFINITY, f64::INFINITY] => "unknown".into(),
        [low, f64::INFINITY] => format!("at least {low:.1}"),
        [f64::NEG_INFINITY, high] => format!("at most {high:.1}"),
        [low, high] => format!("{low:.2} to {high:.2}"),
    }
}

fn order_name(order: Order) -> &'static str {
    match order {
        Order::Constant => "constant",
        Order::BelowLinear => "below linear",
        Order::Linear => "linear",
        Order::NLogN => "n log n",
        Order::AboveLinear => "above n log n",
        Order::Quadratic => "quadratic",
        Order::AboveQuadratic => "above quadratic",
        Order::Cubic => "cubic",
        Order::AboveCubic => "above cubic",
    }
}
