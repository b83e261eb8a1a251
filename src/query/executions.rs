//! How often lines, instructions and loops ran, in a view that has a counted run.

use rustc_hash::FxHashMap;

use super::loops::Loop;
use crate::arch::instructions::Control;
use crate::load::Disassembly;
use crate::model::profile::{FunctionId, LocationId, ModuleId, SourceLine};
use crate::model::view::View;
use crate::support::Address;

fn by_location(view: &View) -> FxHashMap<LocationId, u64> {
    let mut sums: FxHashMap<_, u64> = FxHashMap::default();
    for &(thread, location, count) in view.profile.executions.iter().filter(|it| view.repeats[it.0] > 0) {
        let sum = sums.entry(location).or_default();
        *sum = sum.saturating_add(count.saturating_mul(view.repeats[thread]));
    }
    sums
}

/// A line ran as often as its most frequent instruction. Where it has several copies, as when it was inlined, they add up.
pub fn executions_of_lines<'p>(view: &View<'p>) -> FxHashMap<(FunctionId, &'p SourceLine), u64> {
    let profile = view.profile;
    let mut by_copy: FxHashMap<_, u64> = FxHashMap::default();
    for (location, count) in by_location(view) {
        let location = &profile.locations[location];
        if let Some(line) = &location.line {
            let most = by_copy.entry((location.frame, line)).or_default();
            *most = count.max(*most);
        }
    }
    let mut by_line: FxHashMap<_, u64> = FxHashMap::default();
    for ((frame, line), count) in by_copy {
        let sum = by_line.entry((profile.frames[frame].function, line)).or_default();
        *sum = sum.saturating_add(count);
    }
    by_line
}

/// Of all instructions, by module and address.
pub struct Executions {
    of_instructions: FxHashMap<(ModuleId, Address), u64>,
    /// By the address after the jump and its target.
    of_jumps: FxHashMap<(ModuleId, Address, Address), u64>,
}

/// Of one body's instructions, by their places.
pub struct BodyExecutions<'e> {
    all: &'e Executions,
    module: ModuleId,
    code: &'e Disassembly,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoopCounts {
    pub entries: u64,
    pub iterations: u64,
    /// Those that ran in it and in its inner loops, without the functions that it called.
    pub instructions: u64,
}

impl Executions {
    /// `None` if the view has no counts, or no lines.
    pub fn of(view: &View) -> Option<Self> {
        let (profile, mut of_instructions, mut of_jumps) = (view.profile, FxHashMap::default(), FxHashMap::default());
        for (location, count) in by_location(view) {
            of_instructions.insert((profile.module_at(location), profile.locations[location].address), count);
        }
        for jump in profile.jumps.iter().filter(|jump| jump.returns_to.module == jump.callee.module) {
            let sum: &mut u64 =
                of_jumps.entry((jump.callee.module, jump.returns_to.start, jump.callee.start)).or_default();
            *sum = sum.saturating_add(jump.count.saturating_mul(view.repeats[jump.thread]));
        }
        (!of_instructions.is_empty()).then_some(Self { of_instructions, of_jumps })
    }

    pub fn in_body<'e>(&'e self, module: ModuleId, code: &'e Disassembly) -> BodyExecutions<'e> {
        BodyExecutions { all: self, module, code }
    }
}

impl BodyExecutions<'_> {
    pub fn of(&self, index: usize) -> u64 {
        let address = self.code.instructions[index].decoded.span.start;
        self.all.of_instructions.get(&(self.module, address)).copied().unwrap_or(0)
    }

    fn control(&self, index: usize) -> Control {
        self.code.instructions[index].decoded.control
    }

    /// How often control went straight from one instruction to another.
    fn between(&self, from: usize, to: usize) -> u64 {
        let (decoded, start) = (&self.code.instructions[from].decoded, self.code.instructions[to].decoded.span.start);
        let jumps_to = |target| self.all.of_jumps.get(&(self.module, decoded.span.end, target)).copied().unwrap_or(0);
        let falls_there =
            decoded.span.end == start && matches!(decoded.control, Control::Next | Control::Call | Control::Branch);
        let not_taken = if falls_there { self.of(from).saturating_sub(decoded.target.map_or(0, jumps_to)) } else { 0 };
        jumps_to(start).saturating_add(not_taken)
    }

    pub fn of_loop(&self, shape: &Loop) -> LoopCounts {
        let is_member = |index: &usize| shape.members.binary_search(index).is_ok();
        let arrivals = |from_within: bool| {
            let sources = (0..self.code.instructions.len()).filter(|index| is_member(index) == from_within);
            sources.fold(0u64, |sum, index| sum.saturating_add(self.between(index, shape.header)))
        };
        // Where a `switch` leads is not counted, so the side of the loop that has none is used.
        let has_a_switch = shape.members.iter().any(|&index| self.code.instructions[index].decoded.is_computed_jump());
        let entries = match has_a_switch && shape.header != self.code.entry {
            true => arrivals(false),
            false => self.of(shape.header).saturating_sub(arrivals(true)),
        };
        LoopCounts {
            entries,
            iterations: self.of(shape.header).saturating_sub(self.failed_tests(shape)),
            instructions: shape.members.iter().fold(0, |sum, &index| sum.saturating_add(self.of(index))),
        }
    }

    /// A loop that tests at its top, as at `-O0`, starts once more than it iterates.
    fn failed_tests(&self, shape: &Loop) -> u64 {
        let is_outside = |index: &usize| shape.members.binary_search(index).is_err();
        let exit_of = |&index: &usize| {
            let successors = [Some(index + 1), self.code.jump_of(index)].into_iter().flatten();
            let mut exits = successors.filter(|next| *next < self.code.instructions.len() && is_outside(next));
            exits.next().filter(|_| self.control(index) == Control::Branch)
        };
        let leads_back =
            |index: &&usize| **index + 1 == shape.header || self.code.jump_of(**index) == Some(shape.header);
        if shape.members.iter().filter(leads_back).any(|latch| exit_of(latch).is_some()) {
            return 0;
        }
        let mut from_header = shape.header..self.code.instructions.len();
        let test = from_header.find(|&index| !matches!(self.control(index), Control::Next | Control::Call));
        test.and_then(|test| Some(self.between(test, exit_of(&test)?))).unwrap_or(0)
    }
}
