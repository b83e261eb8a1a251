//! The tree of what was inlined into each hot function, with every branch's time.

use std::io::{self, Write};

use index_vec::IndexVec;
use indexmap::IndexMap;
use regex_lite::Regex;

use super::table::{Column, Table, TableStyle, Tone};
use super::{figures, passes};
use crate::analysis::Analysis;
use crate::debuginfo::SourceLine;
use crate::source::{FrameId, SourceId, SourceProfile};
use crate::support::Samples;

const MAX_INDENT: usize = 16;
/// Thinner branches are left out unless all are asked for.
const MIN_PERCENT: f64 = 1.0;
const MAX_TREES: usize = 8;

/// A branch is the copies of one function at one call site of its parent branch.
type Key<'a> = (Option<usize>, SourceId, Option<SourceLine<'a>>);

#[derive(Default)]
struct Branch {
    own: Samples,
    total: Samples,
    children: Vec<usize>,
}

pub fn write(
    out: &mut impl Write,
    analysis: &Analysis,
    style: &TableStyle,
    filter: Option<&Regex>,
    everything: bool,
) -> io::Result<()> {
    let source = &analysis.source;
    let mut branches = branches(source, everything);
    let mut is_wanted: Vec<_> = (branches.iter())
        .map(|((parent, function, _), branch)| {
            parent.is_some()
                && (everything || analysis.percent(branch.total) >= MIN_PERCENT)
                && passes(filter, &source.functions[*function])
        })
        .collect();
    let mut roots = Vec::new();
    for index in (0..branches.len()).rev() {
        match branches.get_index(index).filter(|_| is_wanted[index]).map(|(key, _)| key.0) {
            Some(Some(parent)) => {
                is_wanted[parent] = true;
                branches[parent].children.push(index);
            }
            Some(None) => roots.push(index),
            None => {}
        }
    }
    let hottest_first = |mut indices: Vec<usize>| {
        indices.sort_by(|&a, &b| branches[b].total.total_cmp(&branches[a].total));
        indices
    };
    let roots = hottest_first(roots).into_iter().take(if everything { usize::MAX } else { MAX_TREES });
    // Each entry has the marks for its own line and for those of its children.
    let mut pending: Vec<_> = roots.rev().map(|root| (root, String::new(), String::new())).collect();
    if pending.is_empty() {
        return Ok(());
    }
    let numbers = ["Total", "Share", "Self"].map(|title| (title, Column::Number));
    let mut table =
        Table::new(&[&numbers[..], &[("Inline tree", Column::Name), ("Called at", Column::Aside)]].concat());
    while let Some((index, marks, stem)) = pending.pop() {
        let Some((&(_, function, site), branch)) = branches.get_index(index) else { continue };
        let cells = [
            figures::seconds(analysis.seconds(branch.total)),
            figures::percent(analysis.percent(branch.total)),
            figures::seconds(analysis.seconds(branch.own)),
            marks + &style.name(&source.functions[function].name),
            site.map(figures::place).unwrap_or_default(),
        ];
        table.add(cells, Tone::Plain);
        for (place, child) in hottest_first(branch.children.clone()).into_iter().rev().enumerate() {
            let (mark, continuation) = if place == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            let continuation = if stem.chars().count() < 2 * MAX_INDENT { continuation } else { "" };
            pending.push((child, stem.clone() + mark, stem.clone() + continuation));
        }
    }
    writeln!(out)?;
    table.write(out, style)
}

/// Parents come before their children. Library internals count as the library function that holds them.
fn branches<'a>(source: &SourceProfile<'a>, keep_internals: bool) -> IndexMap<Key<'a>, Branch> {
    let mut branches: IndexMap<Key, Branch> = IndexMap::new();
    let mut branch_of: IndexVec<FrameId, usize> = index_vec::index_vec![0; source.frames.len()];
    for (id, frame) in source.frames.iter_enumerated().filter(|(_, frame)| frame.total > 0.0) {
        let parent = frame.parent.map(|parent| branch_of[parent]);
        branch_of[id] = parent.filter(|_| !keep_internals && source.is_library_internal(id)).unwrap_or_else(|| {
            let entry = branches.entry((parent, frame.function, frame.call_site));
            let index = entry.index();
            entry.or_default().total += frame.total;
            index
        });
        branches[branch_of[id]].own += frame.own;
    }
    branches
}
