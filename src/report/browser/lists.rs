//! The sheets that list functions: the ranking, the changes, callers and callees, the call tree and the flame graph.

use rustc_hash::FxHashSet;

use super::scene::{Scene, Side, WholeTree};
use super::sheet::{Page, Row, RowKey, Sheet, Target, key_of};
use crate::model::profile::FunctionId;
use crate::query::{Direction, Labels, Neighbours, Order, Ranking, StackSource};
use crate::report::diff::DiffReport;
use crate::report::finding::Finding;
use crate::report::table::{Column, Table, Tone};
use crate::report::top::Top;
use crate::report::{figures, neighbours, tree};

/// A branch starts out unfolded if a child of it has this much, in percent.
const UNFOLDING_PERCENT: f64 = 1.0;
/// No terminal has a cell for a smaller part of its width.
const NARROWEST_FRAME: f64 = 1.0 / 300.0;

pub fn ranking(side: &Side, order: Order, limit: usize) -> Sheet {
    let top = Top::new(side.times, &Ranking { order, ..Ranking::default() });
    let shown = &top.rows[..limit.min(top.rows.len())];
    let rows = shown.iter().map(|row| Row {
        heat: side.times.total.percent(row.own),
        ..Row::of_function(row.function, side.key_of(row.function))
    });
    let heading = match order {
        Order::Own => None,
        Order::Inclusive => Some("Ranked by inclusive time.".into()),
        Order::Calls => Some("Ranked by calls.".into()),
    };
    let is_about_this_view = |finding: &&Finding| finding.metric == side.times.view.metric.name && side.is_whole();
    let answer = side.reader.findings().iter().find(is_about_this_view);
    Sheet {
        heading: answer.map(|it| format!("{} i leads there.", it.message)).into_iter().chain(heading).collect(),
        is_partial: shown.len() < top.rows.len(),
        ..Sheet::of(top.table_of(shown, &side.style), rows)
    }
}

/// A row leads to its function on the `preferred` side, if that has it.
pub fn changes(scene: &Scene, report: &DiffReport, preferred: usize, limit: usize) -> Sheet {
    let listed = report.listed_rows();
    let shown: Vec<_> = [&report.comparison.total].into_iter().chain(listed.iter().copied().take(limit)).collect();
    let rows = shown.iter().map(|row| {
        let found = [preferred, 1 - preferred].into_iter().find_map(|side| Some((side, row.ids[side]?)));
        found.map_or_else(Row::default, |(side, function)| Row {
            side: Some(side),
            ..Row::of_function(function, scene.sides[side].key_of(function))
        })
    });
    Sheet {
        heading: vec![report.introduction(), report.outcome()],
        first_cursor: usize::from(!listed.is_empty()),
        is_partial: listed.len() > limit,
        ..Sheet::of(report.table(&shown), rows)
    }
}

/// The callers are above the function's own row, and the callees beneath it.
pub fn callers_and_callees(side: &Side, function: FunctionId) -> Sheet {
    let times = side.times;
    let [callers, callees] = [Direction::Callers, Direction::Callees]
        .map(|it| Neighbours::of(side.links_by_call_site(), function, it).links);
    let others = callers.iter().chain(&callees).map(|&(neighbour, ..)| neighbour);
    let labels = Labels::new(times, side.style.spelling, others.chain([function]));

    let numbers = ["Incl.", "Incl. %", "Calls"].map(|title| (title, Column::Number));
    let words = [("", Column::Word), ("Function", Column::Name), ("Call site", Column::Aside)];
    let (mut table, mut rows) = (Table::new(&[numbers, words].concat()), Vec::new());
    for (role, links) in [("caller", Some(&callers)), ("", None), ("callee", Some(&callees))] {
        let Some(links) = links else {
            table.add(own_cells(side, function, &labels[function]), Tone::Plain);
            rows.push(Row::of_function(function, 0));
            continue;
        };
        let of_links = neighbours::table_of(times, links, &labels, "").rows;
        for ((mut cells, tone), (neighbour, link, _)) in of_links.into_iter().zip(links) {
            cells.insert(numbers.len(), role.into());
            table.add(cells, tone);
            let key = key_of((role, side.key_of(*neighbour), link.call_site));
            rows.push(Row { target: Target::Page(Page::Neighbours(*neighbour)), ..Row::of_function(*neighbour, key) });
        }
    }
    let heading = vec![format!("Callers and callees of {}", figures::summary(times, function, &labels[function]))];
    Sheet { heading, first_cursor: callers.len(), ..Sheet::of(table, rows) }
}

fn own_cells(side: &Side, function: FunctionId, label: &str) -> [String; 6] {
    let (time, calls, total) = (side.times.inclusive[function], side.times.calls[function], &side.times.total);
    [
        figures::inclusive_amount(time, total),
        figures::inclusive_percent(time, total),
        calls.count().map(|_| figures::calls(calls)).unwrap_or_default(),
        "  ==>".into(),
        label.into(),
        String::new(),
    ]
}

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
