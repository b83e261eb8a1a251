//! The sheets of one function's code: its source, and its instructions.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::scene::Side;
use super::sheet::{Page, Row, Sheet, Target, key_of};
use crate::load::NamedInstruction;
use crate::model::profile::{Function, FunctionId, Profile, SourceLine};
use crate::query::{Assembly, Labels, LineCost, Listing};
use crate::report::assembly::{self, AssemblyListing, LATE_SAMPLES, ListingRow, loop_sentences};
use crate::report::{annotate, figures};
use crate::support::Address;
use crate::support::error::Result;

const CONTEXT_LINES: u32 = 3;
/// A longer stretch without costs is more likely the work of `#line` than a part of the function.
const LONGEST_GAP: u32 = 2000;
const LOOPS_IN_A_HEADING: usize = 2;

pub fn source(side: &mut Side, id: FunctionId) -> Sheet {
    let (times, function) = (side.times, &side.times.profile.functions[id]);
    let nothing = Listing::default();
    let lines = lines_of(function, side.listing(id).unwrap_or(&nothing));
    let mut table = annotate::empty_table();
    let (mut rows, mut costs, mut has_text) = (Vec::new(), Vec::new(), false);
    for (at, cost) in lines {
        let text = at.as_ref().and_then(|at| side.reader.sources.line(&at.file, at.line));
        let samples = cost.total() + cost.called;
        has_text |= text.is_some();
        if text.is_none() && samples == 0.0 && cost.calls == 0 {
            continue;
        }
        let text = if at.is_none() { "(no line)".into() } else { text.unwrap_or_default().replace('\t', "    ") };
        annotate::add_line(&mut table, cost, &times.total, [number_of(at.as_ref(), function), text]);
        costs.push(cost);
        rows.push(Row {
            key: key_of(&at),
            heat: times.total.percent(cost.total()),
            target: Target::Page(Page::Instructions { function: id, line: at, copy: 0 }),
            ..Row::default()
        });
    }
    let mut heading = vec![figures::summary(times, id, &Labels::new(times, side.style.spelling, [id])[id])];
    if !has_text {
        heading.push("Its source file was not found. Name the folder that holds it with -I.".into());
    }
    let hottest = hottest_lines(&costs);
    let legend = "Self: in the line's own code. Inlined, Called: in the functions that it uses.".into();
    Sheet { heading, first_cursor: hottest.first().copied().unwrap_or(0), hottest, legend, ..Sheet::of(table, rows) }
}

/// From the function's first line to its last costly one. Code without a line comes last.
fn lines_of(function: &Function, listing: &Listing) -> Vec<(Option<SourceLine>, LineCost)> {
    let mut shown = listing.costliest_lines(function.line.as_ref(), usize::MAX, CONTEXT_LINES);
    let is_in_the_function = |at: &&SourceLine| function.line.as_ref().is_some_and(|it| it.file == at.file && it <= at);
    let gaps = shown.iter().filter(is_in_the_function).tuple_windows().filter(|(a, b)| b.line - a.line <= LONGEST_GAP);
    let between = gaps.flat_map(|(a, b)| (a.line + 1..b.line).map(|line| SourceLine { line, ..a.clone() }));
    shown.extend(between.collect_vec());
    let with_cost = |at| (listing.lines.get(&at).copied().unwrap_or_default(), Some(at));
    let lines = shown.into_iter().map(with_cost).chain([(listing.without_line, None)]);
    lines.map(|(cost, at)| (at, cost)).collect()
}

/// A line of another file than the function's has that file's name.
fn number_of(at: Option<&SourceLine>, function: &Function) -> String {
    match at {
        Some(at) if function.line.as_ref().is_some_and(|start| start.file == at.file) => at.line.to_string(),
        _ => at.map(SourceLine::short).unwrap_or_default(),
    }
}

fn hottest_lines(costs: &[LineCost]) -> Vec<usize> {
    let costly = (0..costs.len()).filter(|&row| costs[row].total() + costs[row].called > 0.0);
    costly.sorted_by(|&a, &b| costs[a].costlier_first(&costs[b])).collect()
}

pub fn instructions(side: &mut Side, id: FunctionId, line: Option<&SourceLine>, copy: usize) -> Result<Sheet> {
    let times = side.times;
    let bodies = Assembly::bodies_holding(&times.view, id, line);
    let copy = copy % bodies.len().max(1);
    let code = side.reader.disassembler.read(bodies.get(copy).copied().as_slice())?;
    let Some(assembly) = Assembly::of_each(&times.view, code).pop() else {
        let name = side.style.spelling.of(&times.profile.functions[id].name);
        return Ok(Sheet::of_lines(&format!("No machine code of {name} is at hand."), []));
    };
    let listing = AssemblyListing::new(&assembly, &(0..assembly.costs.len()).collect_vec(), side.style.spelling);
    let (loops, functions) = (loop_sentences(&assembly, &times.total), functions_beside(times.profile, id));
    let rows = listing.rows.iter().zip(0..).map(|(&row, key)| match row {
        ListingRow::Instruction(index) => Row {
            key: key_of(assembly.code.instructions[index].decoded.span.start),
            heat: times.total.percent(assembly.costs[index].own),
            target: target_of(&functions, &assembly, &listing, index),
            ..Row::default()
        },
        ListingRow::LoopStart(number) => Row { key, detail: Some(loops[number - 1].clone()), ..Row::default() },
        ListingRow::Gap | ListingRow::Source(_) => Row { key, ..Row::default() },
    });
    let rows = rows.collect_vec();

    let mut heading = vec![assembly::heading(times, &assembly, side.style.spelling)];
    if bodies.len() > 1 {
        heading[0] += &format!(". Copy {} of {}: ] shows the next.", copy + 1, bodies.len());
    }
    heading.extend(loops.iter().take(LOOPS_IN_A_HEADING).cloned());
    if loops.len() > LOOPS_IN_A_HEADING {
        heading.push(format!("All {} hot loops are marked below.", loops.len()));
    }
    let inlined = Some(&times.profile.functions[id]).filter(|_| times.profile.owner(assembly.code.body) != id);
    let first = first_instruction(&assembly, inlined, line);
    Ok(Sheet {
        heading,
        first_cursor: listing.row_of[first].unwrap_or(0),
        hottest: assembly.hottest().into_iter().filter_map(|index| listing.row_of[index]).collect(),
        legend: LATE_SAMPLES.into(),
        ..Sheet::of(listing.table(&times.total, &mut side.reader.sources), rows)
    })
}

/// The costliest one of the line, or else of the function that was `inlined` here, or else of all.
fn first_instruction(assembly: &Assembly, inlined: Option<&Function>, line: Option<&SourceLine>) -> usize {
    let is_of_the_line = |it: &NamedInstruction| {
        it.line.as_ref() == line || it.inlined.iter().any(|call| call.call_site.as_ref() == line)
    };
    let is_of_the_function = |it: &NamedInstruction| {
        inlined.is_none_or(|function| it.inlined.iter().any(|call| call.definition == function.line))
    };
    let candidates = || assembly.hottest().into_iter().chain(assembly.code.entry..assembly.costs.len());
    let first_that =
        |test: &dyn Fn(&NamedInstruction) -> bool| candidates().find(|&it| test(&assembly.code.instructions[it]));
    line.and_then(|_| first_that(&is_of_the_line)).or_else(|| first_that(&is_of_the_function)).unwrap_or(0)
}

/// The function that starts at each address of the same module.
fn functions_beside(profile: &Profile, id: FunctionId) -> FxHashMap<Address, FunctionId> {
    let starts = profile.bodies.iter_enumerated().map(|(body, it)| (it.address, profile.owner(body)));
    starts.filter(|&(_, owner)| profile.functions[owner].module == profile.functions[id].module).collect()
}

/// A jump leads to its target, and a call to the function that it was seen to call, or else that it names.
fn target_of(
    functions: &FxHashMap<Address, FunctionId>,
    assembly: &Assembly,
    listing: &AssemblyListing,
    index: usize,
) -> Target {
    if let Some(row) = assembly.code.jump_of(index).and_then(|target| listing.row_of[target]) {
        return Target::Row(row);
    }
    let named = || functions.get(&assembly.code.instructions[index].decoded.target?).copied();
    assembly.main_callee(index).or_else(named).map_or(Target::Nowhere, |it| Target::Page(Page::instructions(it)))
}
