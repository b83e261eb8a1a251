//! The heap's totals in the report of `gmonr run --heap`.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::figures;
use super::table::{Column, Table, TableStyle, Tone};
use crate::model::metric::Metric;
use crate::query::HeapAccount;

/// The means of the runs. Each is a sum over a run's processes.
#[derive(Serialize, JsonSchema)]
pub struct HeapDocument {
    allocations: u64,
    allocated_bytes: u64,
    /// The most that was live at once.
    peak_bytes: u64,
    /// What was live at the end, apart from the C and C++ libraries' own blocks.
    leaked_bytes: u64,
    /// The part of that which no pointer reached. Null if no process could be searched, as when it was killed.
    lost_bytes: Option<u64>,
    /// The metrics whose totals may be wrong. A note says why.
    partial: Vec<String>,
}

impl HeapAccount<'_> {
    pub fn document(&self) -> HeapDocument {
        let [allocations, allocated_bytes, peak_bytes, leaked_bytes] =
            std::array::from_fn(|line| self.lines[line].mean_of_the_runs().round() as u64);
        let lost_bytes = self.lost().map(|line| line.mean_of_the_runs().round() as u64);
        let partial = self.lines.iter().map(|line| line.total.metric).filter(|metric| metric.partial.is_some());
        let partial = partial.map(|metric| metric.name.clone()).collect();
        HeapDocument { allocations, allocated_bytes, peak_bytes, leaked_bytes, lost_bytes, partial }
    }

    pub fn write(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        let heading = if self.lines[0].total.runs > 1 { "Each run" } else { "Heap" };
        let others = [("--metric", Column::Word), ("Share", Column::Number), ("Led by", Column::Name)];
        let mut table = Table::of_numbers(&[heading], &others);
        for line in self.lines.iter().filter(|line| line.is_measured) {
            let (share, leader) = line.leader.map_or(Default::default(), |(function, part)| {
                let function = &self.profile.functions[function];
                let name = figures::with_line(&style.spelling.of(&function.name), function);
                (figures::percent(line.total.percent(part)), name)
            });
            let amount = figures::amount(line.mean_of_the_runs(), &line.total);
            let Metric { name, partial, .. } = line.total.metric;
            let name = if partial.is_some() { format!("{name} (partial)") } else { name.clone() };
            table.add([amount, name, share, leader], Tone::Plain);
        }
        table.write(out, style)?;
        if let Some(&wrapper) = self.wrappers.last() {
            let name = style.spelling.of(&self.profile.functions[wrapper].name);
            style.write_closing(out, &[format!("Nearly all blocks come through {name}, so its callers are shown.")])?;
        }
        writeln!(out)
    }
}
