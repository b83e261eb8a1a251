//! The sheets that list functions: the ranking, the changes, and one function's callers and callees.

use super::scene::{Scene, Side};
use super::sheet::{Page, Row, Sheet, Target, key_of};
use crate::model::profile::FunctionId;
use crate::query::{Direction, Labels, Neighbours, Order, Ranking};
use crate::report::diff::DiffReport;
use crate::report::finding::Finding;
use crate::report::table::{Column, Table, Tone};
use crate::report::top::Top;
use crate::report::{figures, neighbours};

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
    let heading = vec![format!("Callers and callees of {}", summary(side, function, &labels[function]))];
    Sheet { heading, first_cursor: callers.len(), ..Sheet::of(table, rows) }
}

fn own_cells(side: &Side, function: FunctionId, label: &str) -> [String; 6] {
    let (time, calls, total) = (side.times.inclusive[function], side.times.calls[function], &side.times.total);
    [
        figures::inclusive_amount(time, total, 1),
        figures::inclusive_percent(time, total),
        calls.count().map(|_| figures::calls(calls)).unwrap_or_default(),
        "  ==>".into(),
        label.into(),
        String::new(),
    ]
}

/// `name (file.c:12): 5.0% self, 20.0% inclusive`.
pub fn summary(side: &Side, function: FunctionId, label: &str) -> String {
    let times = side.times;
    let name = figures::with_line(label, &times.profile.functions[function]);
    let own = figures::percent(times.total.percent(times.own[function]));
    format!("{name}: {own} self, {} inclusive", figures::inclusive_percent(times.inclusive[function], &times.total))
}
