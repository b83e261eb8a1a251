//! Finds the loops in a body's instructions, and tells what arithmetic each one does.
//!
//! A jump backwards is no loop by itself, as when an unlikely path rejoins the code. It closes one if its target, the
//! header, lies on every path to it.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::arch::instructions::{Control, Element, Width, Work};
use crate::load::Disassembly;
use crate::support::graph::{Graph, Node};

/// A loop in which fewer than one in so many instructions work on vectors is not a vector loop.
const SPARSEST_VECTOR_LOOP: usize = 10;

pub struct Loop {
    /// The place of the instruction at which it is entered.
    pub header: usize,
    /// The places of its instructions in order, with those of its inner loops.
    pub members: Vec<usize>,
    /// Those that are in no inner loop.
    pub own_members: Vec<usize>,
    /// The last instruction that goes back to its start. The compiler gives that the line of the loop's statement.
    pub latch: usize,
    /// Whether its extent depends on which of several computed jumps leads where.
    pub is_guessed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Vectorisation {
    Scalar,
    Vector,
    Mixed,
}

/// What a loop's own instructions compute with.
pub struct Arithmetic {
    pub kind: Vectorisation,
    pub vector_instructions: usize,
    /// Of the widest of those.
    pub width: Option<Width>,
    /// What most of the widest work on.
    pub element: Option<Element>,
    pub scalar_float_instructions: usize,
    pub scalar_element: Option<Element>,
    /// Of the widest vector that it loads or stores.
    pub move_width: Option<Width>,
}

/// Which instructions can follow which, among those that can be reached.
struct FlowGraph {
    predecessors: Vec<Vec<usize>>,
    reached: Vec<usize>,
    latches_by_header: BTreeMap<usize, Vec<usize>>,
}

/// Inner loops come before the loops around them.
pub fn loops_in(code: &Disassembly) -> Vec<Loop> {
    let graph = FlowGraph::new(&successors(code), code.entry);
    let is_computed_jump = |&index: &usize| code.instructions[index].decoded.is_computed_jump();
    let has_several_tables = graph.reached.iter().copied().filter(is_computed_jump).count() > 1;
    let (mut loops, mut is_taken) = (Vec::new(), vec![false; code.instructions.len()]);
    let found =
        graph.latches_by_header.iter().map(|(&header, latches)| (graph.members(header, latches), header, latches));
    for (members, header, latches) in found.sorted_by_key(|(members, ..)| members.len()) {
        loops.push(Loop {
            header,
            own_members: members.iter().copied().filter(|&it| !std::mem::replace(&mut is_taken[it], true)).collect(),
            latch: latches.iter().copied().max().unwrap_or(header),
            is_guessed: has_several_tables && members.iter().any(is_computed_jump),
            members,
        });
    }
    loops
}

fn successors(code: &Disassembly) -> Vec<Vec<usize>> {
    let mut successors = Vec::with_capacity(code.instructions.len());
    for (index, instruction) in code.instructions.iter().enumerate() {
        let goes_on = matches!(instruction.decoded.control, Control::Next | Control::Call | Control::Branch);
        let is_followed = code.index_of(instruction.decoded.span.end).is_some();
        successors.push((goes_on && is_followed).then_some(index + 1).into_iter().chain(code.jump_of(index)).collect());
    }
    add_cases(code, &mut successors);
    successors
}

/// Code that nothing else leads to is a case of a `switch`, and most likely of the computed jump before it.
fn add_cases(code: &Disassembly, successors: &mut [Vec<usize>]) {
    let decoded = || code.instructions.iter().map(|it| &it.decoded);
    let Some(mut last_jump) = decoded().position(|it| it.is_computed_jump()) else { return };
    let mut is_entered = vec![false; successors.len()];
    for target in (0..successors.len()).filter_map(|index| code.jump_of(index)).chain([code.entry]) {
        is_entered[target] = true;
    }
    for (index, instruction) in decoded().enumerate() {
        if !is_entered[index] && instruction.work == Work::Padding {
            continue;
        }
        if !is_entered[index] {
            successors[last_jump].push(index);
        }
        if successors[index].contains(&(index + 1)) {
            is_entered[index + 1] = true;
        }
        if instruction.is_computed_jump() {
            last_jump = index;
        }
    }
}

impl FlowGraph {
    fn new(successors: &[Vec<usize>], entry: usize) -> Self {
        let edges = successors.iter().zip(0..).flat_map(|(next, from)| next.iter().map(move |&to| (from, to as Node)));
        let tree = Graph::new(successors.len(), edges).dominators(&[entry as Node]);
        let reached: Vec<_> = tree.iter().map(|&(node, _)| node as usize).collect();
        let mut place_of = vec![0; successors.len()];
        for (place, &node) in reached.iter().enumerate() {
            place_of[node] = place;
        }
        let mut predecessors = vec![Vec::new(); successors.len()];
        let mut latches_by_header = BTreeMap::<_, Vec<_>>::new();
        for &from in &reached {
            for &to in &successors[from] {
                predecessors[to].push(from);
                let mut dominators = std::iter::successors(Some(place_of[from]), |&place| tree[place].1);
                if dominators.find(|&place| place <= place_of[to]) == Some(place_of[to]) {
                    latches_by_header.entry(to).or_default().push(from);
                }
            }
        }
        Self { predecessors, reached, latches_by_header }
    }

    /// All that reaches a latch without passing the header.
    fn members(&self, header: usize, latches: &[usize]) -> Vec<usize> {
        let (mut members, mut pending) = (std::collections::BTreeSet::from([header]), latches.to_vec());
        while let Some(node) = pending.pop() {
            if members.insert(node) {
                pending.extend(&self.predecessors[node]);
            }
        }
        members.into_iter().collect()
    }
}

impl Arithmetic {
    pub fn of(code: &Disassembly, members: &[usize]) -> Self {
        let (mut vectors, mut scalars, mut move_width) = (Vec::new(), Vec::new(), None);
        let mut undecided = Vec::new();
        for &index in members {
            match code.instructions[index].decoded.work {
                Work::Vector(width, element) => vectors.push((width, element)),
                Work::VectorOrScalar(width, element) => undecided.push((width, element)),
                Work::ScalarFloat(element) => scalars.push(element),
                Work::VectorMove(width) => move_width = move_width.max(Some(width)),
                Work::Padding | Work::Other => {}
            }
        }
        // Whole vectors must come from somewhere for these to work on.
        if scalars.is_empty() && (move_width.is_some() || !vectors.is_empty()) {
            vectors.extend(undecided);
        }
        let kind = if vectors.is_empty() {
            Vectorisation::Scalar
        } else if scalars.is_empty() && vectors.len() * SPARSEST_VECTOR_LOOP >= members.len() {
            Vectorisation::Vector
        } else {
            Vectorisation::Mixed
        };
        let width = vectors.iter().map(|&(width, _)| width).max();
        Self {
            kind,
            vector_instructions: vectors.len(),
            width,
            element: commonest(vectors.iter().filter(|it| Some(it.0) == width).filter_map(|&(_, element)| element)),
            scalar_float_instructions: scalars.len(),
            scalar_element: commonest(scalars.into_iter()),
            move_width,
        }
    }
}

fn commonest(elements: impl Iterator<Item = Element>) -> Option<Element> {
    elements.counts().into_iter().max_by_key(|&(element, count)| (count, element)).map(|(element, _)| element)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::instructions::{Instruction, decode_aarch64, decode_x86_64};
    use crate::load::NamedInstruction;

    /// Each step is two bytes long: `.` goes on, `r` returns, `*` is a computed jump, and `j3` and `b3` jump and
    /// branch to step 3.
    fn members_of_loops(steps: &str) -> Vec<Vec<usize>> {
        let encode = |(place, step): (usize, &str)| {
            let distance = || (2 * (step[1..].parse::<i8>().unwrap() - place as i8 - 1)).cast_unsigned();
            match &step[..1] {
                "." => [0x01, 0xc0],
                "r" => [0xf3, 0xc3],
                "*" => [0xff, 0xe0],
                "j" => [0xeb, distance()],
                _ => [0x75, distance()],
            }
        };
        let bytes: Vec<u8> = steps.split(' ').enumerate().flat_map(encode).collect();
        loops_in(&body_of(decode_x86_64(0, &bytes))).into_iter().map(|it| it.own_members).collect()
    }

    fn body_of(decoded: Vec<Instruction>) -> Disassembly {
        let unnamed = |decoded| NamedInstruction { decoded, line: None, inlined: Default::default(), callee: None };
        let instructions = decoded.into_iter().map(unnamed).collect();
        Disassembly { body: 0.into(), instructions, entry: 0, compilation: Default::default() }
    }

    fn kind_of(decoded: Vec<Instruction>) -> Vectorisation {
        let members: Vec<_> = (0..decoded.len()).collect();
        Arithmetic::of(&body_of(decoded), &members).kind
    }

    #[test]
    fn packed_logic_is_vector_work_only_on_whole_vectors() {
        let (movups, movss, xorps) = (&b"\x0f\x10\x07"[..], b"\xf3\x0f\x10\x07", b"\x0f\x57\xc1");
        let kind = |load: &[u8]| kind_of(decode_x86_64(0, &[load, xorps].concat()));
        assert_eq!([kind(movups), kind(movss)], [Vectorisation::Vector, Vectorisation::Scalar]);
    }

    #[test]
    fn aarch64_has_scalar_work_in_vector_registers_and_vector_work_with_immediates() {
        let kind = |words: [u32; 3]| kind_of(decode_aarch64(0, words.map(u32::to_le_bytes).as_flattened()));
        let (ldr_d, ldr_q, cnt_8b, cnt_16b, addv) = (0xfd40_0000, 0x3dc0_0000, 0x0e20_5800, 0x4e20_5800, 0x0e31_b800);
        assert_eq!(kind([ldr_d, cnt_8b, addv]), Vectorisation::Scalar);
        assert_eq!(kind([ldr_q, cnt_16b, addv]), Vectorisation::Vector);
        let (ld1w, whilelo, add, and, mov) = (0xa540_a000, 0x25a1_0c00, 0x25a0_c020, 0x0580_00e0, 0x25b8_c020);
        assert_eq!([add, and].map(|work| kind([ld1w, work, whilelo])), [Vectorisation::Vector; 2]);
        assert_eq!(kind([ld1w, mov, whilelo]), Vectorisation::Scalar);
    }

    #[test]
    fn an_inner_loop_keeps_its_own_instructions() {
        assert_eq!(members_of_loops(". . . b2 . b1 r"), [vec![2, 3], vec![1, 4, 5]]);
    }

    #[test]
    fn a_path_that_rejoins_is_no_loop_but_belongs_to_the_one_around_it() {
        assert!(members_of_loops("b3 . r . j1").is_empty());
        assert_eq!(members_of_loops("b4 . b0 r . j1"), [vec![0, 1, 2, 4, 5]]);
    }

    #[test]
    fn a_loop_may_be_entered_at_its_test() {
        assert_eq!(members_of_loops("j3 . . b1 r"), [vec![1, 2, 3]]);
    }

    #[test]
    fn the_cases_of_a_switch_are_in_the_loop_around_it() {
        assert_eq!(members_of_loops(". * . j0 . j0 r"), [vec![0, 1, 2, 3, 4, 5]]);
    }
}
