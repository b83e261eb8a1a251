//! The sheets of the call tree: as rows that fold, and as the frames of a flame graph.

use rustc_hash::FxHashSet;

use super::scene::{Side, WholeTree};
use super::sheet::{Page, Row, RowKey, Sheet, Target};
use crate::query::{Labels, StackSource};
use crate::report::table::{Column, Table, Tone};
use crate::report::{figures, tree};

/// A branch starts out unfolded if a child of it has this much, in percent.
const UNFOLDING_PERCENT: f64 = 1.0;
/// No terminal has a cell for a smaller part of its width.
const NARROWEST_FRAME: f64 = 1.0 / 300.0;

/// `toggled` are the branches that the user has folded or unfolded.
pub fn call_tree(side: &Side, toggled: &FxHashSet<RowKey>) -> Sheet {
    let (WholeTree { tree, order, keys }, total) = (side.tree(), &side.times.total);
    let mut largest_child = vec![None::<f64>; tree.branches.len()];
    for branch in &tree.branches {
        if let Some(parent) = branch.parent {
            largest_child[parent] = Some(largest_child[parent].unwrap_or(0.0).max(branch.inclusive.samples));
        }
    }
    let is_folded = |branch: usize| {
        largest_child[branch]
            .is_some_and(|it| (total.percent(it) < UNFOLDING_PERCENT) != toggled.contains(&keys[branch]))
    };
    let (mut shown, mut deepest) = (Vec::new(), usize::MAX);
    for &(branch, depth) in order {
        if depth <= deepest {
            shown.push((branch, depth));
            deepest = if is_folded(branch) { depth } else { usize::MAX };
        }
    }
    let rows = shown.iter().map(|&(branch, depth)| Row {
        depth,
        heat: total.percent(tree.branches[branch].own),
        ..Row::of_function(tree.branches[branch].function, keys[branch])
    });
    let mut sheet = Sheet::of(tree::table_of(side.times, tree, &shown, side.style.spelling), rows);
    let names = sheet.main_column();
    sheet.columns.insert(names, (String::new(), Column::Word, 1));
    for (row, &(branch, _)) in sheet.rows.iter_mut().zip(&shown) {
        row.cells.insert(names, if is_folded(branch) { "+" } else { "" }.into());
    }
    Sheet { heading: caveat(side), ..sheet }
}

/// It has a row for each frame, in reading order.
pub fn flame_graph(side: &Side, root: Option<RowKey>) -> Sheet {
    let (WholeTree { tree, order, keys }, total) = (side.tree(), &side.times.total);
    let (beneath, whole) = match order.iter().position(|&(branch, _)| Some(keys[branch]) == root) {
        Some(start) => {
            let (branch, depth) = order[start];
            let descendants = order[start + 1..].iter().take_while(|&&(_, other)| other > depth).count();
            (&order[start..=start + descendants], tree.branches[branch].inclusive.samples)
        }
        None => (&order[..], total.samples),
    };
    let width_of = |branch: usize| tree.branches[branch].inclusive.samples / whole;
    let shown: Vec<_> = beneath.iter().filter(|&&(branch, _)| width_of(branch) >= NARROWEST_FRAME).collect();
    let labels = Labels::new(side.times, side.style.spelling, shown.iter().map(|it| tree.branches[it.0].function));

    let (mut table, mut rows) = (Table::new(&[("", Column::Name)]), Vec::new());
    // For each depth, where its next frame starts.
    let mut starts = vec![0.0];
    for &(index, depth) in shown {
        let (branch, depth) = (&tree.branches[index], depth - beneath[0].1);
        starts.resize(depth + 1, 0.0);
        let extent = starts[depth]..starts[depth] + width_of(index);
        starts[depth] = extent.end;
        starts.push(extent.start);
        let (label, own) = (&labels[branch.function], figures::percent(total.percent(branch.own)));
        let detail = format!("{} inclusive, {own} self: {label}", figures::inclusive_percent(branch.inclusive, total));
        let mut row = Row { depth, extent, detail: Some(detail), ..Row::of_function(branch.function, keys[index]) };
        if Some(row.key) != root {
            row.target = Target::Page(Page::Flame(Some(row.key)));
        }
        table.add([label.clone()], Tone::Plain);
        rows.push(row);
    }
    Sheet { heading: caveat(side), ..Sheet::of(table, rows) }
}

fn caveat(side: &Side) -> Vec<String> {
    let is_estimated = side.times.total.stacks != StackSource::Measured;
    let caveat = "Callers are estimated from call counts. `gmonr run` measures them.";
    if is_estimated { vec![caveat.into()] } else { Vec::new() }
}
