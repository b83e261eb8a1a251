//! The call tree.

use std::io::{self, Write};

use itertools::Itertools;
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Column, Table, TableStyle, Tone, branch_marks};
use super::{FunctionKeys, InclusiveKeys, TotalKeys, WaitKeys, csv, figures};
use crate::model::profile::FunctionId;
use crate::query::{Branch, CallTree, Inclusive, Labels, Links, Spelling, Times, passes};
use crate::support::text::counted;

const CSV_COLUMNS: &str = "id parent depth name inlined self_seconds inclusive_seconds inclusive_low_seconds \
                           inclusive_high_seconds inclusive_percent inclusive_is_estimate module file line";

/// The call tree from its roots.
#[derive(Serialize, JsonSchema)]
pub struct TreeDocument {
    #[serde(flatten)]
    total: TotalKeys,
    /// Depth first, and a larger branch before its siblings.
    rows: Vec<BranchRow>,
}

/// A function as reached along one path.
#[derive(Serialize, JsonSchema)]
struct BranchRow {
    /// Its place in `rows`, from 0.
    id: usize,
    /// The `id` of its caller.
    parent: Option<usize>,
    depth: usize,
    #[serde(flatten)]
    function: FunctionKeys,
    /// Whether it was inlined into its caller.
    inlined: bool,
    self_seconds: Option<f64>,
    self_value: f64,
    #[serde(flatten)]
    inclusive: InclusiveKeys,
    #[serde(flatten)]
    waits: WaitKeys,
}

pub struct Tree<'t> {
    times: &'t Times<'t>,
    tree: CallTree,
    /// In reading order, each with its depth.
    shown: Vec<(usize, usize)>,
}

impl<'t> Tree<'t> {
    /// The `limit` largest branches with at least `least_percent` of the time, through a function that matches.
    pub fn new(times: &'t Times<'t>, filter: Option<&Regex>, least_percent: f64, limit: usize) -> Self {
        let tree = CallTree::new(times, &Links::between_functions(times));
        let is_wanted = |id: FunctionId| passes(filter, &times.profile.functions[id].name);
        let shown = tree.pruned(is_wanted, least_percent / 100.0 * times.total.samples, limit);
        Self { times, tree, shown }
    }

    fn branches(&self) -> impl Iterator<Item = &Branch> {
        self.shown.iter().map(|&(index, _)| &self.tree.branches[index])
    }

    pub fn inclusive_times(&self) -> impl Iterator<Item = (FunctionId, Inclusive)> {
        self.branches().map(|branch| (branch.function, branch.inclusive))
    }

    pub fn document(&self) -> TreeDocument {
        let total = &self.times.total;
        let (mut rows, mut path) = (Vec::new(), Vec::new());
        for (branch, &(_, depth)) in self.branches().zip(&self.shown) {
            path.truncate(depth);
            rows.push(BranchRow {
                id: rows.len(),
                parent: path.last().copied(),
                depth,
                function: FunctionKeys::new(self.times.profile, branch.function),
                inlined: branch.is_inlined,
                self_seconds: total.seconds(branch.own),
                self_value: total.value(branch.own),
                inclusive: InclusiveKeys::new(branch.inclusive, total),
                waits: WaitKeys::new(&branch.waits, total),
            });
            path.push(rows.len() - 1);
        }
        TreeDocument { total: TotalKeys::new(total), rows }
    }

    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        csv::write(out, &WaitKeys::after(CSV_COLUMNS, &self.times.total), self.document().rows)
    }

    pub fn write_table(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        let total = &self.times.total;
        style.write_text(out, &figures::headline(total))?;
        writeln!(out)?;
        table_of(self.times, &self.tree, &self.shown, style.spelling).write(out, style)?;
        let closing = self.closing();
        if closing.is_empty() {
            return Ok(());
        }
        if !self.shown.is_empty() {
            writeln!(out)?;
        }
        style.write_text(out, &closing.join(" "))
    }

    fn closing(&self) -> Vec<String> {
        let mut closing = Vec::new();
        match self.tree.branches.len() - self.shown.len() {
            _ if self.shown.is_empty() => closing.push("Nothing to list.".into()),
            0 => {}
            hidden => closing.push(format!("{} left out: see --limit and --filter.", counted(hidden, "row"))),
        }
        closing.extend(figures::inclusive_legend(self.branches().map(|branch| branch.inclusive), &self.times.total));
        closing
    }
}

/// `shown` are branches in reading order, each with its depth.
pub(super) fn table_of(times: &Times, tree: &CallTree, shown: &[(usize, usize)], spelling: Spelling) -> Table {
    let (total, branches) = (&times.total, || shown.iter().map(|&(index, _)| &tree.branches[index]));
    let mut table = Table::new(&[
        ("Incl.", Column::Spare),
        ("Incl. %", Column::Number),
        ("Self", Column::Number),
        ("Kind", Column::Word),
        ("Call tree", Column::Name),
        ("Location", Column::Extra),
    ]);
    let labels = Labels::new(times, spelling, branches().map(|branch| branch.function));
    for (branch, marks) in branches().zip(branch_marks(&shown.iter().map(|it| it.1).collect_vec())) {
        let function = &times.profile.functions[branch.function];
        let cells = [
            figures::inclusive_amount(branch.inclusive, total),
            figures::inclusive_percent(branch.inclusive, total),
            figures::amount_or_blank(branch.own, total),
            figures::wait_kinds(&branch.waits),
            marks + &labels[branch.function] + if branch.is_inlined { " (inlined)" } else { "" },
            figures::location(times.profile, function, &labels[branch.function], function.place()),
        ];
        table.add(cells, Tone::Plain);
    }
    table
}
