//! A body's instructions as a table, under their source lines and with an arrow for each jump.

use itertools::Itertools;

use crate::load::NamedInstruction;
use crate::model::profile::{Name, SourceLine};
use crate::query::{Assembly, InstructionCost, Spelling, Times, Total};
use crate::report::figures;
use crate::report::sources::Sources;
use crate::report::table::{Column, Table, Tone};

/// More lines side by side cannot be followed, and take the room of the code.
const MAX_LANES: usize = 5;
/// A longer arrow is no help on any screen, and would keep shorter ones out of its lane.
const MAX_ARROW_ROWS: usize = 120;

#[derive(Clone, Copy)]
pub enum ListingRow {
    Gap,
    /// With the loop's number, from 1.
    LoopStart(usize),
    /// With the place of the instruction beneath it.
    Source(usize),
    Instruction(usize),
}

pub struct AssemblyListing<'l> {
    assembly: &'l Assembly,
    spelling: Spelling,
    pub rows: Vec<ListingRow>,
    /// The row of each instruction that is shown.
    pub row_of: Vec<Option<usize>>,
}

/// `name (file.c:12): 5.0% with the code inlined into it`.
pub fn heading(times: &Times, assembly: &Assembly, spelling: Spelling) -> String {
    let (profile, body) = (times.profile, assembly.code.body);
    let (function, label) =
        (&profile.functions[profile.owner(body)], spelling.of(&Name::Symbol(profile.bodies[body].symbol.clone())));
    let location = figures::location(profile, function, &label, function.line.as_ref());
    let name = if location.is_empty() { label } else { format!("{label} ({location})") };
    format!("{name}: {} with the code inlined into it", figures::percent(times.total.percent(assembly.own())))
}

impl<'l> AssemblyListing<'l> {
    /// `shown` are places of instructions, in order.
    pub fn new(assembly: &'l Assembly, shown: &[usize], spelling: Spelling) -> Self {
        let instructions = &assembly.code.instructions;
        let (mut rows, mut row_of) = (Vec::new(), vec![None; instructions.len()]);
        let mut previous: Option<&NamedInstruction> = None;
        for &index in shown {
            let instruction = &instructions[index];
            if previous.map_or(index > 0, |it| it.decoded.span.end != instruction.decoded.span.start) {
                rows.push(ListingRow::Gap);
                previous = None;
            }
            if let Some(place) = assembly.loops.iter().position(|it| it.shape.header == index) {
                rows.push(ListingRow::LoopStart(place + 1));
                previous = None;
            }
            if !previous.map_or(instruction.line.is_none(), |previous| has_same_source(previous, instruction)) {
                rows.push(ListingRow::Source(index));
            }
            row_of[index] = Some(rows.len());
            rows.push(ListingRow::Instruction(index));
            previous = Some(instruction);
        }
        if shown.last().is_some_and(|last| last + 1 < instructions.len()) {
            rows.push(ListingRow::Gap);
        }
        Self { assembly, spelling, rows, row_of }
    }

    /// It has a row for each of `rows`.
    pub fn table(&self, total: &Total, sources: &mut Sources) -> Table {
        let mut table = Table::of_numbers(
            &["Self", "Share", "Called", "Executions"],
            &[("Source and instructions", Column::Source)],
        );
        for (&row, margin) in self.rows.iter().zip(arrow_margins(self.rows.len(), &self.jumps())) {
            let (cost, text) = match row {
                ListingRow::Gap => (InstructionCost::default(), "  ⋮".into()),
                ListingRow::LoopStart(number) => (InstructionCost::default(), format!("Loop {number}:")),
                ListingRow::Source(index) => (InstructionCost::default(), self.source_text(index, sources)),
                ListingRow::Instruction(index) => (self.assembly.costs[index], self.instruction_text(index)),
            };
            let is_idle = matches!(row, ListingRow::Instruction(_)) && cost.own + cost.called == 0.0;
            let text = if margin.is_empty() { text } else { format!("{margin} {text}") };
            let tone = if is_idle { Tone::Faint } else { Tone::Plain };
            table.add(cost_cells(cost, total).into_iter().chain([text]), tone);
        }
        table
    }

    fn jumps(&self) -> Vec<(usize, usize)> {
        let rows_of_jump = |index: usize| Some((self.row_of[index]?, self.row_of[self.assembly.code.jump_of(index)?]?));
        (0..self.row_of.len()).filter_map(rows_of_jump).collect()
    }

    fn source_text(&self, index: usize, sources: &mut Sources) -> String {
        let NamedInstruction { line, inlined, .. } = &self.assembly.code.instructions[index];
        let place = line.as_ref().map_or("(no line)".into(), SourceLine::short);
        let function = inlined.first().map(|call| format!(" in {}", self.spelling.of(&call.name))).unwrap_or_default();
        let text = line.as_ref().and_then(|at| sources.line(&at.file, at.line)).unwrap_or_default();
        format!("{place}{function}  {}", text.split_ascii_whitespace().join(" ")).trim_end().into()
    }

    fn instruction_text(&self, index: usize) -> String {
        let NamedInstruction { decoded, callee, .. } = &self.assembly.code.instructions[index];
        let target = match (callee, self.assembly.code.jump_of(index)) {
            (Some((name, 0)), _) => format!(" <{}>", self.spelling.of(name)),
            (Some((name, offset)), _) => format!(" <{}>", figures::with_offset(&self.spelling.of(name), *offset)),
            (None, Some(target)) => if target <= index { " ↑" } else { " ↓" }.into(),
            (None, None) => String::new(),
        };
        format!("  {:#x}  {}{target}", decoded.span.start, decoded.text)
    }
}

fn has_same_source(a: &NamedInstruction, b: &NamedInstruction) -> bool {
    let [of_a, of_b] = [a, b].map(|it| it.inlined.iter().map(|call| &call.call_site));
    a.line == b.line && of_a.eq(of_b)
}

fn cost_cells(cost: InstructionCost, total: &Total) -> [String; 4] {
    let share = |samples| if samples > 0.0 { figures::percent(total.percent(samples)) } else { String::new() };
    let mark = if cost.is_estimate { "~" } else { "" };
    // In a view of instructions, the first cell says that.
    let executions = cost.executions.filter(|&count| count > 0 && total.metric.is_time()).map(figures::count);
    [
        figures::amount_or_blank(cost.own, total),
        format!("{mark}{}", share(cost.own)),
        share(cost.called),
        executions.unwrap_or_default(),
    ]
}

/// The margin of each of `rows` rows, all of one width. Each jump leads from one row to another. Shorter ones lie
/// nearer the code, and one that finds no room is not drawn.
fn arrow_margins(rows: usize, jumps: &[(usize, usize)]) -> Vec<String> {
    let mut jumps: Vec<_> = jumps.iter().copied().filter(|(from, to)| from.abs_diff(*to) <= MAX_ARROW_ROWS).collect();
    jumps.sort_by_key(|(from, to)| from.abs_diff(*to));
    // Each row's cells from the code outwards: first that of the arrow's head, and then one for each lane.
    let mut cells = vec![[' '; 1 + MAX_LANES]; rows];
    let mut lanes_used = 0;
    for (from, to) in jumps {
        let (top, bottom) = (from.min(to), from.max(to));
        let is_free = |&lane: &usize| cells[top..=bottom].iter().all(|row| matches!(row[lane], ' ' | '─'));
        let Some(lane) = (1..=MAX_LANES).find(is_free) else { continue };
        lanes_used = lanes_used.max(lane);
        cells[top..=bottom].iter_mut().for_each(|row| row[lane] = '│');
        for (end, corner) in [(top, '┌'), (bottom, '└')] {
            cells[end][lane] = corner;
            cells[end][..lane].iter_mut().for_each(|cell| *cell = crossed(*cell));
        }
        cells[to][0] = '>';
    }
    let width = if lanes_used == 0 { 0 } else { 1 + lanes_used };
    cells.iter().map(|row| row[..width].iter().rev().collect()).collect()
}

/// A cell with a horizontal line through it.
fn crossed(cell: char) -> char {
    match cell {
        ' ' => '─',
        '│' => '┼',
        '┌' => '┬',
        '└' => '┴',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::arrow_margins;

    #[test]
    fn an_inner_jump_lies_nearer_the_code() {
        assert_eq!(arrow_margins(6, &[(4, 0), (1, 3)]), ["┌─>", "│┌─", "││ ", "│└>", "└──", "   "]);
    }

    #[test]
    fn jumps_to_one_place_share_its_head() {
        assert_eq!(arrow_margins(3, &[(1, 0), (2, 0)]), ["┌┬>", "│└─", "└──"]);
    }
}
