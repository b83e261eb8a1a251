//! Samples that gather at a division or a square root.

use super::cause::{DivisionKind, Evidence, Finding, Place};
use crate::arch::instructions::{CACHE_LINE_BYTES, Operation, Work};
use crate::query::{Assembly, HotLoop};
use crate::support::Samples;

/// Of the samples of its loop. Any instruction of a short loop gets some.
const LEAST_SHARE_OF_LOOP: f64 = 0.35;

/// One for each loop that has any, and one for the code outside the loops.
pub fn find(assembly: &Assembly) -> Vec<Finding> {
    let is_in_a_loop = |index: &usize| assembly.loop_at(*index).is_some();
    let rest: Vec<_> = (0..assembly.costs.len()).filter(|index| !is_in_a_loop(index)).collect();
    let in_loops = assembly.loops.iter().map(|hot| among(assembly, &hot.shape.own_members, Some(hot)));
    in_loops.chain([among(assembly, &rest, None)]).flatten().collect()
}

fn among(assembly: &Assembly, members: &[usize], hot: Option<&HotLoop>) -> Option<Finding> {
    let divisions: Vec<_> = members
        .iter()
        .filter_map(|&index| Some((index, kind_of(assembly, index, hot)?, assembly.after(index))))
        .collect();
    let samples: Samples = divisions.iter().map(|(.., samples)| samples).sum();
    let all: Samples = members.iter().map(|&index| assembly.costs[index].own).sum();
    let &(index, kind, _) = divisions.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
    let evidence = Evidence::Division { kind, has_fixed_divisor: has_fixed_divisor(assembly, index, hot) };
    let place = Place { body: assembly.code.body, address: assembly.code.instructions[index].decoded.span.start };
    (samples >= LEAST_SHARE_OF_LOOP * all).then_some(Finding { evidence, samples, place })
}

/// `None` for any other instruction, and for one whose samples do not prove that it is slow or that has no remedy.
fn kind_of(assembly: &Assembly, index: usize, hot: Option<&HotLoop>) -> Option<DivisionKind> {
    let instruction = &assembly.code.instructions[index];
    let kind = match (instruction.decoded.flow.operation, instruction.decoded.work) {
        (Operation::SquareRoot, _) => DivisionKind::SquareRoot,
        // The user cannot change how a hash table of the standard library finds its buckets.
        _ if instruction.inlined.first().is_some_and(|call| call.is_system) => return None,
        (Operation::Division(_), Work::Other) => DivisionKind::Integer,
        (Operation::Division(_), _) => DivisionKind::Float,
        _ => return None,
    };
    (!may_wait_for_memory(assembly, index, hot)).then_some(kind)
}

/// An operand in memory may miss the cache, unless it stays in one place or moves on in small steps.
fn may_wait_for_memory(assembly: &Assembly, index: usize, hot: Option<&HotLoop>) -> bool {
    let decoded = &assembly.code.instructions[index].decoded;
    let Some(access) = decoded.flow.memory else { return false };
    if access.is_in_frame || access.address.registers().next().is_none() {
        return false;
    }
    let Some(iteration) = hot.and_then(|hot| assembly.iteration_of(hot)) else { return true };
    let walks = iteration.constant_walks();
    let walk = walks.iter().find(|walk| iteration.instructions[walk.place].span == decoded.span);
    walk.is_none_or(|walk| walk.step.unsigned_abs() > CACHE_LINE_BYTES)
}

fn has_fixed_divisor(assembly: &Assembly, index: usize, hot: Option<&HotLoop>) -> bool {
    let (flow_at, Some(hot)) = (|index: usize| &assembly.code.instructions[index].decoded.flow, hot) else {
        return false;
    };
    let flows = || hot.shape.members.iter().map(|&index| flow_at(index));
    let is_fixed = |register| flows().all(|flow| !flow.writes.contains(register));
    match (flow_at(index).operation, flow_at(index).memory) {
        (Operation::Division(Some(divisor)), _) => is_fixed(divisor),
        (Operation::Division(None), Some(divisor)) => {
            let is_stored =
                flows().filter_map(|flow| flow.memory).any(|it| it.is_written && it.address == divisor.address);
            divisor.address.registers().all(is_fixed) && !is_stored
        }
        _ => false,
    }
}
